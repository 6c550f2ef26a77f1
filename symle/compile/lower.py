"""From SymPy to the graph, through the rewrites that make the arithmetic stable.

There are two lowerings. The fast one uses the cheapest forms. The stable one, for the points at
which those are too inexact, has exact constants and works in logarithms.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import (
    SIZE,
    Determinant,
    Dot,
    Highest,
    Indicator,
    InverseEntry,
    Lowest,
    Mean,
    Quantile,
    Total,
)
from ..errors import ModelError
from ..form.logs import as_product, log_of, reflect_binomials
from .arrays import as_dot
from .differences import UNIT_ROUNDOFF
from .functions import FUNCTIONS, SIGNS
from .graph import REDUCTIONS, WRAPPERS, Graph, Node, walk
from .integrals import integral, signed_integral, split_integrand, variable
from .intervals import BetaCdf, IncompleteBeta, build_interval_forms, subtract_limits
from .marks import Difference, Predictor
from .mirror import merge_mirrored
from .node_facts import NodeFacts

MAX_SNAPPED_ROUNDINGS = 16
LOG_OF_ZERO = -1e30  # in an exponent

IN_OTHER_WORDS: dict[type, Callable[..., sp.Expr]] = {
    sp.factorial: lambda n: sp.gamma(n + 1, evaluate=False),
    sp.binomial: lambda n, k: sp.factorial(n) / (sp.factorial(k) * sp.factorial(n - k)),
    sp.beta: lambda a, b: sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b),
    sp.RisingFactorial: lambda a, k: sp.gamma(a + k) / sp.gamma(a),
    sp.FallingFactorial: lambda a, k: sp.factorial(a) / sp.factorial(a - k),
    sp.sec: lambda u: 1 / sp.cos(u),
    sp.csc: lambda u: 1 / sp.sin(u),
    sp.cot: lambda u: sp.cos(u) / sp.sin(u),
    sp.sech: lambda u: 1 / sp.cosh(u),
    sp.csch: lambda u: 1 / sp.sinh(u),
    sp.coth: lambda u: 1 / sp.tanh(u),
    sp.betainc: partial(subtract_limits, IncompleteBeta),
    sp.betainc_regularized: partial(subtract_limits, BetaCdf),
    sp.harmonic: lambda n, s=1: (
        sp.digamma(n + 1) + sp.EulerGamma if s == 1 else sp.zeta(s) - sp.zeta(s, n + 1)
    ),
    sp.expint: lambda v, z: z ** (v - 1) * sp.uppergamma(1 - v, z, evaluate=False),
}
# Functions that are computed through their logarithms.
BY_LOGARITHM = {
    sp.gamma: "log_abs_gamma",
    IncompleteBeta: "log_betainc",
    BetaCdf: "log_beta_cdf",
    sp.lowergamma: "log_lowergamma",
    sp.uppergamma: "log_uppergamma",
    sp.besseli: "log_besseli",
    sp.besselk: "log_besselk",
}
REGULARIZED = {sp.lowergamma: "log_gamma_cdf", sp.uppergamma: "log_gamma_sf"}
HUGE_OR_TINY = (sp.exp, sp.Integral, Determinant, sp.factorial, sp.binomial, sp.beta, *BY_LOGARITHM)


class Lowering:
    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[sp.Expr, Node],
        facts: Facts,
        node_facts: NodeFacts,
        careful: bool,
        blocked: bool = False,
    ) -> None:
        self.g, self._facts, self.careful = graph, facts, careful
        self._inputs, self._blocked, self._node_facts = inputs, blocked, node_facts
        self._memo = {SIZE: graph.size, **inputs}
        self._logs: dict[sp.Expr, Node] = {}

    def __call__(self, expr: sp.Basic) -> Node:
        if expr not in self._memo:
            self._memo[expr] = self._lower(self._unregularize(expr))
        return self._memo[expr]

    def _unregularize(self, expr: sp.Basic) -> sp.Basic:
        """A shape that may be negative gives B(a, b) poles, which a normalising factor cancels."""
        if not isinstance(expr, sp.Expr):
            return expr
        bases = (factor.as_base_exp()[0] for factor in sp.Mul.make_args(expr))
        ratios = {
            f: sp.betainc(*f.args) / sp.beta(*f.args[:2])
            for f in bases
            if isinstance(f, sp.betainc_regularized)
            and not all(self._facts.span(shape).nonnegative for shape in f.args[:2])
        }
        return expr.xreplace(ratios) if ratios else expr

    def _lower(self, expr: sp.Basic) -> Node:
        g = self.g
        if not isinstance(expr, sp.Expr):
            return self._condition(expr)
        if expr.is_number:
            return g.constant(expr)
        if expr.is_Add:
            return self._sum(expr)
        if (
            expr.is_Mul
            or expr.is_Pow
            or isinstance(expr, (sp.Integral, Determinant, *BY_LOGARITHM))
        ):
            return self._product(expr)
        if type(expr) in IN_OTHER_WORDS:
            return self(IN_OTHER_WORDS[type(expr)](*expr.args))
        if isinstance(expr, sp.log):
            return self._log(expr.args[0])
        if isinstance(expr, sp.Piecewise):
            value = g.number(math.nan)
            for branch, condition in reversed(expr.args):
                taken = self(condition)
                skipped = g.zero if taken is g.one else g.mul(self._not(taken), value)
                value = g.add(g.mul(taken, self(branch)), skipped)
            return value
        if isinstance(expr, Total):
            return self._total(self(expr.term))
        if isinstance(expr, Dot):
            return g.add(*(g.mul(self(b), self(z)) for b, z in zip(*expr.args, strict=True)))
        if isinstance(expr, InverseEntry):
            inverse = g.node("inverse", *map(self, expr.args[0]))
            return g.node("entry", inverse, extra=tuple(sorted(map(int, expr.args[1:]))))
        if isinstance(expr, Mean):
            return g.mul(self(Total(expr.term)), g.power(g.size, -1))
        return self._call(expr, [self(arg) for arg in expr.args])

    def _call(self, expr: sp.Expr, args: list[Node]) -> Node:
        g, name = self.g, type(expr).__name__
        if isinstance(expr, Indicator):
            return args[0]
        if isinstance(expr, Predictor):
            return g.node("predictor", as_dot(g, args[0]) if self._blocked else args[0])
        if isinstance(expr, Difference):
            return g.wrap("whole", args[0])
        if isinstance(expr, Lowest | Highest):
            sign = 1 if isinstance(expr, Lowest) else -1
            return g.mul(g.lowest(g.mul(args[0], scale=sign)), scale=sign)
        if isinstance(expr, Quantile):
            rows = g.node("rows", args[0]), g.node("rows", g.node("weight"))
            return g.node("quantile", g.node("ranked", *rows), args[1])
        if isinstance(expr, sp.Max | sp.Min):
            return reduce(lambda a, b: g.node(name, a, b), args)
        if isinstance(expr, sp.floor | sp.ceiling):
            side = 1 if isinstance(expr, sp.floor) else -1
            return g.node(name, g.linear([(1, args[0]), (side, self._build_width(*args))]))
        if isinstance(expr, sp.Mod):
            a, b = args
            if not (self._node_facts.is_exact(a) and self._node_facts.is_integer(b)):
                width = g.mul(self._build_width(g.mul(a, g.power(b, -1))), g.node("Abs", b))
                return g.node(name, a, b, g.node("rounding_width", self._build_width(a), width))
            return g.node(name, a, b, g.zero)
        if isinstance(expr, sp.sign) and self._build_width(*args) is not g.zero:
            return g.subtract(
                self._compare(">", args[0], g.zero), self._compare(">", g.zero, args[0])
            )
        if isinstance(expr, sp.polygamma) and expr.args[0].is_Integer and expr.args[0] >= 0:
            if expr.args[0] > 1:
                return g.node(name, args[1], extra=int(expr.args[0]))
            return g.node("trigamma" if expr.args[0] else "digamma", args[1])
        if isinstance(expr, sp.zeta | sp.LambertW) and len(args) == 1:
            args.append(g.one if name == "zeta" else g.zero)
        if name == "polygamma":
            raise ModelError("symle can compute polygamma only of a fixed order 0, 1, 2, …")
        if name not in FUNCTIONS:
            raise ModelError(f"symle can't compute the function {name}")
        return g.node(name, *args)

    def _condition(self, condition: sp.Basic) -> Node:
        """1 where it holds and 0 elsewhere."""
        g, args = self.g, [self(arg) for arg in condition.args]
        if isinstance(condition, sp.Rel):
            op, (a, b) = condition.rel_op, map(self._lower_as_input, condition.args)
            return self._compare(op.replace("<", ">"), *((b, a) if "<" in op else (a, b)))
        if isinstance(condition, sp.And) or condition is sp.true:
            return g.mul(*args)
        if isinstance(condition, sp.Or) or condition is sp.false:
            return self._not(g.mul(*map(self._not, args)))
        if isinstance(condition, sp.Not):
            return self._not(args[0])
        if isinstance(condition, sp.ITE | sp.Xor | sp.Implies):
            return self(condition.to_nnf())
        raise ModelError(f"symle can't compute a condition of the kind {type(condition).__name__}")

    def _lower_as_input(self, expr: sp.Expr) -> Node:
        """Beside an input, a number is the nearest double, so that a row's 0.3 equals 3/10."""
        if expr.is_number and expr.is_extended_real and not expr.is_Integer:
            return self.g.number(float(expr))
        return self(expr)

    def _compare(self, op: str, a: Node, b: Node) -> Node:
        g, width = self.g, self._build_width(a, b)
        if width is g.zero:
            return g.node(op, a, b)
        if op in (">", ">="):
            return g.node(op, g.linear([(1, a), (1 if op == ">=" else -1, width)]), b)
        is_equal = g.mul(self._compare(">=", a, b), self._compare(">=", b, a))
        return is_equal if op == "==" else self._not(is_equal)

    def _build_width(self, *sides: Node) -> Node:
        """How far rounding may have moved these values. That near to a jump counts as on it.

        Otherwise 49·(1/49) would be below 1, and have a floor of 0.
        """
        g, is_exact = self.g, self._node_facts.is_exact
        sides = tuple(side.args[0] if side.op == "whole" else side for side in sides)
        terms = [g.mul(t, scale=w) for side in sides for w, t in side.terms()]
        terms += [g.number(side.constant) for side in sides if side.constant]
        # The difference of two exact values has the right sign.
        if all(map(is_exact, sides)) or (len(terms) <= 2 and all(map(is_exact, terms))):
            return g.zero
        operations = (n for n in walk(sides, is_exact) if not is_exact(n) and n.op not in WRAPPERS)
        roundings = 1 + sum(max(len(n.args), 1) for n in operations)
        return g.mul(
            g.node("rounding_width", *terms),
            scale=min(roundings, MAX_SNAPPED_ROUNDINGS) * UNIT_ROUNDOFF,
        )

    def _not(self, indicator: Node) -> Node:
        return self.g.wrap("whole", self.g.subtract(self.g.one, indicator))

    def _sum(self, expr: sp.Add) -> Node:
        g = self.g
        if expr.has(sp.exp) and not (product := as_product(expr)).is_Add:
            # With eᵘ in a numerator too, a row's residual would be ∞/∞ where eᵘ overflows.
            powers = (factor.as_base_exp() for factor in sp.Mul.make_args(product))
            if not any(base.is_Add and base.has(sp.exp) and k.is_positive for base, k in powers):
                return self(product)
        if len(expr.args) == 2 and any(t.is_Symbol or (-t).is_Symbol for t in expr.args):
            node = g.add(*map(self._lower_as_input, expr.args))
        else:
            node = g.add(*map(self, expr.args))
        for weight, term in node.terms():
            if term.op == "Abs" and (extreme := self._as_extreme(node, weight, term)):
                return extreme
            if term.op == "exp" and weight == -node.constant:
                stable = g.mul(g.node("expm1", *term.args), scale=weight)
            elif term.op == "erf" and abs(weight) == abs(node.constant):
                tail = g.mul(*term.args, scale=-weight / node.constant)
                stable = g.mul(g.node("erfc", tail), scale=node.constant)
            elif term.op == "erfc" and 2 * weight == -node.constant:
                # SymPy rewrites erfc(−u), and so Φ(u), as 2 − erfc(u).
                stable = g.mul(g.node("erfc", g.mul(*term.args, scale=-1)), scale=-weight)
            else:
                continue
            return g.linear([(1, node), (-weight, term), (1, stable)], -node.constant)
        return node

    def _as_extreme(self, total: Node, weight: float, magnitude: Node) -> Node | None:
        """(a + b ± |a − b|)/2, as the form writes a maximum or minimum, loses the smaller one."""
        g, (u,) = self.g, magnitude.args
        u = u.args[0] if u.op == "whole" else u
        rest = g.linear([(1, total), (-weight, magnitude)])
        compared = {term for _, term in u.terms()}
        shared = g.linear(pair for pair in rest.terms() if pair[1] not in compared)
        rest = g.subtract(rest, shared)
        sides = [g.linear([(1, rest), (sign * weight, u)]) for sign in (1, -1)]
        if max(len(side.terms()) for side in sides) >= len(rest.terms()):
            return None
        return g.add(shared, g.node("Max" if weight > 0 else "Min", *sides))

    def _product(self, expr: sp.Expr) -> Node:
        """Whatever may overflow is multiplied as a sum of logarithms."""
        g, factors, logs = self.g, [], []
        for factor in sp.Mul.make_args(expr):
            base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
            if factor.is_number:
                factors.append((self(factor), 1))
            elif exponent.is_Integer and self._is_signed_special(base):
                logarithm, sign = self._split_sign(base)
                is_unit = sign.op in SIGNS.values()  # otherwise it has a moderate factor too
                factors.append((sign, int(exponent) % 2 if is_unit else int(exponent)))
                logs.append(g.mul(logarithm, scale=int(exponent)))
            elif self._by_logarithm(base, exponent):
                logs.append(self._times([(self._piece(exponent), 1), (self._log(base), 1)]))
            elif exponent.is_Integer:
                factors.append(self._as_sigmoid(self._piece(base), int(exponent)))
            elif (2 * exponent).is_Integer:
                factors.append((g.node("sqrt", self(base)), int(2 * exponent)))
            else:
                factors.append((g.node("pow", self(base), self(exponent)), 1))
        return self._times([*factors, (g.exp(self._clamp_logs(g.add(*logs))), 1)])

    def _as_sigmoid(self, base: Node, power: int) -> tuple[Node, int]:
        """1/(1 + eᵘ) as one function, whose derivatives stay finite where eᵘ overflows."""
        g, inside = self.g, base.args[0] if base.op == "whole" else base
        if power < 0 and inside.op == "add" and (rest := g.add(inside, constant=-1)).op == "exp":
            return g.node("expit", g.mul(rest.args[0], scale=-1)), -power
        return base, power

    def _clamp_logs(self, exponent: Node) -> Node:
        """At z = 0, the fast program's derivative of zʰ would be 0·log 0; this makes it 0."""
        if self.careful:
            return exponent
        g, least = self.g, self.g.number(LOG_OF_ZERO)
        clamped = {
            node: g.node("Max", node, least)
            for node in walk([exponent], lambda n: not _is_polynomial(n))
            if node.op == "log" and node.columns and not node.params
            if not self._node_facts.get_span(node.args[0]).positive
        }
        return g.substitute(exponent, clamped, _is_polynomial) if clamped else exponent

    def _by_logarithm(self, base: sp.Expr, exponent: sp.Expr) -> bool:
        if base == 0 or (exponent.is_integer and not self._facts.span(base).nonnegative):
            return False
        if isinstance(base, HUGE_OR_TINY):
            return True
        if exponent.is_Number and (2 * exponent).is_Integer:
            return self.careful and exponent < 0 and self._is_positive_and_extreme(base)
        return bool(self(exponent).params) or self._facts.span(base).nonnegative

    def _is_signed_special(self, expr: sp.Expr) -> bool:
        return isinstance(expr, HUGE_OR_TINY) and not self._facts.span(expr).nonnegative

    def _split_sign(self, expr: sp.Expr) -> tuple[Node, Node]:
        """(L, s) with expr = s·exp(L), where s has a moderate size and the sign of expr."""
        g = self.g
        if expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
            powers = [
                f.args if f.is_Pow and f.exp.is_Integer else (f, 1) for f in sp.Mul.make_args(expr)
            ]
            parts = [(*self._split_sign(base), int(k)) for base, k in powers]
            return (
                g.linear((k, logarithm) for logarithm, _, k in parts),
                g.product((g.wrap("whole", sign), k) for _, sign, k in parts),
            )
        if not isinstance(expr, HUGE_OR_TINY):
            return g.zero, self(expr)
        if self._facts.span(expr).nonnegative:
            return self._log(expr), g.one
        if isinstance(expr, sp.Integral):
            return g.zero, self._integral(expr, as_logarithm=False)
        if (reflected := reflect_binomials(expr, self._facts)) != expr:
            return self._split_sign(reflected)
        if type(expr) in IN_OTHER_WORDS:
            return self._split_sign(IN_OTHER_WORDS[type(expr)](*expr.args))
        name, args = BY_LOGARITHM[type(expr)], [self(arg) for arg in expr.args]
        return g.node(name, *args), g.node(SIGNS[name], *args) if name in SIGNS else g.one

    def _integral(self, expr: sp.Integral, as_logarithm: bool) -> Node:
        """The sum over the ranges on which the integrand is smooth, or its logarithm."""
        g = self.g
        if [len(limit) for limit in expr.limits] != [3] or expr.function.has(sp.Integral):
            raise ModelError("symle can compute only a definite integral over one variable")
        ((t, *limits),) = expr.limits
        facts = self._facts.within_integral(expr)
        inner = Lowering(g, {**self._inputs, t: variable(g)}, facts, self._node_facts, careful=True)
        parts = []
        for integrand, cuts in split_integrand(expr.function, t, self._facts):
            low, high, is_active = self(limits[0]), self(limits[1]), g.one
            for point, is_below in cuts:
                c = self(point)
                if is_below:
                    is_active = g.mul(is_active, g.node(">", c, g.node("Min", low, high)))
                else:
                    is_active = g.mul(is_active, g.node(">=", g.node("Max", low, high), c))
                # At a tie, only one of the two parts moves with the limit.
                low, high = (
                    g.node("Min", c, end) if is_below else g.node("Max", end, c)
                    for end in (low, high)
                )
            if not as_logarithm:
                parts.append(g.mul(is_active, signed_integral(g, low, high, inner(integrand))))
            elif cuts:
                is_active = g.node(">", high, low)
                part = g.mul(is_active, integral(g, low, high, inner._log(integrand)))
                parts.append(g.add(part, g.node("log", is_active)))
            else:
                parts.append(integral(g, low, high, inner._log(integrand)))
        if as_logarithm and parts:
            return reduce(lambda a, b: g.node("logaddexp", a, b), parts)
        return g.number(-math.inf) if as_logarithm else g.add(*parts)

    def _is_positive_and_extreme(self, expr: sp.Expr) -> bool:
        terms = sp.Add.make_args(expr)
        return _may_be_extreme(expr) and all(self._facts.span(t).nonnegative for t in terms)

    def _piece(self, expr: sp.Expr) -> Node:
        node = self(expr)
        return self.g.wrap("whole", node) if node.columns else node

    def _times(self, factors: list[tuple[Node, int]]) -> Node:
        """A product, minding that log(1 + ξz)/ξ and (e^(ξz) − 1)/ξ are smooth at ξ = 0."""
        g = self.g
        node = g.product((g.wrap("whole", f) if f.columns else f, k) for f, k in factors)
        if not self.careful:
            return node
        weight, product = node.scaled()
        for factor, power in product.factors():
            if factor.op not in ("log1p", "expm1") or power != 1:
                continue
            t, rest = factor.args[0], g.product([(product, 1), (factor, -1)], weight)
            vanishing = [
                b for b, k in t.scaled()[1].factors() if b.op in ("param", "known") and k == 1
            ]
            for base, k in rest.scaled()[1].factors():
                parts = [term for _, term in base.terms()] if k == 1 else [g.power(base, k)]
                if not any((p, -1) in part.factors() for p in vanishing for part in parts):
                    continue
                ratio = g.node(factor.op + "_ratio", t, extra=0)
                others = g.product([(rest, 1), (base, -k)])
                terms = [*base.terms(), (base.constant, g.one)] if k == 1 else [(1.0, parts[0])]
                return g.linear((w, g.mul(others, term, t, ratio)) for w, term in terms)
        return node

    def _log(self, expr: sp.Expr) -> Node:
        expr = self._unregularize(expr)
        if expr not in self._logs:
            pieces = log_of(expr, self._facts)
            whole = pieces.func is sp.log and pieces.args[0] == expr
            self._logs[expr] = self._log_of_factor(expr) if whole else self(pieces)
        return self._logs[expr]

    def _log_of_factor(self, expr: sp.Expr) -> Node:
        g = self.g
        if expr.is_number:
            return g.constant(sp.log(expr) if expr else -sp.oo)
        if isinstance(expr, sp.Integral):
            # Where the integrand is positive, so is the integral only with its limits in order.
            if [len(limit) for limit in expr.limits] == [3]:
                facts = self._facts.within_integral(expr)
                if facts.span(expr.function).nonnegative:
                    return self._integral(expr, as_logarithm=True)
            return g.node("log", self._integral(expr, as_logarithm=False))
        powers = (factor.as_base_exp() for factor in sp.Mul.make_args(expr))
        if any(k.is_Integer and self._is_signed_special(base) for base, k in powers):
            logarithm, sign = self._split_sign(expr)
            return g.add(logarithm, g.node("log", sign))
        if isinstance(expr, sp.gamma) and self._facts.span(expr.args[0]).nonnegative:
            # loggamma is NaN below 0, where the premise of a positive argument fails.
            return g.node("loggamma", self(expr.args[0]))
        if type(expr) in REGULARIZED and self._facts.span(expr.args[0]).positive:
            a, x = map(self, expr.args)
            return g.add(g.node("loggamma", a), g.node(REGULARIZED[type(expr)], a, x))
        if type(expr) in BY_LOGARITHM:
            return g.node(BY_LOGARITHM[type(expr)], *map(self, expr.args))
        if type(expr) in IN_OTHER_WORDS:
            return self._log(IN_OTHER_WORDS[type(expr)](*expr.args))
        if isinstance(expr, Determinant):
            return g.node("logdet", *map(self, expr.args[0]))
        if isinstance(expr, sp.cosh):
            u = self(expr.args[0])
            return g.add(g.node("logaddexp", u, g.mul(u, scale=-1)), g.constant(-sp.log(2)))
        if isinstance(expr, Total) and self.careful and self._is_positive_and_extreme(expr.term):
            # log Σeᵘ = c + log Σeᵘ⁻ᶜ for any c, so the shift needs no derivative.
            exponent = self._log(expr.term)
            weight, rest = exponent.scaled()
            shared, data = g.split(rest)
            scale = g.mul(shared, scale=weight)
            if not data.params and (direction := self._node_facts.get_span(scale).direction):
                # Centring the data keeps the derivatives from cancelling too.
                centre = g.node("arbitrary", g.node("highest" if direction > 0 else "lowest", data))
                shifted = g.mul(scale, g.wrap("whole", g.subtract(data, centre)))
                return g.add(g.mul(scale, centre), g.node("log", g.total(g.exp(shifted))))
            top = g.node("arbitrary", g.node("highest", exponent))
            return g.add(top, g.node("log", g.total(g.exp(g.subtract(exponent, top)))))
        logarithm = self._log_of_sum(expr)
        if self.careful and expr.is_Add and (forms := build_interval_forms(expr)):
            logarithm = self._choose(forms.is_far, self._log_of_sum(forms.complement), logarithm)
            return self._choose(forms.is_narrow, self(forms.narrow_logarithm), logarithm)
        return logarithm

    def _choose(self, indicator: sp.Expr, chosen: Node, otherwise: Node) -> Node:
        g, gate = self.g, self(indicator)
        return g.add(g.mul(gate, chosen), g.mul(self._not(gate), otherwise))

    def _log_of_sum(self, expr: sp.Expr) -> Node:
        """Or of anything else that has no logarithm of its own."""
        g, node = self.g, self(expr)
        if (tail := self._log_of_normal_tail(node)) is not None:
            return tail
        if expr.is_Add and _may_be_extreme(expr):
            by_sign = sp.sift(expr.args, lambda term: self._facts.span(term).direction)
            if by_sign[1] and not by_sign[0] and (by_sign[-1] or self.careful):
                plus = self._log_sum(by_sign[1])
                if not by_sign[-1]:
                    return plus
                excess = g.subtract(self._log_sum([-term for term in by_sign[-1]]), plus)
                return g.add(plus, g.node("log", g.mul(g.node("expm1", excess), scale=-1)))
        if node.op == "add" and node.constant == 1:
            rest = g.add(node, constant=-1)
            return g.node("softplus", *rest.args) if rest.op == "exp" else g.node("log1p", rest)
        return g.node("log", node)

    def _log_sum(self, terms: list[sp.Expr]) -> Node:
        return reduce(lambda a, b: self.g.node("logaddexp", a, b), map(self._log, terms))

    def _log_of_normal_tail(self, node: Node) -> Node | None:
        g, terms = self.g, sorted(node.terms(), key=lambda term: -term[0])
        ops = [term.op for _, term in terms]
        if node.constant or not terms or terms[0][0] <= 0:
            return None
        scale = g.constant(sp.log(sp.Rational(terms[0][0])))
        if ops == ["erfc"]:
            return g.add(g.node("log_erfc", *terms[0][1].args), scale)
        if ops in (["erf"] * 2, ["erfc"] * 2) and terms[0][0] == -terms[1][0]:
            ends = [term.args[0] for _, term in terms][:: 1 if ops[0] == "erf" else -1]
            return g.add(g.node("log_erf_difference", *ends), scale)
        return None

    def _total(self, node: Node) -> Node:
        """Σ(t + s)² comes from Σ(t − c) and Σ(t − c)², about a centre c near the mean of t."""
        g, factors = self.g, node.factors()
        if self.careful or len(factors) > 1 or factors[0][1] != 2 or factors[0][0].op != "whole":
            return g.total(node)
        inside = factors[0][0].args[0]
        data = g.linear(term for term in inside.terms() if term[1].columns)
        if data.params or any(n.op in REDUCTIONS for n in walk([data])):
            return g.total(node)
        sign = math.copysign(1, data.terms()[0][0])
        data, shift = g.mul(data, scale=sign), g.mul(g.subtract(inside, data), scale=sign)
        centre = g.node("centre", data)
        centred, shift = g.wrap("whole", g.subtract(data, centre)), g.add(centre, shift)
        square, cross = g.total(g.power(centred, 2)), g.mul(shift, g.total(centred), scale=2)
        return g.wrap("whole", g.add(square, cross, g.mul(g.size, g.power(shift, 2))))

    def log_likelihood(self, expr: sp.Expr) -> Node:
        """The terms in predictors share one sum, so that y − p is formed before it is added up."""
        joint, others = [], []
        for term in sp.Add.make_args(expr):
            sums = [f for f in sp.Mul.make_args(term) if isinstance(f, Total)]
            if len(sums) == 1 and sums[0].has(Predictor):
                joint.append(self._times([(self(term / sums[0]), 1), (self(sums[0].term), 1)]))
            elif len(sums) == 1 and self._belongs_inside(term / sums[0], sums[0]):
                others.append(self(Total(term / sums[0] * sums[0].term)))
            else:
                others.append(self(term))
        if joint:
            g = self.g
            binary = [n for s, n in self._inputs.items() if n.columns and self._facts.is_binary(s)]
            terms = merge_mirrored(g, g.add(*joint), binary)
            # A common minus sign is cheaper outside the sum.
            sign = -1 if all(weight < 0 for weight, _ in terms.terms()) else 1
            others.append(g.mul(g.total(g.node("hold", g.mul(terms, scale=sign))), scale=sign))
        return self.g.add(*others)

    def _belongs_inside(self, coefficient: sp.Expr, total: Total) -> bool:
        """As in Σxᵏ/λᵏ, whose halves overflow, and Σlog(1 + ξz)/ξ, whose halves vanish."""
        if self.careful and _may_be_extreme(coefficient):
            return True
        divisors = [q.base for q in coefficient.atoms(sp.Pow) if q.exp == -1]
        return total.has(sp.log, sp.exp) and total.has(*divisors)


def _is_polynomial(node: Node) -> bool:
    return node.op in ("add", "whole") or (
        node.op == "mul" and all(k > 0 or not b.columns for b, k in node.factors())
    )


def _may_be_extreme(expr: sp.Expr) -> bool:
    powers = any(not p.exp.is_Number for p in expr.atoms(sp.Pow))
    return not expr.has(Total) and (powers or expr.has(sp.erfc, sp.erf, *HUGE_OR_TINY))
