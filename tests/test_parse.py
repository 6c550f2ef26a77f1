"""Formulas, conditions and ranges from text, against the same things written in SymPy."""

import contextlib
import unicodedata

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symle import Model, ModelError
from symle.parse.declaration import (
    read_declaration,
    read_expression,
    read_interval,
    read_substitution,
)

x, a, b, p, N, S, E, I = sp.symbols("x a b p N S E I")  # noqa: E741
lam, mu, sigma, beta, gamma = sp.symbols("lambda mu sigma beta gamma")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def read(density="a*x", params="a b p lambda mu sigma", support=None, constraints=()):
    return read_declaration(density, "x", params, support, (), constraints)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lambda^x * exp(-lambda) / x!", lam**x * sp.exp(-lam) / sp.factorial(x)),
        ("λ^x e^(−λ)/x!", lam**x * sp.exp(-lam) / sp.factorial(x)),
        ("λe^{-λx}", lam * sp.exp(-lam * x)),
        ("2x + p(1-p)", 2 * x + p * (1 - p)),
        ("C(N, x) p^x(1-p)^(N-x)", sp.binomial(N, x) * p**x * (1 - p) ** (N - x)),
        ("e^-x * ln(a)", sp.exp(-x) * sp.log(a)),
        ("-x^2 + a**b^2", -(x**2) + a ** (b**2)),
        ("a/b/x*p", a * p / (b * x)),
        ("a - -b * -x", a - b * x),
        ("|x - mu| + 2|a| - ||b| - 1|", abs(x - mu) + 2 * abs(a) - abs(abs(b) - 1)),
        ("1/√(2πσ²)", 1 / sp.sqrt(2 * sp.pi * sigma**2)),
        ("x⁻¹", 1 / x),
        ("(1-p)ˣ p", (1 - p) ** x * p),
        ("λˣ e^(-λ)/x!", lam**x * sp.exp(-lam) / sp.factorial(x)),
        ("pˣ(1-p)ᴺ⁻ˣ", p**x * (1 - p) ** (N - x)),
        ("a e⁻ᵃˣ", a * sp.exp(-a * x)),
        ("x²⁽ᵃ⁺¹⁾ + xᵐᵘ", x ** (2 * a + 2) + x**mu),
        ("xᵅ⁻¹ + xᵝ", x ** (sp.Symbol("α") - 1) + x ** sp.Symbol("β")),
        ("𝜆𝑒^(−𝜆𝑥) + µ", lam * sp.exp(-lam * x) + mu),
        ("pᵢx", sp.Symbol("pᵢ") * x),
        ("0.5x + 1e-3 + 2e^x", x / 2 + sp.Rational(1, 1000) + 2 * sp.exp(x)),
        ("1/(pi(1 + x^2))", 1 / (sp.pi * (1 + x**2))),
        ("Γ(a) gamma(b) / B(a, b)", sp.gamma(a) * sp.gamma(b) / sp.beta(a, b)),
        ("N(1 - p) + N", N * (1 - p) + N),
        ("a if x < 0 else b", sp.Piecewise((a, x < 0), (b, True))),
        ("max(a, x, 1) + log(x, 2)", sp.Max(a, x, 1) + sp.log(x) / sp.log(2)),
        ("365!/364! * (1-p)^(5000-x)", 365 * (1 - p) ** (5000 - x)),
    ],
)
def test_formulas(text, expected):
    assert read(text)[0] == expected


@pytest.mark.parametrize(
    ("declared", "text", "is_same"),
    [
        ("x_m", "xₘ", True),
        ("xₘᵢₙ", "x_min", True),
        ("beta_x", "βₓ", True),
        ("beta1", "β₁", True),
        ("phi", "ϕ", True),
        ("xi", "xᵢ", False),
        ("l", "ℓ", False),
        ("b", "𝐛", False),
        ("R", "ℝ", False),
    ],
)
def test_equivalent_name_spellings(declared, text, is_same):
    assert (read(text, declared)[0] == sp.Symbol(declared)) == is_same


def test_no_superscript_or_subscript_is_read_as_a_plain_character():
    for character in map(chr, range(0x20000)):
        tag = unicodedata.decomposition(character).partition(" ")[0]
        if tag in ("<super>", "<sub>"):
            with contextlib.suppress(ModelError):
                density = read(f"(a + b){character}")[0]
                assert tag == "<super>"
                assert density in (1, a + b) or density.base == a + b


