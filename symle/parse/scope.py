"""What the names in a model's texts stand for."""

from collections.abc import Iterable

import sympy as sp

from .arithmetic import FUNCTIONS
from .tokens import GREEK, Token, canonical

NUMBERS = {"e": sp.E, "pi": sp.pi}


class Scope:
    """The declared symbols, and the constants met so far."""

    def __init__(self, declared: Iterable[sp.Symbol]) -> None:
        self.declared: dict[str, sp.Symbol] = {}
        self.symbols_by_name: dict[str, sp.Symbol] = {}
        for symbol in declared:
            self.declared.setdefault(canonical(symbol.name), symbol)
            self.symbols_by_name.setdefault(symbol.name, symbol)
        self.constants: dict[str, sp.Symbol] = {}
        self._called: list[Token] = []
        self._multiplied: list[Token] = []

    def get_symbol(self, name: str) -> sp.Symbol | None:
        """The declared symbol that `name` spells."""
        return self.declared.get(canonical(name))

    def value(self, token: Token, before_bracket: bool) -> sp.Expr:
        name = canonical(token.text)
        if name in self.declared:
            return self.declared[name]
        if before_bracket and name != "pi":
            self._multiplied.append(token)
        if name in NUMBERS:
            return NUMBERS[name]
        if name.endswith("_"):
            raise token.mistake("write a subscript without brackets, as in x_1")
        if name in FUNCTIONS and len(name) > 1 and name not in GREEK.values():
            raise token.mistake(f"{name} needs its argument in brackets: {name}(...)")
        if pieces := self._pieces(name):
            raise token.mistake(
                f"{token.text} is ambiguous: write {'*'.join(pieces)} for a product, "
                "or give the constant another name"
            )
        symbol = self.constants.get(name, sp.Symbol(token.text))
        return symbol if before_bracket else self.constants.setdefault(name, symbol)

    def called(self, token: Token) -> None:
        """Note a function of one argument, which could also be read as a product."""
        self._called.append(token)

    def settle(self) -> None:
        """Refuse what has turned out ambiguous, now that every name has been seen."""
        for token in self._called:
            if (name := canonical(token.text)) in self.declared | self.constants:
                others = [n for n, f in FUNCTIONS.items() if f is FUNCTIONS[name] and n != name]
                function = f"{others[0]}(...)" if others else "another name for the symbol"
                raise token.mistake(
                    f"{name} is both a symbol and a function here: write {name}*(...) for a "
                    f"product, or use {function} to mean the function"
                )
        for token in self._multiplied:
            if canonical(token.text) not in self.constants:
                raise token.mistake(
                    f"there is no function {token.text}: for a product, write {token.text}*(...)"
                )

    def _pieces(self, name: str) -> list[str]:
        """The declared names that run together in `name`, as a and x do in ax."""
        if name in GREEK.values() or len(name) > 40:
            return []
        words = [*self.declared, *self.constants, *NUMBERS, "exp", "log", "ln", "sqrt"]
        ways: dict[int, list[str]] = {0: []}
        for start in range(len(name)):
            for word in words if start in ways else ():
                if word != name and name.startswith(word, start):
                    ways.setdefault(start + len(word), [*ways[start], word])
        pieces = ways.get(len(name), [])
        return pieces if any(piece in self.declared for piece in pieces) else []
