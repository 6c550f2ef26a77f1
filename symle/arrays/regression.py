"""Linear predictors zᵀβ: the chain rule through η gives the score Zᵀu and the Hessian −ZᵀWZ."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE, Dot, Mean, Total, split_varying, varies
from ..algebra.rational import factored, linear_in, simplest
from ..form.form import Form
from ..form.separate import collected
from ..solve.problem import Problem
from ..solve.solver import back_substitute, search
from ..solve.steps import (
    ITERATION,
    LOG_LIKELIHOOD,
    PROFILE,
    Applied,
    Hat,
    InOrder,
    Iterate,
    Letter,
    Slope,
    Stage,
    Step,
    say,
)
from ..solve.tidy import Tidier
from ..solve.unimodal import unimodality
from .declaration import ArrayDeclaration
from .working import NOT_PROVED, Bold, Inverted, Transposed, Working, opening, result, stand_in


def derive_regression(model: ArrayDeclaration, one_row: bool) -> Working | None:
    density, predictors = model.lifted
    if not predictors or density.has(sp.MatrixSymbol, sp.Indexed) or model.constraints:
        return None
    scalars = {p: r for p, r in model.params.items() if p.is_Symbol}
    covariates = [c for c in model.covariates if c.is_Symbol]
    # With η among the covariates, the scalar rules see it as any other column.
    filler = sp.Dummy("unused")
    scalar = stand_in(
        density if scalars else density * sp.exp(filler),
        list(model.observed),
        scalars or {filler: None},
        [*covariates, *predictors],
    )
    form, facts, tidy = Form(scalar), scalar.facts, Tidier(scalar, scalar.facts)
    own = {user: private for private, user in scalar.users.items()}
    others = scalar.params if scalars else ()
    drop = {} if scalars else {scalar.params[0]: sp.S.Zero}
    log_density = form.log_density.xreplace(drop)
    etas = {own[eta]: pair for eta, pair in predictors.items()}
    value = collected(log_density, [*etas, *others], facts)
    function = Applied(LOG_LIKELIHOOD, *model.params)

    steps = opening(model, tidy.signed(scalar.density.xreplace(drop)), one_row)
    steps += [
        say(
            Stage.MODEL,
            "Here {}, and {} is the matrix whose rows are the {}.",
            (eta, "=", z.T * beta),
            _design(z),
            z.T,
        )
        for eta, (beta, z) in etas.items()
    ]
    steps.append(
        say(
            Stage.LOG_LIKELIHOOD,
            "The logarithm of the likelihood is the sum",
            show=[(function, "=", tidy.sum_of_terms(value))],
        )
    )
    slopes = {eta: tidy.signed(_gathered(log_density.diff(eta))) for eta in etas}
    scores, hessians = {}, {}
    for number, (eta, (beta, z)) in enumerate(etas.items()):
        u, w = (Letter(f"{name}_{number + 1}" if len(etas) > 1 else name) for name in "uW")
        design, weight = _design(z), tidy.signed(factored(-log_density.diff(eta, 2)))
        steps += [
            say(
                Stage.SCORE,
                "By the chain rule through {}, with {} for the vector of the {},",
                eta,
                Bold(u),
                slopes[eta],
                show=[
                    (
                        Slope(Applied(LOG_LIKELIHOOD, beta, beta), beta, sp.S.One),
                        "=",
                        InOrder(Transposed(design), Bold(u)),
                    )
                ],
            ),
            say(
                Stage.SCORE,
                "With {} for the diagonal matrix of the {}, the Hessian in {} is",
                Bold(w),
                weight,
                beta,
                show=[(-InOrder(Transposed(design), Bold(w), design),)],
            ),
        ]
        matrix = sp.MatrixSymbol(design.args[0].name, SIZE, z.shape[0])
        scores[beta] = matrix.T * _column(slopes[eta], etas, scalar.users)
        hessians[beta] = -matrix.T * sp.DiagMatrix(_column(weight, etas, scalar.users)) * matrix
    if others:
        steps.append(
            say(
                Stage.SCORE,
                "The other derivatives are",
                show=[
                    (Slope(function, p, sp.S.One), "=", tidy.sum_of_terms(value.diff(p)))
                    for p in others
                ],
            )
        )
    first = next(iter(etas.values()))[0]
    working = Working(steps, score=scores[first], hessian=hessians[first], params=others)
    working.log_likelihood = _public(value, etas, scalar.users, {})

    (eta, (beta, z)), *more = etas.items()
    squares = (
        None
        if more or model.params[beta] not in (None, sp.Reals)
        else _least_squares(slopes[eta], eta, others, facts)
    )
    if squares is None:
        steps += [
            say(
                Stage.SOLVING,
                "No closed form was found for {}. At the maximum, the score is zero.",
                list(model.params),
            ),
            _prove_one_maximum(model),
            result({}, list(model.params)),
            say(
                Stage.NEWTON,
                "From a starting value, repeat this update until it settles:",
                show=[
                    (
                        Iterate(beta, ITERATION + 1),
                        "=",
                        Iterate(beta, ITERATION),
                        "+",
                        InOrder(
                            Inverted(InOrder(Transposed(design), Bold(w), design)),
                            Transposed(design),
                            Bold(u),
                        ),
                    )
                ],
            )
            if not (more or others)
            else say(
                Stage.NEWTON,
                "Newton's method updates all the parameters together, by minus the inverse of "
                "the whole Hessian times the score.",
            ),
        ]
        working.equations = [
            sp.Eq(s, sp.ZeroMatrix(*s.shape), evaluate=False) for s in scores.values()
        ]
        working.equations += [
            sp.Eq(_public(value.diff(p), etas, scalar.users, {}), 0, evaluate=False) for p in others
        ]
        return working

    target, weights = squares
    t = Bold(sp.Symbol(target.name) if target.is_Symbol else Letter("t"))
    middle = [] if weights == 1 else [Bold(Letter("V"))]
    gram, moment = InOrder(Transposed(design), *middle, design), (Transposed(design), *middle, t)
    formula = InOrder(Inverted(gram), *moment)
    steps.append(say(Stage.SOLVING, "Write {} for the vector of the {}.", t, target))
    steps += (
        [say(Stage.SOLVING, "Write {} for the diagonal matrix of the {}.", middle[0], weights)]
        if middle
        else []
    )
    steps += [
        say(
            Stage.SOLVING,
            "The score for {} is zero when the normal equations hold:",
            beta,
            show=[(InOrder(gram, beta), "=", InOrder(*moment)), (Hat(beta), "=", formula)],
        ),
        say(
            Stage.MAXIMUM,
            "If {} has full column rank, {} is positive definite, so {} is strictly concave in {}.",
            design,
            gram,
            LOG_LIKELIHOOD,
            beta,
        ),
    ]
    path = search(Problem(value, others, scalar.ranges, {}, facts, name=PROFILE))
    moves, left = [move for _, move in path if move], list(path[-1][0].unknowns)
    steps += [say(Stage.SOLVING, "From here on, {}.", (eta, "=", InOrder(z.T, Hat(beta))))] * bool(
        others
    )
    steps += [tidy.step(step) for move in moves for step in move.working()]
    formulas = {p: tidy.formula(f) for p, f in back_substitute(moves).items()}
    steps += [say(Stage.MAXIMUM, NOT_PROVED)] * bool(left) + [
        result({beta: formula} | formulas, left)
    ]

    column = (
        sp.MatrixSymbol(target.name, SIZE, 1)
        if target.is_Symbol
        else _column(target, etas, scalar.users)
    )
    weighted = (
        matrix.T if weights == 1 else matrix.T * sp.DiagMatrix(_column(weights, etas, scalar.users))
    )
    estimator = sp.MatMul(sp.Inverse(weighted * matrix), weighted, column)
    working.estimators = {beta: estimator} | {
        scalar.users[p]: _public(f, etas, scalar.users, {beta: estimator})
        for p, f in formulas.items()
    }
    working.equations = [
        sp.Eq(_public(value.diff(p), etas, scalar.users, {beta: estimator}), 0, evaluate=False)
        for p in left
    ]
    working.conditions = [sp.Ne(sp.Determinant(weighted * matrix), 0, evaluate=False)]
    working.least_squares = (
        beta,
        z,
        target.xreplace(scalar.users),
        sp.sympify(weights).xreplace(scalar.users),
    )
    return working


def _prove_one_maximum(model: ArrayDeclaration) -> Step:
    """By the proof that a fit uses, for two coefficients. The first is shown as the vector."""
    density, predictors = model.lifted
    params = {p: values for p, values in model.params.items() if p.is_Symbol}
    covariates, dots, hidden = [c for c in model.covariates if c.is_Symbol], {}, set()
    for eta, (beta, z) in predictors.items():
        coefficients = sp.Symbol(beta.name, real=True), sp.Symbol(f"{beta.name}[1]", real=True)
        columns = [sp.Symbol(f"{z.name}[{j}]", real=True) for j in range(2)]
        params |= dict.fromkeys(coefficients, model.params[beta] or sp.Reals)
        covariates += [c for c in columns if c not in covariates]
        dots[eta] = Dot(sp.Tuple(*coefficients), sp.Tuple(*columns))
        hidden.add(coefficients[1].name)
    scalar = stand_in(density.xreplace(dots), list(model.observed), params, covariates)
    is_row_limited = isinstance(model.support, sp.Basic) and model.support.has(*model.params)
    if is_row_limited or (proof := unimodality(Form(scalar))) is None:
        return say(Stage.MAXIMUM, NOT_PROVED)
    inline = [
        [e for e in item if str(getattr(e, "name", "")) not in hidden]
        if isinstance(item, list)
        else item
        for item in proof.step.inline
    ]
    return replace(proof.step, inline=tuple(inline))


def _design(z: sp.MatrixSymbol) -> Bold:
    return Bold(
        sp.Symbol(z.name.upper() if z.name.islower() and len(z.name) == 1 else z.name + "s")
    )


def _gathered(slope: sp.Expr) -> sp.Expr:
    """y − eᵑ/(1 + eᵑ), and not a fraction with y inside."""
    product = factored(slope)
    for column in sp.ordered(
        s for s in slope.free_symbols if varies(s) and not s.name.startswith("eta")
    ):
        if (line := linear_in(slope, column)) and factored(line[0]).is_number:
            return factored(line[0]) * column + simplest(line[1])
    return product


def _least_squares(
    slope: sp.Expr, eta: sp.Symbol, others: Any, facts: Any
) -> tuple[sp.Expr, sp.Expr] | None:
    """(t, v), where the slope in η is a positive multiple of v·(t − η) and both are data."""
    line = linear_in(slope, eta)
    if not line or not facts.span(line[0]).negative:
        return None
    target, weights = factored(-line[1] / line[0]), split_varying(factored(-line[0]))[1]
    return None if target.has(*others) or weights.has(*others) else (target, weights)


def _row(
    expr: sp.Expr,
    i: sp.Expr,
    etas: Mapping[Any, Any],
    users: Mapping[Any, Any],
    estimates: Mapping[Any, Any],
) -> sp.Expr:
    """At row i, counted from 1."""
    values = {
        s: sp.IndexedBase(s.name)[i] if varies(s) else users.get(s, s) for s in expr.free_symbols
    }
    for eta, (beta, z) in etas.items():
        fitted = sp.MatMul(
            sp.MatrixSymbol(_design(z).args[0].name, SIZE, z.shape[0]), estimates.get(beta, beta)
        )
        values[eta] = sp.matrices.expressions.matexpr.MatrixElement(fitted, i - 1, 0)
    return expr.xreplace(values)


def _column(expr: sp.Expr, etas: Mapping[Any, Any], users: Mapping[Any, Any]) -> sp.MatrixExpr:
    i, j = sp.Dummy("i", integer=True), sp.Dummy("j", integer=True)
    return sp.FunctionMatrix(SIZE, 1, sp.Lambda((i, j), _row(expr, i + 1, etas, users, {})))


def _public(
    expr: sp.Expr, etas: Mapping[Any, Any], users: Mapping[Any, Any], estimates: Mapping[Any, Any]
) -> sp.Expr:
    def summed(reduction: sp.Expr) -> sp.Expr:
        i = sp.Dummy("i", integer=True)
        return sp.Sum(_row(reduction.term, i, etas, users, estimates), (i, 1, SIZE)) / (
            SIZE if isinstance(reduction, Mean) else 1
        )

    return expr.replace(lambda e: isinstance(e, Total | Mean), summed).xreplace(users)
