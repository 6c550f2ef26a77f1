"""The Poisson mean, as a LaTeX document that is ready to compile."""

import sympy as sp

import symle

x, lam = sp.symbols("x lambda")
poisson = symle.Model(sp.exp(-lam) * lam**x / sp.factorial(x), x, {lam: sp.Interval.open(0, sp.oo)})

print(poisson.derive().latex(document=True))
