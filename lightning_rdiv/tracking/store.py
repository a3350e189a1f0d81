"""Finding, creating and opening the MLflow store."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock

from lightning_rdiv.errors import InputError, first_line

if TYPE_CHECKING:
    from mlflow import MlflowClient

HOME = Path("mlruns")
SQLITE = "sqlite:///"


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{HOME / 'mlflow.db'}"
    path = database_path(uri)
    return uri if path is None else f"{SQLITE}{path}"


def database_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)).absolute() if uri.startswith(SQLITE) else None


def public_name(uri: str) -> str:
    """The URI without its password."""
    password = urlsplit(uri).password
    return uri.replace(f":{password}@", "@") if password else uri


def require_server(uri: str) -> None:
    """MLflow's own client would retry a dead server for minutes."""
    if not uri.startswith(("http://", "https://")):
        return
    import requests

    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=5)
    except requests.exceptions.SSLError:
        return  # It is up. Certificates are for MLflow's client to judge, with its own settings.
    except requests.RequestException as error:
        raise InputError(
            f"The MLflow server at {public_name(uri)} does not answer. Start it, unset "
            "MLFLOW_TRACKING_URI, or add tracking.enabled=false."
        ) from error


def open_client(uri: str) -> "MlflowClient":
    from mlflow import MlflowClient  # Slow to import, and not needed with tracking off.

    try:
        if (path := database_path(uri)) and not path.exists():
            _create_database(path)
        client = MlflowClient(uri)
        client.search_experiments(max_results=1)
    except Exception as error:  # Each kind of store raises its own driver's errors.
        raise InputError(
            f"Cannot open the MLflow store {public_name(uri)}: {first_line(error)} "
            "Mend it, or add tracking.enabled=false."
        ) from error
    return client


def _create_database(path: Path) -> None:
    """Under a lock and another name: a race or a kill would leave a file that never opens."""
    from mlflow import MlflowClient

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.exists():
            return
        for leftover in path.parent.glob(f"{path.name}.partial*"):
            leftover.unlink()
        partial = path.with_name(f"{path.name}.partial")
        MlflowClient(f"{SQLITE}{partial}").search_experiments()
        partial.replace(path)


def experiment_links(uri: str, address: str) -> dict[str, str]:
    """The newest experiments' lists of runs. The UI itself opens on a view that shows no runs."""
    page = "runs?workflowType=machine_learning"
    return {
        each.name: f"{address}/#/experiments/{each.experiment_id}/{page}"
        for each in open_client(uri).search_experiments(max_results=10)
        if each.name != "Default"
    }


def ui_command(uri: str, port: int) -> list[str]:
    """One worker: MLflow's default starts 16 processes."""
    server = ["server", "--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port)]
    return [sys.executable, "-m", "mlflow", *server, "--workers", "1", "--no-serve-artifacts"]


def serve_ui(uri: str, port: int) -> int:
    """Serve until interrupted, and leave no process behind."""
    environment = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "UVICORN_LOG_LEVEL": "warning",
        **os.environ,
    }
    with subprocess.Popen(ui_command(uri, port), env=environment, start_new_session=True) as server:
        try:
            return server.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
