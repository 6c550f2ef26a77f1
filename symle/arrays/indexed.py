"""Vectors of any length: one component stands for all, and the scalar rules solve for it."""

from dataclasses import replace
from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE, Across, Indicator, Total, substitute
from ..algebra.rational import expanded, factored
from ..algebra.spans import POSITIVE
from ..form.logs import log_of
from ..form.separate import collected
from ..model.conditions import Margin
from ..solve.constraints import multiplier_steps
from ..solve.limits import limits_of
from ..solve.problem import Move, Problem
from ..solve.smooth import by_root
from ..solve.solver import back_substitute, search
from ..solve.steps import (
    LAGRANGIAN,
    LOG_LIKELIHOOD,
    MULTIPLIER,
    PROFILE,
    Applied,
    Slope,
    Stage,
    Step,
    say,
)
from ..solve.systems import only_root
from ..solve.tidy import Tidier
from .declaration import ArrayDeclaration
from .working import NOT_PROVED, Working, opening, result, stand_in


class _Irregular(Exception):
    """Components are tied to each other in some way other than by sums over them all."""


def derive_indexed(model: ArrayDeclaration, one_row: bool) -> Working | None:
    if any(array.is_Matrix for array in model.arrays) or len({a.shape for a in model.arrays}) != 1:
        return None
    try:
        return _Indexed(model, one_row).working()
    except _Irregular:
        return None


