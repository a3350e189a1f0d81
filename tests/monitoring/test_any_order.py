"""However the rows are fed, the timeline is that of one call on their union."""

import os
import signal
import sqlite3
from contextlib import closing
from itertools import count

import numpy as np
import pandas as pd
import pytest
from monitoring.days import around_the_clock, day, scored, shifted

from lightning_rdiv import Monitor, monitor
from lightning_rdiv.monitoring import store

# These tell of the calls: what the latest one brought, and what earlier ones said.
OF_THE_CALLS = """new_alarms new_episodes withdrawn watched accept_command notices minor_notices
notice_details""".split()  # noqa: SIM905
LOGGED = {"target": "sold", "prediction": "chance", "tolerance": 0.1}
CASES = {
    "days": {},
    "days with ids and late labels": {"id": "order", **LOGGED},
    "so many rows": {"window": 130},
    "so many rows with ids": {"window": 130, "id": "order"},
}


def of_the_rows(timeline):
    values = {key: value for key, value in timeline.to_dict().items() if key not in OF_THE_CALLS}
    return values | {"windows": [window | {"late": 0} for window in values["windows"]]}


def log(rng, options):
    """Twelve days of reference; then a drift, a gap, a dead column and a model gone wrong."""
    by = 20 if "window" in options else 8  # Parts of days differ, and hide a mild drift.
    table = scored(rng, shifted(around_the_clock(rng, range(24), 100), 15, 19, "weight", by), 136)
    number = (table.day - day(0)).dt.days
    table.loc[number.isin([21, 22]), "region"] = "north"
    table.loc[number >= 22, "sold"] = 1 - table.sold
    table = table[number != 13].reset_index(drop=True)
    table["order"] = [f"order-{row}" for row in table.index]
    unused = ["order"] * ("id" not in options) + ["chance", "sold"] * ("target" not in options)
    table = table.drop(columns=unused)
    return table[:1200], table[1200:]


def batches(rng, table, options):
    """Stretches that overlap and repeat, shards of them, and files of labels, in any order."""
    cuts = [0, *np.sort(rng.integers(len(table), size=3)), len(table)]
    parts = [table[max(cuts[k] - rng.choice([0, 1, 150]), 0) : cuts[k + 1]] for k in range(4)]
    shard = rng.random(len(parts[0])) < 0.5
    parts = [parts[0][shard], parts[0][~shard], *parts[1:], parts[rng.integers(4)]]
    if "target" in options:
        labels = table[["order", "sold"]].sample(frac=1, random_state=rng)
        parts = [*(part.drop(columns="sold") for part in parts), labels[:700], labels[600:]]
    return [parts[k].sample(frac=1, random_state=rng) for k in rng.permutation(len(parts))]


def killed_while_writing(call, statements):
    """Runs `call` in a process that dies at one of the statements that change the state."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    connect, written = sqlite3.connect, count()

    def kill(statement):
        if statement.startswith("REPLACE") and next(written) == statements:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA cache_size = 0")  # So the file itself is left half written.
        connection.set_trace_callback(kill)
        return connection

    try:
        sqlite3.connect = traced
        call()
    finally:
        os._exit(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a forked process")
@pytest.mark.parametrize("seed", range(int(os.environ.get("RDIV_FEEDING_SEEDS", 1))))
@pytest.mark.parametrize("case", CASES)
def test_any_order_overlap_and_chunking_with_saves_and_kills(case, seed):
    rng, options = np.random.default_rng([seed, len(case)]), CASES[case]
    reference, current = log(rng, options)
    watch = Monitor(reference, time="day", **options)
    whole, told = watch.copy().update(current), []
    assert len(whole.episodes) >= 2
    for batch in filter(len, batches(rng, current, options)):
        way = rng.choice(["in memory", "reloaded", "in a folder", "after a kill"])
        if way != "in memory":
            watch.save("state")
        if way == "after a kill":
            feed = lambda batch=batch: monitor(None, batch, state="state")  # noqa: E731
            assert killed_while_writing(feed, rng.integers(2)) == -signal.SIGKILL
        if way in ("in a folder", "after a kill"):
            told += monitor(None, batch, state="state").new_episodes
        if way != "in memory":
            watch = Monitor.load("state")
        if way in ("in memory", "reloaded"):
            told += watch.update(batch).new_episodes
    timeline = watch.timeline
    assert of_the_rows(timeline) == of_the_rows(whole)
    assert len(told) >= len(timeline.episodes)
    assert all(episode.withdrawn and not episode.open for episode in timeline.withdrawn)


def test_windows_settle_alike_day_by_day_and_at_once_and_the_state_stays_flat(rng):
    table = shifted(around_the_clock(rng, range(70), 30), 40, 50, by=60)
    reference, current = table[:600], table[600:]
    whole, sizes = monitor(reference, current, time="day", hold=16), []
    for first in range(0, len(current), 300):  # Each export repeats two days of the last.
        rows = current[max(first - 60, 0) : first + 300]
        timeline = monitor(reference, rows, time="day", hold=16, state="state")
        with closing(sqlite3.connect(f"state/{store.STATE_FILE}")) as database:
            sizes.append(database.execute("SELECT count(*) FROM rows").fetchone()[0])
    assert whole.alarms
    assert of_the_rows(timeline) == of_the_rows(whole)
    assert sizes == [10] + [16] * 4

    again = monitor(reference, current, state="state")
    assert "rows_too_old" not in {notice.code for notice in again.notices}
    late = monitor(reference, around_the_clock(rng, [25], 5), state="state")
    assert "rows_too_old" in {notice.code for notice in late.notices}
    pd.testing.assert_frame_equal(late.windows, timeline.windows)
