"""Proving that a log-likelihood has no local maximum but the highest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import Column, Dot, Indicator, varies
from ..algebra.rational import expanded, factored
from ..algebra.spans import POSITIVE
from ..form.form import Form
from ..form.logs import log_of
from ..form.separate import collected, separate
from .concavity import AFFINE, Curvature
from .exponential import describe_family, prove_exponential_family
from .steps import LOG_LIKELIHOOD, Stage, Step, say

MAX_SCALES = 3
MAX_PROVISOS = 4


class Proof(NamedTuple):
    """It holds for data on which no proviso is negative in any row."""

    step: Step
    provisos: tuple[sp.Expr, ...] = ()
    survives_holding: bool = True  # it also holds with any of the parameters fixed
    covers_bounds: bool = True  # it also holds for a maximum on a bound
    assumes_density: bool = False  # it needs a mass that was not established


def unimodality(form: Form) -> Proof | None:
    model, params = form.model, form.model.params
    if (
        model.discrete
        or model.gates
        or any(i.has(*params) for i in form.log_density.atoms(Indicator))
    ):
        return None
    ties = [*model.equalities, *(m.value for m in (*model.inequalities, *model.edges))]
    if any(Curvature(params, model.facts)(tie) != AFFINE for tie in ties):
        return None
    conditional = None
    for proof in _proofs(form, ties):
        if not proof.provisos:
            return proof
        contradictory = any(-proviso in proof.provisos for proviso in proof.provisos)
        if not (conditional or contradictory or len(proof.provisos) > MAX_PROVISOS):
            conditional = proof
    return conditional


def _proofs(form: Form, ties: Sequence[sp.Expr]) -> Iterator[Proof]:
    model, params = form.model, form.model.params
    concave = "Each term of {} is concave in {}."
    for coordinates, provisos in _concave_coordinates(
        form.log_density, params, model.facts, not ties
    ):
        yield _proof(concave, [coordinates], provisos)
    if Curvature(params, model.facts).provisos(form.log_likelihood, False) == []:
        yield _proof(concave, [list(params)])
    apart = None if ties else form.separated
    if apart is not None and (
        family := prove_exponential_family(apart, params, model.facts, model.has_constant_mass)
    ):
        where = "" if family.covers_bounds else " inside the range"
        text = f"{describe_family(family)} So every local maximum{where} is the global one."
        yield Proof(say(Stage.MAXIMUM, text), (), False, *family)
    for scale in _scales(params, model.facts):
        others = [p for p in params if p != scale]
        if others and not sp.Tuple(*ties).has(scale):
            yield from _by_dispersion(form, scale, others)
        if len(others) == 1 and not ties:
            yield from _by_semicircles(form, scale, others[0])


def _proof(reason: str, inline: Sequence[object], provisos: Sequence[sp.Expr] = ()) -> Proof:
    """`reason` speaks first of ℓ, and then of `inline`."""
    provisos = tuple(dict.fromkeys(p.as_content_primitive()[1] for p in provisos))
    where = " in every row" if any(map(varies, provisos)) else ""
    ending = f", for data that meet this{where}:" if provisos else "."
    text = f"{reason} So every local maximum is the global one{ending}"
    shown = [(proviso, "≥", 0) for proviso in provisos]
    return Proof(say(Stage.MAXIMUM, text, LOG_LIKELIHOOD, *inline, show=shown), provisos)


def _concave_coordinates(
    log_density: sp.Expr, params: Sequence[sp.Symbol], facts: Facts, rescale: bool
) -> Iterator[tuple[list[sp.Expr], list[sp.Expr]]]:
    """Functions of the parameters in which ℓ is concave, each with its provisos."""
    if (provisos := Curvature(params, facts).provisos(log_density)) is not None:
        yield list(params), provisos
    if dots := {d: d.args[0][0] * d.args[1][0] for d in log_density.atoms(Dot)}:
        # One coefficient of an inner product stands for them all.
        others = {b for d in dots for b in d.args[0][1:]}
        if not others & log_density.xreplace({d: sp.Dummy() for d in dots}).free_symbols:
            fewer = [p for p in params if p not in others]
            yield from _concave_coordinates(log_density.xreplace(dots), fewer, facts, rescale)
        return
    for coordinates, inverse in _rescalings(params, facts) if rescale else ():
        fresh = list(sp.ordered(set().union(*(value.free_symbols for value in inverse.values()))))
        known = facts.within({u: POSITIVE for u in fresh if u not in params and u.is_positive})
        changed = log_density.xreplace(inverse).replace(
            lambda e: e.func is sp.log and not e.args[0].is_Add,
            lambda e, f=known: log_of(e.args[0], f),
        )
        if (provisos := Curvature(fresh, known).provisos(changed)) is not None:
            yield coordinates, provisos


def _scales(params: Sequence[sp.Symbol], facts: Facts) -> list[sp.Symbol]:
    positive = [p for p in params if facts.span(p).positive]
    return positive if len(positive) <= MAX_SCALES else []


def _rescalings(
    params: Sequence[sp.Symbol], facts: Facts
) -> Iterator[tuple[list[sp.Expr], dict[sp.Symbol, sp.Expr]]]:
    """Such as (1/σ, μ/σ), (k, k log λ) and (k, log λ); and the parameters in terms of them."""
    scales = _scales(params, facts)
    for scale in scales:
        for power in (-1, 1):
            tau = sp.Dummy("tau", positive=True)
            coordinates, inverse = [scale**power], {scale: tau**power}
            for p in (p for p in params if p != scale):
                fresh = sp.Dummy(p.name, real=True)
                coordinates.append(scale**power * (sp.log(p) if p in scales else p))
                inverse[p] = sp.exp(fresh / tau) if p in scales else fresh / tau
            yield coordinates, inverse
    for scale in scales:
        logged = {p: p for p in params} | {scale: sp.exp(sp.Dummy(scale.name, real=True))}
        yield [sp.log(p) if p == scale else p for p in params], logged


def _by_dispersion(form: Form, scale: sp.Symbol, others: list[sp.Symbol]) -> Iterator[Proof]:
    """ℓ = c(φ)·G(β) + H(φ) with c > 0: the best β is the same for every φ."""
    facts, terms = form.model.facts, sp.Add.make_args(expanded(form.log_density))
    parts = [t.as_independent(scale, as_Add=False) for t in terms if t.has(*others)]
    factor, *different = {part[1] for part in parts} or {sp.S.One}
    if different or factor.has(*others) or varies(factor) or not facts.span(factor).positive:
        return
    provisos = Curvature(others, facts).provisos(sp.Add(*(part[0] for part in parts)))
    if provisos is None:
        return
    statistic = factor * Column(real=True) + sp.Add(*(t for t in terms if not t.has(*others)))
    apart = separate(collected(statistic, [scale], facts), [scale], facts)
    if apart is not None and (
        family := prove_exponential_family(apart, [scale], facts, form.model.has_constant_mass)
    ):
        reason = (
            "The part of {} that holds {} is concave in them, and {} only multiplies it. Now "
            f"fix them, and vary {{}} alone. {describe_family(family)}"
        )
        proof = _proof(reason, [others, factor, scale], provisos)
        yield proof._replace(assumes_density=family.assumes_density)


def _by_semicircles(form: Form, scale: sp.Symbol, place: sp.Symbol) -> Iterator[Proof]:
    """ℓ = −c·log(σ + k(t − μ)²/σ) + w·log σ for a row t, with c, w ≥ 0 and one k > 0.

    Both terms are Busemann functions of the hyperbolic half-plane (μ, σ/√k), and so concave along
    its geodesics. A floor under σ is a horoball, which is convex; a ceiling or a fixed σ is not.
    """
    facts, density = form.model.facts, form.log_density
    logs = [f for f in density.atoms(sp.log) if f.has(place)]
    if len(logs) != 1 or form.model.ranges[scale].sup != sp.oo:
        return
    (log,), marker = logs, sp.Dummy()
    plain = density.xreplace({log: marker})
    square = log.args[0]
    power = 0 if square.is_polynomial(scale) else 2
    square = expanded(square * scale**power)
    if plain.has(place) or not square.is_polynomial(scale, place):
        return
    terms = sp.Poly(square, scale, place).as_dict(native=False)
    width, a, b, c = (terms.pop(key, sp.S.Zero) for key in ((2, 0), (0, 2), (0, 1), (0, 0)))
    if terms or varies(a / width) or not facts.span(a * width).positive:
        return
    if expanded(b**2 - 4 * a * c) != 0:
        return
    weight = -plain.diff(marker)
    tilt = factored(scale * plain.diff(scale) + (power - 1) * weight)
    if sp.Tuple(weight, tilt).has(marker, scale):
        return
    signs = [e for e in (weight, tilt) if not facts.span(e).nonnegative]
    if not any(facts.span(e).negative for e in signs):
        reason = (
            "Each term of {} is concave along the geodesics of the hyperbolic half-plane of {}: "
            "the vertical lines, and the arcs centred on {} = 0. One of them joins any two points."
        )
        yield _proof(reason, [[place, scale], scale], signs)._replace(survives_holding=False)
