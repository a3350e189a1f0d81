import gc
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import Command

from lightning_rdiv import cli
from lightning_rdiv.mlflow_store import store

os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_collection_finish():
    """Or each full collection of garbage would walk through all that torch and MLflow hold."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "mlflow" in sys.modules:  # An earlier test's `MLFlowLogger` leaves its store as the default.
        sys.modules["mlflow"].set_tracking_uri(None)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("RDIV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def _same_global_draws():
    """Or a new layer's weights would depend on which tests this worker has run before."""
    torch.default_generator.manual_seed(0)
    np.random.seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("RDIV_DATA_DIR", "missing"))
    if not (folder / "tabular").is_dir():
        pytest.skip("needs the real data sets in RDIV_DATA_DIR")
    return folder


@pytest.fixture(scope="session")
def _empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    store.open_client(f"sqlite:///{path}")
    return path


@pytest.fixture
def mlflow(_empty_database):
    """A client of this folder's store, which is copied because creating one takes seconds."""
    Path("mlruns").mkdir()
    shutil.copy(_empty_database, "mlruns/mlflow.db")
    return store.open_client(store.tracking_uri())


@pytest.fixture
def rdiv(capsys, mlflow):
    """Runs a command in this process."""

    def run(*words):
        status = cli.main([str(word) for word in words])
        return Command(status, *capsys.readouterr())

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """A study's figures take longer than a tiny study does."""
    monkeypatch.setattr("lightning_rdiv.reports.folder.study_figures", lambda results: {})


@pytest.fixture
def sales(rng):
    """Two tables, also saved as a.csv and b.csv. Only the price differs between them."""
    tables = []
    for name, rise in (("a.csv", 0), ("b.csv", 25)):
        size = rng.normal(50, 10, 150).round(1)
        table = pd.DataFrame(
            {
                "price": rng.normal(100 + rise, 15, 150).round(2),
                "size": size,
                "region": rng.choice(["north", "south", "east"], 150),
                "sold": np.where(size + rng.normal(0, 2, 150) > 50, "yes", "no"),
            }
        )
        table.to_csv(name, index=False)
        tables.append(table)
    return tables
