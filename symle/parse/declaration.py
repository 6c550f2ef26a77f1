"""The arguments of `Model` and its methods, with any text among them turned into SymPy objects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean

from ..errors import ModelError
from .grammar import Parser, by_floor
from .scope import Scope
from .sets import NAMED, Values
from .tokens import BRACKETS, RELATIONS, Token, split, tokenize

SEPARATORS = (",", ";")
REPEATED_PARAMETER = "the parameter {} is declared more than once"


class Entry(NamedTuple):
    """A declared name or symbol, with its range: tokens to be read, or whatever was given."""

    key: Any
    values: Any = None


def read_declaration(
    density: Any,
    observed: Any,
    params: Any,
    support: Any,
    covariates: Any,
    constraints: Any,
    *,
    constants: Iterable[str] = (),
) -> tuple[Any, Any, Any, Any, Any, Any]:
    """The same six arguments, free of text. `constants` are names known to be constants.

    A name stands for the SymPy symbol of that name in any of the arguments, and otherwise for
    a new symbol. What is neither text nor valid is left for the caller to refuse.
    """
    given = tuple(map(_reusable, (density, observed, params, support, covariates, constraints)))
    leaves = [leaf for argument in given for leaf in _leaves(argument)]
    if not any(isinstance(leaf, str) for leaf in leaves):
        return given
    density, observed, params, support, covariates, constraints = given

    roles = [_names(observed), _parameters(params), _names(covariates)]
    scope = _build_scope([entry for role in roles for entry in role], leaves, constants)
    rows, free, columns = ([_symbol(entry.key, scope) for entry in role] for role in roles)
    _check_unique(free, REPEATED_PARAMETER)

    if isinstance(density, str):
        density = _parser(density, scope).formula()
    ranges = [_range(entry.values, scope) for entry in roles[1]]
    if isinstance(support, str):
        support = _support(support, rows, scope)
    constraints = [
        part
        for item in _listed(constraints)
        for part in (_conditions(item, scope) if isinstance(item, str) else [item])
    ]
    scope.settle()

    # Only a symbol can carry "is an integer" beside other conditions, so the new ones do.
    stated = sp.And.make_args(support) if isinstance(support, Boolean) else ()
    counts = {c.args[0] for c in stated if isinstance(c, sp.Contains) and c.args[0].is_Symbol}
    whole = {s: sp.Symbol(s.name, integer=True) for s in counts - _find_symbols(leaves)}

    def final(value: Any) -> Any:
        value = value.xreplace(whole) if isinstance(value, sp.Basic) else value
        return by_floor(value) if isinstance(value, Boolean) else value

    rows, free, columns, ranges = (list(map(final, part)) for part in (rows, free, columns, ranges))
    ranged = isinstance(params, Mapping) or any(values is not None for values in ranges)
    return (
        final(density),
        rows[0] if len(rows) == 1 and isinstance(observed, str | sp.Symbol) else rows,
        dict(zip(free, ranges, strict=True)) if ranged else free,
        final(support),
        columns,
        list(map(final, constraints)),
    )


class Substitution(NamedTuple):
    values: dict[sp.Symbol, sp.Expr]
    params: dict[sp.Symbol, sp.Set | None]
    covariates: list[sp.Symbol]


def read_substitution(
    values: Mapping[Any, Any], params: Any, covariates: Any, symbols: Mapping[str, sp.Symbol]
) -> Substitution:
    """The arguments of `Model.substitute` as SymPy objects, for a model with these `symbols`.

    A key of `values` becomes the model's symbol of that name; the caller rejects any other key.
    Elsewhere a replaced name is a new symbol, without the assumptions of the old one.
    """
    if not isinstance(values, Mapping):
        raise ModelError(f"values must be a dict from names to expressions, not {values!r}")
    model_scope = Scope(symbols.values())
    names = map(str, values)
    keys = [symbols.get(name) or model_scope.get_symbol(name) or sp.Symbol(name) for name in names]
    _check_unique(keys, "{} is substituted more than once")

    params, covariates = _reusable(params), _reusable(covariates)
    param_entries, covariate_entries = _parameters(params), _names(covariates)
    scope = _build_scope(
        [
            *(Entry(s) for s in symbols.values() if s not in keys),
            *param_entries,
            *covariate_entries,
        ],
        [*values.values(), *_leaves(params), *_leaves(covariates)],
        (key.name for key in keys),
    )
    new_params = [_symbol(entry.key, scope) for entry in param_entries]
    _check_unique(new_params, REPEATED_PARAMETER)
    substitution = Substitution(
        {k: _read_value(v, scope) for k, v in zip(keys, values.values(), strict=True)},
        {p: _range(e.values, scope) for p, e in zip(new_params, param_entries, strict=True)},
        [_symbol(entry.key, scope) for entry in covariate_entries],
    )
    scope.settle()
    return substitution


def read_expression(
    value: object,
    symbols: Mapping[str, sp.Symbol],
    *,
    allow_infinity: bool = False,
    allow_new_symbols: bool = True,
) -> sp.Expr:
    """Text, a number or a SymPy expression, in which each name of `symbols` is that symbol.

    `allow_infinity` admits the texts "inf" and "-inf", for a limit.
    """
    scope = Scope(symbols.values())
    expression = _read_value(value, scope, allow_infinity)
    scope.settle()
    new_names = sorted(map(str, expression.free_symbols - set(symbols.values())))
    if new_names and not allow_new_symbols:
        raise ModelError(f"{new_names[0]} in {value} is not one of: {', '.join(symbols)}")
    return expression


def read_expressions(values: Iterable[object], params: Any = None) -> list[sp.Expr]:
    """Several expressions in one scope, in which `params` may declare names."""
    values, params = list(values), _reusable(() if params is None else params)
    scope = _build_scope(_parameters(params), [*values, *_leaves(params)], ())
    expressions = [_read_value(value, scope) for value in values]
    scope.settle()
    return expressions


def _read_value(value: object, scope: Scope, allow_infinity: bool = False) -> sp.Expr:
    if isinstance(value, str):
        # A SymPy symbol may have a name that the grammar lacks, such as w'.
        if (symbol := scope.get_symbol(value)) is not None:
            return symbol
        parser = _parser(value, scope)
        return parser.limit() if allow_infinity else parser.formula()
    try:
        expression = sp.sympify(value, strict=True)
    except sp.SympifyError:
        expression = None
    if not isinstance(expression, sp.Expr):
        raise ModelError(f"{value!r} is not a number, a SymPy expression or a formula as text")
    free_symbols = (s for s in expression.free_symbols if isinstance(s, sp.Symbol))
    return expression.xreplace({s: scope.symbols_by_name.get(s.name, s) for s in free_symbols})


def _find_symbols(leaves: Iterable[object]) -> set[sp.Symbol]:
    return {s for leaf in leaves if isinstance(leaf, sp.Basic) for s in leaf.atoms(sp.Symbol)}


def _build_scope(entries: list[Entry], leaves: list[Any], constants: Iterable[str]) -> Scope:
    """A name is the declared SymPy symbol, else one that occurs in `leaves`, else a new one."""
    declared = [entry.key for entry in entries if isinstance(entry.key, sp.Symbol)]
    names = [entry.key for entry in entries if isinstance(entry.key, str)]
    new_symbols = map(sp.Symbol, [*names, *constants])
    return Scope([*declared, *sp.ordered(_find_symbols(leaves)), *new_symbols])


def _check_unique(symbols: list[Any], message: str) -> None:
    for symbol, count in Counter(s for s in symbols if isinstance(s, sp.Symbol)).items():
        if count > 1:
            raise ModelError(message.format(symbol))


def read_interval(text: str, symbols: Iterable[sp.Symbol] = ()) -> Values:
    """An interval such as `(0, T]`; a name in `symbols` stands for that one."""
    scope = Scope(symbols)
    values = _parser(text, scope).values()
    scope.settle()
    if values.members or values.whole:
        raise ModelError(f"{text} is not an interval, such as [0, 10] or [1, inf)")
    return values


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | sp.Basic)


def _reusable(value: Any) -> Any:
    return tuple(value) if isinstance(value, Iterator) else value


def _listed(value: Any) -> list[Any]:
    return list(value) if _is_collection(value) or isinstance(value, sp.Tuple) else [value]


def _leaves(value: Any) -> list[Any]:
    return [*value, *value.values()] if isinstance(value, Mapping) else _listed(value)


def _symbol(key: Any, scope: Scope) -> Any:
    return scope.get_symbol(key) if isinstance(key, str) else key


def _parser(text: str, scope: Scope) -> Parser:
    return Parser(tokenize(text, scope.declared), scope)


def _names(value: Any) -> list[Entry]:
    entries = []
    for item in _listed(value):
        if not isinstance(item, str):
            entries.append(Entry(item))
            continue
        for token in tokenize(item)[:-1]:
            if token.kind == "name":
                entries.append(Entry(token.text))
            elif token.kind not in SEPARATORS:
                raise token.mistake(f"expected a name, not {token.text!r}")
    return entries


class Declared(NamedTuple):
    """The text of one parameter's declaration, from `start` up to the token `end`."""

    start: int
    end: Token


