"""The state in a folder, and the command."""

import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from monitoring.days import day, each_day, shifted, shop
from support import runs_of

from lightning_rdiv import InputError, Monitor, monitor

COMMAND = ("monitor", "reference.csv", "--time=day", "--state=state", "--fail-on-shift")


@pytest.fixture
def files(rng):
    """Six days, of which the last three are dearer."""
    shop(rng, range(10)).to_csv("reference.csv", index=False)
    for number, rows in enumerate(each_day(shifted(shop(rng, range(10, 16)), 13))):
        rows.to_csv(f"day{number}.csv", index=False)
    return [f"day{number}.csv" for number in range(6)]


@pytest.mark.parametrize("wobble", [0, 4])
def test_a_window_a_call_gives_the_same_as_all_at_once(rng, wobble):
    reference = shop(rng, range(30), wobble=wobble)
    current = shifted(shop(rng, range(30, 46), wobble=wobble), 34, 39, "weight", 8)
    whole, new = monitor(reference, current, time="day"), []
    for rows in each_day(current):
        apart = monitor(reference, rows, time="day", state="state")
        new += apart.new_alarms
    assert new == whole.alarms != []
    assert apart.to_dict() | {"new_alarms": None} == whole.to_dict() | {"new_alarms": None}


def test_status_3_is_for_a_new_alarm_and_one_run_has_a_step_a_window(rdiv, mlflow, files):
    assert [rdiv(*COMMAND, name).status for name in [*files, files[3]]] == [0, 0, 0, 3, 0, 0, 0]
    (run,) = runs_of(mlflow, "monitor")
    steps = mlflow.get_metric_history(run.info.run_id, "alarm")
    assert sorted((m.step, m.value) for m in steps) == [(step, step == 3) for step in range(6)]
    assert "report.html" in [each.path for each in mlflow.list_artifacts(run.info.run_id)]
    accepted = json.loads(rdiv(*COMMAND, "--accept", "--json").out)
    assert accepted["episodes"][0]["accepted"]


def test_mlflow_gets_a_measured_metric_at_the_step_of_its_estimate(rng, rdiv, mlflow):
    table = shop(rng, range(7)).assign(guess=lambda t: t.price, paid=lambda t: t.price + t.weight)
    table[:1000].to_csv("reference.csv", index=False)
    for rows in (table[1000:].drop(columns="paid"), table[1000:]):
        rows.to_csv("new.csv", index=False)
        assert rdiv(*COMMAND, "new.csv", "--target=paid", "--prediction=guess").status == 0
    (run,) = runs_of(mlflow, "monitor")
    for key in ("mae_estimated", "mae"):
        assert [m.step for m in mlflow.get_metric_history(run.info.run_id, key)] == [0, 1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks to spare the imports")
def test_kills_lose_nothing_and_calls_at_once_corrupt_nothing(files):
    job = Path(__file__).with_name("cron_job.py")
    subprocess.run([sys.executable, job, *COMMAND], check=True, timeout=300)
    report, whole = (
        json.loads(Path("report.json").read_text()),
        monitor("reference.csv", files, time="day"),
    )
    assert len(report["kills"]) >= 4
    for place, (killed, told, again, folder) in enumerate(report["kills"], 1):
        assert killed == -signal.SIGKILL
        assert again == 3 or (told and place == len(report["kills"]))  # after its last write
        pd.testing.assert_frame_equal(Monitor.load(folder).timeline.windows, whole.windows)
    assert sorted(report["together"]) == [0, 0, 0, 3]
    assert Monitor.load("together").timeline.windows.rows.tolist() == [200] * 6


def test_the_state_holds_no_pickle_and_does_not_grow_with_the_tests(rng):
    watch, sizes = Monitor(shop(rng, range(10), 60), time="day"), []
    for first in (10, 110):
        watch.update(shop(rng, range(first, first + 100), 60))
        watch.save("state")
        with np.load("state/monitor.npz", allow_pickle=False) as arrays:
            assert json.loads(arrays["json"].tobytes())["format_version"] == 1
            sizes.append(sum(arrays[name].nbytes for name in arrays if name != "json"))
    assert sizes[0] == sizes[1]


def test_a_state_that_does_not_fit_is_an_error(rng, files):
    monitor("reference.csv", files[0], time="day", state="state")
    with pytest.raises(InputError, match=r"alpha=0.05, not 0.01"):
        monitor("reference.csv", files[1], state="state", alpha=0.01)
    with pytest.raises(InputError, match="another reference"):
        monitor(shop(rng, range(10)), files[1], state="state")
    path, later = Path("state/monitor.npz"), io.BytesIO()
    np.savez(later, json=np.frombuffer(b'{"format_version": 99}', np.uint8))
    for content, words in (
        (path.read_bytes()[:-99], "damaged"),
        (later.getvalue(), "later release"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=words):
            Monitor.load("state")


def test_a_batch_that_cannot_be_read_leaves_the_state_as_it_was(rng, files):
    watch = Monitor("reference.csv", time="day")
    rows = shop(rng, [10, 11]).astype({"day": str})
    with pytest.raises(InputError, match="cannot be read as a date"):
        watch.update(rows.assign(day=[*rows.day[:-1], "soon"]))
    assert watch.update(rows).windows.start.tolist() == [day(10), day(11)]
