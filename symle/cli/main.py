"""The entry point: choosing the subcommand, and turning every failure into a short message."""

import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import SymleError
from .options import OVERVIEW, UsageError, derive_parser, families_parser, fit_parser

PARSERS = {"derive": derive_parser, "fit": fit_parser, "families": families_parser}
NEGATED_FORMULA = re.compile(r"-(?![-o]).*[(*/^<>]")


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0, or 1 for a failure, or 2 for a wrong call."""
    if arguments is None:
        gc.freeze()  # as a program: spare the collector SymPy's many objects, also at exit
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Derivations hold Greek, which a pipe's default encoding may lack.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        return 1
    except KeyboardInterrupt:
        return 130
    except SymleError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        return _fail(f"internal error, please report it: {type(error).__name__}: {cause}")
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"symle: {message}", file=sys.stderr)
    return status


def _run(arguments: list[str]) -> None:
    command, *rest = arguments or ["--help"]
    if command in ("-h", "--help", "help"):
        print(OVERVIEW, end="")
    elif command == "--version":
        from importlib.metadata import version

        print(f"symle {version('symle')}")
    elif command not in PARSERS:
        raise UsageError(f"there is no command {command!r}: choose from {', '.join(PARSERS)}")
    else:
        # argparse would take a formula with a leading minus for an option, unless it has a space.
        rest = [f" {text}" if NEGATED_FORMULA.match(text) else text for text in rest]
        options = PARSERS[command]().parse_intermixed_args(rest)
        import_module(f".{command}", __package__).run(options)
