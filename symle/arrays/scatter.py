"""A positive-definite matrix in −a·log|S| − b·uᵀS⁻¹u is estimated by the scatter of the u."""

from typing import Any

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import SIZE, Determinant, InverseEntry
from ..errors import ModelError
from ..form.logs import log_of
from ..solve.steps import LOG_LIKELIHOOD, Applied, Hat, InOrder, Letter, Slope, Stage, say
from .declaration import ArrayDeclaration
from .working import Grouped, Inverted, OverRows, Transposed, Working, opening, result

MAX_MATRIX_FACTORS = 3


def _structure(
    model: ArrayDeclaration, matrix: Any, centre: Any, d: int
) -> tuple[Any, Any, int] | None:
    """(a, b, power) with log f = power·a·log|S| − b·uᵀSᵖᵒʷᵉʳu + const, exactly, at one dimension.

    The power is −1 for a covariance, and 1 for a precision matrix.
    """
    try:
        keywords, elements = model.in_scalars({side: d for side in matrix.shape if side.is_Symbol})
    except ModelError, IndexError:
        return None
    x, entries = elements[model.observed[0]], sp.Matrix(elements[matrix])
    triangle, determinant = sp.Tuple(*dict.fromkeys(entries)), sp.Dummy(positive=True)
    inverse = sp.Matrix(*entries.shape, lambda i, j: sp.Symbol(f"\0{min(i, j)},{max(i, j)}"))
    names = {e: inverse[e.args[1:]] for e in keywords["density"].atoms(InverseEntry)}
    if any(e.args[0] != triangle for e in keywords["density"].atoms(Determinant, InverseEntry)):
        return None
    density = keywords["density"].xreplace(names | {Determinant(triangle): determinant})
    log_density = log_of(density, Facts({}))
    # A quadratic in x is fixed by its value and gradient at the centre, and by its Hessian.
    at_centre = dict(zip(x, elements.get(centre, [sp.S.Zero] * len(x)), strict=True))
    gradient = sp.Matrix([log_density.diff(element) for element in x])
    form = -gradient.jacobian(x) / 2
    if form.has(*x) or any(sp.cancel(e) != 0 for e in gradient.xreplace(at_centre)):
        return None
    # SymPy writes out the inverse of a small matrix.
    power = -1 if names or not form[0, 0].is_polynomial(*triangle) else 1
    if names or power == 1:
        matrix_power = inverse if names else entries
        multiple = sp.Matrix(*form.shape, lambda i, j: form[i, j] / matrix_power[i, j])
        expected = sp.ones(len(x))
    else:
        multiple, expected = form * entries, sp.eye(len(x))
    peak = log_density.xreplace(at_centre)
    a, b = sp.cancel(power * determinant * peak.diff(determinant)), sp.cancel(multiple[0, 0])
    if not (a.is_Rational and b.is_Rational and a > 0 and b > 0):
        return None
    is_exact = all(sp.cancel(e) == 0 for e in multiple - b * expected)
    return (
        (a, b, power) if is_exact and (peak - power * a * sp.log(determinant)).is_number else None
    )


def _is_uniform_in_dimension(model: ArrayDeclaration, matrix: Any) -> bool:
    """Whether an identity in 2 and 3 dimensions holds in all.

    So it does where the dimension only limits indices, and there are too few matrix factors for
    an identity of 3×3 matrices alone, such as Cayley and Hamilton's.
    """
    factors = sp.Tuple(*(f for f in sp.Mul.make_args(model.density) if f.has(*model.arrays)))
    exponents = [f.args[0] for f in factors.atoms(sp.exp)] + [q.exp for q in factors.atoms(sp.Pow)]
    for exponent in (e for e in exponents if e.has(*model.arrays)):
        if any(term.count(matrix) > MAX_MATRIX_FACTORS for term in sp.Add.make_args(exponent)):
            return False
    summands = factors.replace(sp.Sum, lambda term, *_: term)
    return not any(
        side in term.free_symbols for term in summands.atoms(sp.exp) for side in matrix.shape
    )


