"""Likelihoods as pictures: a coin's curve, and the normal and gamma surfaces. Needs matplotlib."""

import matplotlib.pyplot as plt
import sympy as sp

import symle
from symle import families

figure, (top, bottom) = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")

n, N, p = sp.symbols("n N p")
coin = symle.Model(sp.binomial(N, n) * p**n * (1 - p) ** (N - n), n, [p]).fit(8, known={N: 10})
coin.plot("likelihood", scale="plain", limits=(0, 1), ax=top[0]).set_title("8 heads in 10")
coin.plot("likelihood", scale="log", ax=top[1]).set_title("The same, as a logarithm")

sample = [-2.3, 0.5, 3.7, 1.2, -2.1, 1.5, -0.2, -0.8, -1.3, -0.1]
families.normal().fit(sample).plot("surface", ax=bottom[0]).set_title("Normal, 10 values")

x, alpha, lam = sp.symbols("x alpha lambda", positive=True)
density = lam**alpha * x ** (alpha - 1) * sp.exp(-lam * x) / sp.gamma(alpha)
waits = [
    0.09111, 0.84788, 0.81044, 1.22405, 0.43951, 1.33366, 1.94296, 0.48182,
    0.34131, 0.01668, 0.45700, 0.12611, 0.14561, 0.05871, 0.77179, 0.20124,
    0.30717, 0.00953, 0.14965, 0.15656, 0.20634, 0.62485, 0.55275,
]  # fmt: skip
fit = symle.Model(density, x, [alpha, lam]).fit(waits, method="newton", start={alpha: 2, lam: 1})
fit.plot("surface", ax=bottom[1]).set_title("Gamma, 23 values")

figure.savefig("figures.png")
