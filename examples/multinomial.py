"""Cell probabilities by a Lagrange multiplier, for any number of cells."""

import sympy as sp

import symle

m, j = sp.symbols("m j", integer=True)
x, p = sp.IndexedBase("x", shape=(m,)), sp.IndexedBase("p", shape=(m,))
cells = (j, 1, m)
density = sp.factorial(sp.Sum(x[j], cells)) * sp.Product(p[j] ** x[j] / sp.factorial(x[j]), cells)
multinomial = symle.Model(density, x, [p], constraints=[sp.Eq(sp.Sum(p[j], cells), 1)])

print(multinomial.derive(size=1), end="\n\n")
print(multinomial.fit({"x": [[342, 500, 187]]}))
