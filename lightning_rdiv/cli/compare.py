"""`rdiv compare`"""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

from lightning_rdiv.cli import recording, shared
from lightning_rdiv.errors import InputError
from lightning_rdiv.runtime.ranks import is_main_process
from lightning_rdiv.settings import CompareSettings
from lightning_rdiv.tracking.tracker import Tracker

SHIFT_FOUND = 3


def main(arguments: Namespace) -> int:
    paths, settings = shared.read_arguments(arguments, CompareSettings)
    if len(paths) != (1 if arguments.split_by else 2):
        raise InputError(f"Give two data sets, or one with --split-by COL. Got {len(paths)}.")
    if arguments.model and settings.hypothesis is not None:
        raise InputError("Give --hypothesis or --model, not both.")
    shared.check_outputs([arguments.report], [*paths, arguments.model])
    tracker = Tracker(settings.tracking, "compare")

    # These load torch, so they wait until the cheap checks have passed.
    from lightning_rdiv.hypotheses.loading import load_model
    from lightning_rdiv.jobs.compare import run_comparison
    from lightning_rdiv.readers.reading import read_sample, split_sample
    from lightning_rdiv.reports.terminal import comparison_summary

    with redirect_stdout(sys.stderr):  # A user's model may print.
        if arguments.model:
            settings = replace(
                settings, hypothesis=load_model(arguments.model, settings.model_class), trained=True
            )
        samples: Any = paths
        if arguments.split_by:
            samples = split_sample(read_sample(paths[0], "data", settings.read), arguments.split_by)
        result = run_comparison(samples[0], samples[1], settings, interactive=True)
    if not is_main_process():
        return 0
    shared.show(result, comparison_summary(result), arguments.json)

    if arguments.report or tracker.online:
        from lightning_rdiv.reports.canvas import to_png
        from lightning_rdiv.reports.pages import comparison_page
        from lightning_rdiv.reports.result_figures import null_distribution

        files: dict[str, Any] = {"null_distribution.png": to_png(null_distribution(result))}
        if arguments.report:
            files["report.html"] = comparison_page(result)
            shared.save(arguments.report, files["report.html"])
        names = ("p_value", "reject", "statistic", "divergence", "risk_p", "risk_q", "gap")
        components = {**result.components, "model": arguments.model, "split_by": arguments.split_by}
        recording.track(
            tracker,
            result,
            settings,
            components,
            {name: getattr(result, name) for name in names},
            files,
        )
    return SHIFT_FOUND if arguments.fail_on_shift and result.reject else 0