class _Indexed:
    def __init__(self, model: ArrayDeclaration, one_row: bool) -> None:
        self._model, self._one_row = model, one_row
        (self._size,) = model.arrays[0].shape
        proxies = {a: sp.Symbol(str(a), **a.assumptions0) for a in model.arrays}
        # For ranges and signs, a vector of one component is as good as any.
        alone = model.density.replace(
            lambda e: isinstance(e, sp.Sum | sp.Product), lambda e: e.function
        )
        alone = alone.xreplace({t: proxies[t.base] for t in alone.atoms(sp.Indexed)})
        rows = [[proxies.get(s, s) for s in group] for group in (model.observed, model.covariates)]
        pickers = [
            t.indices[0]
            for t in model.density.atoms(sp.Indexed)
            if t.indices[0] in rows[0] + rows[1]
        ]
        filler = sp.Dummy("filler")  # keeps in the model the symbols that one component lacks
        kept = sp.Mul(
            alone,
            *(sp.exp(s * filler) for s in (*pickers, *proxies.values(), self._size) if s.is_Symbol),
        )
        self._scalar = stand_in(
            kept, rows[0], {proxies.get(p, p): r for p, r in model.params.items()}, rows[1]
        )
        self._private = {user: own for own, user in self._scalar.users.items()}
        self._index = sp.Dummy("j", integer=True, positive=True)
        self._components = {self._private[proxy]: array for array, proxy in proxies.items()}
        self._facts = self._scalar.facts.within(
            {self._private.get(self._size, sp.Dummy()): POSITIVE}
        )
        self._single = {
            c: sp.Dummy(c.name, **c.assumptions0) for c in self._scalar.columns if one_row
        }
        self._facts = self._facts.within({s: self._facts.spans[c] for c, s in self._single.items()})
        self._components |= {
            s: self._components[c] for c, s in self._single.items() if c in self._components
        }
        self._tidy = Tidier(self._scalar, self._facts)
        self._pickers = set(pickers)

    def _own(self, expr: Any, index: sp.Expr | None = None) -> Any:
        """In stand-ins. Inside a sum over components, only the summation index may be used."""
        if isinstance(expr, sp.Indexed):
            if expr.indices[0] != index:
                raise _Irregular
            return next(own for own, array in self._components.items() if array == expr.base)
        if isinstance(expr, sp.Sum | sp.Product):
            if len(expr.limits) > 1 or expr.limits[0][2] - expr.limits[0][1] + 1 != self._size:
                raise _Irregular
            term = self._own(expr.function, expr.variables[0])
            return (
                Across(term)
                if isinstance(expr, sp.Sum)
                else sp.exp(Across(log_of(term, self._facts)), evaluate=False)
            )
        if expr == index and expr not in self._pickers:
            raise _Irregular
        return (
            expr.func(*(self._own(arg, index) for arg in expr.args))
            if expr.args
            else self._private.get(expr, expr)
        )

    def _across(self, expr: sp.Expr) -> sp.Expr:
        """The sum over components, term by term."""
        size, terms = self._private.get(self._size, self._size), []
        for term in sp.Add.make_args(expr):
            shared, own = term.as_independent(*self._components, self._index, as_Add=False)
            terms.append(shared * (size if own == 1 else Across(own)))
        return sp.Add(*terms)

    def _log_likelihood(self) -> tuple[sp.Expr, sp.Expr]:
        """One component's share of ℓ, and the rest."""
        if len(self._pickers) > 1:
            raise _Irregular
        picker = next(iter(self._pickers), None)
        terms = sp.Add.make_args(log_of(self._own(self._model.density, picker), self._facts))
        share, rest = [], []
        for term in terms:
            weight, across = term.as_independent(Across, as_Add=False)
            if picker is not None and term.has(*self._components):
                share.append(
                    Indicator(sp.Eq(self._private[picker], self._index, evaluate=False)) * term
                )
            elif isinstance(across, Across):
                share.append(weight * across.term)
            else:
                rest.append(term)
        return self._over_rows(sp.Add(*share)), self._over_rows(sp.Add(*rest))

    def _over_rows(self, expr: sp.Expr) -> sp.Expr:
        # A sum over components that holds columns differs by row, as they do.
        columns = self._scalar.columns
        wrapped = {a: _ByRow(a, columns[0]) for a in expr.atoms(Across) if a.has(*columns)}
        value = collected(expr.xreplace(wrapped), self._scalar.params, self._facts)
        value = value.replace(_ByRow, lambda a, _: a)
        return (
            value.replace(Total, lambda t: t).xreplace({SIZE: sp.S.One, **self._single})
            if self._one_row
            else value
        )

    def working(self) -> Working:
        model, scalar, tidy = self._model, self._scalar, self._tidy
        share, rest = self._log_likelihood()
        vectors = [p for p in scalar.params if p in self._components]
        shared = tuple(p for p in scalar.params if p not in vectors)
        value = self._across(share) + rest
        function = Applied(LOG_LIKELIHOOD, *(self._components.get(p, p) for p in scalar.params))
        scores = {
            p: share.diff(p) + _by_component(rest, p) if p in vectors else value.diff(p)
            for p in scalar.params
        }
        steps = opening(model, model.density, self._one_row)
        steps += [
            say(
                Stage.LOG_LIKELIHOOD,
                "The logarithm of the likelihood turns its products into sums:",
                show=[(function, "=", tidy.sum_of_terms(value))],
            ),
            say(
                Stage.SCORE,
                "Differentiate by one component, which is in one term of each sum:",
                show=[
                    (Slope(Applied(LOG_LIKELIHOOD, p, p), p, sp.S.One), "=", tidy.sum_of_terms(s))
                    for p, s in scores.items()
                ],
            ),
        ]
        moves = None if rest.has(*vectors) else self._solve_components(share, vectors, shared)
        left: list[Any] = list(scalar.params)
        if moves is not None:
            found = back_substitute(moves)
            profile = self._across(substitute(share, found)) + rest
            path = search(Problem(profile, shared, scalar.ranges, {}, self._facts, name=PROFILE))
            if shared:
                shown = (path[0][0].function, "=", tidy.sum_of_terms(profile))
                moves.append(
                    Move(
                        {},
                        lambda: [
                            say(
                                Stage.SOLVING,
                                "Substituting this leaves the profile log-likelihood",
                                show=[shown],
                            )
                        ],
                    )
                )
            moves += [move for _, move in path if move]
            left = list(path[-1][0].unknowns)
            steps += [tidy.step(step) for move in moves for step in move.working()]
        formulas = {p: tidy.formula(f) for p, f in back_substitute(moves or []).items()}
        formulas = {p: formulas[p] for p in scalar.params if p in formulas}
        if left:
            steps += [
                say(Stage.SOLVING, "No closed form was found for {}.", left),
                say(Stage.MAXIMUM, NOT_PROVED),
            ]
        margins = [
            Margin(substitute(m.value, formulas), m.strict)
            for move in moves or ()
            for m in move.conditions
        ]
        open_margins = (
            m
            for m in margins
            if not (
                self._facts.span(m.value).positive
                if m.strict
                else self._facts.span(m.value).nonnegative
            )
        )
        conditions = list(dict.fromkeys(map(tidy.condition, open_margins)))
        steps.append(result(formulas, left))
        steps += [say(Stage.RESULT, "This holds provided {}.", conditions)] * bool(conditions)
        users = {p: self._components.get(p, scalar.users[p]) for p in scalar.params}
        return Working(
            steps,
            {users[p]: self._public(f) for p, f in formulas.items()},
            [sp.Eq(self._public(substitute(scores[p], formulas)), 0, evaluate=False) for p in left],
            [self._public(c) for c in conditions],
            self._public(value),
            sp.ImmutableMatrix([self._public(s) for s in scores.values()]),
            params=scalar.params,
            components=self._components,
            dimension=self._size,
        )

    def _solve_components(
        self, share: sp.Expr, vectors: list[sp.Symbol], shared: tuple[sp.Symbol, ...]
    ) -> list[Move] | None:
        scalar, constraints = self._scalar, self._model.constraints
        unknowns = (*vectors, *shared)
        if not constraints:
            problem = Problem(share, unknowns, scalar.ranges, {}, self._facts)
            moves: list[Move] = []
            for p in vectors:
                limits = limits_of(problem, p)
                if (
                    not (move := limits and by_root(problem, p, limits))
                    or not move.proved
                    or move.formulas[p].has(*shared)
                ):
                    return None
                problem, moves = problem.after(move), [*moves, move]
            return moves
        if len(constraints) > 1 or len(vectors) > 1 or not isinstance(constraints[0], sp.Eq):
            return None
        (p,), constraint = vectors, self._own(constraints[0].lhs - constraints[0].rhs)
        constraint = (
            -constraint
            if constraint.as_independent(p, as_Add=True)[1].could_extract_minus_sign()
            else constraint
        )
        level, across = constraint.as_independent(p, as_Add=True)
        values = scalar.ranges[p]
        # In a sum of parts that are not negative, none passes the whole.
        bounded = values.inf == 0 and (
            values.sup is sp.oo or (across == Across(p) and (values.sup + level).is_nonnegative)
        )
        if not isinstance(across, Across) or not (bounded or values == sp.Reals):
            return None
        relaxed = {**scalar.ranges, p: sp.Interval(values.inf, sp.oo, values.left_open)}
        lagrangian = Problem(
            share - MULTIPLIER * across.term, unknowns, relaxed, {}, self._facts, name=LAGRANGIAN
        )
        limits = limits_of(lagrangian, p)
        if not (move := limits and by_root(lagrangian, p, limits)) or not move.proved:
            return None
        response = move.formulas[p]
        multiplier = only_root(
            self._across(expanded(substitute(across.term, {p: response}))) + level,
            MULTIPLIER,
            self._facts,
        )
        if multiplier is None:
            return None

        def working() -> list[Step]:
            array = self._components[p]
            function = Applied(LAGRANGIAN, array, MULTIPLIER)
            definition = (function, "=", Applied(LOG_LIKELIHOOD, array) - MULTIPLIER * constraint)
            slope = Slope(Applied(LAGRANGIAN, p, p), p, sp.S.One)
            solving = say(
                Stage.SOLVING,
                "Set its derivative by each component to zero, and solve:",
                show=[(slope, "=", lagrangian.value.diff(p), "=", 0), (p, "=", response)],
            )
            return multiplier_steps(definition, [solving], multiplier, LOG_LIKELIHOOD)

        conditions = tuple(
            Margin(m.value.xreplace({MULTIPLIER: multiplier}), m.strict) for m in move.conditions
        )
        return [
            replace(
                move,
                formulas={p: factored(response.xreplace({MULTIPLIER: multiplier}))},
                working=working,
                conditions=conditions,
            )
        ]

    def _public(self, expr: Any, row: int = 0, component: int = 0) -> Any:
        """With x[i, j] for a component of a row. Nested sums take fresh indices."""
        j, i = (
            sp.Symbol(name + "'" * (depth // 4), integer=True)
            for name, depth in (
                ("jklr"[component % 4], component),
                ("istu"[(row - 1) % 4], max(row - 1, 0)),
            )
        )
        if expr == self._index:
            return j
        if expr in self._components:
            array = self._components[expr]
            return (
                sp.IndexedBase(str(array))[i, j]
                if row and expr in self._scalar.columns
                else array[j]
            )
        if expr in self._scalar.columns:
            return sp.IndexedBase(expr.name)[i]
        if not expr.args:
            return {s: self._scalar.users[c] for c, s in self._single.items()}.get(
                expr, self._scalar.users.get(expr, expr)
            )
        if isinstance(expr, Across):
            inner = self._public(expr.term, row, component + 1)
            return sp.Sum(inner, (self._public(self._index, row, component + 1), 1, self._size))
        if expr.func.__name__ in ("Total", "Mean"):
            index = sp.Symbol("istu"[row % 4] + "'" * (row // 4), integer=True)
            return sp.Sum(self._public(expr.term, row + 1, component), (index, 1, SIZE)) / (
                1 if isinstance(expr, Total) else SIZE
            )
        args = [self._public(arg, row, component) for arg in expr.args]
        return expr.func(*args)


class _ByRow(sp.Expr):
    is_commutative = True


def _by_component(expr: sp.Expr, p: sp.Symbol) -> sp.Expr:
    """The derivative by one component, of an expression that holds sums over all of them."""
    sums = {a: sp.Dummy() for a in expr.atoms(Across) if a.has(p)}
    plain, back = expr.xreplace(sums), {symbol: a for a, symbol in sums.items()}
    if any(t.has(*back) for t in plain.atoms(Total)):
        raise _Irregular
    return sp.Add(*(plain.diff(symbol) * a.term.diff(p) for a, symbol in sums.items())).xreplace(
        back
    )
