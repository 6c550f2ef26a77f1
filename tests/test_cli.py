"""The command, against textbook estimators and SciPy."""

import io
import json
import math
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from symle import families
from symle.cli.main import main
from symle.cli.options import DERIVE_EXAMPLES, FIT_EXAMPLES

DATA = Path(__file__).parents[1] / "examples" / "data"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    for name in ("lifetimes.csv", "muons.csv"):
        shutil.copy(DATA / name, tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(command, data=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data.encode())))
        return main(shlex.split(command)), *capsys.readouterr()

    return run


@pytest.fixture
def fit(run):
    def fit(command, data=""):
        status, out, err = run(f"fit {command} --json", data)
        assert (status, err) == (0, "")
        return json.loads(out, parse_constant=pytest.fail)

    return fit


@pytest.mark.parametrize("line", (DERIVE_EXAMPLES + FIT_EXAMPLES).splitlines())
def test_the_examples_in_the_help(run, line):
    if ".pdf" in line and not shutil.which("pdflatex"):
        pytest.skip("no TeX")
    status, _, err = run(line.replace("symle", "").replace("< counts.txt", ""), "3\n4\n")
    assert (status, err) == (0, "")
    assert ".pdf" not in line or Path("gamma.pdf").read_bytes().startswith(b"%PDF")


def test_json(fit):
    result = fit("'lambda^x e^(-lambda)/x!' --params lambda", "1\n2\n6\n")
    assert result["estimates"] == {"lambda": pytest.approx(3)}
    assert result["se"] == {"lambda": pytest.approx(1)}
    assert result["log_likelihood"] == pytest.approx(stats.poisson(3).logpmf([1, 2, 6]).sum())
    assert (result["nobs"], result["method"]) == (3, "closed form")


def test_an_error_that_does_not_exist_is_null(fit):
    result = fit("1/theta --params theta --support '0 <= x <= theta'", "1\n4\n")
    assert (result["estimates"], result["se"]) == ({"theta": 4}, {"theta": None})


def test_a_file_and_a_column(fit):
    hours = np.loadtxt(DATA / "lifetimes.csv", delimiter=",", skiprows=1, usecols=1)
    shape, _, scale = stats.weibull_min.fit(hours, floc=0)
    for option in ("--column x=hours", "--column HOURS", "--observed hours"):
        estimates = fit(f"weibull lifetimes.csv {option}")["estimates"]
        assert estimates == pytest.approx({"k": shape, "lambda": scale}, rel=1e-4)


@pytest.mark.parametrize(
    ("command", "data", "expected"),
    [
        ("binomial --known N=10", "8", {"p": 0.8}),
        ("binomial --covariates N", "x,N\n1,2\n2,8", {"p": 0.3}),
        ("normal --known μ=1/2", "x\n-1.5\n2.5", {"sigma": 2}),
        ("poisson --weights n", "x,n\n0,3\n4,1", {"lambda": 1}),
        ("poisson --missing drop", "x,y\n2,\nNA,1\n,1\n4,1", {"lambda": 3}),
        ("poisson --delimiter none", "1 000\n3 000", {"lambda": 2000}),
        ("poisson --header 1 --encoding ascii", "0\n1\n3", {"lambda": 2}),
        ("poisson --all-rows", "g,x\na,1\nb,2\nTotal,3", {"lambda": 2}),
        ("poisson --constraints 'lambda <= 2'", "3\n5", {"lambda": 2}),
        ("poisson --method newton --start lambda=1", "3\n5", {"lambda": 4}),
        ("'e^(-(y - b z)^2/2)' --observed y --covariates z --params b", "y,z\n1,1\n7,2", {"b": 3}),
        ("'p^x q^(1-x)' --params p q --constraints 'p + q = 1'", "1\n0", {"p": 0.5, "q": 0.5}),
        ("1/N --params 'N in naturals' --support '{1, ..., N}'", "3\n9", {"N": 9}),
        ("exponential --event failed", "x,failed\n1,1\n2,0\n5,1", {"lambda": 2 / 8}),
        ("exponential --between from to", "from,to\n0,1\n1,inf", {"lambda": math.log(2)}),
        ("exponential --truncated '[2, inf)'", "3\n5", {"lambda": 1 / 2}),
        ("exponential --truncated '[T, inf)' --known T=2", "3\n5", {"lambda": 1 / 2}),
        ("exponential --truncated '[s, inf)' --covariates s", "x,s\n3,1\n5,4", {"lambda": 2 / 3}),
    ],
)
def test_options(fit, command, data, expected):
    assert fit(command, data)["estimates"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "open_interval", "closed_interval"),
    [
        ("poisson", "(0, inf)", "[1, inf)"),
        ("poisson", "positive", "[1, inf)"),
        ("poisson", "(0.5, 5)", "[1, 4]"),
        ("'lambda^x e^(-lambda)/x!' --params lambda", "(0, 4.5)", "[1, 4]"),
        ("exponential", "(0, 9)", "[0, 9]"),
        ("normal", "(T, inf) --known T=-1", "[-1, inf)"),
        ("weibull --event failed", "(s, inf) --covariates s", "[s, inf) --covariates s"),
        ("gamma --event failed", "(0.5, inf)", "[0.5, inf)"),
    ],
)
def test_open_truncation_equals_its_closed_form(fit, model, open_interval, closed_interval):
    data = "x,s,failed\n1,0,1\n1,0.5,1\n2,1,0\n3,0,1\n4,2,1\n2,1,1\n"
    actual, expected = (
        fit(f"{model} --truncated {interval.replace(', ', ',')}", data)["estimates"]
        for interval in (open_interval, closed_interval)
    )
    assert actual == pytest.approx(expected, rel=1e-5)


