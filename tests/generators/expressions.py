"""Random log-densities whose compiled value, score and Hessian are compared with mpmath.

    python tests/generators/expressions.py --count 20000 --seed 1000

Each case is evaluated by the fast and the stable program, alone and in groups, at ordinary and
at extreme inputs. A finite result is wrong if its error exceeds the tolerance plus the change that
moving each input by `INPUT_ERROR` makes. A result that is not finite, where the truth is, is
counted apart. `--seed SEED --count 1` repeats a case.
"""

import random
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import mpmath
import numpy as np
import sympy as sp
from parallel import run_cases
from reference import UndefinedError, evaluate

import symle
from symle.data.groups import Groups
from symle.data.source import Source
from symle.fitting.estimator import Estimator
from symle.model.declaration import Declaration
from symle.model.requirements import add_row_premises

POINT_COUNT = 3  # for each case
# Relative to |ℓ| + n, to |gᵢ| + √(n·Hᵢᵢ), and to |Hᵢⱼ| + √(Hᵢᵢ·Hⱼⱼ).
VALUE_TOLERANCE, SCORE_TOLERANCE, HESSIAN_TOLERANCE = 1e-8, 1e-7, 1e-6
LEAST_CURVATURE = 1e-4  # added to Hᵢᵢ·max(1, θᵢ²)/n in those scales, as Hᵢᵢ may be 0
# By log b, which has no units, 1 is added as well.
EXPRESSION_TOLERANCE = 1e-7  # relative, for the value in each row
INPUT_ERROR = 1e-13  # relative; exp(k·log x) alone may cost that much
# (digits, the step of the differences as a power of 10). A disagreement is confirmed with more.
PRECISIONS = ((110, 25), (320, 70), (900, 200))
LARGEST = 1e290
# Where the derivatives by log b are below this level, a search gets fewer digits and a larger noise.
PLATEAU_LEVEL, PLATEAU_RELAXATION = 1e-3, 100
# Past this, symle takes a bounded parameter to have diverged, and spends no decimals on it.
MAX_PRECISE_PARAMETER, DIVERGED_RELAXATION = 1e14, 1e5

HALF = sp.S.Half
NUMBERS = [1, 1, 1, 2, 2, 3, -1, -2, HALF, sp.Rational(1, 3), sp.Rational(-7, 5), 10, 49, sp.pi]
ELEMENTARY = [
    *(sp.exp,) * 8,
    *(sp.log, sp.sqrt, lambda u: u**2, lambda u: 1 / u) * 3,
    *(sp.sin, sp.cos, sp.tan, sp.sec, sp.csc, sp.cot, sp.asin, sp.acos, sp.atan),
    *(sp.sinh, sp.cosh, sp.tanh, sp.sech, sp.csch, sp.coth, sp.asinh, sp.acosh, sp.atanh),
    *(sp.Abs, sp.sign, sp.floor, sp.ceiling, sp.erf, sp.erf, sp.erfc, sp.erfc),
    lambda u: u**3,
    lambda u: u ** sp.Rational(-3, 2),
    lambda u: u ** sp.Rational(1, 3),
    *(lambda u: 1 - u, lambda u: sp.log(1 + u), lambda u: sp.exp(u) - 1) * 2,
    *(lambda u: 1 / (1 + sp.exp(u)), lambda u: sp.log(1 + sp.exp(u))) * 2,
    lambda u: sp.exp(-(u**2) / 2),
    lambda u: (1 + sp.erf(u / sp.sqrt(2))) / 2,
]
SPECIAL = [
    *(sp.gamma, sp.gamma, sp.loggamma, sp.factorial, sp.digamma, sp.trigamma, sp.harmonic),
    *(sp.erfinv, sp.Ei, sp.LambertW, sp.zeta),
    lambda u: sp.polygamma(2, u),
    lambda u: sp.LambertW(u, -1),
    lambda u: sp.besseli(0, u),
    lambda u: sp.besseli(1, u),
]
ARITHMETIC = [
    *(sp.Add, sp.Mul, lambda u, v: u - v, lambda u, v: u / v) * 6,
    *(sp.Pow,) * 3,
    *(sp.Max, sp.Min, sp.Mod, sp.atan2),
    lambda u, v: sp.Piecewise((u, v > 1), (v, True)),
    lambda u, v: sp.Piecewise((u, (u < v) | sp.Eq(v, 2)), (1, True)),
]
SPECIAL_PAIRS = [
    *(sp.beta, sp.binomial, sp.RisingFactorial, sp.FallingFactorial, sp.harmonic, sp.zeta),
    *(sp.lowergamma, sp.uppergamma, sp.expint, sp.besseli, sp.besselk, sp.besselj),
    lambda u, v: sp.betainc_regularized(u, v, 0, sp.Rational(3, 10)),
    lambda u, v: sp.uppergamma(u, v) - sp.uppergamma(u, v + sp.Rational(1, 100)),
    lambda u, v: sp.betainc_regularized(2, u, 1 / (1 + v**2), 1),
    lambda u, v: sp.betainc(u, v, sp.Rational(1, 10), sp.Rational(9, 10)),
]
# Functions that are 0/0 where u = 0 or u = v, or whose terms cancel far out.
CANCELLING = [
    lambda u, v: (sp.exp(u * v) - 1) / u,
    lambda u, v: sp.log(1 + u * v) / u,
    lambda u, v: (1 + u * v) ** (-1 / u),
    lambda u, v: (v ** (1 - u) - 1) / (1 - u),
    lambda u, v: u * sp.exp(u * v) / (sp.exp(u) - 1),
    lambda u, v: (sp.exp(-u) - sp.exp(-v)) / (v - u),
    lambda u, v: sp.sin(u * v) / u,
    lambda u, v: (1 - sp.cos(u)) ** 2 / u**4,
    lambda u, v: u**2 - 2 * u * v + v**2,
    lambda u, v: sp.sqrt(u**2 + 1) - u,
    lambda u, v: sp.erf(u + v) - sp.erf(u),
    lambda u, v: sp.exp(u**2) * sp.erfc(u + v),
    lambda u, v: sp.loggamma(u + v) - sp.loggamma(u),
    lambda u, v: v * sp.exp(u) + (1 - v) * sp.exp(2 * u),
]


