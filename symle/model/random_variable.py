"""A `sympy.stats` variable as the arguments of a model."""

from typing import Any

import sympy as sp

from ..errors import ModelError
from .conditions import is_whole, membership


def declaration_of(variable: Any, params: Any = None) -> dict[str, Any]:
    """The keyword arguments of `Model` for `variable`, whose symbol is the observed one.

    Its other symbols are the parameters, in the order of the distribution's arguments. If
    `params` lists some of them, or maps them to ranges, the rest are known constants.
    """
    from sympy.stats.crv import SingleContinuousPSpace
    from sympy.stats.drv import SingleDiscretePSpace
    from sympy.stats.frv import SingleFinitePSpace
    from sympy.stats.rv import RandomSymbol

    spaces = (SingleContinuousPSpace, SingleDiscretePSpace, SingleFinitePSpace)
    if not (isinstance(variable, RandomSymbol) and isinstance(variable.pspace, spaces)):
        raise ModelError(
            "expected one univariate sympy.stats variable whose arguments are not random, "
            f"such as Normal('x', mu, sigma), not {variable!r}"
        )
    distribution = variable.pspace.distribution
    discrete = not isinstance(variable.pspace, SingleContinuousPSpace)
    x = sp.Symbol(variable.symbol.name, **{"integer" if discrete else "real": True})
    if isinstance(variable.pspace, SingleFinitePSpace):
        x, density, support = _finite(distribution, x)
    else:
        density, support = distribution.pdf(x), _support(distribution.set, x)
    if params is None:
        free = (density.free_symbols | support.free_symbols) - {x}
        written = [s for s in sp.preorder_traversal(distribution) if s in free]
        params = list(dict.fromkeys(written))
    return {"density": density, "observed": x, "params": params, "support": support}


def _support(values: sp.Set, x: sp.Symbol) -> Any:
    if isinstance(values, sp.Interval):
        return membership(x, values)
    if values.free_symbols or not (is_whole(values) or values.is_FiniteSet or values.is_Union):
        raise ModelError(f"the support {values} can't be used: declare the model by its density")
    return values


def _finite(distribution: Any, x: sp.Symbol) -> tuple[sp.Symbol, sp.Expr, Any]:
    from sympy.stats import frv_types

    if isinstance(distribution, frv_types.BinomialDistribution) and (
        (distribution.succ, distribution.fail) != (1, 0)
    ):
        raise ModelError("a Binomial must count its successes: leave out succ and fail")
    if hasattr(distribution, "low"):
        # Counts from low to high. SymPy wraps their formula in a test that they are in range.
        density = distribution.pmf(x)
        if isinstance(density, sp.Piecewise):
            *branches, (last, _) = (pair.args for pair in density.args if pair.expr != 0)
            density = sp.Piecewise(*branches, (last, True))
        low, high = distribution.low, distribution.high
        lows = low.args if isinstance(low, sp.Max) else [low]
        highs = high.args if isinstance(high, sp.Min) else [high]
        return x, density, sp.And(*(x >= end for end in lows), *(x <= end for end in highs))
    table = dict(distribution.dict)
    if not all(isinstance(value, int) or getattr(value, "is_number", False) for value in table):
        raise ModelError(f"the values of {x} must be numbers, not {', '.join(map(str, table))}")
    if set(table) == {0, 1}:
        return x, table[1] ** x * table[0] ** (1 - x), sp.Range(2)
    x = sp.Symbol(x.name, real=True)
    cells = [(probability, sp.Eq(x, value)) for value, probability in table.items()]
    return x, sp.Piecewise(*cells, (0, True)), sp.FiniteSet(*table)
