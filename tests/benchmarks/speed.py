"""Times symle beside other tools: python tests/benchmarks/speed.py [words in a row's name]

It needs the `peers` and `dask` extras, and an idle machine. Each figure is the best of several
warm calls on the same data. A row counts only if both sides reach the same log-likelihood.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import sympy as sp
from iminuit import Minuit
from lifelines import WeibullFitter
from scipy import special, stats
from sklearn.mixture import GaussianMixture

import symle
from symle import families

rng = np.random.default_rng(0)


def best(call, seconds=1.0):
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def against_scipy(model, law, shapes, rows, **fixed):
    x = law(*shapes).rvs(rows, random_state=rng)
    return (
        lambda: model.fit(x),
        "scipy.stats",
        lambda: law.fit(x, **fixed),
        lambda p: law.logpdf(x, *p).sum(),
    )


def against_minuit(model, law, cost, start, rows, hesse=False):
    """`cost` takes the data and the parameters, and `start` the data."""
    x = law.rvs(rows, random_state=rng)

    def peer():
        m = Minuit(lambda p: cost(x, *p), start(x))
        m.errordef, m.strategy = Minuit.LIKELIHOOD, 0
        return m.migrad().hesse() if hesse else m.migrad()

    def ours():
        fit = model.fit(x)
        return fit if not hesse or fit.se else None

    return ours, "iminuit", peer, lambda m: -m.fval


def logistic(rows):
    def cost(x, mu, s):
        z = (x - mu) / s
        return np.sum(z + 2 * np.log1p(np.exp(-z))) + rows * np.log(s)

    def start(x):
        return x.mean(), 0.55 * x.std()

    return against_minuit(families.logistic(), stats.logistic(3, 2), cost, start, rows, True)


def cauchy(rows):
    def cost(x, mu, s):
        return np.sum(np.log1p(((x - mu) / s) ** 2)) + rows * np.log(np.pi * s)

    def start(x):
        low, median, high = np.quantile(x[:1000], [0.25, 0.5, 0.75])
        return median, (high - low) / 2

    return against_minuit(families.cauchy(), stats.cauchy(3, 2), cost, start, rows)


def student(rows):
    def cost(x, nu, mu, s):
        factor = special.betaln(nu / 2, 0.5) + np.log(s * np.sqrt(nu))
        return (nu + 1) / 2 * np.sum(np.log1p(((x - mu) / s) ** 2 / nu)) + rows * factor

    def start(x):
        return 4, x.mean(), 0.7 * x.std()

    return against_minuit(families.student_t(), stats.t(3, 1, 2), cost, start, rows)


def censored_gamma(rows):
    life, end = rng.gamma(3, size=rows), rng.uniform(2, 9, rows)
    x, event = np.minimum(life, end), life < end
    model = families.gamma().censored(event=sp.Symbol("d"))

    def height(p):
        return stats.gamma.logpdf(x[event], *p).sum() + stats.gamma.logsf(x[~event], *p).sum()

    return (
        lambda: model.fit({"x": x, "d": event}),
        "scipy.stats",
        lambda: stats.gamma.fit(stats.CensoredData.right_censored(x, ~event), floc=0),
        height,
    )


def with_gaps(rows):
    x, model = rng.gumbel(size=rows), families.gumbel()
    x[rng.random(rows) < 0.05] = np.nan
    return (
        lambda: model.fit(x, missing="drop"),
        "scipy.stats",
        lambda: stats.gumbel_r.fit(x[~np.isnan(x)]),
        lambda p: np.nansum(stats.gumbel_r.logpdf(x, *p)),
    )


def groups_of_counts(groups):
    x, model = rng.negative_binomial(2, 0.25, (groups, 200)), families.negative_binomial()
    return (
        lambda: model.fit_many(x),
        "statsmodels",
        lambda: [sm.NegativeBinomial(row, np.ones(200)).fit(disp=False) for row in x],
        lambda fits: sum(fit.llf for fit in fits),
    )


def matrix_model(family, name, link):
    k = sp.Symbol("k", integer=True)
    z, beta = sp.MatrixSymbol("z", k, 1), sp.MatrixSymbol("beta", k, 1)
    return family.substitute({name: link((z.T * beta)[0, 0])}, params=[beta], covariates=[z])


def regression(kind, rows, k):
    z = rng.normal(size=(rows, k))
    eta = z @ rng.normal(size=k) / np.sqrt(k)
    if kind == "linear":
        x, model = eta + rng.normal(size=rows), matrix_model(families.normal(), "mu", lambda u: u)
        return (
            lambda: model.fit({"x": x, "z": z}),
            "statsmodels",
            lambda: sm.OLS(x, z).fit(),
            lambda r: r.llf,
        )
    x = (rng.random(rows) < special.ndtr(eta)).astype(float)
    model = matrix_model(families.bernoulli(), "p", lambda u: sp.erfc(-u / sp.sqrt(2)) / 2)
    return (
        lambda: model.fit({"x": x, "z": z}),
        "statsmodels",
        lambda: sm.Probit(x, z).fit(disp=False),
        lambda r: r.llf,
    )


def censored_frame(rows):
    life, weights = 3 * rng.weibull(1.4, rows), rng.integers(1, 5, rows)
    frame = pd.DataFrame({"x": np.minimum(life, 4), "d": life < 4, "w": weights})
    model = families.weibull().censored(event=sp.Symbol("d"))

    def peer():
        return WeibullFitter().fit(frame.x, frame.d, weights=frame.w, timeline=[1.0])

    return lambda: model.fit(frame, weights="w"), "lifelines", peer, lambda r: r.log_likelihood_


def mixture(rows):
    x = np.where(rng.random(rows) < 0.3, rng.normal(0, 1, rows), rng.normal(4, 1.5, rows))
    model = symle.mixture([families.normal()] * 2)
    peer = GaussianMixture(2, tol=1e-9, reg_covar=0, max_iter=2000, random_state=0)
    return (
        lambda: model.fit(x),
        "scikit-learn",
        lambda: peer.fit(x[:, None]),
        lambda r: r.score(x[:, None]) * rows,
    )


def long_frame(groups):
    frame = pd.DataFrame(
        {"x": rng.gamma(2, 3, 40 * groups), "g": rng.integers(groups, size=40 * groups)}
    )
    model = families.gamma()

    def peer():
        return [(x, stats.gamma.fit(x.to_numpy(), floc=0)) for _, x in frame.groupby("g").x]

    return (
        lambda: model.fit_many(frame, by="g"),
        "pandas, scipy.stats",
        peer,
        lambda r: sum(stats.gamma.logpdf(x, *p).sum() for x, p in r),
    )


RACES = {
    "lognormal, 1e6 rows": lambda: against_scipy(
        families.lognormal(), stats.lognorm, [0.7], 10**6, floc=0
    ),
    "Laplace, 1e6 rows": lambda: against_scipy(families.laplace(), stats.laplace, [], 10**6),
    "Gumbel, 1e6 rows": lambda: against_scipy(families.gumbel(), stats.gumbel_r, [], 10**6),
    "Gumbel, 100 rows": lambda: against_scipy(families.gumbel(), stats.gumbel_r, [], 100),
    "Gumbel, 1e6 rows with gaps": lambda: with_gaps(10**6),
    "Cauchy, 1e5 rows": lambda: cauchy(10**5),
    "Cauchy, 100 rows": lambda: cauchy(100),
    "normal, 100 rows": lambda: against_scipy(families.normal(), stats.norm, [], 100),
    "logistic, 1e6 rows, with errors": lambda: logistic(10**6),
    "logistic, 100 rows, with errors": lambda: logistic(100),
    "probit, 5,000 × 8": lambda: regression("probit", 5000, 8),
    "probit, 2e5 × 10": lambda: regression("probit", 200_000, 10),
    "probit, 1e4 × 200": lambda: regression("probit", 10_000, 200),
    "least squares, 2e5 × 10": lambda: regression("linear", 200_000, 10),
    "censored, weighted frame, 1e5 rows": lambda: censored_frame(10**5),
    "censored gamma, 3e4 rows": lambda: censored_gamma(30_000),
    "two normals, 5e4 rows": lambda: mixture(50_000),
    "long frame, 2,000 gammas": lambda: long_frame(2000),
    "500 groups of counts": lambda: groups_of_counts(500),
    "Student's t, 100 rows": lambda: student(100),
    "probit, 3e4 × 30": lambda: regression("probit", 30_000, 30),
}


def race(name):
    ours, peer_name, peer, height = RACES[name]()
    began = time.perf_counter()
    found = np.sum(ours().log_likelihood)
    first, gap = time.perf_counter() - began, found - height(peer())
    mine, theirs = best(ours), best(peer)
    verdict = f"{theirs / mine:.1f}×" if gap > -1e-3 else "WRONG"
    print(
        f"| {name} | {peer_name} | {theirs * 1e3:.3g} | {mine * 1e3:.3g} | {verdict} | {first:.2f} |"
    )


def command(*words):
    return best(
        lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True), 3
    )


def start_up():
    print(
        f"import: {command('-c', 'import symle') / command('-c', 'import sympy, numpy'):.2f}× that of SymPy and NumPy"
    )
    script = "import sys, pandas, scipy.stats as s; print(s.weibull_min.fit(pandas.read_csv(sys.argv[1]).x, floc=0))"
    with tempfile.TemporaryDirectory() as folder:
        for rows in (20, 10**6):
            path = str(Path(folder, "x.csv"))
            np.savetxt(path, 3 * rng.weibull(1.7, rows), "%.6g", header="x", comments="")
            ours, theirs = (
                command("-m", "symle", "fit", "weibull", path),
                command("-c", script, path),
            )
            print(f"command, {rows:,} rows: {ours:.2f} s; pandas and scipy.stats: {theirs:.2f} s")


def deriving():
    for family in (families.poisson, families.gamma, families.student_t):
        sp.core.cache.clear_cache()
        began = time.perf_counter()
        family().derive().latex()
        print(f"derive and typeset {family.__name__}: {time.perf_counter() - began:.2f} s")


def growth():
    model = families.weibull()
    for rows in (10**6, 10**7):
        x = 3 * rng.weibull(1.7, rows)
        seconds = best(lambda x=x: model.fit(x))
        tracemalloc.start()
        model.fit(x)
        print(
            f"Weibull, {rows:,} rows: {seconds * 1e3:.1f} ms, {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB"
        )
        tracemalloc.stop()
    x = 3 * rng.weibull(1.7, (10**6, 100))
    tracemalloc.start()
    began = time.perf_counter()
    model.fit_many(x)
    print(
        f"1e6 groups of 100: {time.perf_counter() - began:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
    )
    tracemalloc.stop()


def failing():
    model, x = families.negative_binomial(), rng.binomial(20, 0.5, (200, 100))
    assert all(model.fit_many(x).reasons)
    print(f"a group of counts with no maximum: {best(lambda: model.fit_many(x)) * 5:.1f} ms")


def cluster():
    import dask.array as da
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "dashboard_address": None,
    }
    with LocalCluster(host="127.0.0.1", **options) as workers, Client(workers):
        x = 3 * da.random.default_rng(0).exponential(size=10**9, chunks=5 * 10**6) ** 0.5
        for model in (families.gamma(), families.weibull()):
            began = time.perf_counter()
            print(model.fit(x).estimates, f"from 1e9 rows in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wanted = " ".join(sys.argv[1:])
    print(
        "| workload | peer | its ms | symle's ms | ratio | first call, s |\n|---|---|---|---|---|---|"
    )
    for name in (name for name in RACES if wanted in name):
        race(name)
    for extra in (start_up, deriving, growth, failing, cluster):
        if wanted in extra.__name__:
            extra()
