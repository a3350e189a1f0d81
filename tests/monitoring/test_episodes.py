import json

import numpy as np
import pandas as pd
import pytest
from monitoring.days import day, noticed, shifted, shop

from lightning_rdiv import InputError, Monitor, monitor


@pytest.fixture
def reference(rng):
    return shop(rng, range(10))


@pytest.fixture(scope="module")
def learned():
    return Monitor(shop(np.random.default_rng(1), range(10)), time="day")


def test_a_lasting_change_is_one_episode_with_its_onset_size_and_column(rng, reference):
    timeline = monitor(reference, shifted(shop(rng, range(10, 40)), 20, by=15), time="day")
    (episode,) = timeline.episodes
    assert (timeline.alarms, timeline.onset, episode.open) == ([day(20)], day(20), True)
    assert episode.size_lower < 0.383 < episode.size + 0.1  # of normals one deviation apart
    assert timeline.findings[0]["columns"] == ["price"]
    assert timeline.windows.episode.notna().tolist() == [False] * 10 + [True] * 20
    assert timeline.column_sizes[10:].mean().idxmax() == "price"


@pytest.mark.parametrize("wobble", [0, 3])
def test_a_change_ends_and_a_later_one_alarms_again(rng, wobble):
    table = shifted(shifted(shop(rng, range(50), wobble=wobble), 32, 37, by=30), 46, by=30)
    first, second = monitor((day(0), day(29)), table, time="day").episodes
    assert (first.onset, first.end, second.onset, second.end) == (day(32), day(38), day(46), None)


@pytest.mark.parametrize("wobble", [0, 3])
def test_a_second_change_shows_while_the_first_lasts(rng, wobble):
    table = shifted(shifted(shop(rng, range(46), wobble=wobble), 32), 42, column="weight")
    episodes = monitor((day(0), day(29)), table, time="day").episodes
    found = [(episode.onset, episode.findings[0]["columns"]) for episode in episodes]
    assert found == [(day(32), ["price"]), (day(42), ["weight"])]


def test_an_accepted_change_is_the_new_normal(rng, reference):
    watch = Monitor(reference, time="day")
    assert watch.update(shifted(shop(rng, range(10, 16)), 10)).new_alarms == [day(10)]
    watch.accept()
    calm = watch.update(shifted(shop(rng, range(16, 30)), 10))
    assert (calm.new_alarms, calm.episodes[0].accepted) == ([], True)
    assert calm.windows["size"][6:].max() < 0.1
    assert watch.update(shop(rng, [30])).new_alarms == [day(30)]


def test_min_size_passes_a_small_change_but_not_a_creeping_one(rng):
    reference, current = shop(rng, range(10), 1000), shop(rng, range(10, 50), 1000)
    small = shifted(current, 10, by=3)  # 8% of the rows
    assert monitor(reference, small, time="day").alarms
    watch = Monitor(reference, time="day", min_size=0.15)
    passed = watch.copy().update(small)
    assert not passed.alarms
    assert noticed(passed, "not surely in more than 15%")
    creeping = current.assign(price=current.price + np.linspace(0, 12, len(current)))
    assert watch.update(creeping).alarms


def test_sundays_are_judged_against_sundays(rng):
    table = shop(rng, range(36))
    table["price"] += 30 * (table.day.dt.day_of_week == 6)
    watch = Monitor(table[:5600], time="day", season="weekday")
    calm = watch.copy().update(table[5600:])
    assert (calm.unit, calm.alarms) == ("rows", [])
    like_a_monday = shifted(table[5600:], 34, 34, by=-30)
    assert watch.update(like_a_monday).alarms == [day(34)]


@pytest.mark.parametrize(
    ("edit", "column", "words"),
    [
        (lambda t: t.drop(columns="weight"), "weight", "has vanished"),
        (lambda t: t.assign(weight=np.nan), "weight", "blank in every row"),
        (lambda t: t.assign(coupon="yes"), "coupon", "has appeared"),
        (lambda t: t.assign(weight="heavy"), "weight", "changed type"),
        (lambda t: t.assign(weight=t.weight.round().astype(str) + " kg"), "weight", "changed type"),
        (lambda t: t.assign(region=t.region.factorize()[0]), "region", "changed type"),
    ],
)
def test_a_column_that_breaks_is_one_alarm_until_it_is_mended(rng, learned, edit, column, words):
    days = [shop(rng, [11]), edit(shop(rng, [12, 13, 14])), shop(rng, [15, 16])]
    timeline = learned.copy().update(days)
    (episode,) = timeline.episodes
    assert (episode.alarm, episode.end, episode.about) == (day(12), day(15), ["columns"])
    assert episode.findings[0]["columns"] == [column]
    assert words in episode.findings[0]["text"]


def test_another_order_case_or_storage_of_the_columns_is_no_change(rng, reference):
    current = shop(rng, range(10, 20)).astype({"price": "float32", "weight": str})
    current = current.astype({"region": "category"}).iloc[:, ::-1].rename(columns=str.upper)
    assert not monitor(reference, current, time="day").alarms


def test_a_calendar_column_is_left_out_and_the_verdict_says_so(rng):
    table = shop(rng, range(50), 50).assign(month=lambda t: t.day.dt.month)
    assert "Not looked at: 'month'" in monitor("2024-01..2024-01", table, time="day").verdict


def test_the_page_and_the_json_hold_the_episodes(rng, reference, tmp_path):
    current = shifted(shop(rng, range(10, 20)), 15).assign(**{"<b>x</b>": 1})
    timeline = monitor(reference, current, time="day")
    timeline.save_html(tmp_path / "page.html")
    page, values = (tmp_path / "page.html").read_text(), json.loads(json.dumps(timeline.to_dict()))
    assert "began on 2024-01-16" in page
    assert "<b>x</b>" not in page
    assert pd.to_datetime(values["alarms"]).tolist() == [day(10), day(15)]
    assert len(values["windows"]) == 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": "1D"}, "--time"),
        ({"time": "day", "window": "fortnight"}, "window cannot be"),
        ({"time": "when"}, "when"),
        ({"time": "day", "timezone": "Mars"}, "Unknown timezone"),
        ({"time": "day", "metric": "auc"}, "needs labels"),
        ({"horizon": 0}, "horizon"),
    ],
)
def test_wrong_options_are_errors_that_say_so(reference, options, words):
    with pytest.raises(InputError, match=words):
        Monitor(reference, **options)
