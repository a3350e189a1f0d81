"""Logs a command's result as an MLflow run."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from lightning_rdiv import config
from lightning_rdiv.settings import DataSettings, TrackingSettings, TrainerSettings
from lightning_rdiv.tracking.tracker import Tracker

if TYPE_CHECKING:
    from lightning_rdiv.results import Audit, Comparison


def track(
    tracker: Tracker,
    result: "Audit | Comparison",
    settings: DataSettings,
    components: Mapping[str, Any],
    metrics: Mapping[str, float | None],
    files: Mapping[str, str | bytes],
) -> None:
    """Log a finished result as one run, so that bad input never leaves half of one."""
    from lightning_rdiv.results.inputs import fingerprints

    samples = result.source.samples
    values = {**asdict(replace(settings, hypothesis=None)), **components}
    data = {
        side: {"name": sample.name, "rows": len(sample), "fingerprint": fingerprint}
        for side, sample, fingerprint in zip(
            "pq", samples, fingerprints(result.source), strict=False
        )
    }
    files = {
        **files,
        "config.yaml": config.to_yaml(values),
        "result.json": json.dumps(result.to_dict(), indent=2),
    }
    name = " vs ".join(Path(sample.name).name for sample in samples)
    with tracker.run(name, {"verdict": result.verdict}) as run_id, TemporaryDirectory() as folder:
        curves = {key: list(enumerate(curve)) for key, curve in result.curves.items()}
        tracker.log(run_id, {**values, "data": data}, metrics, curves)
        for file, content in files.items():
            Path(folder, file).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        tracker.log_files(run_id, sorted(Path(folder).iterdir()))
    announce(tracker, run_id)


def announce(tracker: Tracker, run_id: str | None) -> None:
    if tracker.online:
        print(
            f"Logged run {run_id} to the MLflow experiment {tracker.name!r}; `rdiv ui` shows it.",
            file=sys.stderr,
        )


def experiment_tracker(values: Mapping[str, Any]) -> Tracker:
    settings = config.structure(TrackingSettings, values.get("tracking", {}), "tracking.")
    trainer = config.structure(TrainerSettings, values.get("trainer", {}), "trainer.")
    return Tracker(settings, str(values["name"]), trainer.is_main_process)
