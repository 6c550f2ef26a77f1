"""Weibull lifetimes whose scale depends on a treatment, in a study that ends at 10 months."""

import numpy as np
import sympy as sp

import symle

rng = np.random.default_rng(0)
treated = rng.integers(2, size=200)
life = np.exp(1.8 + 0.5 * treated) * rng.weibull(1.5, 200)
data = {"months": np.minimum(life, 10), "died": life <= 10, "treated": treated}

a, b, z, died = sp.symbols("a b treated died")
weibull = symle.families.weibull(observed="months")
model = weibull.substitute({"lambda": sp.exp(a + b * z)}, params=[a, b], covariates=[z])

print(model.censored(event=died).fit(data))