def derive_scatter(model: ArrayDeclaration, one_row: bool) -> Working | None:
    if (
        len(model.definite) != 1
        or len(model.observed) != 1
        or model.constraints
        or model.support is not None
    ):
        return None
    (matrix,), (x,) = model.definite, model.observed
    centre, *extra = [a for a in model.arrays if a not in (matrix, x)] or [None]
    if (
        extra
        or not x.is_Matrix
        or not set(model.params) <= {matrix, centre}
        or model.params.get(centre) is not None
    ):
        return None
    is_symbolic = matrix.shape[0].is_Symbol
    found = {_structure(model, matrix, centre, d) for d in (2, 3)[: 1 + is_symbolic]}
    if len(found) > 1 or (structure := found.pop()) is None:
        return None
    if is_symbolic and not _is_uniform_in_dimension(model, matrix):
        return None
    a, b, power = structure
    mean, scatter, mean_row = (
        Hat(centre) if centre in model.params else centre,
        Letter("A"),
        OverRows(x) / SIZE,
    )
    u, residual = (x if centre is None else Grouped(x, c) for c in (centre, mean))
    form = matrix**power
    function = Applied(LOG_LIKELIHOOD, *model.params)
    value = power * a * SIZE * sp.log(sp.Determinant(matrix)) - b * OverRows(
        InOrder(Transposed(u), form, u)
    )
    density = sp.Determinant(matrix) ** (power * a) * sp.exp(-b * InOrder(Transposed(u), form, u))
    steps = opening(model, Letter("c") * density, one_row)
    steps += [
        say(Stage.MODEL, "The factor {} is free of the parameters.", Letter("c")),
        say(
            Stage.LOG_LIKELIHOOD,
            "But for a constant, the logarithm of the likelihood is",
            show=[(function, "=", value)],
        ),
    ]
    data = sp.MatrixSymbol(x.name.upper() if x.name.islower() else x.name + "s", SIZE, x.shape[0])
    ones = sp.OneMatrix(SIZE, 1)
    shown: dict[Any, Any] = {}
    estimators = {}
    if centre in model.params:
        shown[centre], estimators[centre] = mean_row, data.T * ones / SIZE
        steps += [
            say(
                Stage.SCORE,
                "Differentiate by the vector {}:",
                centre,
                show=[
                    (
                        Slope(Applied(LOG_LIKELIHOOD, centre, centre), centre, sp.S.One),
                        "=",
                        2 * b * InOrder(form, OverRows(u)),
                    )
                ],
            ),
            say(
                Stage.SOLVING,
                "As {} is invertible, the score for {} is zero only at the mean:",
                form,
                centre,
                show=[(Hat(centre), "=", mean_row)],
            ),
            say(
                Stage.MAXIMUM,
                "The Hessian in {} is a negative multiple of {}, so it is negative definite.",
                centre,
                form,
            ),
        ]
    if matrix in model.params:
        centred = data if centre is None else data - ones * estimators.get(centre, centre).T
        moment = b / (a * SIZE) * centred.T * centred
        estimators[matrix] = moment if power < 0 else sp.Inverse(moment)
        shown[matrix] = b / a * scatter / SIZE if power < 0 else a / b * SIZE * Inverted(scatter)
        precision = Letter("P")
        steps += [
            say(
                Stage.SOLVING,
                "Write {} for {}, and {} for the scatter:",
                precision,
                form,
                scatter,
                show=[(scatter, "=", OverRows(InOrder(residual, Transposed(residual))))],
            ),
            say(
                Stage.SOLVING,
                "The sum in {} is then the trace of {}, and the derivative of {} is {}. So",
                LOG_LIKELIHOOD,
                InOrder(precision, scatter),
                sp.log(sp.Abs(precision)),
                Inverted(precision),
                show=[
                    (
                        Slope(Applied(LOG_LIKELIHOOD, precision, precision), precision, sp.S.One),
                        "=",
                        a * SIZE * Inverted(precision) - b * scatter,
                        "=",
                        0,
                    )
                ],
            ),
            say(
                Stage.MAXIMUM,
                "The log-determinant is strictly concave on positive-definite matrices, and "
                "the trace is linear. So this root is the maximum.",
            ),
        ]
    steps.append(result({p: shown[p] for p in model.params}, []))
    steps += [say(Stage.RESULT, "This holds provided {} is positive definite.", scatter)] * (
        matrix in model.params
    )
    working = Working(steps, {p: estimators[p] for p in model.params}, params=tuple(model.params))
    if matrix in model.params:
        working.conditions = [sp.Gt(sp.Determinant(centred.T * centred), 0, evaluate=False)]
    working.scatter = x, centre, matrix, float(b / a), power
    return working
