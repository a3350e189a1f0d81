"""A model's metric, and texts, vectors and pictures."""

import numpy as np
import pandas as pd
import pytest
import torch
from monitoring.days import codes, day, noticed, scored, shifted, shop
from sklearn.linear_model import LinearRegression
from sklearn.metrics import recall_score, roc_auc_score

from lightning_rdiv import InputError, Monitor, monitor

LOGGED = {"time": "day", "target": "sold", "prediction": "chance"}


def test_the_metric_is_estimated_until_the_labels_come(rng):
    watch = Monitor(scored(rng, shop(rng, range(10), 400)), **LOGGED, metric="auc")
    current = scored(rng, shifted(shop(rng, range(10, 14), 400), 12))
    truths = [roc_auc_score(rows.sold, rows.chance) for _, rows in current.groupby("day")]
    early = watch.update(current.drop(columns="sold"))
    assert early.windows.estimated.all()
    assert noticed(early, "is an estimate")
    np.testing.assert_allclose(early.windows.auc, truths, atol=0.08)
    later = watch.update(current)
    assert not later.windows.estimated.any()
    np.testing.assert_allclose(later.windows.auc, truths)
    assert later.windows.rows.tolist() == [400] * 4
    assert (early.alarms, later.new_alarms) == ([day(12)], [])


def test_a_change_in_the_labels_alone_alarms_when_they_come(rng):
    watch = Monitor(scored(rng, shop(rng, range(10))), **LOGGED)
    current = scored(rng, shop(rng, range(10, 16)))
    current["sold"] ^= (current.day >= day(13)) & (current.region == "east")
    assert not watch.update(current.assign(sold=np.nan)).alarms
    timeline = watch.update(current)
    assert (timeline.new_alarms, timeline.episodes[0].about) == ([day(13)], ["labels"])
    assert "region is east" in timeline.findings[0]["text"]
    assert timeline.windows.accuracy[3:].max() < timeline.windows.accuracy[:3].min()


def worded(table):
    """Frauds are rare, and sort before the other class."""
    chance = table.chance**3
    fraud = np.random.default_rng(0).random(len(table)) < chance
    return table.assign(chance=chance, sold=np.where(fraud, "fraud", "ok"))


@pytest.mark.parametrize(
    ("of_ok", "metric", "doubt"), [(False, None, "taken as the chance"), (True, "recall", "rarer")]
)
def test_a_doubtful_guess_at_the_positive_class_stops_a_monitor(rng, of_ok, metric, doubt):
    reference = worded(scored(rng, shop(rng, range(10))))
    reference["chance"] = abs(of_ok - reference.chance)
    with pytest.raises(InputError, match=f"{doubt}.*--positive"):
        Monitor(reference, **LOGGED, metric=metric)


def test_the_named_positive_class_is_followed_from_a_saved_state(rng):
    table = worded(scored(rng, shop(rng, range(13))))
    reference, current = table[:2000], table[2000:]
    Monitor(reference, **LOGGED, metric="recall", positive="fraud").save("state")
    truths = [
        recall_score(rows.sold == "fraud", rows.chance > 0.5) for _, rows in current.groupby("day")
    ]
    np.testing.assert_allclose(Monitor.load("state").update(current).windows.recall, truths)


def test_labels_that_come_for_the_rare_class_alone_do_not_bend_the_estimate(rng):
    table = worded(scored(rng, shop(rng, range(13), 400)))
    reference, current = table[:4000], table[4000:]
    reported = current.assign(sold=current.sold.where(current.sold == "fraud"))
    timeline = monitor(reference, reported, **LOGGED, positive="fraud")
    truths = ((current.chance > 0.5) == (current.sold == "fraud")).groupby(current.day).mean()
    np.testing.assert_allclose(timeline.windows.accuracy, truths, atol=0.05)
    assert noticed(timeline, "every label is 'fraud'")


def test_a_reference_that_is_labelled_by_choice_gets_a_notice(rng):
    reference = scored(rng, shop(rng, range(10)))
    chosen = reference.assign(sold=reference.sold.where(reference.chance > 0.5))
    assert "labelled_by_choice" in codes(Monitor(chosen, **LOGGED).timeline)
    assert "labelled_by_choice" not in codes(Monitor(reference, **LOGGED).timeline)


def test_a_model_is_followed_and_is_not_stored(rng):
    table = shop(rng, range(14)).assign(paid=lambda t: 2 * t.price + rng.normal(size=len(t)))
    reference, current = table[:2000], table[2000:]
    model = LinearRegression().fit(reference[["price", "weight"]], reference.paid)
    Monitor(reference, time="day", target="paid", model=model).save("state")
    with pytest.raises(InputError, match="does not store its model"):
        Monitor.load("state")
    watch = Monitor.load("state", model=model)
    errors = (model.predict(current[["price", "weight"]]) - current.paid).abs()
    np.testing.assert_allclose(
        watch.update(current).windows.mae, errors.groupby(current.day).mean()
    )
    assert watch.update(shop(rng, [14]).drop(columns="price")).new_alarms == [day(14)]


