"""The command line's grammar."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from lightning_rdiv import __version__

OVERRIDES = "config keys to set, as in alpha=0.01 or tracking.enabled=false"


def parse(argv: Sequence[str]) -> Namespace:
    parser = ArgumentParser(
        prog="rdiv",
        description="Has my data changed for my model, where, and which labels are wrong?",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    compare = command("compare", "Test whether two data sets differ.")
    compare.add_argument(
        "words",
        nargs="*",
        metavar="A B [key=value]",
        help=f"two files or image folders, then {OVERRIDES}",
    )
    compare.add_argument("--split-by", metavar="COL[=X,Y]", help="compare two parts of one file")
    _data_options(compare)
    compare.add_argument(
        "--method", metavar="M", help="rdiv-fuse (the default), rdiv, mmd-fuse, mmd-d, ..."
    )
    compare.add_argument(
        "--model",
        metavar="FILE",
        help="a trained model to score as it is; valid only on rows it was not trained on. "
        "Loading runs its code",
    )
    compare.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="ask whether the risk on B is higher by more than X",
    )
    compare.add_argument(
        "--fail-on-shift", action="store_true", help="exit with status 3 on a rejection"
    )

    audit = command("audit", "Find the labels that are probably wrong.")
    audit.add_argument(
        "words",
        nargs="*",
        metavar="DATA [key=value]",
        help=f"a table, .npz file or image folder, then {OVERRIDES}",
    )
    audit.add_argument(
        "--out", type=Path, required=True, metavar="FILE.csv", help="every row, most suspect first"
    )
    _data_options(audit)

    for name, text, words in (
        ("run", "Run an experiment.", "key=value"),
        ("sweep", "Run an experiment over a grid, or an Optuna search.", "key=a,b,c"),
    ):
        study = command(name, text)
        study.add_argument("experiment", help="a shipped experiment, such as blob, or a YAML file")
        study.add_argument(
            "words", nargs="*", metavar=words, help="config keys to set, as in preset=quick"
        )
        study.add_argument(
            "--resume", action="store_true", help="go on from the last attempt with this config"
        )

    report = command("report", "Rebuild an experiment's tables and figures from its stored runs.")
    report.add_argument("experiment", help="an experiment's name or YAML file, or a results.json")
    report.add_argument("--preset", help="take the latest run of this preset")
    report.add_argument("--run", metavar="ID", help="take this run, not the latest")
    report.add_argument("--out", type=Path, metavar="FOLDER", help="default: reports/EXPERIMENT")

    command("ui", "Open the MLflow UI on this store, on loopback.").add_argument(
        "--port", type=int, default=5000
    )
    command("demo", "Try it on data that needs no download.")

    # Words may follow options, and argparse hands those back as unknown.
    arguments, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(arguments, "words") or any(word.startswith("-") for word in rest)):
        commands.choices[arguments.command].error(f"unrecognised arguments: {' '.join(rest)}")
    arguments.words = [*getattr(arguments, "words", ()), *rest]
    return arguments


def _data_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", metavar="COL", help="the label column; `label` for a folder's subfolders"
    )
    parser.add_argument(
        "--ignore", action="append", metavar="COL", help="leave out a column; repeat for more"
    )
    parser.add_argument(
        "--keep",
        action="append",
        metavar="COL",
        help="use a column that looks like an id or a date",
    )
    parser.add_argument(
        "--group", metavar="COL", help="rows with one value here depend on each other"
    )
    parser.add_argument(
        "--hypothesis", metavar="H", help="kde, gmm, vae, linear, mlp, cnn, resnet18 or a YAML file"
    )
    parser.add_argument(
        "--features", choices=("pixels", "resnet18"), help="how pictures are described"
    )
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a self-contained report"
    )
