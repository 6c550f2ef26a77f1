"""Each formula against one worked by hand, through `derive` and through `fit`."""

import numpy as np
import pytest
import sympy as sp
from numpy import exp, log, mean, median, sqrt
from problems import GAMMA, NORMAL, POISSON, WEIBULL, evaluate, likelihood, model
from scipy.special import lambertw

import symle

POS = {"x": [0.7, 2.2, 0.4, 1.4, 3.9, 1.1, 0.9]}
UNIT = {"x": [0.12, 0.85, 0.4, 0.66, 0.93, 0.51, 0.3]}
REAL = {"x": [-1.3, 0.4, 2.2, -0.2, 0.9, 3.1, 1.6]}
BELOW = {"x": [-1.3, -0.4, -2.2, 0.2, -0.9, -3.1, 0.6]}
COUNTS = {"x": [3, 1, 4, 1, 5, 2, 2]}
ZEROS = {"x": [0, 3, 0, 1, 4, 0, 2, 2]}
BITS = {"x": [1, 0, 0, 1, 1, 1, 0, 1]}
PAIRS = {"x": [0.7, 2.2, 0.4, 1.4, 3.9], "y": [1.1, 2.9, 0.2, 2.5, 3.1]}
LINE = {"x": [1.1, 2.9, 0.2, 2.5, 3.1, 4.4], "z": [0.5, 2.0, 0.3, 1.5, 2.5, 3.0]}
PLANE = LINE | {"u": [1.0, -1.0, 0.5, 2.0, 0.0, 1.5]}
GROUPS = {"x": [2, 5, 1, 7, 4, 3, 6], "g": [0, 1, 0, 1, 1, 0, 1]}
BERNOULLI = "p**x*(1 - p)**(1 - x)"
UNIT_NORMAL = "exp(-(x - mu)**2/2)/sqrt(2*pi)"


def rms(values):
    return sqrt(mean(values**2))


def least_squares(x, *covariates):
    design = np.column_stack([np.ones(len(x)), *covariates])
    coefficients = np.linalg.lstsq(design, x)[0]
    return *coefficients, rms(x - design @ coefficients)


def case(name, data, answer, *declaration, size=None, values=None, **options):
    return pytest.param(declaration, options, data, size, values or {}, answer, id=name)


