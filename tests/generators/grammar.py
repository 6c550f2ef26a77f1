"""Random models, each declared for symle and, independently, as a likelihood in SciPy."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from scipy import special, stats

import symle

REAL, POSITIVE, UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)


@dataclass(frozen=True)
class Family:
    """`spellings` are equal densities. `dimensions` are the powers of the unit of x."""

    spellings: tuple[str, ...]
    support: str | None
    ranges: dict[str, tuple[float, float]]
    dimensions: tuple[int, ...]
    freeze: Callable
    is_count: bool = False
    name: str | None = None  # in symle.families, with the same parameters
    has_edge: bool = False


# fmt: off
FAMILIES = [
    Family(("exp(-(x-mu)^2/(2 sigma^2))/(sigma sqrt(2 pi))", "(2 pi sigma^2)^(-1/2) exp(-((mu-x)/sigma)^2/2)"), None, {"mu": REAL, "sigma": POSITIVE}, (1, 1), lambda m, s: (stats.norm, m, s), name="normal"),
    Family(("exp(-abs(x-mu)/b)/(2 b)", "min(exp((x-mu)/b), exp((mu-x)/b))/(2 b)", "(exp((x-mu)/b) if x < mu else exp((mu-x)/b))/(2 b)"), None, {"mu": REAL, "b": POSITIVE}, (1, 1), lambda m, s: (stats.laplace, m, s), name="laplace"),
    Family(("1/(pi sigma (1+((x-mu)/sigma)^2))", "sigma/(pi (sigma^2+(x-mu)^2))"), None, {"mu": REAL, "sigma": POSITIVE}, (1, 1), lambda m, s: (stats.cauchy, m, s), name="cauchy"),
    Family(("exp(-(x-mu)/sigma)/(sigma (1+exp(-(x-mu)/sigma))^2)", "1/(4 sigma cosh((x-mu)/(2 sigma))^2)"), None, {"mu": REAL, "sigma": POSITIVE}, (1, 1), lambda m, s: (stats.logistic, m, s), name="logistic"),
    Family(("exp(-(x-mu)/sigma-exp(-(x-mu)/sigma))/sigma", "exp((mu-x)/sigma) exp(-exp((mu-x)/sigma))/sigma"), None, {"mu": REAL, "sigma": POSITIVE}, (1, 1), lambda m, s: (stats.gumbel_r, m, s), name="gumbel"),
    Family(("lambda exp(-lambda x)", "exp(log(lambda)-x lambda)"), "x >= 0", {"lambda": POSITIVE}, (-1,), lambda r: (stats.expon, 0, 1 / r), name="exponential"),
    Family(("lambda^alpha x^(alpha-1) exp(-lambda x)/Gamma(alpha)", "(lambda x)^alpha exp(-lambda x)/(x Gamma(alpha))"), "x > 0", {"alpha": POSITIVE, "lambda": POSITIVE}, (0, -1), lambda a, r: (stats.gamma, a, 0, 1 / r), name="gamma"),
    Family(("k/lambda*(x/lambda)^(k-1) exp(-(x/lambda)^k)", "k x^(k-1) lambda^(-k) exp(-x^k/lambda^k)"), "x > 0", {"k": POSITIVE, "lambda": POSITIVE}, (0, 1), lambda k, s: (stats.weibull_min, k, 0, s), name="weibull"),
    Family(("exp(-log(x/m)^2/(2 s^2))/(x s sqrt(2 pi))", "exp(-(log(x)-log(m))^2/(2 s^2))/sqrt(2 pi x^2 s^2)"), "x > 0", {"m": POSITIVE, "s": POSITIVE}, (1, 0), lambda m, s: (stats.lognorm, s, 0, m)),
    Family(("x/sigma^2*exp(-x^2/(2 sigma^2))",), "x > 0", {"sigma": POSITIVE}, (1,), lambda s: (stats.rayleigh, 0, s), name="rayleigh"),
    Family(("k/lambda*(x/lambda)^(k-1)/(1+(x/lambda)^k)^2",), "x > 0", {"k": POSITIVE, "lambda": POSITIVE}, (0, 1), lambda k, s: (stats.fisk, k, 0, s), name="log_logistic"),
    Family(("alpha/s*(1+x/s)^(-alpha-1)", "alpha s^alpha/(s+x)^(alpha+1)"), "x >= 0", {"alpha": POSITIVE, "s": POSITIVE}, (0, 1), lambda a, s: (stats.lomax, a, 0, s)),
    Family(("alpha m^alpha/x^(alpha+1)", "alpha/m*(m/x)^(alpha+1)"), "x >= m", {"alpha": POSITIVE, "m": POSITIVE}, (0, 1), lambda a, m: (stats.pareto, a, 0, m), name="pareto", has_edge=True),
    Family(("exp(-(x-m)/s)/s",), "x >= m", {"m": REAL, "s": POSITIVE}, (1, 1), lambda m, s: (stats.expon, m, s), has_edge=True),
    Family(("alpha x^(alpha-1)/s^alpha",), "0 < x <= s", {"alpha": POSITIVE, "s": POSITIVE}, (0, 1), lambda a, s: (stats.powerlaw, a, 0, s), has_edge=True),
    Family(("x^(alpha-1) (1-x)^(beta-1)/B(alpha, beta)",), "0 < x < 1", {"alpha": POSITIVE, "beta": POSITIVE}, (0, 0), lambda a, b: (stats.beta, a, b, 0, 1), name="beta"),
    Family(("lambda^x exp(-lambda)/x!", "exp(x log(lambda)-lambda)/Gamma(x+1)"), "naturals0", {"lambda": POSITIVE}, (0,), lambda m: (stats.poisson, m), True),
    Family(("p^x (1-p)^(1-x)", "p if x = 1 else 1-p"), "{0, 1}", {"p": UNIT}, (0,), lambda p: (stats.bernoulli, p), True),
    Family(("C(6, x) p^x (1-p)^(6-x)",), "{0, 1, ..., 6}", {"p": UNIT}, (0,), lambda p: (stats.binom, 6, p), True),
    Family(("p (1-p)^(x-1)",), "naturals", {"p": UNIT}, (0,), lambda p: (stats.geom, p), True),
    Family(("Gamma(x+r)/(Gamma(r) x!)*(r/(r+m))^r (m/(r+m))^x",), "naturals0", {"r": POSITIVE, "m": POSITIVE}, (0, 0), lambda r, m: (stats.nbinom, np.where(r < 1e8, r, np.nan), r / (r + m)), True),
]
# Each link is text in u and v, the same in NumPy, and the ranges into which it maps.
LINKS = [
    ("exp(u)", lambda u, v, z: np.exp(u), (POSITIVE,)),
    ("u^2", lambda u, v, z: u**2, (POSITIVE, REAL, UNIT)),
    ("1/u", lambda u, v, z: 1 / u, (POSITIVE, REAL)),
    ("u^3-3 u", lambda u, v, z: u**3 - 3 * u, (POSITIVE, REAL)),
    ("u+exp(u)", lambda u, v, z: u + np.exp(u), (POSITIVE, REAL)),
    ("(u-1)^2+1/4", lambda u, v, z: (u - 1) ** 2 + 1 / 4, (POSITIVE, REAL, UNIT)),
    ("u/(1+u^2)+3/5", lambda u, v, z: u / (1 + u**2) + 3 / 5, (POSITIVE, REAL, UNIT)),
    ("1-exp(-u)", lambda u, v, z: -np.expm1(-u), (POSITIVE, UNIT)),
    ("u+v z", lambda u, v, z: u + v * z, (POSITIVE, REAL, UNIT)),
    ("exp(u+v z)", lambda u, v, z: np.exp(u + v * z), (POSITIVE,)),
    ("(u+v z)^2", lambda u, v, z: (u + v * z) ** 2, (POSITIVE,)),
    ("u exp(v z)", lambda u, v, z: u * np.exp(v * z), (POSITIVE, REAL)),
    ("1/(1+exp(-u-v z))", lambda u, v, z: special.expit(u + v * z), (UNIT,)),
    ("Phi(u+v z)", lambda u, v, z: special.ndtr(u + v * z), (UNIT,)),
]
# fmt: on


@dataclass
class Problem:
    """`ranges` has (low, high, is_closed) for each free parameter."""

    description: str
    family: Family
    build_model: Callable[[], symle.Model]
    compute_row_logliks: Callable[[dict], np.ndarray]
    ranges: dict[str, tuple[float, float, bool]]
    truth: dict[str, float]
    data: dict[str, np.ndarray]
    options: dict = field(default_factory=dict)
    compute_cdf: Callable | None = None

    def compute_loglik(self, points):
        """At each row of `points`, in the order of `ranges`: −∞ outside the model."""
        values = dict(zip(self.ranges, np.atleast_2d(points).T[..., None], strict=True))
        with np.errstate(all="ignore"):
            totals = np.sum(self.compute_row_logliks(values) * self.options.get("weights", 1), -1)
        return np.where(np.isnan(totals), -np.inf, totals)


def draw_value(bounds, rng):
    if bounds == UNIT:
        return rng.uniform(0.1, 0.9)
    return rng.uniform(-2, 2) if bounds == REAL else float(np.exp(rng.uniform(-0.7, 1.3)))


def to_interval(low, high, is_closed):
    ends = [sp.nsimplify(end, rational=True) if np.isfinite(end) else end for end in (low, high)]
    return sp.Interval(*ends, not is_closed, not is_closed)


def declare_family(family, spelling, ranges, states_support=True):
    params = {name: to_interval(*bounds) for name, bounds in ranges.items()}
    return symle.Model(spelling, "x", params, support=family.support if states_support else None)


def generate_problem(seed):
    rng = np.random.default_rng(seed)
    while (problem := _attempt_problem(rng)) is None:
        pass
    return problem


@np.errstate(all="ignore")
def _attempt_problem(rng):
    family = FAMILIES[rng.integers(len(FAMILIES))]
    row_count = int(rng.choice([3, 5, 8, 15, 30, 60, 200]))
    row_count = min(row_count, 30) if family.name == "beta" else row_count  # its CDF is slow
    truth = {name: draw_value(bounds, rng) for name, bounds in family.ranges.items()}
    base_ranges = {name: (*bounds, False) for name, bounds in family.ranges.items()}
    ranges, data, options = dict(base_ranges), {}, {}
    spelling = str(rng.choice(family.spellings))
    states_support = bool(rng.random() < 0.6) or " if x = " in spelling
    notes, steps = [spelling, f"support={states_support}", f"n={row_count}"], []

    # One parameter may be a function of others, and of a covariate.
    linked, link, z = None, None, 0.0
    if rng.random() < 0.55:
        linked = str(rng.choice(list(family.ranges)))
        text, link, _ = rng.permutation(
            np.array([entry for entry in LINKS if family.ranges[linked] in entry[2]], object)
        )[0]
        del truth[linked], ranges[linked]
        for name in ("u", "v") if "z" in text else ("u",):
            truth[name], ranges[name] = rng.uniform(-1, 2) / (1 + (name == "v")), (*REAL, False)
        if "z" in text:
            is_binary = rng.random() < 0.3
            z = data["z"] = np.round(
                np.arange(row_count) % 2 if is_binary else rng.uniform(-1, 2, row_count), 2
            )
        notes.append(f"{linked}={text}")
    elif rng.random() < 0.4:
        unit = 10.0 ** rng.choice([-6, -3, 3, 6])
        truth = {n: v * unit**d for (n, v), d in zip(truth.items(), family.dimensions, strict=True)}
        notes.append(f"unit={unit}")

    if rng.random() < 0.35:
        name = str(rng.choice(list(ranges)))
        width = abs(truth[name]) + (0.3 if linked else 0)
        ends = truth[name] + width * (rng.uniform(-0.8, 0.3) + np.array([0, rng.uniform(0.3, 2)]))
        low, high = (float(f"{end:.3g}") for end in np.clip(ends, *ranges[name][:2]))
        if not ranges[name][0] < low < high < ranges[name][1]:
            return None
        ranges[name] = low, high, bool(rng.random() < 0.8)
        notes.append(f"{name} in {ranges[name]}")
    declared_ranges = dict(ranges)
    if len(ranges) > 1 and rng.random() < 0.2:
        name = str(rng.choice(list(ranges)))
        if not ranges[name][0] < truth[name] < ranges[name][1]:
            return None
        options["known"] = {name: truth[name]}
        del ranges[name]
        notes.append(f"known={options['known']}")

    def freeze(values):
        values = options.get("known", {}) | values
        if link:
            values = values | {linked: link(values["u"], values.get("v"), z)}
        arguments = [
            np.where((values[n] >= low) & (values[n] <= high), values[n], np.nan)
            for n, (low, high) in family.ranges.items()
        ]
        return family.freeze(*arguments)

    def evaluate(method, x, values):
        distribution, *arguments = freeze(values)
        return getattr(distribution, method)(x, *arguments)

    # The range of the draws, as probabilities.
    lower = upper = None
    first, last = 0.0, 1.0
    if rng.random() < 0.25 and family.support != "{0, 1}":
        quantiles = [
            np.median(evaluate("ppf", q, truth)) for q in rng.uniform([0.05, 0.6], [0.4, 0.98])
        ]
        lower, upper = (float(f"{q:.0f}" if family.is_count else f"{q:.3g}") for q in quantiles)
        lower, upper = [(lower, None), (None, upper), (lower, upper)][rng.integers(3)]
        if lower is not None:
            first = evaluate("cdf", lower - family.is_count, truth)
        if upper is not None:
            last = evaluate("cdf", upper, truth)
        is_narrow = family.is_count and upper is not None and not 2 <= upper - (lower or 1) < 100
        if is_narrow or not np.all(last - first > 0.02) or (family.is_count and (lower or 0) > 100):
            return None
        steps.append(lambda m: m.truncated(lower, upper))
        notes.append(f"truncated={lower, upper}")
    x = evaluate("ppf", first + (last - first) * rng.uniform(size=row_count), truth)
    if not np.all(np.abs(x) < 1e12) or (family.is_count and x.max() > 1e4):
        return None
    floor = -np.inf if lower is None else lower - family.is_count
    ceiling = np.inf if upper is None else upper

    def compute_log_probability(low, high, values):
        """From whichever tail is smaller."""
        low, high = np.maximum(low, floor), np.minimum(high, ceiling)
        below = [evaluate("logcdf", end, values) for end in (high, low)]
        above = [evaluate("logsf", end, values) for end in (low, high)]
        near, far = (np.where(below[0] < above[0], a, b) for a, b in zip(below, above, strict=True))
        difference = near + np.log(-np.expm1(far - near))
        return np.where(near - far < 1e-7, np.nan, difference)  # too close for SciPy to subtract

    # A row is censored to (start, stop], unless the two are equal.
    start = stop = x
    censoring = "none" if family.is_count else rng.choice(["none"] * 3 + ["right", "interval"])
    if censoring == "right":
        times = rng.permutation(x) - rng.uniform(0, 0.2, row_count) * np.std(x)
        times = np.where(times > max(floor, -np.inf if family.support is None else 0), times, x)
        start, stop = np.minimum(x, times), np.where(x <= times, x, np.inf)
        data |= {"x": start, "d": (x <= times).astype(int)}
        steps.append(lambda m: m.censored(event="d"))
    elif censoring == "interval":
        widths = np.std(x) * rng.uniform(0.05, 1, (2, row_count)) * (rng.random(row_count) < 0.7)
        start, stop = x - widths[0], np.where(widths[1] > 0.9 * np.std(x), np.inf, x + widths[1])
        data |= {"low": start, "high": stop}
        steps.append(lambda m: m.censored(lower="low", upper="high"))
    else:
        data["x"] = x
    notes.append(f"censoring={censoring}")
    if rng.random() < 0.15:
        options["weights"] = rng.choice([1, 1, 2, 5, 40], row_count)
        notes.append("weighted")

    def compute_row_logliks(values):
        logs = evaluate("logpmf" if family.is_count else "logpdf", x, values)
        if censoring != "none":
            logs = np.where(start == stop, logs, compute_log_probability(start, stop, values))
        if lower is not None or upper is not None:
            log_mass = compute_log_probability(-np.inf, np.inf, values)
            logs = np.where(log_mass > -1e8, logs - log_mass, np.nan)  # beyond it, they cancel
        return logs

    def build_model():
        own = {name: declared_ranges.get(name, bounds) for name, bounds in base_ranges.items()}
        if link and is_written_out:
            params = {name: to_interval(*bounds) for name, bounds in declared_ranges.items()}
            formula = re.sub(rf"\b{linked}\b", f"({text})", spelling.replace(" (", "*(")).replace(
                ") (", ")*("
            )
            model = symle.Model(
                formula,
                "x",
                params,
                support=family.support,
                covariates=["z"] if "z" in data else (),
            )
        else:
            model = declare_family(family, spelling, own, states_support)
            if link:
                params = {n: to_interval(*b) for n, b in declared_ranges.items() if n in "uv"}
                model = model.substitute(
                    {linked: text}, params=params, covariates=["z"] if "z" in data else ()
                )
        for step in steps:
            model = step(model)
        return model

    is_written_out = rng.random() < 0.4 and not family.has_edge and " if " not in spelling
    notes.append(f"written_out={bool(link and is_written_out)}")

    def compute_cdf(point, values):
        return np.exp(
            compute_log_probability(-np.inf, point, values)
            - compute_log_probability(-np.inf, np.inf, values)
        )

    return Problem(
        "; ".join(notes),
        family,
        build_model,
        compute_row_logliks,
        ranges,
        {name: truth[name] for name in ranges},
        data,
        options,
        None if "z" in data else compute_cdf,
    )