def test_sympys_own_names_are_free():
    text = "beta(1 - x) + gamma*Gamma(x) + N S E I + beta(N, S)"
    expected = beta * (1 - x) + gamma * sp.gamma(x) + N * S * E * I + sp.beta(N, S)
    assert read(text, "beta gamma N S E I")[0] == expected


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("1/2x", 3, "ambiguous"),
        ("N!/x!(N-x)!", 5, "ambiguous"),
        ("e^2x", 3, "ambiguous"),
        ("e^-a x", 5, "ambiguous"),
        ("x^2!", 3, "ambiguous"),
        ("x!!", 2, "ambiguous"),
        ("√2x", 2, "ambiguous"),
        ("exp(-ax)", 5, r"a\*x"),
        ("xe^(-x)", 0, r"x\*e"),
        ("E^x", 0, "ambiguous"),
        ("|a - 2|x| + 1|", 8, "two ways"),
        ("gamma * gamma(x)", 8, "both a symbol and a function"),
        ("ln x", 0, "brackets"),
        ("a * exq(x)", 4, "no function exq"),
        ("a * (x + 1", 4, "never closed"),
        ("a * (x + 1]", 10, "expected"),
        ("a + * x", 4, "expected"),
        ("a +", 3, "missing"),
        ("", 0, "missing"),
        ("0,5 x", 1, "decimals take a point"),
        ("x 2", 2, "operator is missing"),
        ("a[1] x", 1, "indices"),
        ("y = a x", 0, "only the formula"),
        ("\\frac{a}{x}", 0, "LaTeX"),
        ("x/0", 1, "division by zero"),
        ("x sqrt(-1)", 2, "not a real"),
        ("e⁻ˣ²", 3, "operator is missing"),
        ("e⁻λˣ", 2, "missing"),
        ("xᵃ⁼¹", 1, "condition"),
        ("x²^3", 2, "expected an operator"),
        ("xᵢ₊₁", 2, "no meaning"),
        ("(a)₂", 3, "no meaning"),
        ("xˆ2", 1, "no meaning"),
        ("⅓x", 0, "no meaning"),
        ("xⅡ", 1, "no meaning"),
        ("x™", 1, "no meaning"),
        ("x.real", 1, "no meaning"),
        ("__import__('os')", 0, "no meaning"),
    ],
)
def test_mistakes_are_pointed_at(text, place, words):
    with pytest.raises(ModelError, match=words) as error:
        read(text)
    _, shown, mark = str(error.value).split("\n")
    assert (shown[2:], mark.index("^") - 2) == (text, place)


@pytest.mark.parametrize(
    ("text", "params"),
    [("gamma(1 - x)", "gamma"), ("e^x", "e"), ("2E-1", "E"), ("pi/sqrt(2 pi)", "pi")],
)
def test_a_parameter_that_hides_a_function_or_a_number(text, params):
    with pytest.raises(ModelError, match="symbol"):
        read(text, params)


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9^9",
        "1000000000!",
        "gamma(10^9)",
        "binomial(10^9, 10^8)",
        "(2x)^9999",
        "((x^9999)^9999)^9999",
        "2^(x + 10^9)",
        "exp(10^9 log(2))",
        "exp(exp(exp(100)))",
        "zeta(10^6)",
        "1e999999999",
        "10^999 * 10^999",
        "(" * 1000 + "x" + ")" * 1000,
        "x^" * 1000 + "x",
        "not " * 1000 + "x",
        "x+" * 5000 + "x",
    ],
    ids=lambda text: text[:24],
)
def test_limits(text):
    with pytest.raises(ModelError, match="limit"):
        read(text)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ("a, b", [a, b]),
        (["a", b], [a, b]),
        ("a in [-1, 1]", {a: sp.Interval(-1, 1)}),
        ("a; b > 0", {a: None, b: sp.Interval.open(0, sp.oo)}),
        ("0 < a ≤ 1, 2 >= b", {a: sp.Interval.Lopen(0, 1), b: sp.Interval(-sp.oo, 2)}),
        ("a in [-π, 2π)", {a: sp.Interval.Ropen(-sp.pi, 2 * sp.pi)}),
        ("a in naturals, b in {1, 2.5}", {a: sp.Naturals, b: sp.FiniteSet(1, sp.S(5) / 2)}),
        ("a in {2, 3, ..., 9}", {a: sp.Range(2, 10)}),
        ({"a": "(0, inf)", b: sp.Naturals}, {a: sp.Interval.open(0, sp.oo), b: sp.Naturals}),
        ({a: ">= 1"}, {a: sp.Interval(1, sp.oo)}),
    ],
)
def test_parameters(params, expected):
    assert read(params=params)[2] == expected


