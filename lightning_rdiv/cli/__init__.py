"""The `rdiv` command. A command's module, and with it torch, loads only when it runs."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from lightning_rdiv.cli.arguments import parse
from lightning_rdiv.errors import InputError

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 some work failed, 2 bad input, 3 shift found under --fail-on-shift."""
    arguments = parse(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A Windows pipe has no arrows, and no CJK.
            stream.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        return import_module(f"{__name__}.{arguments.command}").main(arguments)
    except (InputError, OSError) as error:
        print(f"rdiv: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("rdiv: interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)


def _terminate(number: int, frame: object) -> NoReturn:
    """Unwind instead of dying on the spot, so that open runs are marked."""
    raise SystemExit(128 + number)
