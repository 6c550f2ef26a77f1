"""Dicts in which a symbol's name works wherever the symbol does."""

from typing import Any


class BySymbol(dict[Any, Any]):
    __slots__ = ()

    def __missing__(self, key: Any) -> Any:
        for symbol, value in self.items():
            if str(symbol) == str(key):
                return value
        raise KeyError(f"{key} is not one of: {', '.join(map(str, self))}")

    def __contains__(self, key: object) -> bool:
        return any(str(symbol) == str(key) for symbol in self)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default
