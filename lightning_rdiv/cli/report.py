"""`rdiv report`"""

import json
import sys
from argparse import Namespace
from pathlib import Path

from lightning_rdiv import config
from lightning_rdiv.cli.recording import experiment_tracker
from lightning_rdiv.errors import InputError
from lightning_rdiv.reports.folder import as_text, write_report
from lightning_rdiv.tracking.studies import stored_results


def main(arguments: Namespace) -> int:
    name = arguments.experiment
    if name.endswith(".json"):
        try:
            results = json.loads(Path(name).read_bytes())
            results["format_version"], results["cells"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{name} is not the results.json of an experiment.") from None
    else:
        values = (
            config.load_experiment(name, {}) if name.endswith((".yaml", ".yml")) else {"name": name}
        )
        results = stored_results(experiment_tracker(values), arguments.preset, arguments.run)
    folder = arguments.out or Path("reports", Path(results["config"]["name"]).name)
    files = write_report(results, folder)
    print(as_text(results))
    print(f"Wrote {', '.join(file.name for file in files)} to {folder}", file=sys.stderr)
    return 0