@cache
def declare_symbols() -> Declaration:
    """Real parameters a and c, a positive one b, columns x, z > 0 and k ∈ ℕ, and a constant m."""
    a, c, x, m = sp.symbols("a c x m", real=True)
    b, z = sp.symbols("b z", positive=True)
    k = sp.Symbol("k", integer=True, nonnegative=True)
    density = sp.exp(-((x - a - b * z - c * k - m) ** 2))
    return symle.Model(density, x, [a, b, c], covariates=[z, k])._engine.plain.model


def generate_expression(rng: random.Random, depth: int) -> sp.Expr:
    model, kind = declare_symbols(), rng.random()
    (a, b, c), (x, z, k), (m,) = model.params, model.columns, model.constants
    if not depth or kind < 0.08:
        if rng.random() < 0.15:
            return sp.S(rng.choice(NUMBERS))
        compounds = [(x - a) / b, a + c * x, a + b * z + c * x, b * z, a * x, x - a]
        return rng.choice([a, a, a, b, b, b, x, x, z, z, k, m, *compounds])
    u, v = generate_expression(rng, depth - 1), generate_expression(rng, rng.randrange(depth))
    if u.is_number:
        u *= rng.choice([a, b, z])
    if kind < 0.42:
        return rng.choice(ELEMENTARY if kind < 0.37 else SPECIAL)(u)
    if kind < 0.425 and depth == 1:
        t = sp.Dummy("t", real=True)
        integrand = rng.choice(
            [sp.exp(-(t**2)), (t - sp.tanh(v)) / (1 + t**2), sp.exp(t * sp.sin(v))]
        )
        return sp.Integral(integrand, (t, 0, sp.atan(u)))
    u, v = (u, v) if rng.random() < 0.5 else (v, u)
    return rng.choice(ARITHMETIC if kind < 0.85 else SPECIAL_PAIRS if kind < 0.9 else CANCELLING)(
        u, v
    )