def texts(rng, count, changed):
    words = "card top up transfer fee refund why is my not working where money account".split()  # noqa: SIM905
    rows = [" ".join(rng.choice(words, rng.integers(6, 14))) for _ in range(count)]
    return [text.upper() if changed and row % 3 == 0 else text for row, text in enumerate(rows)]


def vectors(rng, count, changed):
    return rng.normal(0.2 * changed, 1, (count, 96))


def embeddings(rng, count, changed):
    topics = np.eye(5, 24)[rng.integers(4 + changed, size=count)]
    return pd.DataFrame({"embedding": list(8 * topics + rng.normal(size=(count, 24)))})


def pictures(rng, count, changed):
    return rng.integers(256 - 60 * changed, size=(count, 12, 12, 3), dtype=np.uint8)


@pytest.mark.parametrize("draw", [texts, vectors, embeddings, pictures])
def test_other_kinds_of_rows_through_a_saved_state(rng, draw):
    Monitor(draw(rng, 800, False), window=200).save("state")
    watch = Monitor.load("state")
    assert not watch.update(draw(rng, 600, False)).alarms
    assert watch.update(draw(rng, 400, True)).onset == 600


def test_pictures_that_vanish_are_an_alarm(rng):
    reference = pd.DataFrame({"photo": list(pictures(rng, 200, False)), "x": rng.random(200)})
    timeline = monitor(reference, pd.DataFrame({"x": rng.random(50)}))
    assert timeline.findings[0]["text"] == "The column 'photo' has vanished."


def test_a_dip_in_the_census_models_accuracy(real_data):
    log = pd.read_parquet(real_data / "census/employment_ma.parquet")
    log = log[["AGEP", "SCHL", "RELP", "DIS", "SEX", "employed", "predicted_probability"]]
    options = {"window": 2500, "target": "employed", "prediction": "predicted_probability"}
    timeline = monitor(log[177_500:190_000], log[190_000:217_500], **options)
    accuracy = timeline.windows.set_index(timeline.windows.start + 190_000).accuracy
    assert accuracy.loc[202_500:210_000].max() < 0.79 < 0.82 < accuracy.median()
    assert timeline.onset + 190_000 in (200_000, 202_500)


def test_miles_that_become_kilometres_in_real_flights(real_data):
    columns = "year month day carrier origin dep_delay air_time distance".split()  # noqa: SIM905
    flights = pd.read_parquet(real_data / "flights/flights_2013.parquet", columns=columns)
    flights = flights.query("month < 3")[::5]
    dates = pd.to_datetime(flights[["year", "month", "day"]])
    distance = flights.distance * np.where(dates >= "2013-02-20", 1.609, 1)
    table = flights[["origin", "carrier", "dep_delay"]].assign(date=dates, distance=distance)
    timeline = monitor("2013-01-01..2013-02-11", table, time="date")
    assert timeline.onset == pd.Timestamp("2013-02-20")
    assert timeline.findings[0]["columns"] == ["distance"]


@pytest.mark.parametrize("name", ["hour.csv", "day.csv"])
def test_bike_rentals_grew_from_one_year_to_the_next(real_data, name):
    path, options = real_data / "tabular/bike_sharing" / name, {"time": "dteday", "window": "1M"}
    timeline = monitor("2011..2011", path, **options, season="month")
    assert timeline.onset == pd.Timestamp("2012-01-01")
    assert {"cnt", "registered"} & set(timeline.findings[0]["columns"])


def test_with_no_season_that_growth_is_shown_as_wandering_and_wakes_nobody(real_data):
    path = real_data / "tabular/bike_sharing/day.csv"
    plain = monitor("2011..2011", path, time="dteday", window="1M")
    assert (plain.alarms, plain.promised, "wanders" in codes(plain)) == ([], False, True)
    assert plain.column_sizes.cnt.max() > 0.3


def test_a_new_spelling_is_no_alarm_but_is_named(rng):
    watch, current = Monitor(shop(rng, range(10)), time="day"), shop(rng, range(10, 14))
    assert not noticed(watch.copy().update(current), "spelling")
    timeline = watch.update(current.replace({"region": {"east": "EAST "}}))
    assert not timeline.alarms
    assert noticed(timeline, "'EAST' differ only in spelling")


def test_a_callers_autocast_is_set_aside(rng):
    torch.manual_seed(0)
    network, x = torch.nn.Linear(3, 1), rng.normal(size=(600, 3)).astype(np.float32)
    y = network(torch.tensor(x)).detach().numpy()[:, 0] + rng.normal(0, 1e-4, 600)
    with torch.autocast("cpu", torch.bfloat16):
        timeline = monitor((x[:400], y[:400]), (x[400:], y[400:]), model=network)
    assert max(timeline.reference["metric"], *timeline.windows.mae) < 2e-4
