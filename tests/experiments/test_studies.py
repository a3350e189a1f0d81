import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import runs_of

from lightning_rdiv import config, load_model
from lightning_rdiv.benchmarks.labelled import labelled_images
from lightning_rdiv.benchmarks.synthetic import Blob
from lightning_rdiv.experiments.journal import Journal
from lightning_rdiv.experiments.kinds import make_study
from lightning_rdiv.experiments.power import rejection_rate
from lightning_rdiv.experiments.runner import Runner
from lightning_rdiv.noisy.classifier import NoisyClassifier

TINY_NOISY = {
    "preset": "quick",
    "dataset": "digits",
    "rows": 600,
    "noises": ["pair"],
    "gammas": [0.2],
    "training.epochs": 3,
    "training.width": 8,
    "training.mirror": False,
}


def results_of(name, **keys):
    study = make_study(config.load_experiment(name, keys))
    return list(
        study.run(Runner(Journal(Path(f"journal{len(list(Path().iterdir()))}")), study.parallel))
    )


def test_a_power_study_in_mlflow_and_its_report(rdiv, mlflow):
    done = rdiv(
        "run",
        "demo",
        "methods=[rdiv,me]",
        "sizes=[20,40]",
        "tests=4",
        "alphas=[0.05,0.2]",
        "budget=extra",
        "options.me.epochs=2",
        "parallel.workers=1",
    )
    assert done.status == 0
    *children, parent = runs_of(mlflow, "demo")
    assert [child.data.tags["mlflow.parentRunId"] for child in children] == [parent.info.run_id] * 4
    assert [point.step for point in mlflow.get_metric_history(parent.info.run_id, "power/me")] == [
        20,
        40,
    ]
    for child in children:
        tests = pd.read_csv(mlflow.download_artifacts(child.info.run_id, "table.csv", "."))
        rates = (tests["p_value"] <= 0.2).groupby(tests["null"]).mean()
        assert [
            child.data.metrics[f"{key}_at_0.2"] for key in ("power", "false_alarms")
        ] == rates.tolist()

    assert rdiv("report", "demo").out == done.out
    assert {path.suffix for path in Path("reports/demo").iterdir()} == {
        ".md",
        ".csv",
        ".tex",
        ".png",
    }


def test_draws_are_fresh_for_each_test_and_shared_by_all_methods(monkeypatch):
    firsts, draw = [], Blob.draw
    monkeypatch.setattr(
        Blob, "draw", lambda *arguments: firsts.append(pair := draw(*arguments)) or pair
    )
    results_of("demo", methods=["rdiv", "mmd-fuse"], sizes=[20], tests=3, repeats=2)
    values = [p[0, 0] for p, _ in firsts]
    assert values[:12] == values[12:]
    assert len(set(values)) == 12


def test_stopping_early_changes_no_verdict():
    keys = {"methods": ["hdiv"], "hypothesis": "kde", "sizes": [60], "tests": 8}
    early, full = (
        pd.DataFrame(results_of("demo", alphas=alphas, **keys)[0].table)
        for alphas in ([0.1], [0.1, 0.999])
    )
    assert early["censored"].any()
    assert not full["censored"].any()
    assert (early["p_value"] > 0.1)[early["censored"]].all()
    assert (early["p_value"] <= 0.1).equals(full["p_value"] <= 0.1)
    assert (early["p_value"] <= full["p_value"]).all()


def test_a_shared_model_widens_the_error():
    rejected, repeat = pd.Series([True] * 50 + [False] * 50), pd.Series(np.arange(100) // 25)
    assert rejection_rate(rejected, repeat, False)["_se"] == pytest.approx(0.05)
    assert rejection_rate(rejected, repeat, True)["_se"] == pytest.approx(
        np.std([1, 1, 0, 0], ddof=1) / 2
    )


def test_convergence_is_at_the_root_n_rate_and_within_the_bounds(rdiv):
    small, large = (
        result.metrics for result in results_of("convergence", sizes=[100, 10_000], repeats=100)
    )
    assert small["spread"] / large["spread"] == pytest.approx(10, rel=0.3)
    assert large["estimate"] == pytest.approx(1.5 / (6.25 * 3.5) - 10 / (49 * 8), abs=5e-4)
    assert all(each["error_quantile"] < each["error_bound"] for each in (small, large))
    assert (
        rdiv("run", "convergence", "sizes=[10,20]", "repeats=5", "parallel.workers=1").status == 0
    )


def test_the_noisy_study_logs_by_epoch_and_saves_its_models(rdiv, mlflow):
    keys = [f"{key}={json.dumps(value)}" for key, value in TINY_NOISY.items()]
    treatments = "treatments=[drop,weight,relabel,distil]"
    assert rdiv("run", "noisy", *keys, treatments, "parallel.workers=1").status == 0
    runs = {run.info.run_name: run for run in runs_of(mlflow, "noisy")}
    paper = runs["pair paper-gamma0.2-beta0.3"]
    assert len(runs) == 7
    assert {"noisy_precision", "clean_recall", "divergence", "pretrained_accuracy"} < set(
        paper.data.metrics
    )
    assert len(mlflow.get_metric_history(paper.info.run_id, "epoch/test_accuracy")) == 3
    model = load_model(
        mlflow.download_artifacts(paper.info.run_id, "paper-gamma0.2-beta0.3.ckpt", ".")
    )
    x, y = labelled_images("digits", train=False)
    assert (model(torch.tensor(x)).argmax(1).numpy() == y).mean() == pytest.approx(
        paper.data.metrics["accuracy"]
    )
    assert list(Path("mlruns/journal").rglob("noisy-pair-beta0.3.png"))


@pytest.mark.usefixtures("no_figures")
def test_the_rivals_stand_in_the_table_and_clean_labels_have_no_f1(rdiv):
    options = {
        **TINY_NOISY,
        "rows": 200,
        "test_rows": 999,
        "noises": ["instance", "none"],
        "strengths": [3],
    }
    options |= {"recipes": ["co-teaching", "elr"], "training": {"network": "mlp", "epochs": 1}}
    keys = [f"{key}={json.dumps(value)}" for key, value in options.items()]
    done = rdiv("run", "noisy", *keys, "parallel.workers=1", "tracking.enabled=false")
    assert (done.status, "test_rows is 999, but the data has only 450" in done.err) == (0, True)
    table = pd.read_csv(next(Path("mlruns/journal").rglob("noisy.csv")))
    assert table["recipe"].tolist() == ["plain", "co-teaching", "elr"] * 2
    assert table["f1"].notna().tolist() == [True] + [False] * 5


def test_an_interrupted_fit_resumes_to_the_same_numbers(monkeypatch):
    study = make_study(config.load_experiment("noisy", {**TINY_NOISY, "recipes": ["estimated"]}))
    expected = study.trial("pair", 0, Path("undisturbed"))
    step, epochs = NoisyClassifier.training_step, []

    def interrupted(self, batch, index):
        if index == 3:
            epochs.append(self.current_epoch)
            if len(epochs) == 2:
                raise KeyboardInterrupt
        return step(self, batch, index)

    monkeypatch.setattr(NoisyClassifier, "training_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        study.trial("pair", 0, Path("resumed"))
    resumed = study.trial("pair", 0, Path("resumed"))
    assert epochs == [0, 1, 1, 2, 0, 1, 2]
    assert all(resumed[name]["curves"] == expected[name]["curves"] for name in expected)
