"""A broken model is told from a sound one, and is a cause of its own."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from lightning_rdiv import InputError, compare
from lightning_rdiv.models.base import Outputs
from lightning_rdiv.models.predictions import Predictions
from lightning_rdiv.performance.assessment import Reference, ScoredRows
from lightning_rdiv.performance.faults import OutputCheck


def inputs(rng, rows=1500, **columns):
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "idle"])
    plan = pd.Categorical.from_codes((rng.random(rows) < expit(table.idle * 3)) * 1, ["a", "b"])
    return table.assign(plan=plan).assign(**columns)


def model(table):
    return expit(2 * table.x.fillna(0) + table.z + 2 * (table.plan == "b") - 1).to_numpy()


def log(rng, **columns):
    table = inputs(rng, **columns)
    return table.assign(score=model(table), y=(rng.random(len(table)) < model(table)) * 1)


def on_logs(p, q, **options):
    return compare(p, q, target="y", prediction="score", permutations=99, **options)


def some(rng, share, wrong, right):
    return np.where(rng.random(len(right)) < share, wrong, right)


@pytest.fixture(scope="module")
def fault_of():
    """By the inputs that the log lacks."""
    old = inputs(np.random.default_rng(1))
    checks = {
        hidden: OutputCheck(old.drop(columns=list(hidden)), Outputs.of(model(old)))
        for hidden in ((), ("z",), tuple(old))
    }

    def fault(new, scores=None, hidden=()):
        outputs = Outputs.of(model(new) if scores is None else scores)
        found = checks[hidden].fault(new.drop(columns=list(hidden)), outputs)
        return found and found.kind

    return fault


@pytest.mark.parametrize("hidden", [(), ("z",)])
def test_each_kind_of_broken_output(hidden, fault_of, rng):
    new = inputs(rng)
    right = model(new)
    assert fault_of(new, np.full(1500, 0.01), hidden) == "stuck"
    assert fault_of(new, some(rng, 0.05, 0.5, right), hidden) == "stuck"
    assert fault_of(new, 1 - right, hidden) == "inverted"
    assert fault_of(new, np.roll(right, 1), hidden) == "detached"
    assert fault_of(new, some(rng, 0.25, right[::-1], right), hidden) == "detached"


def test_few_misjoined_rows_and_rescaled_scores_show_if_all_inputs_are_logged(fault_of, rng):
    new = inputs(rng)
    assert fault_of(new, some(rng, 0.07, model(new)[::-1], model(new))) == "detached"
    assert fault_of(new, model(new) / 2) == "detached"


def test_stuck_scores_show_with_no_inputs_at_all(fault_of, rng):
    new = inputs(rng)
    assert fault_of(new, some(rng, 0.3, 0.5, model(new)), tuple(new)) == "stuck"
    assert fault_of(new, model(new.assign(x=new.x + 2)), tuple(new)) is None


def test_a_default_counts_only_in_an_input_that_matters(fault_of, rng):
    new = inputs(rng)
    assert fault_of(new.assign(x=-1.0)) == "default"
    assert fault_of(new.assign(x=some(rng, 0.3, np.nan, new.x))) == "default"
    assert fault_of(new.assign(plan=new.plan.where(new.plan == "a", "a"))) == "default"
    assert fault_of(new.assign(idle=0.0)) is None
    assert fault_of(new[new.plan == "a"]) is None


def test_another_unit_or_spelling_counts_only_in_an_input_that_matters(fault_of, rng):
    new = inputs(rng)
    assert fault_of(new.assign(x=new.x * 100)) == "unfamiliar"
    assert fault_of(new.assign(z=new.z - 5)) == "unfamiliar"
    assert fault_of(new.assign(plan=new.plan.cat.rename_categories(["a", "B"]))) == "unfamiliar"
    assert fault_of(new.assign(idle=new.idle * 100)) is None


def test_a_logged_decision_does_not_vouch_for_its_scores(rng):
    old, new = inputs(rng, 600), inputs(rng, 600)
    check = OutputCheck(old.assign(said=model(old) > 0.3), Outputs.of(model(old)))
    scores = 1 - model(new)
    assert check.fault(new.assign(said=scores > 0.3), Outputs.of(scores)).kind == "inverted"


def test_sound_models_are_not_called_broken(fault_of, rng):
    new = inputs(rng)
    assert fault_of(new.assign(x=new.x + 2)) is None
    assert fault_of(new.assign(x=new.x * 2.5, z=new.z - 2)) is None
    assert fault_of(new[new.x > 1]) is None
    assert fault_of(new, model(new).round(1)) is None
    assert fault_of(new.assign(z=new.z + 1.5), hidden=("z",)) is None
    assert fault_of(new.assign(z=new.z * 2), hidden=("z",)) is None


def test_a_category_that_the_reference_hardly_has_is_no_fault(rng):
    def side(share):
        table = inputs(rng).assign(rare=pd.Categorical(rng.random(1500) < share, [False, True]))
        return table, Outputs.of(expit(table.x - 4 * table.rare.astype(bool)))

    assert OutputCheck(*side(0.002)).fault(*side(0.4)) is None


def test_the_weekday_may_be_constant_and_the_week_hides_nothing(rng):
    def days(first, count):
        day = first + np.arange(1400) * count // 1400
        table = inputs(rng, 1400, weekday=day % 7 * 1.0, week=day // 7 + 1.0)
        return table, expit(table.x + table.weekday - 3).to_numpy()

    (old, scores), (new, right) = days(0, 14), days(28, 1)
    check = OutputCheck(old, Outputs.of(scores))
    assert check.fault(new, Outputs.of(right)) is None
    assert check.fault(new, Outputs.of(rng.permutation(right))).kind == "detached"


def test_decisions_amounts_and_many_classes(rng):
    old, new = inputs(rng, 800), inputs(rng, 800)
    kinds = (
        lambda table: np.where(model(table) > 0.9, "fraud", "fine"),
        lambda table: np.exp(table.x + table.z).to_numpy(),
        lambda table: softmax(2 * table[["x", "z", "idle"]].to_numpy(), 1),
    )
    for outputs in kinds:
        check, right = OutputCheck(old, Outputs.of(outputs(old))), outputs(new)
        assert check.fault(new, Outputs.of(right)) is None
        assert check.fault(new, Outputs.of(right[::-1])).kind == "detached"
        assert check.fault(new, Outputs.of(right[[0] * 800])).kind == "stuck"


def test_without_labels_the_estimate_is_withheld_and_the_gate_fails(rng, rdiv):
    log(rng).to_csv("p.csv", index=False)
    log(rng).assign(score=0.01).drop(columns="y").to_csv("q.csv", index=False)
    words = "--target y --prediction score --metric accuracy --tolerance 0.9 --fail-on-shift --json"
    done = rdiv(
        "compare", "p.csv", "q.csv", *words.split(), "--report=r.html", "tracking.enabled=false"
    )
    stored = json.loads(done.out)
    assert done.status == 3
    assert stored["verdict"].startswith("The model looks broken")
    assert (stored["fault"]["kind"], stored["findings"][0]["columns"]) == ("stuck", ["score"])
    assert {entry["q"] for entry in stored["metrics"].values()} == {stored["risk_q"]} == {None}
    assert stored["p_value"] <= stored["alpha"]


def test_scores_on_the_wrong_rows_are_no_all_clear_with_no_labels_at_all(rng):
    p, q = (log(rng).drop(columns="y") for _ in "pq")
    result = compare(p, q.assign(score=np.roll(q.score, 1)), prediction="score", permutations=99)
    assert (result.reject, result.broken, result.exact) == (True, True, False)


def test_with_labels_the_outputs_are_the_cause_beside_the_inputs(rng):
    p, q = log(rng), log(rng, x=lambda table: table.x / 3)
    sound = on_logs(p, q)
    result = on_logs(p, q.assign(score=some(rng, 0.5, 0.99, q.score)))
    assert (sound.fault, sound.causes.outputs, result.broken) == (None, 0, False)
    assert result.causes.inputs == pytest.approx(sound.gap, abs=0.04)
    assert result.causes.inputs + result.causes.outputs == pytest.approx(result.gap)
    assert (result.findings[0].kind, result.findings[0].columns) == ("outputs", ["score"])
    assert "because the model's outputs changed" in " ".join(repr(result).split())


def test_only_labels_that_stand_for_all_rows_make_up_for_broken_scores(rng):
    p, q = log(rng), log(rng)
    q["score"] = some(rng, 0.4, 0.01, q.score)
    assert on_logs(p, q.assign(y=q.y.where(q.score > 0.5)), tolerance=5).broken
    entry = on_logs(p, q.assign(y=q.y[::4]), tolerance=5).metrics["accuracy"]
    assert entry.interval[0] < ((q.score > 0.5) == q.y).mean() < entry.interval[1]


def test_labels_tell_a_real_value_from_a_default(rng):
    p, real = log(rng), log(rng, x=-1.0)
    assert on_logs(p, real.drop(columns="y"), tolerance=1).broken
    assert on_logs(p, real, tolerance=1).fault is None
    defaulted = on_logs(p, real.assign(y=log(rng).y), tolerance=0)
    assert defaulted.fault.columns == defaulted.findings[0].columns == ["x"]


def test_many_classes_do_not_take_rows_times_classes_of_memory(rng):
    def side(labelled):
        said = rng.integers(1000, size=10_000)
        labels = some(rng, 0.2, (said + 1) % 1000, said) * (1.0 if labelled else np.nan)
        return ScoredRows(pd.DataFrame(index=said), Predictions(said, labels, list(range(1000))))

    assessment = Reference(side(True), origin="computed").assess(side(False))
    tracemalloc.start()
    estimate = assessment.describe("accuracy").q
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimate == pytest.approx(0.8, abs=0.02)
    assert peak < 8 * 10_000 * 1000


def test_a_tolerance_that_no_model_could_fail_is_refused(rng):
    with pytest.raises(InputError, match=r"If that is in per cent, give 0\.05"):
        on_logs(log(rng, rows=200), log(rng, rows=200), metric="accuracy", tolerance=5)