def generate_density(rng: random.Random) -> tuple[sp.Expr, sp.Expr]:
    """A density that has a parameter, and its logarithm."""
    model = declare_symbols()
    while True:
        try:
            expr = generate_expression(rng, rng.choice([1, 2, 2, 3, 3]))
            kind = rng.random()
            if kind < 0.15:
                expr = -((model.columns[0] - expr) ** 2) / 2
            density = sp.exp(expr, evaluate=False) if kind < 0.7 else expr
        except (
            TypeError,
            ValueError,
            ArithmeticError,
            RecursionError,
        ):  # SymPy refuses the arguments
            continue
        unsupported = (
            sp.nan,
            sp.zoo,
            sp.oo,
            -sp.oo,
            sp.I,
            sp.re,
            sp.im,
            sp.arg,
            sp.conjugate,
            sp.exp_polar,
        )
        if expr.has(*model.params) and not expr.has(*unsupported):
            return density, expr if kind < 0.7 else sp.log(expr, evaluate=False)


def generate_number(rng: random.Random, symbol: sp.Symbol, extreme_fraction: float) -> float:
    if symbol.is_integer:
        is_extreme = rng.random() < extreme_fraction
        return float(int(10 ** rng.uniform(1, 9)) if is_extreme else rng.randrange(6))
    sign = 1 if symbol.is_positive else rng.choice([1, 1, -1])
    if rng.random() >= extreme_fraction:
        return sign * 10 ** rng.uniform(-1, 0.7)
    candidates = [
        rng.choice([1.0, 2.0, 3.0, 49.0] if symbol.is_positive else [0.0, 0.0, 0.0, 1.0, 2.0]),
        1 + rng.choice([1, -1]) * 10 ** rng.uniform(-15, -2),
        10 ** rng.uniform(-18, -2),
        10 ** rng.uniform(1, 3.2),
        10 ** rng.uniform(3, 12),
        10 ** rng.uniform(-40, 40),
    ]
    return sign * rng.choices(candidates, [4, 2, 4, 4, 2, 1])[0] + 0.0


class Inputs(NamedTuple):
    params: list
    columns: list[list]  # a list of rows for each column
    known: list

    def flatten(self) -> list:
        return [*self.params, *(v for column in self.columns for v in column), *self.known]

    def with_values(self, values: list) -> Inputs:
        k, n = len(self.params), len(self.columns[0])
        columns = [values[k + j * n : k + (j + 1) * n] for j in range(len(self.columns))]
        return Inputs(values[:k], columns, values[-1:])


