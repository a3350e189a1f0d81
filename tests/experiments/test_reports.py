"""A table's row is one method on one kind of data, and only a valid method can be the best."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest

from lightning_rdiv import Method, Outcome, Source, TrainableMethod, check_method, compare
from lightning_rdiv.reports.formats import CaptionedTable, to_latex
from lightning_rdiv.reports.study_figures import study_figures

pytestmark = pytest.mark.usefixtures("no_figures")
TINY = """
data: {_target_: MODULE.Shift}
methods: [gap]
options: {gap: {_target_: support.MeanGap}, fixed: {_target_: MODULE.Fixed}}
sizes: [10]
repeats: 1
tests: 4
permutations: 19
parallel: {workers: 1}
tracking: {enabled: false}
"""


@dataclass
class Shift(Source):
    step: float = 1.0
    fault: str | None = None

    def sample(self, n, rng, shifted):
        rng = np.random.default_rng(0) if self.fault == "own rng" else rng
        return rng.normal(self.step * shifted, size=(7 if self.fault == "short" else n, 1))


@dataclass
class Fixed(Method):
    p_value: float = 1.0

    def test(self, question):
        return Outcome(0, p_value=self.p_value)


@pytest.fixture
def study(rdiv):
    """Runs the tiny study, and gives the folder of its results."""
    Path("tiny.yaml").write_text(TINY.replace("MODULE", __name__))

    def run(*words, command="run"):
        return Path(rdiv(command, "tiny.yaml", *words).err.split(" are in ")[1].strip())

    return run


def power_table(folder="reports/tiny"):
    return pd.read_csv(Path(folder, "power-0.05.csv"), index_col=0)


@pytest.mark.parametrize(
    ("method", "change"),
    [("fixed", "options.fixed.p_value=0.5"), ("rdiv", "hypothesis.bandwidth=2")],
)
def test_a_row_never_mixes_two_methods_of_one_label(method, change, study, rdiv):
    words = ["tests=1", "hypothesis=kde"]
    first = study(*words, f"methods=[{method},gap]")
    second = study(*words, f"methods=[{method},gap]", "sizes=[12]", change)
    assert f"Left out the earlier cells of {method}," in rdiv("report", first, second).err
    assert power_table().loc[method, ["n=10", "average"]].isna().all()
    assert power_table().loc["gap"].notna().all()


def test_runs_on_other_data_do_not_join(study, rdiv, monkeypatch):
    first, varied = study("tests=1"), study("tests=1", "variants=[{step: 2}]")
    assert "one varies nothing, and the other step" in rdiv("report", first, varied).err
    other = study("tests=1", "data.step=2")
    assert "one has data.step=None, and the other data.step=2." in rdiv("report", first, other).err
    monkeypatch.setattr(Shift, "sample", lambda _, n, rng, shifted: rng.random((n, 1)))
    assert "the data changed" in rdiv("report", first, study("tests=1", "methods=[fixed]")).err


def test_joined_variants_are_one_column_each_in_their_order(study, rdiv):
    first = study("tests=1", "variants=[{step: 9}, {step: 0.5}]")
    rdiv("report", first, study("tests=1", "methods=[fixed]", "variants=[{step: 9.0}, {step: 2}]"))
    assert power_table().columns[:4].tolist() == ["step=0.5", "step=2", "step=9", "average"]
    assert power_table()["step=9"].notna().all()


def test_a_failed_cell_is_told_and_replaces_nothing(study, rdiv):
    first, failed = study("tests=1"), study("options.gap.fault=raise")
    alone = rdiv("report", failed)
    assert (alone.status, "Failed: gap n=10" in alone.err) == (1, True)
    assert "gave way" not in rdiv("report", first, failed).err
    assert power_table().index.tolist() == ["gap"]


def test_a_baseline_joins_a_sweep_whose_trials_share_their_draws(study, rdiv):
    first = study("data.step=0.8,1.2", "tests=8", command="sweep")
    second = study("data.step=1.2,0.8", "tests=8", "methods=[fixed]", command="sweep")
    assert (first / "report/ranking.tex").exists()
    assert "power-0.05" in study_figures(json.loads((first / "results.json").read_text()))
    assert rdiv("report", first, second).status == 0
    table, cells = power_table(), pd.read_csv("reports/tiny/cells.csv").query("method == 'gap'")
    assert table.index.tolist() == ["gap", "fixed"]
    assert table.columns[:2].tolist() == ["step=0.8", "step=1.2"]
    errors = np.sqrt(cells["power"] * (1 - cells["power"]) / 8)
    assert errors.min() > 0
    assert table.loc["gap", "average"] == f"{cells['power'].mean():.2f} ± {errors.mean():.2f}"
    assert "upper bound" in Path("reports/tiny/power-0.05.tex").read_text()
    high = binomtest(0, 8).proportion_ci().high  # Both trials have the same eight twins.
    assert table.loc["fixed", "false alarms (95% interval)"] == f"0.000 (0.000-{high:.3f})"


def test_a_method_that_rejects_its_null_twins_wins_nothing(study):
    report = study("methods=[fixed,gap]", "options.fixed.p_value=0") / "report"
    assert power_table(report).index.tolist() == ["fixed ‡", "gap"]
    bold = [line for line in (report / "power-0.05.tex").read_text().split("\n") if "bf{" in line]
    assert [line.split()[0] for line in bold] == ["gap"]
    swept = study("methods=[fixed]", "options.fixed.p_value=0,0.5,1", command="sweep")
    assert "p_value: 0.5" in (swept / "best.yaml").read_text()
    assert power_table(swept / "report").index.tolist() == ["fixed ‡"]


def test_it_has_its_mark_in_the_table_of_rows_too(study):
    report = study("methods=[fixed]", "options.fixed.p_value=0", "sizes=[10,20]") / "report"
    assert pd.read_csv(report / "rows-0.05.csv")["method"].tolist() == ["fixed ‡"]
    assert "does not count" in (report / "rows-0.05.md").read_text()


def test_a_sweep_of_sizes_is_drawn_over_n_and_keeps_its_tests(study):
    folder = study("sizes=[20],[10]", command="sweep")
    results = json.loads((folder / "results.json").read_text())
    assert [n for n, _ in results["curves"]["power/gap"]] == [10, 20]
    trial = results["cells"][0]
    tests = pd.read_csv(trial["files"][0]).query("not null")
    assert (tests["p_value"] <= 0.05).mean() == trial["metrics"]["power"]


def test_trials_with_other_seeds_have_their_own_draws(study):
    report = study("methods=[fixed]", "seed=0,1,2", command="sweep") / "report"
    high = binomtest(0, 12).proportion_ci().high
    assert power_table(report).iloc[0, -2] == f"0.000 (0.000-{high:.3f})"
    assert "upper bound" not in (report / "power-0.05.md").read_text()


def test_what_is_left_of_an_earlier_report_is_named(study, rdiv):
    rdiv("report", study("tests=1", "sizes=[10,20]"))
    Path("reports/tiny/power-notes.tex").touch()
    said = rdiv("report", study("tests=1")).err
    assert "Notice: rows-0.05.csv, rows-0.05.md, rows-0.05.tex there are of an earlier" in said


@pytest.mark.parametrize(
    ("fault", "message"), [("short", "7 rows of p, where n is 10"), ("own rng", "same rows twice")]
)
def test_a_source_must_draw_n_fresh_rows(fault, message, study, rdiv):
    done = rdiv("run", "tiny.yaml", f"data.fault={fault}")
    assert done.status == 2
    assert message in done.err


@dataclass
class Direction(TrainableMethod):
    peeks: bool = False

    def learn(self, training):
        return training.deals.mean_gaps(training.data.x[:, 0])[0]

    def test_with(self, sign, question):
        gaps = question.deals.mean_gaps(question.data.x[:, 0])
        return Outcome(gaps * (gaps[0] if self.peeks else sign))


@dataclass
class InThousands(Source):
    def sample(self, n, rng, shifted):
        return rng.normal([3 * shifted, 5000], [1, 1000], (n, 2))


@dataclass
class MeanDirection(TrainableMethod):
    def learn(self, training):
        p, q = training.samples()
        return q.mean(0) - p.mean(0)

    def test_with(self, direction, question):
        return Outcome(question.deals.mean_gaps(question.data.x @ torch.tensor(direction)))


@pytest.mark.parametrize("budget", ["split", "extra"])
def test_a_users_learned_method_gets_scaled_rows_under_either_budget(budget, study):
    own = [
        f"data._target_={__name__}.InThousands",
        f"options.gap._target_={__name__}.MeanDirection",
    ]
    report = study(*own, "sizes=[30]", "tests=6", f"budget={budget}") / "report"
    assert power_table(report).iloc[0, 0] == "1.00 ± 0.00"


@pytest.mark.parametrize("kind", [np.float32, lambda p: float(np.float32(p)), torch.tensor])
def test_a_p_value_in_float32_rejects_at_its_own_level(kind):
    assert Outcome(0, p_value=kind(0.05)).p_value == 0.05
    assert Outcome(0, p_value=0.050000001).p_value > 0.05


def test_a_method_that_draws_from_a_global_generator_repeats():
    class Random(Method):
        def test(self, question):
            return Outcome(0, p_value=np.random.random())

    p_values = [compare(np.arange(9), np.arange(9), Random(), seed=s).p_value for s in (0, 0, 1)]
    assert p_values[0] == p_values[1] != p_values[2]


def test_labels_stay_text_in_latex():
    latex = to_latex(CaptionedTable("", pd.DataFrame({"method": ["ours, λ=3", "[1]"]})))
    assert "ours, $\\lambda$=3 \\\\\n{}[1]" in latex


def test_the_contract_sees_the_deals_of_a_trainable_method():
    check_method(Direction, null_tests=0)
    with pytest.raises(AssertionError, match="not exact"):
        check_method(Direction(peeks=True), null_tests=0)
