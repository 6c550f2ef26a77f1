"""An allele's frequency from counts of the blood types M, MN and N in Hong Kong, 1937."""

import sympy as sp

import symle

x1, x2, x3, theta = sp.symbols("x1 x2 x3 theta")
ways = sp.factorial(x1 + x2 + x3) / (sp.factorial(x1) * sp.factorial(x2) * sp.factorial(x3))
density = ways * (1 - theta) ** (2 * x1) * (2 * theta * (1 - theta)) ** x2 * theta ** (2 * x3)

fit = symle.Model(density, [x1, x2, x3], [theta]).fit({x1: 342, x2: 500, x3: 187})
print(fit.derivation, fit, sep="\n\n")
