"""Which expressions are convex or concave, by the rules for how such functions compose."""

from collections.abc import Sequence

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import Dot, Total
from ..algebra.rational import expanded
from ..form.logs import log_of

AFFINE, CONVEX, CONCAVE = 0, 1, -1


class Curvature:
    """Gives AFFINE, CONVEX, CONCAVE, or None for unknown."""

    def __init__(self, params: Sequence[sp.Symbol], facts: Facts) -> None:
        self._params, self._facts = params, facts

    def __call__(self, expr: sp.Expr) -> int | None:
        if not expr.has(*self._params) or expr.is_Symbol or isinstance(expr, Dot):
            return AFFINE
        if isinstance(expr, Total):
            return self(expr.term)
        if expr.is_Add:
            kinds = set()
            for term in expr.args:
                kinds.add(self(term))
                if None in kinds or {CONVEX, CONCAVE} <= kinds:
                    return None
            return sum(kind for kind in kinds if kind)
        if expr.is_Mul:
            weight, rest = expr.as_independent(*self._params, as_Add=False)
            if rest.is_Mul:
                return self._multiplied_out(expr)
            kind = self(rest)
            return kind and (kind * self._facts.span(weight).direction or None)
        if isinstance(expr, sp.log):
            return self._of_log(expr.args[0])
        inner = self(expr.args[0]) if isinstance(expr.args[0], sp.Expr) else None
        if isinstance(expr, sp.exp):
            return CONVEX if inner in (AFFINE, CONVEX) else None
        if isinstance(expr, sp.Abs | sp.cosh):
            return CONVEX if inner == AFFINE else None
        if expr.is_Pow and expr.exp.has(*self._params):
            return self(sp.exp(expanded(expr.exp * log_of(expr.base, self._facts)), evaluate=False))
        if expr.is_Pow and inner == AFFINE and expr.exp.is_number:
            if expr.exp.is_even and expr.exp > 0:
                return CONVEX
            if self._facts.span(expr.base).nonnegative:
                return CONCAVE if 0 < expr.exp < 1 else CONVEX
        return None

    def provisos(self, expr: sp.Expr, expand: bool = True) -> list[sp.Expr] | None:
        """Weights such that `expr` is concave wherever none of them is negative."""
        found, unknown = [], []
        for term in sp.Add.make_args(expr):
            if self(term) in (AFFINE, CONCAVE):
                continue
            weight, rest = term.as_independent(*self._params, as_Add=False)
            if not self._facts.span(weight).direction and (
                kind := self(rest) or self(expanded(rest))
            ):
                found.append(-kind * weight)
            elif expand:
                unknown.append(expanded(term))
            else:
                return None
        # Multiplied out, the terms that are left may cancel.
        more = self.provisos(sp.Add(*unknown), False) if unknown else []
        return None if more is None else found + more

    def _multiplied_out(self, product: sp.Mul) -> int | None:
        """τ·(x − c/τ) is affine, τ²·(x − c/τ)² is the square of that, and τᵏ·xᵏ is one power."""
        weight, rest = product.as_independent(*self._params, as_Add=False)
        powers = [f.as_base_exp() for f in rest.args]
        if all(power == 2 for _, power in powers):
            merged = sp.Pow(expanded(sp.Mul(*(base for base, _ in powers))), 2, evaluate=False)
        elif all(power.has(*self._params) for _, power in powers):
            exponent = sp.Add(*(power * log_of(base, self._facts) for base, power in powers))
            merged = sp.exp(expanded(exponent), evaluate=False)
        elif len(absolute := rest.atoms(sp.Abs) & set(rest.args)) == 1:
            (corner,) = absolute
            if not self._facts.span(rest / corner).nonnegative:
                return None
            merged = sp.Abs(expanded(rest / corner * corner.args[0]), evaluate=False)
        else:
            merged = expanded(rest)
        if merged == rest or (merged.is_Mul and merged.as_independent(*self._params)[1].is_Mul):
            return None
        kind = self(merged)
        return kind and (kind * self._facts.span(weight).direction or None)

    def _of_log(self, u: sp.Expr) -> int | None:
        if self(u) in (AFFINE, CONCAVE):
            return CONCAVE
        if isinstance(u, sp.gamma | sp.cosh | sp.erfc) and self(u.args[0]) == AFFINE:
            if u.func is sp.gamma and not self._facts.span(u.args[0]).nonnegative:
                return None  # log|Γ| is convex only between its poles
            return CONCAVE if u.func is sp.erfc else CONVEX
        if not u.is_Add:
            return None
        by_sign = sp.sift(u.args, lambda term: self._facts.span(term).direction)
        if set(by_sign) <= {1, -1} and all(
            self(log_of(t * s, self._facts)) == AFFINE for s in by_sign for t in by_sign[s]
        ):
            # A sum of exponentials is log-convex, and one less the others is log-concave.
            return CONVEX if not by_sign[-1] else CONCAVE if len(by_sign[1]) == 1 else None
        # The probability of an interval under a log-concave density is log-concave in its ends
        # (Prékopa). The normal and the Gumbel density are such.
        weights = u.replace(sp.erfc, lambda t: 1 - sp.erf(t)).as_coefficients_dict()
        ends = [t for t in weights if t != 1]
        if len(weights) != 2 or len({abs(w) for w in weights.values()}) != 1:
            return None
        if all(t.func is sp.erf and self(t.args[0]) == AFFINE for t in ends):
            interval = weights[1] > 0 if 1 in weights else not sum(weights.values())
        else:
            interval = all(map(self._is_gumbel_tail, ends)) and not sum(weights.values())
        return CONCAVE if interval else None

    def _is_gumbel_tail(self, term: sp.Expr) -> bool:
        """Whether it is exp(−exp(t)) for an affine t."""
        return (
            term.func is sp.exp
            and self._facts.span(term.args[0]).nonpositive
            and self(expanded(log_of(-term.args[0], self._facts))) == AFFINE
        )
