"""Logistic regression in matrix form: the number of covariates comes from the data."""

import numpy as np
import sympy as sp

import symle

k = sp.Symbol("k", integer=True)
z, beta = sp.MatrixSymbol("z", k, 1), sp.MatrixSymbol("beta", k, 1)
chance = 1 / (1 + sp.exp(-(z.T * beta)[0, 0]))
bernoulli = symle.families.bernoulli(observed="y")
logistic = bernoulli.substitute({"p": chance}, params=[beta], covariates=[z])

rng = np.random.default_rng(0)
design = np.column_stack([np.ones(500), rng.normal(size=(500, 2))])
y = rng.random(500) < 1 / (1 + np.exp(-design @ [-0.5, 1, 0]))

print(logistic.derive(), logistic.fit({"y": y, "z": design}), sep="\n\n")
