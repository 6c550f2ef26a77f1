"""1,000 bootstrap refits of a Weibull on 100 rows, against iminuit with a cost compiled by numba.

    python tests/benchmarks/bootstrap.py

Both are warmed up, refit the same resamples and start from the estimate. The best of five counts.
"""

import math
import sys
import timeit
from functools import partial

import numba
import numpy as np
from iminuit import Minuit

from symle import families

ROWS, REFITS = 100, 1000


@numba.njit
def cost(logs, shape, scale):
    total, centre = 0.0, math.log(scale)
    for log in logs:
        z = log - centre
        total += math.exp(shape * z) - (shape - 1) * z
    return total - len(logs) * (math.log(shape) - centre)


def by_iminuit(data, start):
    found, logs = [], np.log(data)
    for rows in np.random.default_rng(1).integers(ROWS, size=(REFITS, ROWS)):
        minuit = Minuit(partial(cost, logs[rows]), *start, name=("shape", "scale"))
        minuit.errordef, minuit.strategy, minuit.limits = Minuit.LIKELIHOOD, 0, (1e-9, None)
        found.append(list(minuit.migrad().values))
    return np.transpose(found)


def main():
    data = 4 * np.random.default_rng(0).weibull(1.5, ROWS)
    fit = families.weibull().fit(data)
    runs = {
        "symle": lambda: list(fit.bootstrap(REFITS, rng=1).estimates.values()),
        "iminuit": lambda: by_iminuit(data, list(fit.estimates.values())),
    }
    np.testing.assert_allclose(*(run() for run in runs.values()), rtol=1e-2)
    ours, theirs = (min(timeit.repeat(run, number=1, repeat=5)) for run in runs.values())
    print(
        f"symle {1e3 * ours:.1f} ms, iminuit {1e3 * theirs:.1f} ms: a ratio of {ours / theirs:.2f}"
    )
    return int(ours > theirs / 2)


if __name__ == "__main__":
    sys.exit(main())