@pytest.mark.parametrize(
    "params",
    ["a, b > 0", "a b > 0", "a in [1, 0]", "a = 1", "0 < a > 1", "a in {1, 3, ...}", "a a", "2a"],
)
def test_unclear_parameters(params):
    with pytest.raises(ModelError):
        read(params=params)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 <= x < a", sp.And(sp.Le(0, x), x < a)),
        ("x > 0, x != 1", sp.And(x > 0, sp.Ne(x, 1))),
        ("(x < 0 or x > 1) and not x >= a", sp.And((x < 0) | (x > 1), x < a)),
        ("0 < x < inf", sp.Lt(0, x)),
        ("x in (0, a]", sp.And(x > 0, x <= a)),
        ("[0, a]", sp.And(x >= 0, x <= a)),
        ("{0, 1, ...}", sp.Naturals0),
    ],
)
def test_supports(text, expected):
    assert read(support=text)[3] == expected


def test_whole_numbers_up_to_a_symbol():
    density, observed, _, support, *_ = read("x/a", support="x in {1, ..., a}")
    assert observed.is_integer
    assert (density, support) == (observed / a, sp.And(observed >= 1, observed <= a))


def test_constraints_and_intervals():
    assert read(constraints="a + b = 1; a < b")[5] == [sp.Eq(a + b, 1), a < b]
    assert read_interval("(-inf, 2N]")[:4] == (-sp.oo, 2 * N, True, False)


def test_sympy_arguments_pass_through():
    arguments = (a * x, x, {a: sp.Interval(0, 1)}, x > 0, [], [a < 1])
    assert all(new is old for new, old in zip(read_declaration(*arguments), arguments, strict=True))
    assert list(read_declaration(a * x, x, iter([a]), None, (), ())[2]) == [a]


def test_names_stand_for_the_symbols_given():
    t, rate = sp.symbols("t λ", positive=True)
    assert read_declaration("lambda t", t, [rate], None, (), ())[0] == rate * t
    assert read_declaration(rate * t, "t", "lambda", None, (), ())[1:3] == (t, [rate])


def test_a_typed_model_fits():
    density, observed, params, *_ = read("lambda^x e^(-lambda)/x!", "lambda")
    assert Model(density, observed, params).fit([1, 2, 6]).estimates["lambda"] == pytest.approx(3)


RATE, SHAPE = sp.symbols("lambda k", positive=True)
MODEL_SYMBOLS = {"x": x, "lambda": RATE, "k": SHAPE}
b0, b1, age = sp.symbols("b0 b1 age")


@pytest.mark.parametrize(
    ("values", "params", "covariates"),
    [
        ({"lambda": "exp(b0 + b1*age)"}, "b0 b1", "age"),
        ({"λ": "e^(b₀ + b₁ age)"}, ["b0", "b1"], ["age"]),
        ({lam: "exp(b0 + b1*age)"}, {"b0": None, b1: None}, age),
        ({RATE: sp.exp(b0 + b1 * age)}, "b0, b1", ("age",)),
        ({"lambda": sp.exp(b0 + b1 * age)}, iter([b0, b1]), iter([age])),
    ],
)
def test_substitution_spellings_are_equivalent(values, params, covariates):
    expected = ({RATE: sp.exp(b0 + b1 * age)}, {b0: None, b1: None}, [age])
    assert read_substitution(values, params, covariates, MODEL_SYMBOLS) == expected


def test_substitution_reads_ranges_numbers_and_model_symbols():
    actual = read_substitution({"lambda": "a k + b", "k": 2}, "a > 0; b", (), MODEL_SYMBOLS)
    assert actual.values == {RATE: a * sp.Symbol("k") + b, SHAPE: 2}
    assert actual.params == {a: sp.Interval.open(0, sp.oo), b: None}
    for value in ("2k", 2 * sp.Symbol("k")):
        assert read_substitution({"lambda": value}, (), (), MODEL_SYMBOLS).values == {
            RATE: 2 * SHAPE
        }


def test_replaced_name_loses_its_assumptions():
    actual = read_substitution({"lambda": "abs(lambda)"}, "lambda", (), MODEL_SYMBOLS)
    assert actual == ({RATE: abs(lam)}, {lam: None}, [])


