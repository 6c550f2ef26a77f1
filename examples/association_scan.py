"""One logistic regression for each of 2,000 markers, with a shared covariate and missing calls."""

import numpy as np

import symle

rng = np.random.default_rng(0)
genotype = rng.binomial(2, rng.uniform(0.1, 0.5, (2000, 1)), (2000, 1000)).astype(float)
age = rng.normal(50, 10, 1000)
ill = rng.random(1000) < 1 / (1 + np.exp(3 - 0.7 * genotype[42] - 0.04 * age))
genotype[rng.random(genotype.shape) < 0.02] = np.nan

density = "exp(ill*(a + b*genotype + c*age))/(1 + exp(a + b*genotype + c*age))"
model = symle.Model(density, "ill", ["a", "b", "c"], covariates=["genotype", "age"])
fits = model.fit_many({"ill": ill, "genotype": genotype, "age": age}, missing="drop")
test = fits.test({"b": 0})

for marker in np.argsort(test.log_pvalue)[:3]:
    b, se = fits.estimates["b"][marker], fits.se["b"][marker]
    print(f"marker {marker}: b = {b:.2f} ± {se:.2f}, p = {test.pvalue[marker]:.1e}")
