"""Tests against the χ² distribution, with a log p-value that stays finite far out."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..compile.special import log_uppergamma


class Test(NamedTuple):
    """For many fits, all but `df` are arrays."""

    statistic: Any
    df: int
    pvalue: Any
    log_pvalue: Any


Test.__test__ = False  # type: ignore[attr-defined]  # not for pytest to collect


@np.errstate(all="ignore")
def log_survival(statistic: Any, df: float) -> Any:
    return np.minimum(log_uppergamma(df / 2, np.asarray(statistic) / 2) - math.lgamma(df / 2), 0.0)


def chi_square_test(statistic: Any, df: int) -> Test:
    log_pvalue = log_survival(statistic, df)
    if np.ndim(statistic):
        return Test(statistic, df, np.exp(log_pvalue), log_pvalue)
    return Test(float(statistic), df, math.exp(log_pvalue), float(log_pvalue))
