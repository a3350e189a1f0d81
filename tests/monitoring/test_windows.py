"""Which window each row falls in, and that it counts once."""

import numpy as np
import pandas as pd
import pytest
from monitoring.days import START, day, each_day, noticed, shifted, shop

from lightning_rdiv import InputError, Monitor, monitor


def around_the_clock(rng, days, rows=300):
    """Prices climb through each day, so only whole days are alike."""
    table = shop(rng, days, rows)
    hours = rng.uniform(0, 24, len(table))
    moments = table.day + pd.to_timedelta(hours, "h").round("s")
    return table.assign(day=moments, price=table.price + 3 * hours).sort_values("day")


@pytest.mark.parametrize(
    ("window", "starts"),
    [
        ("1W", ["2024-02-26", "2024-03-04", "2024-03-11"]),
        ("month", ["2024-02-01", "2024-03-01"]),
        (400, ["2024-02-26", "2024-03-05", "2024-03-13"]),
    ],
)
def test_windows_begin_where_the_calendar_says(rng, window, starts):
    timeline = monitor(
        shop(rng, range(56), 50), shop(rng, range(56, 77), 50), time="day", window=window
    )
    assert timeline.windows.start.tolist() == pd.to_datetime(starts).tolist()
    assert timeline.windows.rows.sum() == 21 * 50


@pytest.mark.parametrize(
    ("window", "first", "rows"),
    [
        ("1D", "2024-03-30", [96, 92, 96]),
        ("1D", "2024-10-26", [96, 100, 96]),
        ("1h", "2024-10-27", [4] * 5),
    ],
)
def test_windows_follow_the_zone_through_a_change_of_the_clocks(rng, window, first, rows):
    def log(first, count):
        moments = pd.date_range(first, periods=count, freq="15min", tz="Europe/Paris")
        return pd.DataFrame({"at": moments.tz_convert("UTC").astype(str), "x": rng.random(count)})

    options = {"time": "at", "window": window, "timezone": "Europe/Paris"}
    windows = monitor(log("2024-01-01", 480), log(first, sum(rows)), **options).windows
    assert windows.rows.tolist() == rows
    assert windows.judged.all()
    assert windows.start[0] == pd.Timestamp(first, tz="Europe/Paris")


def test_an_ambiguous_date_is_an_error_until_something_settles_it(rng):
    def spelt(days):
        return shop(rng, days, 30).assign(day=lambda t: t.day.dt.strftime("%d/%m/%Y"))

    with pytest.raises(InputError, match=r"ambiguous.*--time-format"):
        Monitor(spelt(range(10)), time="day")
    for reference, options in ((range(10), {"time_format": "%d/%m/%Y"}), (range(20), {})):
        watch = Monitor(spelt(reference), time="day", **options)
        assert watch.update(spelt([32])).windows.start[0] == pd.Timestamp("2024-02-02")
        assert watch.update(spelt([33])).windows.start[1] == pd.Timestamp("2024-02-03")
        with pytest.raises(InputError, match="02/20/2024"):
            watch.update(spelt([34]).assign(day="02/20/2024"))


@pytest.mark.parametrize(
    "spell",
    [
        lambda d: d.dt.strftime("%Y%m%d").astype(int),
        lambda d: d.dt.date,
        lambda d: d.dt.strftime("%d %b %Y"),
    ],
)
def test_other_spellings_of_a_date(rng, spell):
    table = shop(rng, range(7), 30).assign(day=lambda t: spell(t.day))
    timeline = monitor("2024-01-01..2024-01-05", table, time="day")
    assert timeline.windows.start.tolist() == [day(5), day(6)]


def test_gaps_small_windows_late_rows_and_blank_times_are_reported(rng):
    watch = Monitor(shop(rng, range(10)), time="day")
    watch.update(pd.concat([shop(rng, [10, 13]), shop(rng, [14], 2)]))
    timeline = watch.update(pd.concat([shop(rng, [10], 30), shop(rng, [0], 5).assign(day=pd.NaT)]))
    assert not timeline.alarms
    assert timeline.windows[["rows", "late"]].to_numpy().tolist() == [[230, 30], [200, 0], [2, 0]]
    for words in ("2 windows had no rows", "far fewer rows", "30 rows came after", "5 rows of"):
        assert noticed(timeline, words)


