"""Two normal components, with no starting values."""

import numpy as np

import symle

rng = np.random.default_rng(0)
waiting = np.concatenate([rng.normal(80, 6, 170), rng.normal(55, 5, 100)])

normal = symle.families.normal()
print(symle.mixture([normal, normal]).fit(waiting))
