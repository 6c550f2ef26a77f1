"""Models made from models, against SciPy's distribution functions."""

import pickle

import numpy as np
import pytest
import sympy as sp
from problems import GAMMA, GEV, NORMAL, POISSON, STUDENT, WEIBULL, estimates, evaluate, model
from scipy import integrate, optimize, stats

import symle

rng = np.random.default_rng(0)
a, b, d, z, entry = sp.symbols("a b d z entry")
exponential = model("lam*exp(-lam*x)", "x:0+", "lam:+")
weibull = model(WEIBULL, "x:+", "k:+ lam:+")
normal = model(NORMAL, "x:R", "mu:R s:+")

# fmt: off
# The model, a point, the same law in SciPy, and whether its tail has a closed form.
LAWS = {
    "exponential": (exponential, [0.7], stats.expon(scale=1 / 0.7), True),
    "weibull": (weibull, [1.6, 2], stats.weibull_min(1.6, scale=2), True),
    "gamma": (model(GAMMA, "x:+", "alpha:+ lam:+"), [2.5, 1.2], stats.gamma(2.5, scale=1 / 1.2), True),
    "normal": (normal, [1, 2], stats.norm(1, 2), True),
    "lognormal": (model("exp(-(log(x) - mu)**2/(2*s**2))/(x*s*sqrt(2*pi))", "x:+", "mu s"), [0.3, 0.8], stats.lognorm(0.8, scale=np.exp(0.3)), True),
    "log-logistic": (model("k/s*(x/s)**(k - 1)/(1 + (x/s)**k)**2", "x:+", "k:+ s:+"), [2, 1.5], stats.fisk(2, scale=1.5), True),
    "logistic": (model("exp(-(x - m)/s)/(s*(1 + exp(-(x - m)/s))**2)", "x", "m s"), [1, 0.5], stats.logistic(1, 0.5), True),
    "gumbel": (model("exp(-(x - m)/s - exp(-(x - m)/s))/s", "x", "m s"), [1, 0.5], stats.gumbel_r(1, 0.5), True),
    "gompertz": (model("c*exp(r*x)*exp(-c/r*(exp(r*x) - 1))", "x:+", "c:+ r:+"), [0.2, 0.5], stats.gompertz(0.4, scale=2), True),
    "lomax": (model("k/s*(1 + x/s)**(-k - 1)", "x:+", "k:+ s:+"), [3, 2], stats.lomax(3, scale=2), True),
    "cauchy": (model("1/(pi*s*(1 + ((x - m)/s)**2))", "x", "m s"), [1, 0.5], stats.cauchy(1, 0.5), True),
    "laplace": (model("exp(-Abs(x - m)/s)/(2*s)", "x", "m s"), [1, 0.5], stats.laplace(1, 0.5), True),
    "beta": (model("x**(p - 1)*(1 - x)**(q - 1)/beta(p, q)", "x:+", "p:+ q:+", "x < 1"), [2, 3], stats.beta(2, 3), True),
    "pareto": (model("k*m**k/x**(k + 1)", "x:+", "k:+ m:+", "x >= m"), [2, 1.5], stats.pareto(2, scale=1.5), True),
    "gev": (model(GEV, "x:R", "mu:R s:+ xi:(-1,oo)", "1 + xi*(x - mu)/s > 0"), [1, 2, -0.2], stats.genextreme(0.2, 1, 2), True),
    "generalised-pareto": (model("(1 + xi*x/s)**(-1/xi - 1)/s", "x:0+", "s:+ xi:(-1,oo)", "1 + xi*x/s > 0"), [2, 0.3], stats.genpareto(0.3, scale=2), True),
    "student": (model(STUDENT, "x", "nu mu s"), [4, 1e4, 0.5], stats.t(4, 1e4, 0.5), False),
}
# fmt: on


@pytest.mark.parametrize("name", LAWS)
def test_censored_likelihoods(name):
    m, point, law, closed = LAWS[name]
    q = law.ppf([0.1, 0.4, 0.7, 0.999])
    right = m.censored(event=d)
    assert right.density.has(sp.Integral) != closed
    expected = law.logpdf(q[:2]).sum() + law.logsf(q[2:]).sum()
    assert right.log_likelihood({"x": q, "d": [1, 1, 0, 0]})(point) == pytest.approx(expected)
    ends = {"a": [-np.inf, q[0], q[1], q[2]], "b": [q[0], q[2], q[1], np.inf]}
    expected = np.log(0.1 * 0.6 * 0.3) + law.logpdf(q[1])
    ll = m.censored(lower=a, upper=b).log_likelihood(ends)
    assert ll(point) == pytest.approx(expected)
    differences = optimize.approx_fprime(np.array(point, float), ll, 1e-7)
    assert ll.score(point) == pytest.approx(differences, rel=1e-4, abs=1e-4)


def test_the_censored_exponential_has_its_formula():
    derivation = exponential.censored(event=d).derive()
    data = {"x": [1, 2, 4.5], "d": [1, 0, 1]}
    assert evaluate(derivation.estimators["lam"], derivation.size, data) == pytest.approx(2 / 7.5)


