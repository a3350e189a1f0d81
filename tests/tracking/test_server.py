import json
import socket
from pathlib import Path

import pytest
import requests
from support import RDIV, MeanGap, free_port, runs_of, started, wait_until

from lightning_rdiv.tracking import store, ui


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_server_that_is_down_at_the_start(rdiv, sales, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    done = rdiv("compare", "a.csv", "b.csv")
    assert done.status == 2
    assert "does not answer" in done.err
    assert "secret" not in done.err


def test_the_ui_serves_the_store_and_losing_a_server_loses_no_result(
    rdiv, mlflow, sales, monkeypatch
):
    port = free_port()
    with started([*RDIV, "ui", "--port", str(port)]) as server:
        wait_until(lambda: listening(port))
        assert requests.get(f"http://127.0.0.1:{port}", timeout=60).ok
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "Logged run" in rdiv("compare", "a.csv", "b.csv").err
        assert runs_of(mlflow, "compare")[0].data.metrics["reject"] == 1

        def stop_the_server(self, question, test=MeanGap.test):
            server.terminate()
            wait_until(lambda: not listening(port))
            return test(self, question)

        monkeypatch.setattr(MeanGap, "test", stop_the_server)
        words = ["run", "demo", "methods=[gap]", "options.gap._target_=support.MeanGap", "tests=2"]
        done = rdiv(*words)
    assert done.status == 0
    assert "add --resume to upload" in done.err
    (results,) = Path("mlruns/journal").rglob("results.json")
    assert len(json.loads(results.read_text())["cells"]) == 2

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.setattr(MeanGap, "test", None)
    assert rdiv(*words, "--resume").out == done.out
    assert [run.info.status for run in runs_of(mlflow, "demo")] == ["FINISHED"] * 3


def test_a_deleted_experiment_stays_deleted(rdiv, mlflow, sales):
    for name, successor in (("compare", "compare-2"), ("compare-2", "compare-3")):
        rdiv("compare", "a.csv", "b.csv")
        mlflow.delete_experiment(mlflow.get_experiment_by_name(name).experiment_id)
        assert repr(successor) in rdiv("compare", "a.csv", "b.csv").err
        assert mlflow.get_experiment_by_name(name).lifecycle_stage == "deleted"
        assert len(runs_of(mlflow, successor)) == 1


def test_a_damaged_store_is_explained():
    Path("broken.db").write_text("not a database, but long enough to be read as one" * 9)
    with pytest.raises(ValueError, match="Cannot open the MLflow store"):
        store.open_client("sqlite:///broken.db")


def test_links_lead_to_the_list_of_runs(mlflow):
    number = mlflow.create_experiment("blob")
    assert ui.experiment_links(store.tracking_uri(), "") == {
        "blob": f"/#/experiments/{number}/runs?workflowType=machine_learning"
    }
