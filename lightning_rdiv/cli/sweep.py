"""`rdiv sweep`"""

from argparse import Namespace

from lightning_rdiv import config
from lightning_rdiv.cli.recording import experiment_tracker


def main(arguments: Namespace) -> int:
    fixed, grid = {}, {}
    for key, text in map(config.split_override, arguments.words):
        choices = [config.parse_value(choice) for choice in config.split_choices(text)]
        if len(choices) > 1:
            grid[key] = choices
        else:
            fixed[key] = choices[0]
    values = config.load_experiment(arguments.experiment, fixed)
    tracker = experiment_tracker(values)

    # These load torch, so they wait until the cheap checks have passed.
    from lightning_rdiv.cli.launch import launch
    from lightning_rdiv.experiments.sweep import Sweep

    sweep = Sweep(values, grid)
    return launch(sweep, sweep.base, tracker, arguments.resume)
