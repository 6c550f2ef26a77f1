"""What the plots draw, read back from their axes."""

import sys

import numpy as np
import pytest
import sympy as sp
from problems import NORMAL, POISSON, WEIBULL, model
from scipy import stats

import symle

matplotlib = pytest.importorskip("matplotlib")
GAUSS = model(NORMAL, "x:R", "mu:R s:+")
X = np.random.default_rng(7).normal(3, 2, 30)


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()


@pytest.mark.parametrize("scale", ["plain", "relative", "log"])
def test_likelihood_curve(ax, scale):
    coin = model("binomial(N, x)*p**x*(1 - p)**(N - x)", "x:N0", "p:[0,1]", known="N:N")
    assert coin.fit([8], known={"N": 10}).plot("likelihood", scale=scale, ax=ax) is ax
    p, drawn = ax.lines[0].get_data()
    plain, logs = stats.binom.pmf(8, 10, p), stats.binom.logpmf(8, 10, p)
    expected = {"plain": plain, "relative": plain / stats.binom.pmf(8, 10, 0.8), "log": logs}
    assert drawn == pytest.approx(expected[scale])


def test_profile_and_slices(ax):
    fit = GAUSS.fit(X)
    mu, drawn = fit.plot("likelihood", "mu", ax=ax).lines[0].get_data()
    assert drawn == pytest.approx((1 + (mu - X.mean()) ** 2 / X.var()) ** -15)
    mu, drawn = fit.plot("slice", "mu", at={"s": 1}, ax=ax).lines[-1].get_data()
    assert drawn == pytest.approx(stats.norm.logpdf(X[:, None], mu).sum(0))
    s, drawn = GAUSS.log_likelihood(X).plot({"s": (1, 4)}, at={"mu": 0}, ax=ax).lines[-1].get_data()
    assert drawn == pytest.approx(stats.norm.logpdf(X[:, None], 0, s).sum(0))


def test_surface_has_confidence_contours_and_the_path(ax):
    fit = GAUSS.fit(X, method="newton")
    contours = fit.plot("surface", ax=ax).collections[-1]
    mu, s = contours.get_paths()[2].vertices[5]
    fall = fit.log_likelihood - stats.norm.logpdf(X, mu, s).sum()
    assert 2 * fall == pytest.approx(stats.chi2.ppf(0.95, 2), rel=0.01)
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([X.mean(), X.std()])


def test_data_and_quantiles(ax):
    fit, law = GAUSS.fit(X), stats.norm(X.mean(), X.std())
    x, drawn = fit.plot(ax=ax).lines[0].get_data()
    assert drawn == pytest.approx(law.pdf(x))
    fitted, observed = fit.plot("qq", ax=ax).lines[1].get_data()
    assert fitted == pytest.approx(law.ppf((np.arange(30) + 0.5) / 30))
    assert observed == pytest.approx(np.sort(X))


def test_counts(ax):
    k, drawn = model(POISSON, "x:N0", "lam:+").fit([0, 2, 2, 4]).plot(ax=ax).lines[0].get_data()
    assert drawn == pytest.approx(4 * stats.poisson.pmf(k, 2))
    assert [bar.get_height() for bar in ax.patches[:5]] == [1, 0, 2, 0, 1]


@pytest.mark.parametrize("as_intervals", [False, True])
def test_kaplan_meier(ax, as_intervals):
    t, seen = np.abs(X), np.arange(30) % 3 > 0
    life, (d, a, b) = model(WEIBULL, "x:+", "k:+ lam:+"), sp.symbols("d a b")
    if as_intervals:
        fit = life.censored(lower=a, upper=b).fit({"a": t, "b": np.where(seen, t, np.inf)})
    else:
        fit = life.censored(event=d).fit({"x": t, "d": seen})
    (times, steps), (grid, curve) = (line.get_data() for line in fit.plot(ax=ax).lines)
    peer = stats.ecdf(stats.CensoredData.right_censored(t, ~seen)).sf
    assert steps[1:] == pytest.approx(peer.evaluate(times[1:]), abs=1e-4)
    k, lam = fit.estimates.values()
    assert curve == pytest.approx(stats.weibull_min.sf(grid, k, scale=lam))


def test_a_name_stays_text(ax):
    x, rate = sp.Symbol("x", positive=True), sp.Symbol(r"$\bad{$", positive=True)
    symle.Model(rate * sp.exp(-rate * x), x, [rate]).fit([1, 2]).plot("likelihood", ax=ax)
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == r"\$\bad{\$"


def test_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        GAUSS.fit(X).plot()


def test_each_observation_of_a_weighted_count_has_its_own_residual(ax):
    a, b, z = sp.symbols("a b z")
    logistic = {"p": 1 / (1 + sp.exp(-a - b * z))}
    saturated = symle.families.bernoulli().substitute(logistic, params=[a, b], covariates=[z])
    fit = saturated.fit({"x": [0, 1, 0, 1], "z": [0, 0, 1, 1]}, weights=[300, 200, 150, 350])
    residuals = fit.plot("qq", ax=ax).lines[0].get_ydata()
    assert stats.kstest(residuals, "norm").pvalue > 0.05


@pytest.mark.parametrize("kind", ["data", "qq", "survival"])
def test_numeric_labels_are_drawn_at_their_values(ax, kind):
    p = sp.Symbol("p")
    fit = symle.families.categorical({7: p, 0: 1 - p}).fit([0, 7, 7, 7])
    lines = fit.plot(kind, ax=ax).lines
    expected = {
        "data": [[0, 1], [7, 3]],
        "qq": [[0, 0], [7, 7], [7, 7], [7, 7]],
        "survival": [[0, 1], [0, 0.75], [7, 0]],
    }
    assert lines[0].get_xydata() == pytest.approx(np.array(expected[kind]))


def test_text_labels_are_ticks_and_have_no_quantiles(ax):
    p = sp.Symbol("p")
    fit = symle.families.categorical({"yes": p, "no": 1 - p}).fit({"no": 1, "yes": 3})
    assert [tick.get_text() for tick in fit.plot(ax=ax).get_xticklabels()] == ["yes", "no"]
    assert [bar.get_height() for bar in ax.patches] == [3, 1]
    with pytest.raises(symle.ModelError, match="ordered values"):
        fit.plot("qq", ax=ax)