def test_zero_truncated_poisson_matches_the_mean(fit):
    rate = fit("poisson --truncated '(0, inf)'", "1\n1\n2\n3\n1\n2\n")["estimates"]["lambda"]
    assert rate / (1 - math.exp(-rate)) == pytest.approx(10 / 6)


def test_open_endpoint_at_a_point_mass_is_refused(run):
    formula = "'p if x = 0 else (1 - p) e^(-x)' --params 'p in [0, 1]' --support 'x >= 0'"
    assert "point mass" in run(f"fit {formula} --truncated '(0, inf)'", "1\n2\n")[2]


def test_formula_may_begin_with_a_minus(fit):
    result = fit("-log(x)*a^2*x^(a-1) --params 'a > 0' --support '0 < x < 1'", "0.5\n0.25\n")
    assert result["estimates"]["a"] == pytest.approx(4 / math.log(8))


def test_groups(fit):
    result = fit("exponential --by site", "site,x\na,1\nb,4\nc,0\na,3\n")
    groups = {group["group"]: group for group in result["groups"]}
    assert [groups[g]["estimates"]["lambda"] for g in "abc"] == [0.5, 0.25, None]
    assert [bool(groups[g]["reason"]) for g in "abc"] == [False, False, True]
    assert groups["a"]["nobs"] == 2


def test_every_group_is_printed(run):
    out = run("fit poisson --by g", "g,x\n" + "".join(f"g{i},{i}\n" for i in range(1, 40)))[1]
    assert all(f" g{i} " in out for i in range(1, 40))


def test_the_table_says_what_was_read(run):
    _, out, _ = run("fit '2a(1-x)+2(1-a)x' --params a --missing drop", "u\n0.1\nNA\n0.8\n")
    assert "2*a*(1 - x)" in out
    assert "'u' as x" in out
    assert "missing value: 1" in out


def test_the_plot(run):
    assert run("fit normal muons.csv --plot fit.png")[0] == 0
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_formats(run):
    derivation = families.poisson().derive()
    assert run("derive poisson")[1].strip() == str(derivation).strip()
    assert run("derive poisson --format markdown")[1].strip() == derivation.markdown().strip()
    assert run("derive poisson --format latex")[1].strip() == derivation.latex().strip()
    run("derive poisson --output poisson.tex")
    assert Path("poisson.tex").read_text(encoding="utf-8").startswith(r"\documentclass")


def test_families_are_listed(run):
    assert {"gev", "weibull"} <= {line.split()[0] for line in run("families")[1].splitlines()}


@pytest.mark.parametrize(
    ("command", "data", "message"),
    [
        ("solve", "", "no command"),
        ("fit", "", "required"),
        ("fit weibul", "", "did you mean weibull"),
        ("fit a*x", "", "needs --params"),
        ("fit a*x --params a muons.csv", "", "right after the model"),
        ("fit normal absent.csv", "", "absent.csv: No such file"),
        ("fit normal lifetimes.csv", "", "found 'batch', 'hours', 'failed'"),
        ("fit normal --column y=hours", "", "NAME is one of: x"),
        ("fit binomial", "1", "--known N="),
        ("fit binomial --known N", "1", "NAME=VALUE"),
        ("fit gamma", "Title\n\nx\n1\n\n-2\n", "x = -2 on line 6"),
        ("fit gamma --missing drop", "x\nNA\n1\n-2\n", "x = -2 on line 4"),
        ("fit gamma", "x,y\n1,1\n,2\n", "line 3: column 'x' has no value"),
        ("fit poisson --weights n", "x,n\n1,1\n2,-1\n", "line 3"),
        ("fit gaussian", "", "`symle families` lists them"),
        ("fit muons.csv normal", "", "put the model first"),
        ("derive a*exp(-a*t) --params a", "", "--observed"),
        ("fit exponential --event d", "x,d\n1,1\n2,2\n", "line 3: column 'd' is 2"),
        ("fit normal --by g", "g,x\na,1\nNA,2\n", "line 3: column 'g' has no value"),
        ("fit exponential --truncated '(2, inf)'", "3\n2\n", "x = 2 on line 2"),
        ("fit poisson --truncated '(0, 5)'", "3\n5\n", "x = 5 on line 2"),
        ("fit normal --likelihood", "", "for a formula"),
        ("fit normal --weight-type sampling", "", "needs --weights"),
        ("fit normal --encoding base64", "", "not a text encoding"),
        ("fit normal --delimiter ab", "", "one character"),
        ("fit normal --header -1", "", "not a line number"),
        ("fit normal", "1\n1\n", "no maximum"),
        ("derive 1/2x --params a", "", "ambiguous"),
        ("derive 9^9^9^9 --params a", "", "limit"),
        ("derive gamma --format pdf", "", "--output"),
        ("derive gamma --output lifetimes.csv", "", "must end in"),
    ],
)
def test_errors_are_short(run, command, data, message):
    status, out, err = run(command, data)
    assert status != 0
    assert not out
    assert message in err
    assert len(err.splitlines()) <= 3


def test_no_tex(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "TeX engine" in run("derive gamma --output gamma.pdf")[2]


def test_as_a_program_it_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "symle", "fit", "poisson", "--json"]
    done = subprocess.run(command, input="1\n3\n", capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["estimates"] == {"lambda": 2}
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"pandas", "matplotlib", "openpyxl", "scipy.stats", "sympy.stats"}
