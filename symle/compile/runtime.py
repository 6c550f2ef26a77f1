"""Turning generated statements into functions."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from . import reductions, special
from .guards import guarded

RUNTIME: dict[str, Any] = {
    "inf": math.inf,
    "nan": math.nan,
    "times": special.times,
    "reciprocal": lambda value: np.divide(1.0, value),
    "vecdot": reductions.dot_by_group,
    "gram": reductions.gram,
    "guarded": guarded,
    "ones": np.ones_like,
    "sum_of_logs": reductions.sum_of_logs,
    "centre": reductions.centre,
}


def listed(names: Iterable[str]) -> str:
    return "".join(f"{name}, " for name in names)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def define(parameters: str, body: Sequence[str], names: dict[str, Any]) -> Callable[..., Any]:
    """Only generated names and numbers are in this code: never any of the user's text."""
    namespace = RUNTIME | names
    exec(f"def generated({parameters}):\n" + "".join(f"    {line}\n" for line in body), namespace)
    return namespace["generated"]
