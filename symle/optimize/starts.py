"""Starting values from the shape of the density and the data.

Wherever parameters meet data, sensible values make the result of order one: μ in x − μ is a
typical x, and σ in (x − μ)/σ is a typical deviation. A recipe reads such meetings off the
log-density from the inside out, and draws values around them, so no unit is ever assumed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import Dot, Opaque, varies
from ..algebra.spans import Span
from ..compile.compiler import Compiler, Routine
from ..data.groups import Groups

STRAY = 0.12  # the share of values that ignore the recipe, in case it has misread the model


@dataclass(frozen=True)
class Atom:
    """A parameter as it enters a sum or a product: θᵏ, log θ or exp θ."""

    index: int
    kind: Any
    power: float = 1.0

    def solve(self, value: Any) -> Any:
        if self.kind is sp.log:
            return np.exp(value)
        if self.kind is sp.exp:
            return np.log(np.abs(value)) / self.power
        sign = np.sign(value) if self.power % 2 == 1 else 1
        return sign * np.abs(value) ** (1 / self.power)


@dataclass(frozen=True)
class Meeting:
    """rest + Σ atom × cofactor, over the rows. With no rest, it is a lone product."""

    atoms: Sequence[Atom]
    columns: Sequence[sp.Expr]  # the rest, then the cofactors
    rows: Routine  # their values
    positive: bool  # it is under a logarithm, or is an edge of the support


class Recipe:
    def __init__(self, compiler: Compiler, log_density: sp.Expr) -> None:
        model = compiler.model
        log_density = log_density.replace(Dot, lambda *args: Dot(*args).written_out())
        self._compiler, self._params = compiler, model.params
        self._spans = [Span.of_set(model.ranges[p]) for p in model.params]
        self.shapes = pure_numbers(log_density, set(model.params))
        self._unset = set(model.params) - self.shapes
        self.meetings: list[Meeting] = []
        # A frequency has a comb of local maxima, anywhere up to one cycle for every two rows.
        angles = [sp.expand_mul(f.args[0]) for f in log_density.atoms(sp.sin, sp.cos)]
        waves = sp.Tuple(*(t for angle in angles for t in sp.Add.make_args(angle) if varies(t)))
        self.frequencies = {j for j, p in enumerate(model.params) if waves.has(p)}
        for last_chance in (False, True):
            self._last_chance = last_chance
            for edge in model.edges:
                self._visit(edge.value, positive=True)
            for term in sp.Add.make_args(log_density):
                self._visit(term)

    def _atom(self, term: sp.Expr) -> tuple[Atom, sp.Expr] | None:
        """The one unset parameter among a product's factors, and the rest of the product."""
        factors = sp.Mul.make_args(term)
        atoms = [(f, atom) for f in factors if (atom := self._as_atom(f))]
        if not atoms or (len(atoms) > 1 and not self._last_chance):
            return None
        factor, atom = atoms[-1]
        rest = term / factor
        if rest.has(self._params[atom.index]):
            return None
        if len(atoms) > 1:
            self._unset -= {self._params[other.index] for _, other in atoms[:-1]}
        return atom, rest

    def _as_atom(self, factor: sp.Expr) -> Atom | None:
        kind, (base, power) = sp.Pow, factor.as_base_exp()
        if isinstance(factor, sp.exp | sp.log):
            kind, (power, base) = factor.func, factor.args[0].as_coeff_Mul()
        if base in self._unset and power.is_Number and (kind is not sp.log or power == 1):
            return Atom(self._params.index(base), kind, float(power))
        return None

    def _visit(self, expr: sp.Basic, positive: bool = False) -> None:
        if isinstance(expr, Opaque) or not (expr.args and varies(expr) and expr.has(*self._unset)):
            return None
        if isinstance(expr, sp.Integral):
            ends = [end for end in expr.limits[0][1:] if varies(end)]
            return (
                self._visit(sp.log(expr.function.xreplace({expr.variables[0]: ends[0]})))
                if ends
                else None
            )
        if isinstance(expr, sp.Rel):
            return self._visit(expr.lhs - expr.rhs)
        terms = sp.Add.make_args(expr) if expr.is_Add or expr.is_Mul else ()
        for term in terms:
            for factor in sp.Mul.make_args(term):
                self._visit(factor, positive and expr.is_Mul)
        if not terms:
            fractional = expr.is_Pow and not expr.exp.is_Integer
            for arg in expr.args:
                self._visit(arg, arg is expr.args[0] and (fractional or expr.func is sp.log))
        cofactors: dict[Atom, sp.Expr] = {}
        rest = sp.S.Zero
        for term in terms:
            found = self._atom(term)
            clash = found and any(a.index == found[0].index and a != found[0] for a in cofactors)
            if not found or clash or (expr.is_Mul and found[0].kind is sp.log):
                rest += term
            else:
                cofactors[found[0]] = cofactors.get(found[0], 0) + found[1]
        if cofactors:
            unit = dict.fromkeys(self.shapes, sp.S.One) if not varies(rest) else {}
            columns = [rest, *(c.xreplace(unit) for c in cofactors.values())]
            self._unset -= {self._params[atom.index] for atom in cofactors}
            if any(map(varies, columns)):
                rows = self._compiler.expressions(columns, self._params)
                self.meetings.append(Meeting(list(cofactors), columns, rows, positive))
        return None

    def draw(self, source: Groups, boldness: Any, seed: int, given: dict[int, float]) -> Any:
        """A column of values for each entry of `boldness`, which is 0 to keep to the recipe."""
        rng, count = np.random.default_rng(seed), len(boldness)
        x = np.array([self._unguided(j, source, boldness, rng) for j in range(len(self._params))])
        for j, value in given.items():
            x[j] = value
        for meeting in self.meetings:
            *columns, weights = meeting.rows.carefully(source)(x)
            table = np.array(np.broadcast_arrays(*map(np.atleast_2d, columns)))
            values = _balance(table, weights, meeting.positive, boldness, rng)
            for atom, value in zip(meeting.atoms, values, strict=True):
                low, high = self._spans[atom.index][:2]
                if atom.index in self.frequencies:
                    value = value * (3.0 * source.rows) ** rng.random(count)
                value = atom.solve(value)
                value = np.where((low < value) & (value < high), value, -value)
                # A bounded range is information too, so half the draws just spread over it.
                stray = rng.random(count) < (0.5 if math.isfinite(high - low) else STRAY * boldness)
                if atom.index not in given:
                    usable = (low < value) & (value < high) & ~stray
                    x[atom.index] = np.where(usable, value, x[atom.index])
        return x

    def _unguided(self, j: int, source: Groups, boldness: Any, rng: np.random.Generator) -> Any:
        """Of order one; or, for a parameter with units, the size of a value or its inverse."""
        low, high = self._spans[j][:2]
        count = len(boldness)
        if math.isfinite(high - low):
            return low + (high - low) * (
                0.5 + np.minimum(boldness * 4, 1) * rng.uniform(-0.49, 0.49, count)
            )
        shape = self._params[j] in self.shapes
        size = np.exp(boldness * rng.normal(0, 1.5, count))
        if shape and low < 0 < high:
            value = size * rng.normal(0, 0.1 + boldness)
            return np.where((low < value) & (value < high), value, -value)
        if not shape:
            column = (
                source.columns[0]
                if j in self._leftover
                else source.columns[int(rng.integers(len(source.columns)))]
            )
            typical = np.abs(
                np.broadcast_to(column, (count, source.rows))[
                    np.arange(count), rng.integers(source.rows, size=count)
                ]
            ).astype(float)
            power = rng.choice([0, 1, 1, -1], count)
            size = np.where((typical > 0) & (power != 0), typical**power * size**0.2, size)
        else:
            size *= 2
        if math.isfinite(low) or math.isfinite(high):
            return low + size if math.isfinite(low) else high - size
        return size * rng.choice([-1, 1], count)

    @property
    def _leftover(self) -> set[int]:
        return {self._params.index(p) for p in self._unset}


