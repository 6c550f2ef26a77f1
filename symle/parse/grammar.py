"""The grammar of formulas, conditions and sets, by recursive descent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from ..errors import ModelError
from . import arithmetic
from .arithmetic import FUNCTIONS, Refused
from .scope import Scope
from .sets import NAMED, Values
from .tokens import BRACKETS, RELATIONS, Token, canonical, tokenize_superscript

MAX_NESTING = 30
MAX_MEMBERS = 200

COMPARE = dict(zip(RELATIONS, (sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.Eq, sp.Ne), strict=True))
OPERANDS = ("number", "name", "√", *BRACKETS)
INFINITE = (sp.oo, -sp.oo)
# What SymPy raises when it can't make sense of an operation.
MEANINGLESS = (TypeError, ValueError, ArithmeticError, NotImplementedError, RecursionError)


class Parser:
    """Reads `tokens` up to the last one, which only marks the end."""

    def __init__(self, tokens: list[Token], scope: Scope) -> None:
        self._tokens = [*tokens[:-1], tokens[-1]._replace(kind="end")]
        self._scope, self._at, self._depth = scope, 0, 0
        self._in_bars = False  # so the next bar after an operand closes
        self._loose_bar = False  # a closing bar could have been an opening one

    def formula(self) -> sp.Expr:
        return self._whole(lambda: self._number(self._choice))

    def limit(self) -> sp.Expr:
        """A formula, or an infinity."""
        return self._whole(self._end)

    def condition(self) -> Boolean:
        return self._whole(lambda: self._truth(self._either))

    def values(self) -> Values:
        return self._whole(self._set)

    def _whole(self, rule: Callable[[], Any]) -> Any:
        result = rule()
        if self._next.kind != "end":
            raise self._unexpected("an operator")
        return result

    @property
    def _next(self) -> Token:
        return self._tokens[self._at]

    def _take(self, *kinds: str) -> Token | None:
        if self._next.kind not in kinds:
            return None
        self._at += 1
        return self._tokens[self._at - 1]

    def _unexpected(self, wanted: str) -> ModelError:
        token = self._next
        if not token.text:
            return token.mistake(f"{wanted} is missing at the end")
        between_digits = token.kind == "," and self._tokens[self._at - 1].kind == "number"
        hint = " (decimals take a point)" * between_digits
        return token.mistake(f"expected {wanted}, not {token.text!r}{hint}")

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self._next.mistake(f"this is nested more than {MAX_NESTING} deep, the limit")
        yield
        self._depth -= 1

    def _build(self, token: Token, operation: Callable[..., Any], *args: Any) -> Any:
        try:
            result = operation(*args)
            return arithmetic.checked(result) if isinstance(result, sp.Expr) else result
        except Refused as refusal:
            raise token.mistake(str(refusal)) from None
        except MEANINGLESS:
            raise token.mistake("this has no value among the real numbers") from None

    def _number(self, rule: Callable[[], Any]) -> sp.Expr:
        token = self._next
        return self._as_number(rule(), token)

    def _as_number(self, value: Any, token: Token) -> sp.Expr:
        if not isinstance(value, sp.Expr):
            raise token.mistake(
                "this is a condition or an equation, where a formula is needed: "
                "give only the formula, or write (a if condition else b)"
            )
        if value in INFINITE:
            raise token.mistake("infinity can only be the end of a range")
        return value

    def _end(self) -> sp.Expr:
        token, value = self._next, self._sum()
        return value if value in INFINITE else self._as_number(value, token)

    def _truth(self, rule: Callable[[], Any]) -> Boolean:
        token = self._next
        return self._as_truth(rule(), token)

    def _as_truth(self, value: Any, token: Token) -> Boolean:
        if isinstance(value, sp.Expr):
            raise token.mistake("expected a condition here, such as x > 0")
        return value

    def _choice(self) -> Any:
        first, value = self._next, self._either()
        if not (token := self._take("if")):
            return value
        value, condition = self._as_number(value, first), self._truth(self._either)
        if not self._take("else"):
            raise self._unexpected("'else'")
        with self._nested():
            other = self._number(self._choice)
        rest = other.args if isinstance(other, sp.Piecewise) else [(other, True)]
        return self._build(token, sp.Piecewise, (value, by_floor(condition)), *rest)

    def _either(self) -> Any:
        return self._joined("or", sp.Or, lambda: self._joined("and", sp.And, self._negation))

    def _joined(self, word: str, operation: type, rule: Callable[[], Any]) -> Any:
        first, value = self._next, rule()
        if self._next.kind != word:
            return value
        parts = [self._as_truth(value, first)]
        while self._take(word):
            parts.append(self._truth(rule))
        return self._build(first, operation, *parts)

    def _negation(self) -> Any:
        if not self._take("not"):
            return self._comparison()
        with self._nested():
            return sp.Not(self._truth(self._negation))

    def _comparison(self) -> Any:
        first, left = self._next, self._sum()
        if token := self._take("in"):
            if self._as_number(left, first).is_number:
                raise first.mistake("expected a symbol before 'in'")
            return self._build(token, self._set().holds, left)
        parts = []
        while token := self._take(*RELATIONS):
            left, right = left if left in INFINITE else self._as_number(left, first), self._end()
            parts.append(self._build(token, _compare, token.kind, left, right))
            left = right
        return self._build(first, sp.And, *parts) if parts else left

    def _set(self) -> Values:
        if self._next.text.lower() in NAMED and (name := self._take("name")):
            return NAMED[name.text.lower()]
        if not (opening := self._take(*BRACKETS)):
            raise self._unexpected(f"a set ([0, 1], (0, inf), {{1, 2}}, {', '.join(NAMED)})")
        if opening.kind == "{":
            return self._members(opening)
        low = self._end()
        if not self._take(","):
            raise self._unexpected("a comma")
        high = self._end()
        if not (closing := self._take(")", "]")):
            raise self._unexpected("a closing bracket")
        values = Values(low, high, opening.kind == "(", closing.kind == ")")
        if self._build(opening, values.as_set) is sp.EmptySet:
            raise opening.mistake("this range is empty")
        return values

    def _members(self, opening: Token) -> Values:
        members, dots = [self._number(self._sum)], None
        while self._take(",") and not (dots := self._take("...")):
            if len(members) == MAX_MEMBERS:
                raise self._next.mistake(f"a set may list at most {MAX_MEMBERS} values")
            members.append(self._number(self._sum))
        values = Values(members=tuple(members))
        if dots:
            low, high = members[0], self._end() if self._take(",") else sp.oo
            steady = all(member == low + i for i, member in enumerate(members))
            ends = (end for end in (low, high) if end.is_number and end is not sp.oo)
            if not (steady and all(end.is_Integer for end in ends)) or (high - low).is_negative:
                raise dots.mistake("the dots stand for rising whole numbers, as in {0, 1, ..., N}")
            values = Values(low, high, whole=True)
        self._close(opening)
        return values

    def _sum(self) -> Any:
        first, value = self._next, self._product()
        if self._next.kind not in ("+", "-"):
            return value
        terms = [self._as_number(value, first)]
        while sign := self._take("+", "-"):
            term = self._number(self._product)
            terms.append(term if sign.kind == "+" else -term)
        return self._build(first, arithmetic.combine, sp.Add, terms)

    @property
    def _adjacent(self) -> bool:
        """Whether an operand follows, with no operator before it."""
        return self._next.kind in OPERANDS or (self._next.kind == "|" and not self._in_bars)

    def _product(self) -> Any:
        first, negative = self._next, self._signs()
        factors, dividing = [self._power()], False
        while (sign := self._take("*", "/")) or self._adjacent:
            if sign:
                dividing = sign.kind == "/"
                negative ^= self._signs()
            else:
                self._check_adjacent(dividing)
            factor = self._number(self._power)
            factors.append(self._build(sign, pow, factor, -1) if sign and dividing else factor)
        if len(factors) == 1 and (not negative or factors[0] is sp.oo):
            return -sp.oo if negative else factors[0]
        self._as_number(factors[0], first)
        return self._build(first, arithmetic.combine, sp.Mul, factors + [-sp.S.One] * negative)

    def _signs(self) -> bool:
        negative = False
        while sign := self._take("+", "-"):
            negative ^= sign.kind == "-"
        return negative

    def _check_adjacent(self, dividing: bool) -> None:
        token = self._next
        if token.kind == "number":
            raise token.mistake("an operator is missing before this number")
        if dividing:
            raise token.mistake("a/b c is ambiguous: write a/(b*c) or a/b*c")
        if token.kind == "|" and self._loose_bar:
            raise token.mistake("these bars can be paired in two ways: write abs(...)")
        self._loose_bar |= self._tokens[self._at - 1].kind == "|"

    def _power(self) -> Any:
        first, base = self._next, self._atom()
        if token := self._take("!"):
            base = self._build(token, FUNCTIONS["factorial"], self._as_number(base, first))
            if self._next.kind == "!":
                raise self._next.mistake("x!! is ambiguous: write (x!)!, or use gamma functions")
        if token := self._take("superscript"):
            tokens = tokenize_superscript(token, self._scope.declared)
            exponent = Parser(tokens, self._scope).formula()
        elif token := self._take("^"):
            exponent = self._exponent()
        else:
            return base
        if first.kind == "name" and base.is_Symbol and not exponent.is_number:
            declared = base.name in self._scope.declared
            if base.name == ("e" if declared else "E"):
                raise first.mistake(
                    f"{base}^ is ambiguous here: write exp(...), or ({base})^ for the symbol"
                )
        return self._raise(token, self._as_number(base, first), exponent)

    def _exponent(self) -> sp.Expr:
        first, negative = self._next, self._signs()
        with self._nested():
            exponent = self._number(self._power)
        last, after = self._tokens[self._at - 1], self._next
        if last.kind == "!":
            raise last.mistake("a^b! is ambiguous: write a^(b!) or (a^b)!")
        # p^x (1-p) and p^x(1-p) have a customary reading, and e^2x and e^-a x have none.
        closed = last.kind in (*BRACKETS.values(), "|")
        apart = after.spaced or after.kind in BRACKETS or closed
        if self._adjacent and (first.kind in ("+", "-") or not apart):
            raise after.mistake("where the exponent ends is ambiguous: write a^(b*c) or a^b*c")
        return -exponent if negative else exponent

    def _raise(self, token: Token, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        pi = self._scope.declared.get("pi")
        if pi in sp.Mul.make_args(base) and base.as_coeff_Mul()[0] == 2 and not exponent.is_integer:
            raise token.mistake(
                "pi is declared as a symbol, but looks like 3.14... here: give it another name"
            )
        return self._build(token, arithmetic.power, base, exponent)

    def _atom(self) -> Any:
        token = self._take(*OPERANDS, "oo", "|")
        if not token:
            raise self._unexpected("a number, a name or a bracket")
        if token.kind == "oo":
            return sp.oo
        if token.kind == "number":
            if any(
                e + s in token.text for e in self._scope.declared if e in ("e", "E") for s in "+-"
            ):
                raise token.mistake("this is ambiguous, as its letter is also a symbol: add a *")
            return self._build(token, arithmetic.number, token.text)
        if token.kind == "name":
            return self._name(token)
        if token.kind == "√":
            with self._nested():
                value = self._number(self._atom)
            closed = self._tokens[self._at - 1].kind in BRACKETS.values()
            if not closed and (self._adjacent or self._next.kind in ("^", "superscript", "!")):
                raise self._next.mistake("where the root ends is ambiguous: write √(...)")
            return self._raise(token, value, sp.S.Half)
        if token.kind == "|":
            with self._nested():
                outside, self._in_bars = self._in_bars, True
                value, self._in_bars = self._number(self._sum), outside
            self._close(token)
            return self._build(token, sp.Abs, value)
        with self._bracketed(token):
            return self._choice()

    @contextmanager
    def _bracketed(self, opening: Token) -> Iterator[None]:
        outside = self._in_bars, self._loose_bar
        self._in_bars = self._loose_bar = False
        with self._nested():
            yield
        self._in_bars, self._loose_bar = outside
        self._close(opening)

    def _close(self, opening: Token) -> None:
        closing = BRACKETS.get(opening.kind, "|")
        if self._next.kind == "end":
            raise opening.mistake(f"this {opening.text!r} is never closed")
        if not self._take(closing):
            raise self._unexpected(repr(closing))

    def _name(self, token: Token) -> sp.Expr:
        opening, name = self._next, canonical(token.text)
        if opening.kind not in BRACKETS:
            return self._scope.value(token, False)
        function, count = FUNCTIONS.get(name), self._count_arguments()
        # These are also everyday symbols: beta(1 - x) and γ(1 - x) are products.
        letter = name in ("beta", "B", "C") or token.text == "γ"
        if not function or (count == 1 and letter):
            if count > 1:
                raise token.mistake(f"there is no function {token.text} of {count} arguments")
            index = opening.kind == "[" and self._tokens[self._at + 2 :][:1]
            if index and index[0].kind == "]":
                raise opening.mistake("indices are not read from text: write a name such as x_1")
            return self._scope.value(token, True)
        if count not in function.counts:
            wanted = " to ".join(map(str, sorted({function.counts[0], function.counts[-1]})))
            raise token.mistake(f"the number of arguments of {name} must be {wanted}, not {count}")
        if count == 1:
            self._scope.called(token)
        self._at += 1
        with self._bracketed(opening):
            args = [self._number(self._choice)]
            while self._take(","):
                args.append(self._number(self._choice))
        if function is FUNCTIONS["sqrt"]:
            return self._raise(token, args[0], sp.S.Half)
        return self._build(token, function, *args)

    def _count_arguments(self) -> int:
        depth, count = 0, 1
        for token in self._tokens[self._at :]:
            depth += (token.kind in BRACKETS) - (token.kind in BRACKETS.values())
            count += depth == 1 and token.kind == ","
            if not depth:
                break
        return count


def _compare(sign: str, left: sp.Expr, right: sp.Expr) -> Boolean:
    if left.has(sp.Piecewise) or right.has(sp.Piecewise):
        raise Refused("a comparison can't hold an 'if': join conditions with 'and' and 'or'")
    if left in INFINITE or right in INFINITE:
        left, right = (side if side in INFINITE else sp.S.Zero for side in (left, right))
    return COMPARE[sign](left, right)


def by_floor(condition: Boolean) -> Boolean:
    """With "u is an integer" as a comparison, which can be compiled."""
    return condition.replace(sp.Contains, lambda u, _: sp.Eq(sp.floor(u), u))
