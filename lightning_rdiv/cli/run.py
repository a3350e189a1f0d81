"""`rdiv run`"""

from argparse import Namespace

from lightning_rdiv import config
from lightning_rdiv.cli.recording import experiment_tracker


def main(arguments: Namespace) -> int:
    values = config.load_experiment(arguments.experiment, config.parse_overrides(arguments.words))
    tracker = experiment_tracker(values)

    # These load torch, so they wait until the cheap checks have passed.
    from lightning_rdiv.cli.launch import launch
    from lightning_rdiv.experiments.kinds import make_study

    study = make_study(values)
    return launch(study, study, tracker, arguments.resume)
