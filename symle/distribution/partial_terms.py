"""Likelihoods that are not densities on purpose: kernels of counts, and censored terms.

Each test errs towards yes, as its only effect is that a mass that varies is not refused.
"""

import sympy as sp

from ..algebra.rational import linear_in
from ..model.declaration import Declaration


def may_be_count_kernel(model: Declaration, x: sp.Symbol) -> bool:
    """Whether x enters as a count does: as in θˣ, in Γ(x + r), or in exp(xη − e^η)."""
    density, params = model.density, model.params
    if x.is_integer or any(q.exp.has(x) and q.base.has(*params) for q in density.atoms(sp.Pow)):
        return True
    if any(f.has(x) for f in density.atoms(sp.gamma, sp.beta, sp.loggamma, sp.RisingFactorial)):
        return True
    exponents = [f.args[0] for f in density.atoms(sp.exp) if f.has(x)]
    rest = density.xreplace({f: sp.S.One for f in density.atoms(sp.exp) if f.has(x)})
    lines = [linear_in(exponent, x) for exponent in exponents]
    if not lines or None in lines or rest.has(x):
        return False
    links = sp.Tuple(rest, *exponents).atoms(sp.exp, sp.log, sp.cosh)
    return any(f.has(*params) for f in links)


def may_be_censored_term(model: Declaration) -> bool:
    """Whether some rows may contribute a probability, and not a density."""
    density, (x,) = model.density, model.observed
    known = (*model.covariates, *model.constants)
    for factor in sp.Mul.make_args(density):
        if (
            factor.is_Pow
            and factor.exp.has(*model.covariates)
            and not factor.exp.has(*model.params)
        ):
            return True  # as d does in h(x)ᵈ·S(x)
        if isinstance(factor, sp.Piecewise):
            is_switched = any(pair.cond.has(*model.covariates) for pair in factor.args)
            has_x = {pair.expr.has(x) for pair in factor.args}
            is_inequality = any(pair.cond.has(sp.Ge, sp.Gt, sp.Le, sp.Lt) for pair in factor.args)
            if is_switched or (has_x == {True, False} and is_inequality):
                return True  # the second is a Tobit's
    # F(b) − F(x) vanishes at x = b.
    differences = [f for f in sp.Mul.make_args(density) if f.is_Add and f.atoms(sp.Function)]
    return any(f.xreplace({x: end}) == 0 for f in differences for end in known)
