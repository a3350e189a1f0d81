"""`rdiv audit`"""

import sys
from argparse import Namespace
from contextlib import redirect_stdout

from lightning_rdiv.cli import recording, shared
from lightning_rdiv.errors import InputError
from lightning_rdiv.runtime.ranks import is_main_process
from lightning_rdiv.settings import DataSettings
from lightning_rdiv.tracking.tracker import Tracker


def main(arguments: Namespace) -> int:
    paths, settings = shared.read_arguments(arguments, DataSettings)
    if len(paths) != 1:
        raise InputError(f"Give one data set to audit. Got {len(paths)}.")
    shared.check_outputs([arguments.out, arguments.report], paths)
    tracker = Tracker(settings.tracking, "audit")

    # These load torch, so they wait until the cheap checks have passed.
    from lightning_rdiv.jobs.audit import run_audit
    from lightning_rdiv.reports.pages import audit_page
    from lightning_rdiv.reports.spreadsheet import to_csv
    from lightning_rdiv.reports.terminal import audit_summary

    with redirect_stdout(sys.stderr):  # A user's model may print.
        audit = run_audit(paths[0], settings, progress=True)
    if not is_main_process():
        return 0
    shared.show(audit, audit_summary(audit), arguments.json)
    files = {"ranking.csv": to_csv(audit.ranking)}
    shared.save(arguments.out, files["ranking.csv"])
    if arguments.report:
        files["report.html"] = audit_page(audit)
        shared.save(arguments.report, files["report.html"])
    if tracker.online:
        metrics = {"noise_rate": audit.noise_rate, "suspects": int(audit.suspect.sum())}
        recording.track(
            tracker,
            audit,
            settings,
            {"hypothesis": settings.hypothesis or audit.hypothesis},
            metrics,
            files,
        )
    return 0