def _parameters(params: Any) -> list[Entry]:
    if isinstance(params, Mapping):
        return [Entry(e.key, values) for key, values in params.items() for e in _names([key])]
    return [
        entry
        for item in _listed(params)
        for entry in (_declarations(item) if isinstance(item, str) else [Entry(item)])
    ]


def _declarations(text: str) -> Iterator[Entry]:
    """`mu sigma`, `alpha in [-1, 1]`, `a > 0, 0 < p < 1`."""
    bare = False  # names without a range come just before, and might be meant to share this one
    for part in split(tokenize(text), SEPARATORS):
        if all(token.kind == "name" for token in part[:-1]):
            yield from (Entry(token.text) for token in part[:-1])
            bare = part[-1].kind == ","
            continue
        sides = split(part, ("in", *RELATIONS))
        if len(sides) == 1:
            wrong = next(token for token in part if token.kind != "name")
            raise wrong.mistake(f"expected a parameter's name, not {wrong.text!r}")
        name = sides[_subject(sides)]
        if len(sides) > 3 or len(name) != 2 or name[0].kind != "name":
            raise name[0].mistake("declare one name at a time: p in [0, 1], s > 0 or 0 < p < 1")
        if bare:
            raise name[0].mistake(
                f"is this range for {name[0].text} alone? "
                "If so, put a semicolon before it; if not, give each parameter its range"
            )
        yield Entry(name[0].text, Declared(part[0].start, part[-1]))


