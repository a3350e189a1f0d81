"""`rdiv report`"""

import json
import sys
from argparse import Namespace
from pathlib import Path

from lightning_rdiv import config
from lightning_rdiv.cli.recording import experiment_tracker
from lightning_rdiv.errors import InputError
from lightning_rdiv.experiments.joining import conflict, joined
from lightning_rdiv.reports.folder import as_text, failures, left_over, write_report
from lightning_rdiv.results.study import RESULTS_FORMAT, Record
from lightning_rdiv.tracking.studies import RESULTS, finished_runs, stored_results


def main(arguments: Namespace) -> int:
    runs = [
        results
        for name in (arguments.experiment, *arguments.words)
        for results in ([_from_file(name)] if _is_results(name) else _stored(name, arguments))
    ]
    if any(results["format_version"] > RESULTS_FORMAT for results in runs):
        raise InputError(
            "These results were written by a later release of lightning-rdiv. Upgrade to read them."
        )
    results, remarks = joined(runs)
    folder = arguments.out or Path("reports", Path(results["config"]["name"]).name)
    files = write_report(results, folder)
    print(as_text(results))
    for remark in (*remarks, *failures(results)):
        _say(remark)
    if not files:
        _say("No cell has a result, so nothing was written.")
        return 1
    _say(f"Wrote {', '.join(file.name for file in files)} to {folder}")
    if old := left_over(folder, files):
        _say(f"Notice: {', '.join(old)} there are of an earlier report, and not of these runs.")
    return 0


def _is_results(name: str) -> bool:
    """A results.json, or the folder that a run said it was in."""
    return name.endswith(".json") or Path(name, RESULTS).is_file()


def _from_file(name: str) -> Record:
    try:
        results = json.loads(Path(name, RESULTS if Path(name).is_dir() else "").read_bytes())
        results["format_version"], results["cells"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{name} is not the results.json of an experiment.") from None
    return results


def _stored(name: str, arguments: Namespace) -> list[Record]:
    """The runs that were named, or else the latest, with the earlier ones if they are to join."""
    is_file = name.endswith((".yaml", ".yml"))
    tracker = experiment_tracker(config.load_experiment(name, {}) if is_file else {"name": name})
    if arguments.run:
        return [stored_results(tracker, run_id) for run_id in arguments.run]
    *earlier, latest = finished_runs(tracker, arguments.preset)
    runs = [stored_results(tracker, latest)]
    if earlier and not arguments.join:
        _say(f"This is the latest of {len(earlier) + 1} runs. --join adds the others' cells.")
        return runs
    for run_id in reversed(earlier):
        results = stored_results(tracker, run_id)
        if reason := next(filter(None, (conflict(results, each) for each in runs[::-1])), None):
            _say(f"Left out the run {run_id}, which cannot join the later ones: {reason}.")
        else:
            runs.insert(0, results)
    return runs


def _say(text: str) -> None:
    print(text, file=sys.stderr)