@pytest.mark.parametrize("kinds", ["right", "all"])
def test_scipys_censored_data(kinds):
    x = 2 * rng.weibull(1.5, 40)
    other = {"left": [0.5, 1.0], "interval": [[1, 2], [0.2, 3]]} if kinds == "all" else {}
    data = stats.CensoredData(x[:30], right=x[30:], **other)
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert estimates(weibull.fit(data)) == pytest.approx([shape, scale], rel=1e-4)


def test_a_fit_through_quadrature():
    x = stats.t(3).rvs(60, random_state=rng)
    m = model(STUDENT.replace("nu", "3"), "x", "mu s").censored(event=d)
    fit = m.fit({"x": np.minimum(x, 1), "d": x < 1})
    expected = stats.t.fit(stats.CensoredData.right_censored(np.minimum(x, 1), x >= 1), fdf=3)
    assert estimates(fit) == pytest.approx(expected[1:], abs=2e-4)


def test_truncation_and_censoring_in_either_order():
    data = {"x": [2.0, 3.0, 1.5], "d": [1, 0, 1], "entry": [1.0, 0.0, 0.5]}
    law = stats.weibull_min(1.6, scale=2)
    kept = law.cdf(5) - law.cdf(data["entry"])
    expected = np.log([law.pdf(2), law.cdf(5) - law.cdf(3), law.pdf(1.5)] / kept).sum()
    for m in (
        weibull.truncated(entry, 5, covariates=[entry]).censored(event=d),
        weibull.censored(event=d).truncated(entry, 5, covariates=[entry]),
    ):
        assert m.log_likelihood(data)([1.6, 2]) == pytest.approx(expected)
        with pytest.raises(symle.DataError, match="outside the support"):
            m.fit(data | {"x": [2.0, 3.0, 0.2]})


def test_a_truncated_normal_and_a_truncated_count():
    ll = normal.truncated(b, None).log_likelihood([41, 42], known={"b": 40})
    assert ll([0, 1]) == pytest.approx(stats.truncnorm.logpdf([41, 42], 40, np.inf).sum())
    fit = model(POISSON, "x:N0", "lam:+").truncated(1).fit([1, 2, 3, 1])
    assert fit.method == "closed form"
    assert fit.estimates["lam"] / -np.expm1(-fit.estimates["lam"]) == pytest.approx(1.75)


def test_normalising():
    kernel = model("x**(k - 1)*exp(-r*x)", "x:+", "k:+ r:+")
    with pytest.raises(symle.ModelError, match="true density"):
        kernel.censored(event=d)
    assert kernel.normalized().log_likelihood([2])([3, 2]) == pytest.approx(
        stats.gamma.logpdf(2, 3, scale=0.5)
    )
    x = rng.normal(size=50)
    fit = model("exp(-p*x**4 + q*x)", "x:R", "p:+ q:R").normalized().fit(x)
    p, q = estimates(fit)
    mass, first, fourth = (
        integrate.quad(lambda t, k=k: t**k * np.exp(-p * t**4 + q * t), -20, 20)[0]
        for k in (0, 1, 4)
    )
    assert (first / mass, fourth / mass) == pytest.approx((x.mean(), np.mean(x**4)), rel=1e-7)


def test_regression_by_substitution():
    data = {"z": rng.normal(size=30), "x": rng.normal(size=30)}
    fit = normal.substitute({"mu": a + b * z}, params=[a, b], covariates=[z]).fit(data)
    assert list(map(str, fit.estimates)) == ["a", "b", "s"]
    assert estimates(fit)[:2] == pytest.approx(np.polyfit(data["z"], data["x"], 1)[::-1])


def test_what_replaces_a_parameter_keeps_to_its_range():
    m = model(POISSON, "x:N0", "lam:[0,oo)").substitute(
        {"lam": a + b * z}, params=[a, b], covariates=[z]
    )
    assert estimates(m.fit({"x": [0, 0, 3, 6], "z": [0, 1, 2, 3]})) == pytest.approx(
        [0, 1.5], abs=1e-8
    )


@pytest.mark.parametrize("centres", [(4, -3), (9, 0, -8)])
def test_a_mixtures_components_come_in_order(centres):
    samples = [rng.normal(centre, 0.5, 40 + 10 * i) for i, centre in enumerate(centres)]
    m = pickle.loads(pickle.dumps(symle.mixture([normal] * len(centres))))
    fit = m.fit(np.concatenate(samples))
    for i, sample in enumerate(samples[::-1], 1):
        assert (fit.estimates[f"mu{i}"], fit.estimates[f"s{i}"]) == pytest.approx(
            (sample.mean(), sample.std())
        )
    assert estimates(fit)[0] == pytest.approx(len(samples[-1]) / fit.nobs)


def test_components_with_different_supports():
    ll = symle.mixture([normal, exponential]).log_likelihood([-1, 2])
    expected = np.log(0.3 * stats.norm.pdf([-1, 2]) + 0.7 * stats.expon.pdf([-1, 2], scale=2))
    assert ll([0.3, 0, 1, 0.5]) == pytest.approx(expected.sum())