class Reference:
    """The log-likelihood's value, score and Hessian by differences, then its value in each row."""

    def __init__(
        self, model: Declaration, log_density: sp.Expr, is_logarithmic: list[bool]
    ) -> None:
        self._model, self._log_density, self._is_logarithmic = model, log_density, is_logarithmic

    def list_rows(self, inputs: Inputs) -> Iterator[dict]:
        model = self._model
        for row in zip(*inputs.columns, strict=True):
            values = map(mpmath.mpf, (*inputs.params, *row, *inputs.known))
            yield dict(zip((*model.params, *model.columns, *model.constants), values, strict=True))

    def _evaluate(self, inputs: Inputs, step_exponent: int) -> list:
        h, count = mpmath.mpf(10) ** -step_exponent, len(inputs.params)
        steps = [
            h if is_log else h * (abs(v) or 1)
            for v, is_log in zip(inputs.params, self._is_logarithmic, strict=True)
        ]

        @cache
        def compute_rows(*moves: tuple[int, int]) -> list:
            params = list(map(mpmath.mpf, inputs.params))
            for j, sign in moves:
                step = sign * steps[j]
                params[j] = (
                    params[j] * mpmath.exp(step) if self._is_logarithmic[j] else params[j] + step
                )
            rows = self.list_rows(inputs._replace(params=params))
            return [evaluate(self._log_density, row) for row in rows]

        def f(*moves: tuple[int, int]) -> mpmath.mpf:
            return mpmath.fsum(compute_rows(*moves))

        value = f()
        # The differences must resolve a small term beside a large one.
        if (size := max(map(abs, compute_rows()))) > LARGEST:
            raise UndefinedError
        if size > 1e30:
            compute_rows.cache_clear()
            mpmath.mp.dps += int(mpmath.log10(size))
            value = f()
        score = [(f((j, 1)) - f((j, -1))) / (2 * steps[j]) for j in range(count)]
        hessian = []
        for i, j in combinations_with_replacement(range(count), 2):
            change = f((i, 1)) + f((i, -1)) - 2 * value
            if i != j:
                others = change + f((j, 1)) + f((j, -1)) - 2 * value
                change = (f((i, 1), (j, 1)) + f((i, -1), (j, -1)) - 2 * value - others) / 2
            hessian.append(change / (steps[i] * steps[j]))
        return [value, *score, *hessian, *compute_rows()]

    def evaluate(self, inputs: Inputs, level: int) -> np.ndarray:
        """At a removable singularity in the parameters or the constant, the limit."""
        digits, step_exponent = PRECISIONS[level]
        try:
            with mpmath.workdps(digits):
                return np.array(self._evaluate(inputs, step_exponent), float)
        except UndefinedError as error:
            if not isinstance(error.__cause__, ZeroDivisionError):
                raise
        sides = []
        with mpmath.workdps(3 * digits):
            for offset in (
                mpmath.mpf(10) ** -(step_exponent + 9),
                -(mpmath.mpf(10) ** -(step_exponent + 12)),
            ):
                values = (*inputs.params, *inputs.known)
                *params, m = (
                    v + (j + 2) ** 0.5 * offset * (abs(v) or 1) for j, v in enumerate(values)
                )
                sides.append(
                    np.array(
                        self._evaluate(Inputs(params, inputs.columns, [m]), step_exponent), float
                    )
                )
        if not np.allclose(*sides, rtol=1e-12, atol=1e-20):
            raise UndefinedError
        return np.where(np.abs(sides[1]) < 0.1 * np.abs(sides[0]), 0.0, sides[1])

    def confirm(
        self, inputs: Inputs, first: np.ndarray, levels: Sequence[int] = (1, 2)
    ) -> tuple[np.ndarray, int]:
        """Values on which two precisions agree, and the lower one. At a kink, none do."""
        for level in levels:
            second = self.evaluate(inputs, level)
            tolerances = 1e-3 * self.compute_tolerances(inputs, second)
            if np.all((np.abs(first - second) < tolerances) | (first == second)):
                return second, level - 1
            first = second
        raise UndefinedError

    def compute_tolerances(self, inputs: Inputs, expected: np.ndarray) -> np.ndarray:
        k, n, sizes = len(inputs.params), len(inputs.columns[0]), np.abs(expected)
        rows, columns = np.triu_indices(k)
        score, hessian = sizes[1 : 1 + k], sizes[1 + k : -n]
        units = np.where(self._is_logarithmic, 1.0, np.maximum(np.abs(inputs.params), 1.0))
        scales = np.sqrt(
            hessian[rows == columns] + LEAST_CURVATURE * n / units**2 + self._is_logarithmic
        )
        return np.concatenate(
            [
                [VALUE_TOLERANCE * (sizes[0] + n)],
                SCORE_TOLERANCE * (score + np.sqrt(n) * scales),
                HESSIAN_TOLERANCE * (hessian + scales[rows] * scales[columns]),
                EXPRESSION_TOLERANCE * sizes[-n:] + 1 / LARGEST,
            ]
        )

    def is_on_plateau(self, expected: np.ndarray) -> bool:
        """Whether ℓ's curvature in log b is small, as it stands or with the others maximised."""
        k, hessian = len(self._is_logarithmic), np.empty((len(self._is_logarithmic),) * 2)
        rows, columns = np.triu_indices(k)
        hessian[rows, columns] = hessian[columns, rows] = expected[1 + k : 1 + k + len(rows)]
        for j in np.flatnonzero(self._is_logarithmic):
            minor = np.linalg.det(np.delete(np.delete(hessian, j, 0), j, 1))
            return np.fmin(abs(hessian[j, j]), abs(np.linalg.det(hessian) / minor)) < PLATEAU_LEVEL
        return False

    def compute_sensitivity(self, inputs: Inputs, expected: np.ndarray, level: int) -> np.ndarray:
        """The change that the inputs' own errors make. A 0 is moved too, to show a kink there."""
        values, total = inputs.flatten(), np.zeros(len(expected))
        row_count = len(inputs.columns[0])
        for i in range(row_count):  # each row's weight is an input too
            row = inputs._replace(columns=[[column[i]] for column in inputs.columns])
            total[:-row_count] += INPUT_ERROR * np.abs(self.evaluate(row, level)[:-1])
        for j, value in enumerate(values):
            changes = [np.zeros(len(expected))]
            for sign in (1, -1):
                moved = value * (1 + sign * INPUT_ERROR) if value else sign * 1e-60
                try:
                    other = inputs.with_values([*values[:j], moved, *values[j + 1 :]])
                    changes.append(np.abs(self.evaluate(other, level if value else 2) - expected))
                except UndefinedError:
                    continue
            total += np.max(changes, 0)
        return total