def test_substitution_passes_arrays_through():
    row, coefficients = sp.MatrixSymbol("z", 3, 1), sp.MatrixSymbol("beta", 3, 1)
    mean = (row.T * coefficients)[0, 0]
    actual = read_substitution({"lambda": mean}, coefficients, [row], MODEL_SYMBOLS)
    assert actual == ({RATE: mean}, {coefficients: None}, [row])


@pytest.mark.parametrize(
    ("values", "params", "message"),
    [
        ({"lambda": "1/2k"}, (), "ambiguous"),
        ({"lambda": "ak"}, "a", r"a\*k"),
        ({"lambda": "exq(k)"}, (), "no function exq"),
        ({"lambda": "inf"}, (), "infinity"),
        ({"lambda": "k > 1"}, (), "condition"),
        ({"lambda": None}, (), "not a number"),
        ({"lambda": [1]}, (), "not a number"),
        ({"lambda": 1, "λ": 2}, (), "substituted more than once"),
        ({"lambda": "a"}, "a a", "declared more than once"),
        ("lambda = 2", (), "must be a dict"),
    ],
)
def test_invalid_substitution_raises(values, params, message):
    with pytest.raises(ModelError, match=message):
        read_substitution(values, params, (), MODEL_SYMBOLS)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("λ Γ(1 + 1/k)", RATE * sp.gamma(1 + 1 / SHAPE)),
        (2 * lam, 2 * RATE),
        ("2N", 2 * N),
        ("0.25", sp.Rational(1, 4)),
        (np.float64(0.25), sp.Float(0.25)),
        (3, 3),
    ],
)
def test_expression_uses_given_symbols(value, expected):
    assert read_expression(value, MODEL_SYMBOLS) == expected


def test_expression_options():
    assert read_expression("-inf", {}, allow_infinity=True) == -sp.oo
    assert read_expression("w'", {"w'": sp.Symbol("w'")}) == sp.Symbol("w'")
    with pytest.raises(ModelError, match="infinity"):
        read_expression("inf", {})
    with pytest.raises(ModelError, match="N in 2N is not one of: x, lambda, k"):
        read_expression("2N", MODEL_SYMBOLS, allow_new_symbols=False)


WORDS = (
    "x a N λ e pi gamma beta exp( ln( sqrt( max( binomial( floor( 0 1 2 9 0.5 1e9 999 ² ˣ ⁻ ⁽ ₁ ᵢ √ "
    "+ - * / ^ ! | ( ) ( ) [ ] { } , ; ... < >= = != in and or not if else inf naturals"
)
soup = st.lists(st.sampled_from([*WORDS.split(), " "]), max_size=14).map(" ".join)


@seeded
@given(soup | st.text(max_size=20))
def test_any_text_is_read_or_refused(text):
    for role in ("density", "params", "support", "constraints"):
        with contextlib.suppress(ModelError):
            read(**{role: text})


def branches(children):
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "({})^({})", "max({}, {})"]
    forms += ["exp({})", "ln({})", "({})!", "sqrt({})", "abs({})", "floor({})", "binomial({}, {})"]
    forms += ["({} if x > {} else 1)", "zeta({})", "tan({})", "-{}"]
    return st.builds(str.format, st.sampled_from(forms), children, children)


@seeded
@given(st.recursive(st.sampled_from(["x", "a", "0", "2", "0.37", "399", "1e9", "pi"]), branches))
def test_any_well_formed_formula_is_read_or_refused(text):
    with contextlib.suppress(ModelError):
        assert isinstance(read(text)[0], sp.Expr)


def trees(children):
    operations = [sp.Add, sp.Mul, lambda u, v: u - v, lambda u, v: u / (v**2 + 1)]
    operations += [lambda u, _: sp.exp(-u * x), lambda u, v: (u**2 + a) ** (v * b)]
    return st.builds(lambda f, u, v: f(u, v), st.sampled_from(operations), children, children)


@seeded
@given(st.recursive(st.sampled_from([x, a, lam, sp.S(2), sp.S(1) / 3]), trees, max_leaves=5))
def test_what_sympy_prints_has_the_same_value(expr):
    point = {x: 0.3, a: 0.7, b: 0.2, lam: 1.1}
    assert float(read(str(expr))[0].subs(point)) == pytest.approx(float(expr.subs(point)))
