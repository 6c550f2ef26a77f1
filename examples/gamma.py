"""The gamma: a formula for the rate, and Newton's method for the shape."""

import numpy as np
import sympy as sp

import symle

x, alpha, lam = sp.symbols("x alpha lambda", positive=True)
density = lam**alpha * x ** (alpha - 1) * sp.exp(-lam * x) / sp.gamma(alpha)
gamma = symle.Model(density, x, [alpha, lam])

data = np.random.default_rng(1).gamma(shape=1, scale=1 / 2, size=23)
fit = gamma.fit(data, start={alpha: 3})  # a start is never needed, but it shows more steps
print(fit.derivation, fit.trace, fit, sep="\n\n", end="\n\n")

# Both parameters at once, from a start at which a plain Newton step would leave the range.
print(gamma.fit(data, method="newton", start={alpha: 2, lam: 5}).trace)
