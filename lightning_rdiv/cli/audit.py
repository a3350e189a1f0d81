"""`rdiv audit`"""

import sys
from argparse import Namespace
from contextlib import redirect_stdout

from lightning_rdiv.cli import shared
from lightning_rdiv.cli.recording import Recording
from lightning_rdiv.errors import InputError
from lightning_rdiv.settings import AuditSettings


def main(arguments: Namespace) -> int:
    paths, settings = shared.read_arguments(arguments, AuditSettings)
    if len(paths) != 1:
        raise InputError(f"Give one data set to audit. Got {len(paths)}.")
    inputs = [*paths, settings.schema, settings.probabilities]
    shared.check_outputs([arguments.out, arguments.report], inputs)

    with Recording(settings, "audit", paths) as run:
        with shared.loading_torch():
            from lightning_rdiv.jobs.audit import run_audit
            from lightning_rdiv.reports.audit_page import audit_page, audit_summary
            from lightning_rdiv.reports.spreadsheet import to_csv
            from lightning_rdiv.runtime.engine import Engine

        with redirect_stdout(sys.stderr):  # A user's model may print.
            audit = run_audit(paths[0], settings, Engine.of(settings, progress=True))
        if not settings.trainer.is_main_process:
            return 0
        shared.show(audit, audit_summary(audit), arguments.json)
        files = {"ranking.csv": to_csv(audit.ranking), "schema.yaml": audit.schema.to_yaml()}
        shared.save(arguments.out, files["ranking.csv"])
        if arguments.report or run.online:
            files["report.html"] = audit_page(audit, arguments.out)
            shared.save(arguments.report, files["report.html"])
        metrics = {"skill": audit.skill}
        if audit.judged:
            metrics |= {"noise_rate": audit.noise_rate, "suspects": audit.suspect_count}
        components = {"hypothesis": settings.hypothesis or audit.hypothesis}
        run.finish(audit, settings, components, metrics, files)
    return 0