def test_the_order_of_the_rows_does_not_matter(rng):
    reference, current = shop(rng, range(10)), shifted(shop(rng, range(10, 20)), 15, by=5)
    ordered = monitor(reference, current, time="day")
    shuffled = monitor(reference, current.sample(frac=1, random_state=rng), time="day")
    assert ordered.alarms
    assert ordered.to_dict() == shuffled.to_dict()


def test_a_part_of_a_day_is_not_judged_against_whole_days(rng):
    table = around_the_clock(rng, range(16))
    noon = pd.Timedelta(hours=12)
    cut = table[table.day.between(START + noon, day(15) + noon)]
    timeline = monitor(cut[cut.day < day(10) + noon], cut[cut.day >= day(10) + noon], time="day")
    assert (timeline.unit, timeline.alarms) == ("rows", [])
    assert timeline.windows.judged.tolist() == [False, True, True, True, True, False]
    assert noticed(timeline, "wait until their window is whole")
    assert noticed(timeline, "begin part of the way")


@pytest.mark.parametrize("hours_back", [6, 15, 1000], ids=["apart", "overlapping", "growing"])
def test_exports_every_six_hours_give_the_same_as_whole_days(rng, hours_back):
    reference, current = around_the_clock(rng, range(10)), around_the_clock(rng, range(10, 15))
    current = shifted(current, 13, by=30)
    watch = Monitor(reference, time="day")
    whole = watch.copy().update(current)
    for now in pd.date_range(day(10), day(15), freq="6h")[1:]:
        since = now - pd.Timedelta(hours=hours_back)
        parts = watch.update(current[current.day.between(since, now, "left")])
    assert parts.alarms == [day(13)]
    pd.testing.assert_frame_equal(parts.windows, whole.windows)


def test_a_day_that_stops_early_is_judged_when_the_next_begins(rng):
    watch = Monitor(around_the_clock(rng, range(10)), time="day")
    assert watch.update(around_the_clock(rng, [10])[:100]).verdict == "No whole window yet."
    assert watch.update(around_the_clock(rng, [11])).new_alarms == [day(10)]


@pytest.mark.parametrize("options", [{"time": "day"}, {"window": 300}, {"window": "file"}])
def test_rows_that_come_again_count_once(rng, options):
    reference, days = shop(rng, range(10)), each_day(shop(rng, range(10, 13)))
    watch = Monitor(reference, **options)
    once = watch.update(days)
    again = watch.update([days[1].sample(frac=1, random_state=rng), pd.concat(days), reference])
    pd.testing.assert_frame_equal(again.windows, once.windows)
    assert noticed(again, "count once")


def test_rows_that_are_equal_by_chance_are_not_taken_for_repeats(rng):
    def answers(days):
        return (
            shop(rng, days, 300)
            .round({"price": 0, "weight": -1})
            .assign(price=lambda t: rng.integers(700, size=len(t)))
        )

    watch = Monitor(answers(range(10)), time="day")
    timeline = watch.update([answers([number]) for number in range(10, 16) for _ in range(4)])
    assert timeline.windows.rows.tolist() == [1200] * 6


def test_a_stuck_feed_and_single_rows_are_not_taken_for_repeats(rng):
    watch = Monitor(pd.DataFrame({"sold": rng.choice(["yes", "no"], 400)}), window=20)
    timeline = watch.update([pd.DataFrame({"sold": ["no"] * 4})] * 15)
    assert timeline.windows.rows.tolist() == [20] * 3
    assert timeline.alarms


def test_files_are_windows_even_if_their_columns_differ(rng, tmp_path):
    tables = [rows.drop(columns="day") for rows in each_day(shop(rng, range(9)))]
    tables[-1] = tables[-1].rename(columns={"price": "cost"})
    for number, table in enumerate(tables):
        folder = tmp_path / ("old" if number < 6 else "new")
        folder.mkdir(exist_ok=True)
        table.to_csv(folder / f"{number}.csv", index=False)
    timeline = monitor("old", "new")
    assert timeline.windows.start.tolist() == ["6.csv", "7.csv", "8.csv"]
    assert timeline.alarms == ["8.csv"]
    assert np.isin(["price", "cost"], timeline.columns).all()
