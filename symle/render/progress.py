"""A progress bar for long runs, shown only to a person: in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
QUIET_SECONDS = 1.0
WIDTH = 30


def progress[T](
    items: Iterable[T], total: int, label: str, weight: Callable[[T], int] = lambda _: 1
) -> Iterator[T]:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    done, line, due = 0, "", time.monotonic() + QUIET_SECONDS
    try:
        for item in items:
            yield item
            done += weight(item)
            if watched and time.monotonic() >= due:
                filled = WIDTH * done // total
                line = f"{label} [{'#' * filled:<{WIDTH}}] {done:,}/{total:,}"
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
                due = time.monotonic() + 0.2
    finally:
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
