import json
from pathlib import Path

from support import runs_of

from lightning_rdiv import config

SMALL = ["kde-search", "sizes=[90]", "tests=10", "parallel.workers=1"]


def test_a_grid_is_ranked_rechecked_and_runnable(rdiv, mlflow):
    done = rdiv("sweep", *SMALL, "hypothesis.bandwidth=5,0.1", "seed=1,2")
    runs = {run.info.run_name: run.data for run in runs_of(mlflow, "kde-search")}
    parent, fresh = runs.pop("kde-search sweep"), runs.pop("winner on fresh seeds")
    assert sorted(run.metrics["param/hypothesis.bandwidth"] for run in runs.values()) == [
        0.1,
        0.1,
        5,
        5,
    ]
    assert parent.metrics["best/power"] == max(run.metrics["power"] for run in runs.values())
    assert parent.metrics["fresh/power"] == fresh.metrics["power"]
    assert fresh.params["seed"] not in ("1", "2")

    best = done.out.split("rdiv run ")[1].strip()
    assert config.load("experiment", best)["hypothesis"]["bandwidth"] == 0.1
    assert rdiv("run", best).status == 0
    assert runs_of(mlflow, "kde-search")[0].data.metrics["power"] == parent.metrics["best/power"]


def test_a_search_resumes_to_the_same_trials(rdiv, mlflow):
    words = ["sweep", *SMALL, "tests=2", "search.trials=12"]
    first = rdiv(*words)
    (results,) = Path("mlruns/journal").rglob("results.json")
    widths = [
        cell["params"]["hypothesis.bandwidth"] for cell in json.loads(results.read_text())["cells"]
    ]
    assert len(set(widths)) == 12
    assert all(0.02 <= width <= 1 for width in widths)
    assert rdiv(*words, "--resume").out == first.out
    assert len(runs_of(mlflow, "kde-search")) == 14


def test_a_failing_trial_is_recorded_and_the_rest_finish(rdiv, mlflow):
    done = rdiv(
        "sweep", *SMALL, "options.rdiv._target_=support.MeanGap", "options.rdiv.fault=raise,null"
    )
    runs = {run.info.run_name: run for run in runs_of(mlflow, "kde-search")}
    assert done.status == 1
    assert (runs["trial 0"].info.status, runs["trial 1"].info.status) == ("FAILED", "FINISHED")
    assert "planted fault" in runs["trial 0"].data.tags["error"]
