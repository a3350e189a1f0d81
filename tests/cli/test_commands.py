import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import runs_of

from lightning_rdiv import compare

NASTY = "<script>alert(1)</script> ${x} $\\frac$"


def test_help_does_not_import_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lightning_rdiv", "--help"],
        capture_output=True,
        text=True,
    )
    assert "compare" in done.stdout
    assert "torch" not in done.stderr


def test_compare_logs_one_whole_run(rdiv, mlflow, sales):
    done = rdiv(
        "compare", "a.csv", "--json", "b.csv", "--seed", 3, "permutations=99", "--fail-on-shift"
    )
    result = json.loads(done.out)
    assert done.status == 3
    assert result == compare("a.csv", "b.csv", seed=3, permutations=99).to_dict()
    (run,) = runs_of(mlflow, "compare")
    assert run.info.status == "FINISHED"
    assert all(
        run.data.metrics[key] == result[key]
        for key in ("p_value", "divergence", "risk_p", "risk_q")
    )
    assert "train_loss/fit_0" in run.data.metrics
    assert (run.data.params["seed"], run.data.params["hypothesis.name"]) == ("3", "gmm")
    assert run.data.params["data.p.fingerprint"] != run.data.params["data.q.fingerprint"]
    assert "version.torch" in run.data.tags
    files = {file.path for file in mlflow.list_artifacts(run.info.run_id)}
    assert files == {
        "config.yaml",
        "null_distribution.png",
        "report.html",
        "result.json",
        "schema.yaml",
    }


def test_no_shift_passes_and_tracking_can_be_off(rdiv, mlflow, sales):
    done = rdiv(
        "compare",
        "a.csv",
        "b.csv",
        "--ignore",
        "price",
        "--fail-on-shift",
        "tracking.enabled=false",
    )
    assert done.status == 0
    assert done.out.startswith("No difference detected")
    assert mlflow.get_experiment_by_name("compare") is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare a.csv", "two data sets"),
        ("compare a.csv c.csv", "no file or folder c.csv"),
        ("compare a.csv b.csv --target sould", "Did you mean 'sold'"),
        ("compare a.csv b.csv alpa=0.1", "Did you mean 'alpha'"),
        ("compare a.csv b.csv --report b.csv", "already an input"),
        ("compare a.csv b.csv --model a.csv", "Cannot load the model"),
        ("compare a.csv b.csv --target sold trainer.precision=7", "trainer settings"),
        ("compare a.csv --split-by region", "takes two values"),
        ("audit a.csv --out o.csv", "no labels"),
        ("audit a.csv --target sold --out a.csv", "already an input"),
        ("run blb", "Did you mean 'blob'"),
        ("run blob preset=fast", "Unknown preset"),
        ("run demo options.mmd-o.epoch=3", "method.epochs"),
        ("run noisy noises=[pears]", "Did you mean 'pair'"),
        ("sweep demo", "nothing to sweep"),
        ("sweep demo tests=1,2 search.metric=powder", "Did you mean 'power'"),
        ("report blob", "No finished run"),
    ],
)
def test_bad_input_is_one_line_and_no_run(words, message, rdiv, mlflow, sales):
    done = rdiv(*words.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert len(mlflow.search_experiments()) == 1


def test_users_text_stays_text(rdiv, mlflow, sales):
    for table, name, region in zip(sales, ("a.csv", "b.csv"), ("north", "south"), strict=True):
        table = table.replace({region: NASTY, "yes": "=1+1"}).rename(
            columns={"price": NASTY + "!", "sold": "${y}"}
        )
        table.loc[table["size"].nsmallest(20).index[::3], "${y}"] = "=1+1"
        table.to_csv(name, index=False)
    compared = rdiv(
        "compare", "a.csv", "b.csv", "--target", "${y}", "hypothesis.epochs=1", "--report", "c.html"
    )
    audited = rdiv(
        "audit", "a.csv", "--target", "${y}", "--out", "out/o.csv", "--report", "a.html", "--json"
    )
    for page in (Path("c.html").read_text(), Path("a.html").read_text()):
        assert "&lt;script&gt;" in page
        assert "<script" not in page
        assert "http" not in page.replace("http-equiv", "").split("<img")[0]
    ranking = pd.read_csv("out/o.csv")
    assert set(ranking["given"]) == {"'=1+1", "no"}
    assert list(ranking) == ["file", "row", "given", "suggested", "score", "verdict"]
    assert ranking["score"].is_monotonic_decreasing
    assert json.loads(audited.out)["suspect_count"] == (ranking["verdict"] == "suspect").sum()
    assert compared.status == audited.status == 0
    assert [runs_of(mlflow, name)[0].info.status for name in ("compare", "audit")] == [
        "FINISHED"
    ] * 2


def test_demo(rdiv, monkeypatch):
    from lightning_rdiv import config

    load = config.load_experiment
    monkeypatch.setattr(config, "load_experiment", lambda name, keys: load(name, {"tests": 1}))
    done = rdiv("demo")
    assert done.status == 0
    assert "Difference detected" in done.out
    assert "false alarms" in done.out