# fmt: off
CASES = [
    case("coin", {"n": [8]}, lambda n: [0.8], "binomial(N, n)*p**n*(1 - p)**(N - n)", "n", "p", known="N", size=1, values={"N": 10}),
    case("bernoulli", BITS, lambda x: [mean(x)], BERNOULLI, "x", "p"),
    case("poisson", COUNTS, lambda x: [mean(x)], POISSON, "x", "lam"),
    case("normal", REAL, lambda x: [mean(x), x.std()], NORMAL, "x", "mu s"),
    case("normal-by-precision", REAL, lambda x: [mean(x), 1 / x.var()], "sqrt(t/(2*pi))*exp(-t*(x - mu)**2/2)", "x", "mu t"),
    case("normal-by-log-sd", REAL, lambda x: [mean(x), log(x.std())], "exp(-t - (x - mu)**2*exp(-2*t)/2)/sqrt(2*pi)", "x:R", "mu:R t:R"),
    case("hardy-weinberg", {"a": [342], "b": [500], "c": [187]}, lambda a, b, c: [874 / 2058], "((1 - t)**2)**a*(2*t*(1 - t))**b*(t**2)**c", "a:N0 b:N0 c:N0", "t:[0,1]", size=1),
    case("multinomial", {"a": [3], "b": [0], "c": [5]}, lambda a, b, c: [3 / 8, 0, 5 / 8], "p**a*q**b*r**c", "a:N0 b:N0 c:N0", "p q r", constraints=["Eq(p + q + r, 1)"], size=1),
    case("maxwell", POS, lambda x: [rms(x) / sqrt(3)], "sqrt(2/pi)*x**2*exp(-x**2/(2*a**2))/a**3", "x:+", "a"),
    case("bernoulli-by-odds", BITS, lambda x: [5 / 3], "o**x/(1 + o)", "x:N0", "o:+", "x <= 1"),
    case("bernoulli-by-logit", BITS, lambda x: [log(5 / 3)], "(1/(1 + exp(-t)))**x*(1 - 1/(1 + exp(-t)))**(1 - x)", "x:N0", "t:R", "x <= 1"),
    case("geometric-by-mean", ZEROS, lambda x: [mean(x)], "(m/(1 + m))**x/(1 + m)", "x:N0", "m:+"),
    case("geometric-by-rate", ZEROS, lambda x: [log(1 + 1 / mean(x))], "(1 - exp(-t))*exp(-t*x)", "x:N0", "t:+"),
    case("poisson-by-square", COUNTS, lambda x: [sqrt(mean(x))], "exp(-t**2)*t**(2*x)/factorial(x)", "x:N0", "t:+"),
    case("poisson-by-zero-share", COUNTS, lambda x: [exp(-mean(x))], "q*(-log(q))**x/factorial(x)", "x:N0", "q:(0,1)"),
    case("exponential-by-survival", POS, lambda x: [exp(-1 / mean(x))], "-log(q)*q**x", "x:+", "q:(0,1)"),
    case("power-by-reciprocal", UNIT, lambda x: [-mean(log(x))], "x**((1 - t)/t)/t", "x:+", "t:+", "x < 1"),
    case("power-by-share", UNIT, lambda x: [1 / (1 - mean(log(x)))], "t/(1 - t)*x**((2*t - 1)/(1 - t))", "x:+", "t:(0,1)", "x < 1"),
    case("power-above-minus-one", UNIT, lambda x: [-1 / mean(log(x)) - 1], "(t + 1)*x**t", "x:+", "t", "x < 1"),
    case("exponentiated-exponential", POS, lambda x: [-1 / mean(log(1 - exp(-x)))], "a*exp(-x)*(1 - exp(-x))**(a - 1)", "x:+", "a:+"),
    case("skew-logistic", REAL, lambda x: [1 / mean(log(1 + exp(-x)))], "a*exp(-x)/(1 + exp(-x))**(a + 1)", "x:R", "a:+"),
    case("beta-shape-two", UNIT, lambda x: [(t := -mean(log(x)), (2 - t + sqrt(t * t + 4)) / (2 * t))[1]], "a*(a + 1)*x**(a - 1)*(1 - x)", "x:+", "a:+", "x < 1"),
    case("poisson-and-exponential", {"x": [2, 0, 3], "y": [0.5, 1.5, 0.25]}, lambda x, y: [(mean(x) + 1) / (1 + mean(y))], "exp(-t)*t**x/factorial(x)*t*exp(-t*y)", "x:N0 y:+", "t:+"),
    case("equal-variance-correlation", PAIRS, lambda x, y: [mean(x**2 + y**2) / 2, 2 * mean(x * y) / mean(x**2 + y**2)], "exp(-(x**2 - 2*r*x*y + y**2)/(2*v*(1 - r**2)))/(2*pi*v*sqrt(1 - r**2))", "x:R y:R", "v:+ r:(-1,1)"),
    case("lognormal-by-median", POS, lambda x: [exp(mean(log(x))), log(x).std()], "exp(-log(x/m)**2/(2*s**2))/(x*s*sqrt(2*pi))", "x:+", "m:+ s:+"),
    case("zero-inflated-geometric", ZEROS, lambda x: [5 / 8, 5 / 12], "Piecewise((1 - w, Eq(x, 0)), (w*p*(1 - p)**(x - 1), x > 0))", "x:N0", "w p"),
    case("zero-inflated-poisson", ZEROS, lambda x: [1 - mean(x) / (t := 2.4 + lambertw(-2.4 * exp(-2.4)).real), t], f"Piecewise((w + (1 - w)*exp(-lam), Eq(x, 0)), ((1 - w)*{POISSON}, True))", "x:N0", "w:(0,1) lam:+"),
    case("inbreeding", {"a": [30], "b": [20], "c": [50]}, lambda a, b, c: [0.4, 1 - 0.2 / 0.48], "(p**2 + f*p*(1 - p))**a*(2*p*(1 - p)*(1 - f))**b*((1 - p)**2 + f*p*(1 - p))**c", "a:N0 b:N0 c:N0", "p:(0,1) f:(-1,1)", size=1),
    case("polar-mean", PAIRS, lambda x, y: [np.hypot(mean(x), mean(y)), np.arctan2(mean(y), mean(x))], "exp(-((x - a*cos(t))**2 + (y - a*sin(t))**2)/2)", "x:R y:R", "a:+ t:(-pi,pi]"),
    case("log-uniform", POS, lambda x: [0.4, 3.9], "1/(x*log(b/a))", "x:+", "a:+ b:+", "(x >= a) & (x <= b)"),
    case("double-pareto", POS, lambda x: [1.1, 1 / mean(abs(log(x / 1.1)))], "Piecewise((k/(2*d)*(x/d)**(k - 1), x < d), (k/(2*d)*(d/x)**(k + 1), True))", "x:+", "d:+ k:+"),
    case("spread-above-noise", UNIT, lambda x: [0], "exp(-x**2/(2*(1 + t**2)))/sqrt(1 + t**2)", "x:R", "t:[0,oo)"),
    case("cubed-mean", BELOW, lambda x: [np.cbrt(mean(x))], UNIT_NORMAL.replace("mu", "t**3"), "x:R", "t:R"),
    case("two-rates", GROUPS, lambda x, g: [2, 5.5], "exp(-a*(1 - g) - b*g)*(a*(1 - g) + b*g)**x/factorial(x)", "x:N0", "a:+ b:+", "g <= 1", "g:N0"),
    case("log-rate-ratio", GROUPS, lambda x, g: [log(2), log(2.75)], "exp(x*(a + b*g) - exp(a + b*g))/factorial(x)", "x:N0", "a:R b:R", "g <= 1", "g:N0"),
    case("rate-ratio-as-power", GROUPS, lambda x, g: [1 / 2, 2 / 5.5], "lam*r**g*exp(-lam*r**g*x)", "x:+", "lam:+ r:+", "g <= 1", "g:N0"),
    case("groups-by-cases", GROUPS, lambda x, g: [1 / 2, 1 / 5.5], "Piecewise((a*exp(-a*x), Eq(g, 0)), (b*exp(-b*x), True))", "x:+", "a:+ b:+", None, "g:N0"),
    case("line", LINE, lambda x, z: least_squares(x, z), NORMAL.replace("mu", "a - b*z"), "x", "a b s", None, "z"),
    case("plane", PLANE, lambda x, z, u: least_squares(x, z, u), NORMAL.replace("mu", "a - b*z - c*u"), "x", "a b c s", None, "z u"),
    case("ratio-estimator", LINE, lambda x, z: [b := x.sum() / z.sum(), mean((x - b * z) ** 2 / z)], "exp(-(x - b*z)**2/(2*v*z))/sqrt(2*pi*v*z)", "x:R", "b:R v:+", None, "z:+"),
    case("positive-slope", {"x": [3, 2, 2.5, 1], "z": [1, 2, 3, 4]}, lambda x, z: [mean(x), 0], UNIT_NORMAL.replace("mu", "a - b*z"), "x:R", "a:R b:[0,oo)", None, "z:R"),
    case("truncated-poisson", COUNTS, lambda x: [mean(x) + lambertw(-mean(x) * exp(-mean(x))).real], "exp(-t)*t**x/(factorial(x)*(1 - exp(-t)))", "x:N", "t:+"),
    case("logarithmic", COUNTS, lambda x: [1 - exp(lambertw(-exp(-1 / mean(x)) / mean(x), -1).real + 1 / mean(x))], "-p**x/(x*log(1 - p))", "x:N", "p:(0,1)"),
    case("either-sign", BELOW, lambda x: [(-sqrt(mean(x) ** 2 + 4 * mean(x**2)) - mean(x)) / 2], "exp(-(x - t)**2/(2*t**2))/sqrt(2*pi*t**2)", "x:R", "t:(-oo,oo)"),
    case("cardinal-angle", BELOW, lambda x: [np.arctan2(mean(np.sin(x)), mean(np.cos(x))) % (2 * np.pi)], "exp(2*cos(x - m))", "x:R", "m:[0,2*pi)"),
    case("symmetric-uniform", BELOW, lambda x: [3.1], "1/(2*t)", "x:R", "t:+", "(x >= -t) & (x <= t)"),
    case("uniform-by-abs", BELOW, lambda x: [3.1], "Piecewise((1/(2*t), Abs(x) <= t), (0, True))", "x:R", "t:+"),
    case("uniform-by-step", POS, lambda x: [3.9], "Heaviside(t - x)/t", "x:+", "t"),
    case("uniform-centre-width", REAL, lambda x: [0.9, 2.2], "1/(2*w)", "x:R", "m:R w:+", "Abs(x - m) <= w"),
    case("uniform-start-length", REAL, lambda x: [-1.3, 4.4], "1/b", "x:R", "a:R b:+", "(x >= a) & (x <= a + b)"),
    case("uniform-unit-length", UNIT, lambda x: [(0.93 - 1 + 0.12) / 2], "1", "x:R", "t:R", "(x > t) & (x < t + 1)"),
    case("uniform-by-rate", POS, lambda x: [1 / 3.9], "t", "x:+", "t:+", "x <= 1/t"),
    case("uniform-by-covariate", LINE, lambda x, z: [(x / z).max()], "1/(t*z)", "x:+", "t:+", "x <= t*z", "z:+"),
    case("uniform-to-square", {"x": [2.5, 3.0, 5.5]}, lambda x: [sqrt(5.5)], "1/(t**2 - t)", "x:+", "t:(1,oo)", "(x >= t) & (x <= t**2)"),
    case("half-normal-shifted", POS, lambda x: [0.4, rms(x - 0.4)], "2*exp(-(x - m)**2/(2*s**2))/(s*sqrt(2*pi))", "x:R", "m:R s:+", "x >= m"),
    case("exponential-shift-is-scale", {"x": [2.0, 2.4, 5.0]}, lambda x: [2], "exp(-(x - t)/t)/t", "x:+", "t:+", "x >= t"),
    case("tanks", COUNTS, lambda x: [5], "1/N", "x:N", "N:N", "x <= N"),
    case("median-of-even", ZEROS, lambda x: [1.5, mean(abs(x - 1.5))], "exp(-Abs(x - m)/b)/(2*b)", "x", "m b"),
    case("median-by-cases", REAL, lambda x: [median(x)], "Piecewise((exp(x - m)/2, x < m), (exp(m - x)/2, True))", "x:R", "m:R"),
    case("lower-quartile", REAL, lambda x: [-0.2], "3*exp(-Max((x - m)/4, 3*(m - x)/4))/16", "x:R", "m:R"),
    case("median-not-below-zero", BELOW, lambda x: [0], "exp(-Abs(x - m))/2", "x:R", "m:[0,oo)"),
    case("scale-at-least-two", REAL, lambda x: [mean(x), 2], NORMAL, "x:R", "mu:R s:[2,oo)"),
    case("rate-at-most-half", POS, lambda x: [0.5], "lam*exp(-lam*x)", "x:+", "lam:(0,1/2]"),
    case("signal-over-background", COUNTS, lambda x: [0], "exp(-s - B)*(s + B)**x/factorial(x)", "x:N0", "s:[0,oo)", known="B:+", values={"B": 3}),
    case("muon-of-one", {"x": [-0.3]}, lambda x: [-1], "(1 + a*x)/2", "x:R", "a:[-1,1]", "(x >= -1) & (x <= 1)", size=1),
    case("ordered-rates", {"x": [4, 6], "y": [1, 3]}, lambda x, y: [3.5, 3.5], "exp(-a - b)*a**x*b**y", "x:N0 y:N0", "a:+ b:+", constraints=["a <= b"]),
    case("three-ordered-means", {"x": [1, 2], "y": [4, 5], "z": [2, 3]}, lambda x, y, z: [1.5, 3.5, 3.5], "exp(-((x - a)**2 + (y - b)**2 + (z - c)**2)/2)", "x:R y:R z:R", "a:R b:R c:R", constraints=["a <= b", "b <= c"]),
    case("means-with-product-of-rates", PAIRS, lambda x, y: [sqrt(mean(y) / mean(x)), sqrt(mean(x) / mean(y))], "a*b*exp(-a*x - b*y)", "x:+ y:+", "a:+ b:+", constraints=["Eq(a*b, 1)"]),
    case("rates-that-add-to-one", {"x": [1, 3], "y": [3, 4]}, lambda x, y: [2 / 3, 1 / 3], "a*b*exp(-a*x - b*y)", "x:+ y:+", "a:+ b:+", constraints=["Eq(a + b, 1)"]),
    case("log-mean-not-below-zero", BELOW, lambda x: [0], UNIT_NORMAL.replace("mu", "exp(t)"), "x:R", "t:[0,oo)"),
    case("weighted-cells", {"x": [6], "y": [2]}, lambda x, y: [0.75, 0.125], "p**x*q**y", "x:N0 y:N0", "p:[0,1] q:[0,1]", constraints=["Eq(p + 2*q, 1)"], size=1),
    case("one-of-three-coins", BITS, lambda x: [2 / 3], BERNOULLI, "x:N0", "p:{1/3,1/2,2/3}", "x <= 1"),
    case("integer-mean", REAL, lambda x: [1], UNIT_NORMAL, "x:R", "mu:Z"),
    case("binomial-trials", {"x": [7]}, lambda x: [23], "binomial(N, x)*p**x*(1 - p)**(N - x)", "x:N0", "N:N", known="p:+", size=1, values={"p": 0.3}),
    case("capture-recapture", {"x": [7]}, lambda x: [171], "binomial(M, x)*binomial(N - M, m - x)/binomial(N, m)", "x:N0", "N:N", known="M:N m:N", size=1, values={"M": 40, "m": 30}),
]
# fmt: on


