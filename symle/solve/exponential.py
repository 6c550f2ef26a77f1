"""Recognising a full-rank exponential family, whose local maxima are global."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import SIZE, Opaque, Single, outer_reductions, size_of
from ..algebra.rational import factored

CHECK_POINT_COUNT = 8
MAX_SIZE = 400
TOTAL = sp.Dummy("total", positive=True)


def natural_statistics(
    apart: sp.Expr, params: Sequence[sp.Symbol]
) -> tuple[sp.Expr, dict[sp.Symbol, sp.Expr]]:
    """ℓ with a symbol for each statistic. Sums that only occur together, as Σx² + Σy², are one."""
    scores = sp.Tuple(*(apart.diff(p) for p in params))
    sums = [*outer_reductions(scores), *sp.ordered(scores.atoms(Single))]
    symbols = {s: sp.Dummy(real=True) for s in sums}
    plain = apart.xreplace(symbols)
    statistics: dict[sp.Symbol, sp.Expr] = {}
    slopes: dict[sp.Symbol, sp.Expr] = {}
    for statistic, symbol in symbols.items():
        slopes[symbol] = plain.diff(symbol).as_independent(*params, as_Add=True)[1]
        ratios = ((other, factored(slopes[symbol] / slopes[other])) for other in statistics)
        partner, ratio = next((pair for pair in ratios if pair[1].is_number), (symbol, 1))
        statistics[partner] = statistics.get(partner, 0) + ratio * statistic
    plain = plain.xreplace({s: sp.S.Zero for s in symbols.values() if s not in statistics})
    if len(statistics) == len(params) + 1 and not scores.has(SIZE):
        # The counts of a multinomial: their total has the part of n.
        *others, last = statistics
        whole = sp.Add(*statistics.values())
        plain = plain.xreplace({last: TOTAL - sp.Add(*others)})
        return plain, {symbol: statistics[symbol] for symbol in others} | {TOTAL: whole}
    return plain, statistics


class FamilyProof(NamedTuple):
    """Every local maximum inside the ranges is global."""

    covers_bounds: bool  # so is one on a bound, as the ranges are convex in η too
    assumes_density: bool  # the premise that the mass is free of θ was not established


def prove_exponential_family(
    separated: sp.Expr, params: Sequence[sp.Symbol], facts: Facts, has_constant_mass: bool
) -> FamilyProof | None:
    """For ℓ = Σ ηⱼ(θ)·Tⱼ − n·A(θ), with one sum for each parameter. The premises are:

    1. The mass is free of θ. Then A is the logarithm of an integral, and convex in η by Hölder.
    2. η(θ) is continuous and locally one-to-one, so a local maximum in θ is one in η.
    """
    if size_of(separated) > MAX_SIZE or any(
        f.has(*params) for f in separated.atoms(sp.Abs, sp.Piecewise, sp.floor, sp.Integral, Opaque)
    ):
        return None
    separated, statistics = natural_statistics(separated, params)
    sums = [symbol for symbol in statistics if symbol != TOTAL]
    if len(sums) != len(params):
        return None
    scores = sp.Matrix([separated.diff(p) for p in params])
    scores = scores.xreplace({SIZE: sp.S.One, TOTAL: sp.S.One})
    jacobian = scores.jacobian(sums).applyfunc(factored)
    if jacobian.has(*sums) or not _is_locally_injective(jacobian, params, facts):
        return None
    if not (
        has_constant_mass or _is_convex_at_check_points(separated, scores, params, sums, facts)
    ):
        return None
    is_diagonal = all(sum(entry != 0 for entry in jacobian[:, j]) == 1 for j in range(len(sums)))
    return FamilyProof(is_diagonal or not jacobian.has(*params), not has_constant_mass)


def _is_locally_injective(jacobian: sp.Matrix, params: Sequence[sp.Symbol], facts: Facts) -> bool:
    """In one dimension the derivative may touch 0, as that of θ³ does."""
    divisors = [q.base for q in jacobian.atoms(sp.Pow) if q.exp.is_negative and q.has(*params)]
    if jacobian.has(sp.tan, sp.cot) or not all(facts.span(d).direction for d in divisors):
        return False
    determinant = factored(jacobian.det(method="berkowitz"))
    if determinant == 0:
        return False
    # A factor that is free of θ only decides whether the data identify the parameters.
    factors = [f for f in sp.Mul.make_args(determinant) if f.has(*params)]
    spans = [
        facts.span(f.as_base_exp()[0] if f.is_Pow and jacobian.rows > 1 else f) for f in factors
    ]
    return all(span.direction for span in spans)


def _is_convex_at_check_points(
    separated: sp.Expr,
    scores: sp.Matrix,
    params: Sequence[sp.Symbol],
    sums: Sequence[sp.Symbol],
    facts: Facts,
) -> bool:
    """A consequence of premise 1, which rules out most expressions that are not densities."""
    natural, hessian = scores.jacobian(sums), scores.jacobian(params)
    rng, checked_count = np.random.default_rng(0), 0
    symbols = list(sp.ordered(scores.free_symbols - set(sums)))
    logs = [f for f in separated.atoms(sp.log) if f.has(*params) and f.free_symbols <= set(symbols)]
    for _ in range(4 * CHECK_POINT_COUNT):
        point = {s: sp.Float(facts.span(s).somewhere(rng)) for s in symbols}
        try:
            _numbers(sp.Matrix(logs), point)
            offset = _numbers(scores, point | dict.fromkeys(sums, sp.S.Zero))
            means = map(sp.Float, np.linalg.solve(_numbers(natural, point), -offset[:, 0]))
            at_means = _numbers(hessian, point | dict(zip(sums, means, strict=True)))
            if np.linalg.eigvalsh(at_means)[-1] >= 0:
                return False
        except TypeError, ValueError:  # complex here: outside the model
            continue
        if (checked_count := checked_count + 1) == CHECK_POINT_COUNT:
            return True
    return False


def describe_family(proof: FamilyProof) -> str:
    """The argument as a sentence, with its premise."""
    premise = (
        "Assuming that the total mass does not depend on the parameters, this is"
        if proof.assumes_density
        else "This is"
    )
    return (
        f"{premise} a full-rank exponential family, whose log-likelihood is concave in the "
        "natural parameters."
    )


def _numbers(matrix: sp.Matrix, point: Mapping[sp.Symbol, sp.Expr]) -> np.ndarray:
    return np.array(
        [[float(sp.sympify(e.xreplace(point))) for e in row] for row in matrix.tolist()]
    )
