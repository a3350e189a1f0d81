"""The two tests against independent references, and the chance of any false alarm."""

from itertools import combinations

import numpy as np
import pytest
from monitoring.days import day, each_day, noticed, shifted, shop
from scipy.stats import binom, hypergeom
from support import assert_level

from lightning_rdiv import Monitor, monitor
from lightning_rdiv.monitoring.drift import row_test, window_test
from lightning_rdiv.monitoring.drift.levels import Level, Tally
from lightning_rdiv.monitoring.drift.watch import Drift
from lightning_rdiv.stats.cells import Cells


def tallies(rng, count, cells, wobble=0.0, rows=300):
    shares = 0.2 * np.exp(wobble * rng.normal(size=(count, cells)))
    return [Tally(str(i), "", rows, rng.binomial(rows, own)) for i, own in enumerate(shares)]


@pytest.mark.parametrize(("hits", "marked"), [(30, 100), (0, 120), (5, 5), (60, 900), (95, 500)])
def test_a_cells_tail_is_just_over_scipys(hits, marked):
    law = hypergeom(1100, marked, 100)
    exact = law.sf(hits - 1) if hits > law.mean() else law.cdf(hits)
    ours = row_test.hypergeometric_tail(np.array([hits]), 100, np.array([marked]), 1100)[0]
    assert exact * (1 - 1e-9) <= ours <= 1.1 * exact


def test_the_bound_over_seasons_is_over_the_exact_tail():
    laws = hypergeom(400, 30, 100), hypergeom(250, 200, 50)
    chances = np.convolve(*(law.pmf(np.arange(101)) for law in laws))
    gaps = np.arange(len(chances)) - sum(law.mean() for law in laws)
    for gap in (5, 10, 20):
        bound = row_test.bennett_tail(np.array(gap), sum(law.var() for law in laws))
        assert max(chances[gaps >= gap].sum(), chances[gaps <= -gap].sum()) <= bound < 0.5


def test_dealt_windows_agree_with_every_possible_deal(rng):
    residuals = rng.normal(size=(12, 5)).astype(np.float32)
    residuals[-3:, 0] += 1
    scores = [
        np.exp(2 * np.abs(residuals[list(chosen)].sum(0)) / 3**0.5).sum()
        for chosen in combinations(range(12), 3)
    ]
    exact = np.mean(np.array(scores) >= scores[-1])
    seasons = np.array([""] * 12)
    ours = np.array([window_test._p_value(residuals, seasons, 3, 0.001, rng) for _ in range(300)])
    assert 0.005 < exact < 0.3
    assert exact * 0.8 < np.median(ours) < exact * 1.4


@pytest.mark.parametrize(("by_windows", "wobble"), [(False, 0.0), (True, 0.3)])
def test_the_chance_of_any_alarm_in_a_horizon_is_at_most_alpha(rng, by_windows, wobble):
    grid = Cells([], np.zeros((20, 1), int), np.full(20, 1 / 20), np.full(20, 0.2))
    options = {"alpha": 0.1, "horizon": 20, "min_size": 0.0, "seed": 0}
    least = []
    for _ in range(100):
        windows = tallies(rng, 50, 20, wobble)
        watch, p_values = Drift.begin(grid, Level(windows[:30]), by_windows, **options), [1.0]
        for tally in windows[30:]:
            watch.add(tally)
            p_values += [evidence.p_value] if (evidence := watch.evidence()) else []
        least.append(min(p_values) / watch.threshold)
    assert_level(0.1 * np.array(least), 0.1)


@pytest.mark.parametrize(("wobble", "unit"), [(0, "rows"), (5, "windows")])
def test_few_false_alarms_and_a_fault_found_in_either_unit(rng, wobble, unit):
    early, found, units = 0, 0, 0
    for _ in range(8):
        table = shifted(shop(rng, range(56), wobble=wobble), 50, column="weight", by=5)
        timeline = monitor((day(0), day(39)), table, time="day")
        early += any(alarm < day(50) for alarm in timeline.alarms)
        found += any(alarm >= day(50) for alarm in timeline.alarms)
        units += timeline.unit == unit
    assert early <= binom.ppf(0.995, 8, 0.05)
    assert min(found, units) >= 7


@pytest.mark.parametrize("by", [15, 60, 1000])
def test_a_grosser_change_in_days_that_differ_is_found_no_later(rng, by):
    table = shifted(shop(rng, range(64), wobble=3), 60, by=by)
    timeline = monitor((day(0), day(59)), table, time="day", alarm_on="drift")
    assert (timeline.unit, timeline.alarms, timeline.onset) == ("windows", [day(62)], day(60))


@pytest.mark.parametrize("drift", [0, 0.5])
def test_a_reference_that_drifts_is_said_to_break_the_promise(rng, drift):
    table = shop(rng, range(40), wobble=3)
    table["price"] += drift * table.day.dt.day_of_year
    assert noticed(Monitor(table, time="day").timeline, "come in spells") == bool(drift)


def test_days_that_differ_would_alarm_if_rows_were_the_unit(rng):
    table = shop(rng, range(20), wobble=8)
    assert monitor((day(0), day(11)), table, time="day", unit="rows").alarms


# Unless it is told that rows are independent, the test allows for days that barely vary.
@pytest.mark.parametrize(("unit", "by"), [("rows", 2.5), (None, 3.5)])
def test_slight_evidence_adds_up_over_windows(rng, unit, by):
    reference, current = shop(rng, range(30)), shifted(shop(rng, range(30, 46)), 30, by=by)
    watch = Monitor(reference, time="day", unit=unit)
    alone = [watch.copy().update(rows).alarms for rows in each_day(current)[:4]]
    assert not any(alone)
    assert watch.update(current).findings[0]["columns"][0] == "price"


def test_a_reference_of_too_few_differing_windows_still_sees_a_gross_change(rng):
    reference = shifted(shop(rng, range(3), 1000), 1, 1, by=5)
    current = shop(rng, range(3, 12), 1000, wobble=2)
    calm = monitor(reference, current, time="day")
    assert not calm.alarms
    assert any("alpha is not promised" in notice for notice in calm.notices)
    assert monitor(reference, shifted(current, 3, by=40), time="day").alarms == [day(3)]


def test_a_wild_window_is_a_break_though_it_cannot_be_drift(rng):
    watch = Monitor(shop(rng, range(40), wobble=4), time="day")
    assert "takes more windows" in watch.update(shop(rng, [40], wobble=4)).verdict
    timeline = watch.update(shifted(shop(rng, range(41, 48), wobble=4), 47, by=1000))
    assert [(episode.alarm, episode.kind) for episode in timeline.episodes] == [(day(47), "break")]
