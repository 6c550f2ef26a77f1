"""Whether the pieces of a log-density meet with the same value and slope."""

import numpy as np
import sympy as sp

from ..algebra.nodes import Indicator
from ..algebra.rational import linear_in
from ..model.declaration import Declaration

TRIALS = 2


def joins_smoothly(log_density: sp.Expr, switches: list[sp.Expr], model: Declaration) -> bool:
    """The identities are tested at random points, as simplifying them has no bounded cost."""
    if not all(isinstance(switch.args[0], sp.Ge | sp.Gt | sp.Le | sp.Lt) for switch in switches):
        return False
    rng = np.random.default_rng(0)
    for switch in switches:
        (condition,) = switch.args
        lines = [(c, linear_in(condition.lhs - condition.rhs, c)) for c in model.columns]
        column, line = next((pair for pair in lines if pair[1]), (None, None))
        if line is None:
            return False
        on, off = (
            log_density.xreplace({switch: sp.Integer(v), Indicator(~condition): sp.Integer(1 - v)})
            for v in (1, 0)
        )
        for _ in range(TRIALS):
            point = {
                s: sp.Float(model.facts.spans[s].somewhere(rng), 30)
                for s in sp.ordered(log_density.free_symbols)
                if s in model.ranges
            }
            point[column] = (-line[1] / line[0]).xreplace(point)
            try:
                gaps = [complex(gap.xreplace(point)) for gap in (on - off, (on - off).diff(column))]
            except TypeError, ValueError:
                return False
            if not all(abs(gap) < 1e-12 for gap in gaps):
                return False
    return True