@pytest.mark.parametrize(("declaration", "options", "data", "size", "known", "answer"), CASES)
def test_formula_and_fit(declaration, options, data, size, known, answer):
    m = model(*declaration, **options)
    expected = answer(**{name: np.array(values, float) for name, values in data.items()})
    derivation = m.derive(size=size)
    assert not derivation.equations
    formulas = [evaluate(f, derivation.size, data, **known) for f in derivation.estimators.values()]
    assert formulas == pytest.approx(expected, rel=1e-9, abs=1e-12)
    fit = m.fit(data, known=known)
    assert list(fit.estimates.values()) == pytest.approx(expected, rel=1e-9, abs=1e-12)
    assert fit.method == "closed form"


@pytest.mark.parametrize(("declaration", "options", "data", "size", "known", "answer"), CASES)
def test_newton_reaches_the_same_height(declaration, options, data, size, known, answer):
    m = model(*declaration, **options)
    expected = answer(**{name: np.array(values, float) for name, values in data.items()})
    fit = m.fit(data, known=known, method="newton")
    assert fit.log_likelihood == pytest.approx(m.fit(data, known=known).log_likelihood, abs=1e-7)
    if "not unique" not in str(m.fit(data, known=known)):
        assert list(fit.estimates.values()) == pytest.approx(expected, rel=1e-6, abs=1e-8)


