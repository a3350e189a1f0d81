"""What a study logs, and the tables that are made from several runs."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import runs_of

TINY = ["demo", "sizes=[30]", "tests=3", "permutations=19", "parallel.workers=1"]


def curve(mlflow, run, key):
    return sorted(
        (each.step, each.value) for each in mlflow.get_metric_history(run.info.run_id, key)
    )


@pytest.mark.usefixtures("no_figures")
def test_a_study_logs_the_divergence_its_hypothesis_and_its_code(rdiv, mlflow):
    Path("notes.txt").write_text("first")
    for words in ("init", "add notes.txt", "-c user.name=a -c user.email=a@b.example commit -m x"):
        subprocess.run(["git", *words.split()], check=True, capture_output=True)
    Path("notes.txt").write_text("second")

    assert rdiv("run", *TINY, "methods=[rdiv]", "hypothesis=kde").status == 0
    child, parent = runs_of(mlflow, "demo")
    tests = pd.read_csv(mlflow.download_artifacts(child.info.run_id, "table.csv", "."))
    assert np.allclose(tests["divergence"], (tests["risk_q"] - tests["risk_p"]).abs())
    assert np.allclose(tests["divergence"], tests["statistic"], atol=1e-5)
    for key, own in tests.groupby(tests["null"].map({False: "", True: "null_"}))["divergence"]:
        assert child.data.metrics[f"{key}divergence_sd"] == pytest.approx(np.std(own, ddof=1))
        assert curve(mlflow, parent, f"{key}divergence/rdiv") == [(30, pytest.approx(own.mean()))]
    assert child.data.params["hypothesis.bandwidth"] == "cv"
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    for tags in (child.data.tags, parent.data.tags):
        assert (tags["mlflow.source.git.commit"], tags["rdiv.git.changed"]) == (commit, "true")


@pytest.mark.usefixtures("no_figures")
def test_a_run_that_goes_on_with_other_code_says_so(rdiv, mlflow, monkeypatch):
    words = ["run", *TINY, "methods=[gap]", "options.gap={_target_: support.MeanGap, fault: raise}"]
    for commit in ("first", "second"):
        tags = {"mlflow.source.git.commit": commit, "rdiv.git.changed": "false"}
        for module in ("tracker", "studies"):
            monkeypatch.setattr(f"lightning_rdiv.tracking.{module}.git_tags", lambda _, t=tags: t)
        said = rdiv(*words, "--resume").err
    assert "leave out --resume" in said
    keys = "mlflow.source.git.commit", "rdiv.git.resumed_at", "rdiv.git.changed"
    found = [[run.data.tags[key] for key in keys] for run in runs_of(mlflow, "demo")]
    assert found == [["first", "second", "true"]] * 2


@pytest.mark.parametrize("command", ["run", "sweep"])
@pytest.mark.usefixtures("no_figures")
def test_curves_run_over_a_swept_strength(command, rdiv, mlflow, sales):
    words = ["files", *TINY[1:], "methods=[rdiv,ks]", "hypothesis=kde", "data.p=a.csv"]
    words += ["data.shift=spread", "data.column=price", "data.share=1"]
    swept = {
        "run": ["variants=[{strength: 9.5},{strength: 0.1}]"],
        "sweep": ["data.strength=9.5,0.1", "search.of_method=rdiv", "search.metric=divergence"],
    }
    assert rdiv(command, *words, *swept[command]).status == 0
    parent = runs_of(mlflow, "files")[-1]
    key = next(key for key in parent.data.metrics if key.startswith("x/"))
    assert curve(mlflow, parent, key) == [(0, 0.1), (1, 9.5)]
    (_, weak), (_, strong) = curve(mlflow, parent, "divergence/rdiv")
    assert weak < strong
    assert len(curve(mlflow, parent, "power/ks")) == 2
    for measure in ("divergence", "power"):
        beside = curve(mlflow, parent, f"across {key[2:]}/rdiv/{measure}")
        assert beside == curve(mlflow, parent, f"{measure}/rdiv")
    if command == "sweep":
        assert parent.data.metrics["best/divergence"] == pytest.approx(strong)
        assert parent.data.params["grid.data.strength"] == "[9.5, 0.1]"
        assert parent.data.metrics["power"] == parent.data.metrics["fresh/power"]
        assert "grid:" in next(Path("mlruns/journal").rglob("config.yaml")).read_text()


@pytest.mark.usefixtures("no_figures")
def test_a_baseline_of_a_later_run_joins_the_table(rdiv):
    sizes = "sizes=[30,60]"
    rdiv("run", *TINY, sizes, "methods=[ks]", "data=hdgm")
    rdiv("run", *TINY, sizes, "methods=[rdiv]")
    rdiv("run", *TINY, sizes, "methods=[mmd-agg]")
    assert "--join" in rdiv("report", "demo").err
    assert "one has data=" in rdiv("report", "demo", "--join").err
    table = pd.read_csv("reports/demo/power-0.05.csv", index_col=0)
    assert table.index.tolist() == ["rdiv", "mmd-agg"]
    powers = table[["n=30", "n=60", "average"]].map(lambda cell: float(cell.split()[0]))
    assert np.allclose(powers["average"], powers.iloc[:, :2].mean(axis=1), atol=0.011)
    latex = Path("reports/demo/power-0.05.tex").read_text()
    assert latex.count(r"\textbf") == ((powers == powers.max()) & (powers > 0)).sum(axis=None)

    files = sorted(Path("mlruns/journal").rglob("results.json"))
    files = [
        file for file in files if json.loads(file.read_text())["config"]["methods"] != ["rdiv"]
    ]
    assert "cannot be joined" in rdiv("report", *files).err


@pytest.mark.usefixtures("no_figures")
def test_a_study_can_fit_anew_for_each_permutation(rdiv, monkeypatch):
    from lightning_rdiv.hypotheses.kde import KDE

    fits, fit = [], KDE.fit
    monkeypatch.setattr(KDE, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    words = [*TINY, "hypothesis=kde", "refit=true", "tests=1", "alphas=[0.999]"]
    assert rdiv("run", *words, "methods=[rdiv]").status == 0
    assert len(fits) == 2 * 20
    assert "refit is about" in rdiv("run", *words, "methods=[ks]").err


def test_a_network_stays_within_its_bounds(rdiv, monkeypatch):
    monkeypatch.setattr("lightning_rdiv.experiments.network_bounds.POPULATION", 5000)
    assert (
        rdiv(
            "run",
            "network-bounds",
            "sizes=[30,3000]",
            "repeats=10",
            "steps=60",
            "tracking.enabled=false",
            "parallel.workers=1",
        ).status
        == 0
    )
    small, large = pd.read_csv(next(Path().rglob("network-bounds.csv"))).to_dict("records")
    assert large["error"] < small["error"] / 2
    assert large["estimate"] == pytest.approx(large["divergence"], abs=0.02)
    complexity = (np.sqrt(4 * np.log(2)) + 1) * 1.5**2
    by_hand = 2 * large["discrepancy"] + (4 * complexity + 12 * np.sqrt(np.log(160))) / 3000**0.5
    assert large["network_bound"] == pytest.approx(by_hand, rel=0.01)