def run_programs(
    estimator: Estimator, log_density: sp.Expr, is_bounded: bool, points: list[Inputs]
) -> dict[str, list[np.ndarray]]:
    """Each program's outputs at each point, laid out as the reference's and then the noise.

    An output that a program does not give is masked.
    """
    surface = estimator.surface if is_bounded else estimator.plain_surface
    model, k, n = estimator.model, len(points[0].params), len(points[0].columns[0])
    rows = estimator.compiler.expressions([log_density, model.columns[0]], model.params)
    size = 1 + k + k * (k + 1) // 2

    def lay_out(outputs: object, is_rows: bool = False) -> np.ndarray:
        result, outputs = np.ma.masked_all(size + n + 1), np.array(outputs, float)
        if is_rows:
            result[size:-1] = outputs
        elif len(outputs) == 1:
            result[0] = outputs[0]
        else:
            result[0], result[-1], result[1:size] = outputs[0], outputs[1], outputs[2:]
            result[1 + k : size] *= -1
        return result

    results: dict[str, list[np.ndarray]] = {}
    for inputs in points:
        source = Source(list(np.array(inputs.columns)), None, inputs.known)
        for name, function in {
            "fast value": surface.height.bind(source),
            "fast": surface.derivatives.bind(source),
            "stable": surface.derivatives.carefully(source),
        }.items():
            results.setdefault(name, []).append(lay_out(function(inputs.params)))
        results.setdefault("rows", []).append(
            lay_out(rows.carefully(source)(inputs.params)[0], True)
        )
    columns = np.array([inputs.columns for inputs in points]).swapaxes(0, 1)
    groups = Groups(list(columns), None, points[0].known, len(points))
    params = np.array([inputs.params for inputs in points]).T
    results["grouped"] = list(map(lay_out, surface.derivatives.bind(groups)(params).T))
    stable = np.broadcast_arrays(*surface.derivatives.carefully(groups)(params), params[0])[:-1]
    results["stable grouped"] = list(map(lay_out, np.transpose(stable)))
    return results