def test_coin_is_n_over_big_n_and_invariance_gives_the_odds():
    n, N, p = sp.symbols("n N p")
    derivation = symle.Model(sp.binomial(N, n) * p**n * (1 - p) ** (N - n), n, [p]).derive(size=1)
    assert derivation.estimators == {p: n / N}
    assert sp.simplify(derivation.estimator_of(p / (1 - p)) - n / (N - n)) == 0
    assert derivation.estimator_of(sp.log(p / (1 - p))).subs({n: 8, N: 10}) == sp.log(4)


def test_gamma_leaves_one_equation_whose_root_is_the_estimate():
    m = model(GAMMA, "x:+", "alpha:+ lam:+")
    derivation, alpha = m.derive(), m.fit(POS).estimates["alpha"]
    (equation,) = derivation.equations
    assert evaluate(equation.lhs, derivation.size, POS, alpha=alpha) == pytest.approx(0, abs=1e-7)
    lam = evaluate(derivation.estimators["lam"], derivation.size, POS, alpha=2)
    assert lam == pytest.approx(2 / mean(POS["x"]))
    assert len(derivation.statistics) == 2


def test_weibull_has_no_fixed_set_of_statistics():
    derivation = model(WEIBULL, "x:+", "k:+ lam:+").derive()
    assert derivation.statistics is None
    assert [p.name for p in derivation.estimators] == ["lam"]


