"""The angle of an electron from a muon's decay: no formula, and a bounded parameter."""

import sympy as sp

import symle

x, alpha = sp.symbols("x alpha")
cosines = sp.Interval(-1, 1)
muon = symle.Model((1 + alpha * x) / 2, x, {alpha: sp.Interval(-1, 1)}, support=cosines)

print(muon.derive(), end="\n\n")
print(muon.fit([0.41, 0.91, -0.61, 0.38, 0.37, -0.28, -0.33, 0.62, -0.52]), end="\n\n")
print(muon.fit([0.9, 0.5, 0.7, -0.1, 0.3]))  # the maximum is on the bound
