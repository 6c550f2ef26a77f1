"""Integrals as nodes of the graph, with their derivatives under the integral sign.

With L = log ∫exp(h) and E for a mean under exp(h − L): dL = E[dh], and
dE[g] = E[dg + g·dh] − E[g]·E[dh]. A limit that moves adds a term of its own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import extreme
from ..algebra.rational import linear_in
from ..errors import ModelError
from . import quadrature
from .graph import Graph, Node, walk

INTEGRALS = ("integral", "signed_integral")
INTEGRAL_ERROR = 64  # of the quadrature, in roundings of a double


def variable(g: Graph) -> Node:
    return g.node("variable")


def _inner(g: Graph, *roots: Node) -> set[Node]:
    """The nodes that hold the variable of integration."""
    inner = {variable(g)}
    for node in walk(roots):
        if any(arg in inner for arg in node.args):
            inner.add(node)
    return inner


def _captured(g: Graph, *roots: Node) -> list[Node]:
    """What the integrands take from outside."""
    inner = _inner(g, *roots)
    taken = [arg for node in walk(roots) if node in inner for arg in node.args] + list(roots)
    return [node for node in dict.fromkeys(taken) if node not in inner and node.op != "number"]


def integral(g: Graph, low: Node, high: Node, h: Node, under: Node | None = None) -> Node:
    """log ∫exp(h), or the mean of `under`."""
    integrands = (h,) if under is None else (h, under)
    if under is not None and under not in _inner(g, under):
        return under
    return g.node("integral", low, high, *_captured(g, *integrands), extra=integrands)


def signed_integral(g: Graph, low: Node, high: Node, integrand: Node) -> Node:
    """∫integrand, of either sign and with the limits in either order."""
    if integrand is g.zero:
        return g.zero
    return g.node("signed_integral", low, high, *_captured(g, integrand), extra=(integrand,))


def split_integrand(
    integrand: sp.Expr, t: sp.Symbol, facts: Facts
) -> list[tuple[sp.Expr, list[tuple[sp.Expr, bool]]]]:
    """Smooth integrands, each with the points (c, is_below) that limit it to t < c or to t > c.

    Quadrature converges slowly across a jump or a kink, and differentiating under the integral
    sign would miss the term that a moving one adds.
    """
    if integrand == 0:
        return []
    nonsmooth = (sp.Rel, sp.Abs, sp.sign, sp.Max, sp.Min, sp.floor, sp.ceiling, sp.Mod)
    # In post-order, the first has no other inside it.
    found = (e for e in sp.postorder_traversal(integrand) if isinstance(e, nonsmooth) and e.has(t))
    if (part := next(found, None)) is None:
        return [(integrand, [])]
    if isinstance(part, sp.Rel):
        u, cases = part.lhs - part.rhs, [part.func(-1, 0), part.func(1, 0)]
    elif isinstance(part, sp.Max | sp.Min):
        a, b, *others = sorted(part.args, key=lambda arg: not arg.has(t))
        kept = (b, a) if isinstance(part, sp.Max) else (a, b)
        u, cases = a - b, [extreme(part.func, [value, *others]) for value in kept]
    else:
        u = part.args[0]
        cases = [-u, u] if isinstance(part, sp.Abs) else [sp.S.NegativeOne, sp.S.One]
    line = None if isinstance(part, sp.floor | sp.ceiling | sp.Mod) else linear_in(u, t)
    if line is None or not (direction := facts.span(line[0]).direction):
        if not (part.free_symbols - {t}) or not isinstance(
            part, sp.Rel | sp.sign | sp.floor | sp.ceiling | sp.Mod
        ):
            return [(integrand, [])]
        raise ModelError(
            f"symle can't integrate over {t.name} across a jump whose position it can't solve for: "
            "the condition of a Piecewise inside an Integral must be linear in the variable"
        )
    point = -line[1] / line[0]
    return [
        (smooth, [(point, is_below), *cuts])
        for case, is_below in zip(cases[::direction], (True, False), strict=True)
        for smooth, cuts in split_integrand(integrand.xreplace({part: case}), t, facts)
    ]


def _at(g: Graph, expr: Node, value: Node) -> Node:
    return g.substitute(expr, {variable(g): g.wrap("whole", value)})


def integral_derivative(g: Graph, node: Node, d: Callable[[Node], Node]) -> Node:
    (low, high), (h, *under) = node.args[:2], node.extra
    if node.op == "signed_integral":
        moving = [(sign, end) for sign, end in ((-1, low), (1, high)) if d(end) is not g.zero]
        at_ends = [g.mul(_at(g, h, end), d(end), scale=sign) for sign, end in moving]
        return g.add(signed_integral(g, low, high, d(h)), *at_ends)
    mean = partial(integral, g, low, high, h)
    if under:
        terms = [mean(g.add(d(*under), g.mul(*under, d(h)))), g.mul(node, mean(d(h)), scale=-1)]
    else:
        terms = [mean(d(h))]
    for end, sign in ((low, -1), (high, 1)):
        if d(end) is not g.zero:
            excess = [g.subtract(_at(g, under[0], end), node)] if under else []
            terms.append(
                g.mul(g.exp(g.subtract(_at(g, h, end), mean())), d(end), *excess, scale=sign)
            )
    return g.add(*terms)


def integrator(g: Graph, node: Node, emit: Callable[[Node, list[Node]], Any]) -> Callable[..., Any]:
    """`emit(expr, arguments)` compiles a function of arrays."""
    functions = [emit(integrand, [variable(g), *node.args[2:]]) for integrand in node.extra]
    if node.op == "signed_integral":
        return partial(quadrature.integrate_signed, *functions)
    return partial(
        quadrature.log_integral if len(functions) == 1 else quadrature.expectation, *functions
    )