def test_given_size_and_known_values():
    derivation = model(NORMAL, "x:R", "mu:R s:+").derive(size=7, known={"mu": 1})
    assert derivation.size == 7
    value = evaluate(derivation.estimators["s"], derivation.size, REAL)
    assert value == pytest.approx(rms(np.array(REAL["x"]) - 1))


def test_conditions_say_when_the_support_leaves_no_room():
    m = model("1/t", "x:+", "t:+", "(x >= t) & (x <= 2*t)")
    derivation = m.derive()
    (condition,) = derivation.conditions
    gap = condition.gts - condition.lts
    assert evaluate(gap, derivation.size, {"x": [1, 1.5]}) > 0
    assert evaluate(gap, derivation.size, {"x": [1, 2.5]}) < 0
    with pytest.raises(symle.DataError, match="support"):
        m.fit([1, 2.5])


def test_a_set_of_maximisers_is_stated():
    m = model("1", "x:R", "t:R", "(x >= t) & (x <= t + 1)")
    assert "x₍ₙ₎ − 1 ≤ t ≤ x₍₁₎" in str(m.derive())
    assert "any t from -0.07 to 0.12" in str(m.fit(UNIT))


def test_of_tied_integers_the_smallest_is_given():
    fit = model("binomial(N, x)/2**N", "x:N0", "N:N").fit(3)
    assert fit.estimates["N"] == 5
    assert "N = 6 is as likely" in str(fit)