def _subject(sides: list[list[Token]]) -> int:
    """Which side of the comparisons is the parameter."""
    return int(len(sides) > 2 or (sides[0][0].kind != "name" and sides[0][-1].kind != "in"))


def _range(given: Any, scope: Scope) -> Any:
    if isinstance(given, Declared):
        # Cut again, now that the names are known.
        tokens = tokenize(given.end.source, scope.declared)
        tokens = [token for token in tokens if given.start <= token.start <= given.end.start]
        sides = split(tokens, ("in", *RELATIONS))
        values = _bounded(sides, _subject(sides), scope)
    elif isinstance(given, str):
        tokens = tokenize(given, scope.declared)
        sides = split(tokens, RELATIONS)
        if len(sides) == 2 and len(sides[0]) == 1:
            values = _bounded(sides, 0, scope)
        else:
            values = Parser(tokens, scope).values()
    else:
        return given
    if values.whole and not values.is_numeric:
        raise tokens[0].mistake("integers need numbers as ends: state the rest as a constraint")
    try:
        return values.as_set()
    except TypeError, ValueError:
        raise tokens[0].mistake("this is not a range of real numbers") from None


def _bounded(sides: list[list[Token]], subject: int, scope: Scope) -> Values:
    if len(sides) == 2 and sides[0][-1].kind == "in":
        return Parser(sides[1], scope).values()
    ends: dict[str, Any] = {}
    for i, side in enumerate(sides):
        if i != subject:
            sign = sides[min(i, subject)][-1]
            end = "low" if sign.kind.startswith("<") == (i < subject) else "high"
            if sign.kind[0] not in "<>" or end in ends:
                raise sign.mistake("a range has a lower end, an upper end, or one of each")
            ends |= {end: Parser(side, scope).limit(), f"{end}_open": len(sign.kind) == 1}
    return Values(**ends)


def _conditions(text: str, scope: Scope) -> list[Boolean]:
    conditions = []
    for part in split(tokenize(text, scope.declared), SEPARATORS):
        conditions.append(Parser(part, scope).condition())
        if conditions[-1] is sp.false:
            raise part[0].mistake("this condition can never hold")
    return conditions


def _support(text: str, observed: list[Any], scope: Scope) -> Any:
    tokens = tokenize(text, scope.declared)
    compares = any(token.kind in ("in", *RELATIONS) for token in tokens)
    if compares or not (tokens[0].kind in BRACKETS or tokens[0].text.lower() in NAMED):
        return sp.And(*_conditions(text, scope))
    values = Parser(tokens, scope).values()
    if values.is_numeric:
        return values.as_set()
    return sp.And(*(values.holds(s) for s in observed if isinstance(s, sp.Symbol)))