def test_joint_samples_share_a_parameter():
    x, y = rng.normal(size=7), rng.normal(3, 1, 12)
    other = model(NORMAL.replace("mu", "nu").replace("(x", "(y"), "y:R", "nu:R s:+")
    fit = symle.joint(normal, other).fit({"x": x, "y": y})
    pooled = np.sqrt((7 * x.var() + 12 * y.var()) / 19)
    assert estimates(fit) == pytest.approx([x.mean(), pooled, y.mean()])
    assert (fit.nobs, fit.method) == (19, "closed form")


@pytest.mark.parametrize("name", [name for name, law in LAWS.items() if law[-1]])
def test_censored_fits_are_as_high_as_a_search_from_the_truth(name):
    m, point, law, _ = LAWS[name]
    x, end = law.rvs(120, random_state=np.random.default_rng(1)), law.ppf(0.8)
    censored, data = m.censored(event=d), {"x": np.minimum(x, end), "d": x < end}
    found = optimize.minimize(censored.log_likelihood(data).negative, point, method="Nelder-Mead")
    assert -found.fun - 1e-8 <= censored.fit(data).log_likelihood < -found.fun + 0.01


def test_a_matrix_regression_is_censored_in_either_order():
    row, beta = sp.MatrixSymbol("z", 2, 1), sp.MatrixSymbol("beta", 2, 1)
    change = {
        "values": {"lam": sp.exp((row.T * beta)[0, 0])},
        "params": [beta],
        "covariates": [row],
    }
    data = {"x": [1, 2, 3, 1, 4], "d": [1, 0, 1, 1, 0], "z": [[1, 0]] * 3 + [[0, 1]] * 2}
    for m in (
        exponential.substitute(**change).censored(event=d),
        exponential.censored(event=d).substitute(**change),
    ):
        assert m.fit(data).estimates["beta"] == pytest.approx(np.log([2 / 6, 1 / 5]))


def test_categories_by_label_or_by_count():
    t = sp.Symbol("t")
    m = symle.families.categorical({"MM": (1 - t) ** 2, "MN": 2 * t * (1 - t), "NN": t**2})
    for data in (["MM", "MN", "MM", "NN"], {"MM": 2, "MN": 1, "NN": 1}):
        assert (m.fit(data).estimates[t], m.fit(data).method) == (3 / 8, "closed form")
    with pytest.raises(symle.DataError, match="'XX'"):
        m.fit(["MM", "XX"])
    free = symle.families.categorical({"yes": a, "no": b, "blank": z})
    assert estimates(free.fit({"yes": 5, "no": 3, "blank": 2})) == pytest.approx([0.5, 0.3, 0.2])


@pytest.mark.parametrize("seed", range(4))
def test_two_components_find_the_best_split_of_three_clusters(seed):
    draw = np.random.default_rng(seed).normal
    x = np.r_[draw(0, 1, 60), draw(4, 0.7, 40), draw(9, 1, 40)]
    parts = [
        model(f"exp(-(x - m{i})**2/(2*s{i}**2))/(s{i}*sqrt(2*pi))", "x:R", f"m{i}:R s{i}:+")
        for i in (1, 2)
    ]

    def cost(v):
        w, m1, s1, m2, s2 = v
        return -np.log(w * stats.norm.pdf(x, m1, s1) + (1 - w) * stats.norm.pdf(x, m2, s2)).sum()

    bounds = [(0.05, 0.95), *[(-5, 15), (0.3, 9)] * 2]
    starts = [(k / 140, x[:k].mean(), x[:k].std(), x[k:].mean(), x[k:].std()) for k in (60, 100)]
    best = -min(optimize.minimize(cost, start, bounds=bounds).fun for start in starts)
    assert symle.mixture(parts).fit(x).log_likelihood == pytest.approx(best, abs=1e-5)


def test_late_entry_and_censoring_with_a_steep_hazard():
    lifetime = symle.families.gompertz()
    start = rng.uniform(0, 1, 30)
    data = {"x": start + rng.exponential(size=30), "d": np.arange(30) % 2, "entry": start}
    law = stats.gompertz(0.5 / 0.8, scale=1 / 0.8)
    seen = np.where(data["d"], law.logpdf(data["x"]), law.logsf(data["x"]))
    truncated = lifetime.truncated(entry, covariates=[entry])
    written = symle.Model(
        truncated.density,
        truncated.observed,
        truncated.params,
        support=truncated.support,
        covariates=truncated.covariates,
    )
    for made in (
        truncated.censored(event=d),
        written.censored(event=d),
        lifetime.censored(event=d).truncated(entry, covariates=[entry]),
    ):
        assert made.log_likelihood(data)([0.8, 0.5]) == pytest.approx(
            (seen - law.logsf(start)).sum()
        )


def test_censoring_between_two_known_limits():
    made = exponential.truncated(a, b).censored(event=d)
    law = stats.truncexpon(2 * 1.5, loc=1, scale=1 / 1.5)
    found = made.log_likelihood({"x": [1.5, 2.5], "d": [1, 0]}, known={a: 1, b: 3})([1.5])
    assert found == pytest.approx(law.logpdf(1.5) + law.logsf(2.5))