def test_a_derivation_says_why_no_maximum_exists():
    m = likelihood("t*exp(-x)", "x:+", "t:+")
    assert m.derive().estimators == {}
    assert "no maximum exists" in " ".join(str(m.derive()).split())
    with pytest.raises(symle.NoMaximumError, match="t → ∞"):
        m.fit(POS)


def test_what_is_not_proved_is_said():
    text = " ".join(str(model("1/(pi*(1 + (x - m)**2))", "x", "m").derive()).split())
    assert "No closed form was found" in text
    assert "has not been proved" in text


def test_counts_inside_other_sums_evaluate_as_the_docs_say():
    mean = "Piecewise((a, z < 1), (b, True))"
    derivation = model(NORMAL.replace("mu", mean), "x:R", "a:R b:R s:+", None, "z:R").derive()
    formula = derivation.estimators["s"].subs(derivation.size, 4).doit()
    x, z = sp.IndexedBase("x"), sp.IndexedBase("z")
    rows = {x[1]: 1, x[2]: 3, x[3]: 10, x[4]: 12, z[1]: 0, z[2]: 0, z[3]: 1, z[4]: 2}
    assert formula.subs(rows).doit() == 1


def test_all_but_one_of_the_cases_are_proved():
    """The zero-inflated Poisson's weight is in range only for some values of its rate."""
    texts = {c.id: str(model(*c.values[0], **c.values[1]).derive(c.values[3])) for c in CASES}
    unproved = [name for name, text in texts.items() if "If this is the maximum" in text]
    assert unproved == ["zero-inflated-poisson"]
