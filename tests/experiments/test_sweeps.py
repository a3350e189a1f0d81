import json
from pathlib import Path

import numpy as np
import pytest
from support import runs_of

from lightning_rdiv import config
from lightning_rdiv.experiments.sweep import Sweep
from lightning_rdiv.results.study import CellResult

pytestmark = pytest.mark.usefixtures("no_figures")
SMALL = ["kde-search", "sizes=[90]", "tests=10", "parallel.workers=1"]


def test_a_grid_is_ranked_rechecked_and_runnable(rdiv, mlflow):
    done = rdiv("sweep", *SMALL, "hypothesis.bandwidth=5,0.1", "seed=1,2")
    runs = {run.info.run_name: run.data for run in runs_of(mlflow, "kde-search")}
    parent, fresh = runs.pop("kde-search sweep"), runs.pop(max(runs))
    assert "bandwidth=5 seed=2 (trial 1)" in runs
    assert parent.params["hypothesis.bandwidth"] == "0.1"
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
    failed, finished = runs["fault=raise (trial 0)"], runs["fault=None (trial 1)"]
    assert (failed.info.status, finished.info.status) == ("FAILED", "FINISHED")
    assert "planted fault" in failed.data.tags["error"]
    assert "options.rdiv.fault=raise): RuntimeError: planted fault (in rdiv n=" in done.err


def test_the_shipped_search_follows_its_results():
    def later_widths(best):
        results = []
        for batch in Sweep(config.load_experiment("kde-search", {}), {})._proposals(results):
            for point in batch:
                miss = abs(np.log(point["hypothesis.bandwidth"] / best))
                results.append(CellResult(f"trial {len(results)}", point, {"power": -miss}))
        return [result.params["hypothesis.bandwidth"] for result in results[4:]]

    assert 2 * np.median(later_widths(0.03)) < np.median(later_widths(0.8))