def pure_numbers(expr: sp.Expr, params: set[sp.Symbol]) -> set[sp.Symbol]:
    """Parameters without units: exponents, and the arguments of special functions."""
    places = [power.exp for power in expr.atoms(sp.Pow)]
    places += [a for f in expr.atoms(sp.gamma, sp.beta, sp.zeta) for a in f.args]
    places += [f.args[0] for f in expr.atoms(sp.lowergamma, sp.uppergamma, sp.besselk, sp.besseli)]
    for term in sp.Add.make_args(expr):
        factors = sp.Mul.make_args(term)
        if any(f.func is sp.log and varies(f) for f in factors):
            places += [f for f in factors if f.func is not sp.log]
    return {p for place in places if not varies(place) for p in place.free_symbols & params}


def _balance(table: Any, weights: Any, positive: bool, boldness: Any, rng: Any) -> Any:
    """For each draw, coefficients that make rest + Σ coefficient × cofactor of modest size.

    The table's middle axis is the draws, and has length 1 if they all see the same values.
    """
    table[~np.isfinite(table)] = 0.0
    rest, cofactors = table[0], table[1:]
    (k, _, rows), count = cofactors.shape, len(boldness)
    spread = cofactors.std(-1)
    constant = np.all(spread <= 1e-12 * np.abs(cofactors[..., 0]), axis=-1)
    intercept = int(constant.argmax()) if constant.any() else None
    jitter = np.exp(boldness * rng.normal(0, 0.8, (k, count)))

    if np.any(rest != rest[:, :1]):
        values = _least_squares(rest, cofactors, weights, boldness, rng)
    elif intercept is None:
        # A product: make it typically as large as the rest, or as one.
        sizes = np.abs(cofactors)
        sizes.sort()
        median, largest = (sizes[..., (rows - 1) // 2] + sizes[..., rows // 2]) / 2, sizes[..., -1]
        typical = np.where((median > 0) & (rng.random(count) < 0.7), median, largest / 2)
        target = np.where(rest[:, 0] != 0, np.abs(rest[:, 0]), 1.0) / k
        flipped = rng.random((k, count)) < 0.4 * np.minimum(3 * boldness, 1)
        values = target * jitter / typical * np.where(flipped, -1, 1)
    else:
        # A linear predictor: small slopes, and an intercept that centres it.
        values = np.where(
            constant[:, None], 0, boldness * rng.normal(0.01, 1, (k, count)) / spread / k**0.5
        )
        centre = (rest + np.einsum("kg,kgn->gn", values, cofactors)).mean(-1)
        for j in np.flatnonzero(constant):
            values[j] = (
                boldness * rng.normal(0, 1.5, count) - centre * (j == intercept)
            ) / cofactors[j, :, 0]
    if positive and intercept is not None and np.any(rest != rest[:, :1]):
        margin = rest + np.einsum("kg,kgn->gn", values, cofactors)
        room = np.maximum(
            np.ptp(margin, axis=-1), 1e-3 * np.abs(rest).max(-1) * (np.ptp(margin, axis=-1) == 0)
        )
        values[intercept] += (0.2 * room * jitter[0] ** 2 - margin.min(-1)) / cofactors[
            intercept, :, 0
        ]
    return values


def _draw_row_indices(weights: Any, shape: tuple[int, int], rng: np.random.Generator) -> Any:
    """In proportion to `weights`, as if each row were repeated."""
    if weights.min() == weights.max():
        return rng.integers(weights.shape[-1], size=shape)
    cdf = weights.cumsum(-1) / weights.sum(-1, keepdims=True)
    return (cdf[..., None, :-1] <= rng.random(shape)[..., None]).sum(-1)


def _least_squares(rest: Any, cofactors: Any, weights: Any, boldness: Any, rng: Any) -> Any:
    """On all rows for timid draws, and mostly on a few random rows for bold ones."""
    (k, _, rows), count = cofactors.shape, len(boldness)
    chosen = _draw_row_indices(weights, (count, 2 * k - 1), rng)
    focus = np.where(rng.random(count) < 3 * boldness, 1e-4 / rows, 1.0)
    emphasis = focus[:, None] * (weights / weights.mean(-1, keepdims=True))
    np.put_along_axis(emphasis, chosen, np.maximum(np.take_along_axis(emphasis, chosen, 1), 1.0), 1)
    size = np.abs(cofactors).max(-1, keepdims=True)
    design = (cofactors / np.where(size > 0, size, 1.0)).transpose(1, 0, 2)
    weighted = design * emphasis[:, None]
    normal = weighted @ design.transpose(0, 2, 1)
    normal += np.eye(k) * (1e-14 * np.trace(normal, 0, 1, 2)[:, None, None] + 1e-300)
    return np.linalg.solve(normal, weighted @ -rest[..., None])[..., 0].T / size[..., 0]
