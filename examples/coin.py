"""Eight heads in ten tosses: a closed form, and the odds by invariance."""

import sympy as sp

import symle

n, N, p = sp.symbols("n N p")
coin = symle.Model(sp.binomial(N, n) * p**n * (1 - p) ** (N - n), n, [p])

print(coin.fit(8, known={N: 10}).derivation)
print("\nThe estimator of the odds is", coin.derive(size=1).estimator_of(p / (1 - p)))
