"""Short ways to declare a model in a test, and to evaluate formulas with SymPy alone."""

import numpy as np
import sympy as sp
from scipy import optimize

import symle

KINDS = {
    "R": {"real": True},
    "+": {"positive": True},
    "0+": {"nonnegative": True},
    "N": {"integer": True, "positive": True},
    "N0": {"integer": True, "nonnegative": True},
    "Z": {"integer": True},
    "": {},
}
NORMAL = "exp(-(x - mu)**2/(2*s**2))/(s*sqrt(2*pi))"
WEIBULL = "k/lam*(x/lam)**(k - 1)*exp(-(x/lam)**k)"
GAMMA = "lam**alpha*x**(alpha - 1)*exp(-lam*x)/gamma(alpha)"
POISSON = "exp(-lam)*lam**x/factorial(x)"
LOGIT = "(1/(1 + exp(-a - b*z)))**x*(1 - 1/(1 + exp(-a - b*z)))**(1 - x)"
GEV = "(1 + xi*(x - mu)/s)**(-1/xi - 1)*exp(-(1 + xi*(x - mu)/s)**(-1/xi))/s"
STUDENT = "gamma((nu + 1)/2)/(gamma(nu/2)*sqrt(nu*pi)*s)*(1 + ((x - mu)/s)**2/nu)**(-(nu + 1)/2)"
TWO_NORMALS = (
    "w*exp(-(x - m1)**2/(2*s1**2))/(s1*sqrt(2*pi))"
    " + (1 - w)*exp(-(x - m2)**2/(2*s2**2))/(s2*sqrt(2*pi))"
)


def symbols(text):
    """'x:+ y:R' is a positive x and a real y; 'p:[0,1]' has that range."""
    found, ranges = [], {}
    for item in text.split():
        name, _, kind = item.partition(":")
        found.append(sp.Symbol(name, **KINDS.get(kind, {})))
        if kind not in KINDS:
            ends = [sp.sympify(end) for end in kind[1:-1].split(",")]
            ranges[found[-1]] = (
                sp.FiniteSet(*ends)
                if kind[0] == "{"
                else sp.Interval(*ends, kind[0] == "(", kind[-1] == ")")
            )
    return found, ranges


def model(
    density,
    observed,
    params,
    support=None,
    covariates="",
    known="",
    constraints=(),
    build=symle.Model,
):
    (observed, _), (params, ranges) = symbols(observed), symbols(params)
    covariates, known = symbols(covariates)[0], symbols(known)[0]
    names = {s.name: s for s in observed + params + covariates + known}
    return build(
        sp.sympify(density, names),
        observed if len(observed) > 1 else observed[0],
        {p: ranges.get(p) for p in params} if ranges else params,
        support=support and sp.sympify(support, names),
        covariates=covariates,
        constraints=[sp.sympify(c, names) for c in constraints],
    )


def evaluate(formula, size, data, **scalars):
    """Innermost sums first, which keeps nested ones quick."""
    rows = len(next(iter(data.values())))
    exact = {name: [sp.Rational(str(v)) for v in values] for name, values in data.items()}

    def with_data(expr):
        terms = (t for t in expr.atoms(sp.Indexed) if t.indices[0].is_Integer)
        return expr.xreplace({t: exact[str(t.base)][t.indices[0] - 1] for t in terms})

    expr = formula.subs(size, rows) if size.is_Symbol else formula
    expr = expr.replace(lambda e: isinstance(e, sp.Sum), lambda e: with_data(e.doit()))
    expr = with_data(expr.doit()).doit()
    scalars = {name: values[0] for name, values in exact.items()} | scalars
    return float(expr.xreplace({s: sp.nsimplify(scalars[s.name]) for s in expr.free_symbols}))


def estimates(fit):
    return np.array(list(fit.estimates.values()))


def errors(fit):
    return np.array(list(fit.se.values()))


def maximize(log_likelihood, *starts):
    """The best of SciPy's searches from `starts`, as (point, value)."""
    options = {"xatol": 1e-10, "fatol": 1e-13, "maxiter": 5000, "maxfev": 10_000}
    with np.errstate(all="ignore"):
        runs = [
            optimize.minimize(
                lambda p: -np.nan_to_num(log_likelihood(*p), nan=-1e300),
                start,
                method="Nelder-Mead",
                options=options,
            )
            for start in starts
        ]
    best = min(runs, key=lambda run: run.fun)
    return best.x, -best.fun


def flatten_text(printable):
    return " ".join(str(printable).split())


def likelihood(*args, **kwargs):
    """As `model`, for an expression that is not a density."""
    return model(*args, **kwargs, build=symle.Model.from_likelihood)
