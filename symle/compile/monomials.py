"""Planning products of rows so that they share their parts.

The Hessian's monomials are mostly products of two of the score's, and each is then one dot product.
"""

import math
from collections import Counter
from collections.abc import Iterable

from .graph import Node

Factor = tuple[Node, bool]  # a node, and whether it divides
Monomial = tuple[Factor, ...]
MAX_WANTED = 400


def monomial(node: Node) -> Monomial:
    """Data come last, so that h·z₁ is shared by h·z₁·z₂ and h·z₁·z₃."""
    factors = [(base, power < 0) for base, power in node.factors() for _ in range(abs(power))]
    return tuple(sorted(factors, key=lambda factor: (not factor[0].params, factor[0].rank)))


class Monomials:
    def __init__(self, wanted: Iterable[Monomial] = ()) -> None:
        self._wanted = dict.fromkeys(list(wanted)[:MAX_WANTED])
        self.made: dict[Monomial, str] = {}

    def halves(self, whole: Monomial) -> tuple[Monomial, Monomial]:
        options = [(whole[:-1], whole[-1:])]
        counts = Counter(whole)
        for part in self._list_known_parts(counts) if len(whole) > 2 else ():
            if 1 < len(part) < len(whole):
                options.append((part, tuple((counts - Counter(part)).elements())))
        return min(options, key=lambda pair: self._cost(pair[0]) + self._cost(pair[1]))

    def _list_known_parts(self, counts: Counter[Factor]) -> list[Monomial]:
        """The made or wanted monomials that divide this one, by whichever search is shorter."""
        if math.prod(count + 1 for count in counts.values()) > len(self.made) + len(self._wanted):
            known, distinct = (*self.made, *self._wanted), frozenset(counts)
            return [part for part in known if distinct.issuperset(part) and Counter(part) <= counts]
        parts: list[Monomial] = [()]
        for factor, count in counts.items():
            parts = [part + (factor,) * k for part in parts for k in range(count + 1)]
        return [part for part in parts if part in self.made or part in self._wanted]

    def _cost(self, part: Monomial) -> float:
        """Multiplications still to do. One that is wanted elsewhere is likely to be shared."""
        if len(part) == 1 or part in self.made:
            return 0.0
        return 0.6 + len(part) / 100 if part in self._wanted else len(part) - 1.0
