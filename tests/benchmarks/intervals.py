"""How often 95% profile intervals cover the truth, in seeded samples of 50.

    python tests/benchmarks/intervals.py [model ...]

NumPy draws the samples. A sample with no interval counts as a miss.
"""

import sys

import numpy as np
import sympy as sp

import symle
from symle import families

ROWS = 50
x, theta = sp.symbols("x theta", positive=True)
UNIFORM = symle.Model(1 / theta, x, [theta], support=x <= theta)  # χ² would cover 85%
# A family, its true parameters in order, and how NumPy draws from it.
MODELS = {
    "normal": (families.normal(), (1, 2), lambda rng: rng.normal(1, 2, ROWS)),
    "poisson": (families.poisson(), (3,), lambda rng: rng.poisson(3, ROWS)),
    "exponential": (families.exponential(), (2,), lambda rng: rng.exponential(1 / 2, ROWS)),
    "gamma": (families.gamma(), (2, 3), lambda rng: rng.gamma(2, 1 / 3, ROWS)),
    "weibull": (families.weibull(), (1.5, 4), lambda rng: 4 * rng.weibull(1.5, ROWS)),
    "gumbel": (families.gumbel(), (0, 1), lambda rng: rng.gumbel(0, 1, ROWS)),
    "uniform": (UNIFORM, (3,), lambda rng: rng.uniform(0, 3, ROWS)),
}


def coverage(name, samples):
    model, truth, draw = MODELS[name]
    rng, hits = np.random.default_rng(0), np.zeros(len(truth))
    for _ in range(samples):
        try:
            fit = model.fit(draw(rng))
            low, high = np.transpose([fit.interval(p) for p in fit.estimates])
        except symle.SymleError as error:
            print(f"{name}: {error}")
        else:
            hits += (low <= truth) & (truth <= high)
    return dict(zip(model.params, hits / samples, strict=True))


def main(*names):
    good = True
    for name in names or MODELS:
        shares = coverage(name, 1000 if name == "uniform" else 2000)  # its cut-offs are simulated
        print(
            f"{name:12}", "  ".join(f"{p} {share:.1%}" for p, share in shares.items()), flush=True
        )
        good &= all(0.93 <= share <= 0.97 for share in shares.values())
    return int(not good)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
