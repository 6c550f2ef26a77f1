"""The normal mean and standard deviation, and the variance by invariance."""

import sympy as sp

import symle

x, mu, sigma = sp.symbols("x mu sigma")
density = sp.exp(-((x - mu) ** 2) / (2 * sigma**2)) / sp.sqrt(2 * sp.pi * sigma**2)
normal = symle.Model(density, x, [mu, sigma])

print(normal.derive())
print("\nThe estimator of the variance is", normal.derive().estimator_of(sigma**2), end="\n\n")
print(normal.fit([-2.3, 0.5, 3.7, 1.2, -2.1, 1.5, -0.2, -0.8, -1.3, -0.1]))