def find_disagreements(
    actual: np.ndarray,
    expected: np.ndarray,
    tolerances: np.ndarray,
    allowance: np.ndarray,
    row_count: int,
    is_on_plateau: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the outputs that are wrong, and of those that should be finite."""
    is_given, values = ~np.ma.getmaskarray(actual)[:-1], np.ma.getdata(actual)[:-1]
    tolerances = tolerances.copy()
    if actual[-1] is not np.ma.masked and np.isfinite(actual[-1]):
        # Newton's method takes ℓ to be within its reported rounding error, plus 1e-13·n.
        tolerances[0] = min(tolerances[0], 16 * actual[-1] + 1e-13 * (row_count + abs(expected[0])))
        if is_on_plateau:
            tolerances[1:-row_count] *= PLATEAU_RELAXATION
            tolerances[:-row_count] += 2 * actual[-1]
    is_in_range = np.abs(expected) < LARGEST
    is_close = np.abs(values - expected) <= tolerances + allowance
    is_close |= ~is_in_range & (values * np.sign(expected) > LARGEST / 10)
    is_finite = np.isfinite(values)
    is_needed = is_in_range & np.all(is_in_range[:-row_count])
    return np.flatnonzero(is_given & is_finite & ~is_close), np.flatnonzero(
        is_given & ~is_finite & is_needed
    )


def generate_points(
    rng: random.Random, model: Declaration, reference: Reference
) -> list[tuple[Inputs, np.ndarray]]:
    """Points at which the log-density is defined, with its values there."""
    premises = add_row_premises(model.facts, model.density).inequalities
    row_count, known = rng.choice([1, 1, 2, 3]), [generate_number(rng, model.constants[0], 0.5)]
    points = []
    for _ in range(4 * POINT_COUNT):
        fraction = rng.choice([0.0, 0.3, 0.5, 0.9]) if points else 0.3
        params = [generate_number(rng, p, fraction) for p in model.params]
        columns = [
            [generate_number(rng, c, fraction / 2) for _ in range(row_count)] for c in model.columns
        ]
        if rng.random() < 0.15:
            columns[0][0] = params[0] * (1 + 10 ** rng.uniform(-17, -3))
        inputs = Inputs(params, columns, known)
        try:
            if all(evaluate(p, row) > 0 for row in reference.list_rows(inputs) for p in premises):
                points.append((inputs, reference.evaluate(inputs, 0)))
        except UndefinedError:
            continue
        if len(points) == POINT_COUNT:
            break
    return points


def round_offsets(expr: sp.Expr) -> sp.Expr:
    """symle takes a number beside an input as the nearest double, so that x − 3/10 can be 0."""
    offsets = {
        total: sp.Add(*(sp.Rational(float(t)) if t.is_number else t for t in total.args))
        for total in expr.atoms(sp.Add)
        if len(total.args) == 2 and any(t.is_Symbol or (-t).is_Symbol for t in total.args)
    }
    return expr.xreplace(offsets)


@np.errstate(all="ignore")
def check_case(seed: int) -> tuple[str, str]:
    """The outcome, and a description of any disagreement."""
    rng, base = random.Random(seed), declare_symbols()
    points: list[tuple[Inputs, np.ndarray]] = []
    while not points:
        density, log_density = generate_density(rng)
        params = tuple(p for p in base.params if density.has(p))
        model, is_bounded = replace(base, density=density, params=params), rng.random() < 0.5
        is_logarithmic = [is_bounded and bool(p.is_positive) for p in params]
        reference = Reference(model, log_density, is_logarithmic)
        points = generate_points(rng, model, reference)
    try:
        results = run_programs(
            Estimator(model), log_density, is_bounded, [inputs for inputs, _ in points]
        )
    except symle.ModelError as error:
        return "refused", f"{log_density}: {error}"
    except Exception as error:
        return (
            "wrong",
            f"{log_density}: {error!r} in {traceback.extract_tb(error.__traceback__)[-1]}",
        )

    outcome, message = "right", ""
    with_rounded_offsets = Reference(model, round_offsets(log_density), is_logarithmic)
    for j, (inputs, expected) in enumerate(points):
        n, allowance = len(inputs.columns[0]), np.zeros(len(expected))
        for stage in ("first", "confirmed", "with sensitivity"):
            try:
                if stage == "confirmed":
                    expected, level = reference.confirm(inputs, expected)
                elif stage == "with sensitivity":
                    expected = reference.confirm(inputs, expected, levels=[2])[0]
                    allowance = reference.compute_sensitivity(inputs, expected, level)
                    allowance += np.abs(with_rounded_offsets.evaluate(inputs, 2) - expected)
            except UndefinedError:
                found = {}
                break
            tolerances = reference.compute_tolerances(inputs, expected)
            if np.any(np.abs(inputs.params)[is_logarithmic] > MAX_PRECISE_PARAMETER):
                tolerances[:-n] *= DIVERGED_RELAXATION
            is_on_plateau = reference.is_on_plateau(expected)
            found = {
                name: indices
                for name, outputs in results.items()
                if any(
                    map(
                        len,
                        indices := find_disagreements(
                            outputs[j], expected, tolerances, allowance, n, is_on_plateau
                        ),
                    )
                )
            }
            if not found:
                break
        for name, (wrong, missing) in sorted(found.items(), key=lambda item: len(item[1][0]) > 0):
            if outcome != "wrong":
                outcome, i = ("wrong", wrong[0]) if len(wrong) else ("not finite", missing[0])
                message = (
                    f"{log_density} {'in logs ' * is_bounded}at {inputs}: output {i} of {name} is "
                    f"{results[name][j][i]}, not {expected[i]} (noise {results[name][j][-1]}); in {list(found)}"
                )
    return outcome, message


if __name__ == "__main__":
    run_cases(check_case, __doc__, timeout_seconds=5)
