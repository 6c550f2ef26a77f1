"""What a reader sees."""

import re
import shutil
import subprocess

import pytest
import sympy as sp
from problems import GAMMA, GEV, NORMAL, POISSON, STUDENT, TWO_NORMALS, model
from test_arrays import linear
from test_arrays import poisson as poisson_regression
from test_closed_forms import CASES

import symle
from symle.render.documents import standalone

ODD_NAMES = [
    "rate_1",
    "n%",
    "a b",
    r"\input{x}",
    "<script>&$#",
    "a_b_c^~",
    "größe",
    "λ",
    "速度",
    "*{}*",
]


def odd_model(name):
    x, rate = sp.Symbol(name + "s", positive=True), sp.Symbol(name)
    return symle.Model(rate * sp.exp(-rate * x), x, [rate])


def in_order(text, *phrases):
    places = [" ".join(text.split()).index(phrase) for phrase in phrases]
    return places == sorted(places)


def test_the_poisson_reads_as_a_lecture():
    derivation = model(POISSON, "x:N0", "lam:+").derive()
    working = [
        "ℓ(λ) = −nλ + log λ Σxᵢ − Σ log xᵢ!",
        "−n + Σxᵢ/λ = 0",
        "λ̂ = x̄",
        "provided Σxᵢ > 0",
        "ℓ″(λ) = −Σxᵢ/λ² < 0",
    ]
    assert in_order(str(derivation), *working)
    stages = ["Model", "Likelihood", "Log-likelihood", "Score", "Solving", "Why it is", "Result"]
    for text in (str(derivation), derivation.latex(), derivation._repr_markdown_()):
        assert in_order(text, *stages)


def test_a_variance_is_not_multiplied_out():
    assert "ŝ = √(Σ(xᵢ − x̄)²/n)" in str(model(NORMAL, "x", "mu s").derive())


def test_an_inferred_range_is_stated():
    assert "only for s > 0" in str(model(NORMAL, "x", "mu s").derive())


def test_an_equation_that_is_left_ends_in_newtons_update():
    text = str(model(GAMMA, "x:+", "alpha:+ lam:+").derive())
    assert in_order(text, "ψ(α)", "λ̂ = α̂/x̄")
    assert text.endswith("α⁽ᵏ⁺¹⁾ = α⁽ᵏ⁾ − ℓₚ′(α⁽ᵏ⁾)/ℓₚ″(α⁽ᵏ⁾)")


def test_a_fits_derivation_ends_in_the_numbers():
    coin = model("binomial(N, n)*p**n*(1 - p)**(N - n)", "n", "p", known="N")
    assert "p̂ = n/N = 8/10 = 0.8" in str(coin.fit(8, known={"N": 10}).derivation)
    assert "= 10/10 = 1" in str(coin.fit(10, known={"N": 10}).derivation)


def test_symles_own_letters_avoid_the_users():
    derivation = model("exp(-i*n)*i", "n:+", "i:+").derive()
    assert derivation.size.name == "m"
    assert "Σnⱼ" in str(derivation)


def test_the_summary_rounds_each_estimate_to_its_error():
    assert re.search(r"lam +2\.5000 +0\.7906", str(model(POISSON, "x", "lam").fit([1, 2, 3, 4])))


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text_in_markdown_and_html(name):
    fit = odd_model(name).fit([1, 2])
    markdown = fit.derivation.markdown()
    assert not re.search(r"[<>%#*`]|\\[^a-zA-Z]|\S_|\\input", markdown.replace("### ", ""))
    assert markdown.count("$") % 2 == 0
    assert "<script" not in fit._repr_html_()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(tmp_path):
    fits = [odd_model(name).fit([1, 2]) for name in ODD_NAMES]
    models = [model(*case.values[0], **case.values[1]).derive(case.values[3]) for case in CASES]
    models += [
        model(STUDENT, "x", "nu mu s").derive(),
        model(TWO_NORMALS, "x", "w m1 s1 m2 s2").derive(),
    ]
    models += [model(GEV, "x", "mu s xi").derive(), linear.derive(), poisson_regression.derive()]
    models += [
        symle.families.student_t().censored(lower=sp.Symbol("a"), upper=sp.Symbol("b")).derive()
    ]
    parts = [part.latex() for part in (*fits, *(fit.derivation for fit in fits), *models)]
    (tmp_path / "all.tex").write_text(standalone("\n\n".join(parts)), encoding="utf-8")
    subprocess.run(
        ["pdflatex", "-interaction=batchmode", "all.tex"],
        cwd=tmp_path,
        capture_output=True,
        check=False,
    )
    log = (tmp_path / "all.log").read_text(errors="replace")
    assert not re.findall(r"^(?:!|Overfull \\hbox).*\n.*\n.*", log, re.MULTILINE)
