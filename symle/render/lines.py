"""Fitting an equation to the page: breaking it between terms, and naming what is still too long."""

from collections import Counter
from typing import Any

import sympy as sp

from ..algebra.nodes import Total
from ..solve.steps import Notation
from .formulas import Printer
from .notation import EMPTY, Box, joined

Line = tuple[Box, Box]  # what is left of the point where lines align, and what is right of it
MAX_NAMES = 60


def equation_lines(printer: Printer, chain: tuple[Any, ...]) -> tuple[list[Line], list[Line]]:
    """The lines of an equation, and those that define any names new to it."""
    earlier = set(printer.abbreviations)
    lines = _broken(
        printer,
        joined(printer.pieces(chain[0])) if _has_short_head(printer, chain) else None,
        chain,
    )
    definitions: list[Line] = []
    while fresh := [expr for expr in printer.abbreviations if expr not in earlier]:
        earlier.add(fresh[0])
        letter = printer.abbreviation(fresh[0])
        name = printer.abbreviations.pop(fresh[0])
        definitions += _broken(printer, letter, (None, "=", fresh[0]))
        printer.abbreviations[fresh[0]] = name
    return lines, definitions


def _has_short_head(printer: Printer, chain: tuple[Any, ...]) -> bool:
    return len(chain) > 1 and printer(chain[0]).width < printer.n.page / 3


def _broken(printer: Printer, head: Box | None, chain: tuple[Any, ...]) -> list[Line]:
    items = chain if head is None else chain[1:]
    # Lines of one block share their left column, so leave room for the widest head.
    room = printer.n.page - max(head.width if head else 0, printer.n.page / 8)
    for item in (item for item in items if isinstance(item, sp.Basic | sp.MatrixBase)):
        for term in item.args if isinstance(item, sp.Add) else [item]:
            while printer(term).width > 0.92 * room and _abbreviate(printer, term):
                pass
    pieces, sign = [], EMPTY
    for item in items:
        if isinstance(item, str):
            sign = printer(item)
        else:
            first, *rest = printer.pieces(item)
            pieces += [sign + first, *rest]
    lines: list[Line] = [(head or EMPTY, pieces[0])]
    for piece in pieces[1:]:
        if lines[-1][1].width + piece.width <= room or piece.width < printer.n.page / 18:
            lines[-1] = lines[-1][0], lines[-1][1] + piece
        else:
            lines.append((EMPTY, printer.n.indent + piece))
    return lines


def _abbreviate(printer: Printer, term: Any) -> bool:
    """Name the part that saves most: a sum if there is one, as those can be broken in turn."""
    counts: Counter[sp.Basic] = Counter()
    stack = list(term) if isinstance(term, sp.MatrixBase) else list(term.args)
    while stack:
        part = stack.pop()
        if part not in printer.abbreviations:
            stack += part.args
            if (
                isinstance(part, sp.Expr)
                and part.args
                and not isinstance(part, Notation)
                and printer.can_abbreviate(part)
            ):
                counts[part] += 1
    widths = {part: printer(part).width for part in counts}
    worth = [part for part in sp.ordered(counts) if widths[part] > printer.n.page / 9]
    if not worth or len(printer.abbreviations) >= MAX_NAMES:
        return False
    page = printer.n.page

    def saving(part: sp.Basic) -> float:
        fits = widths[part] < 0.8 * page or not any(
            part.has(p) for p in worth if p is not part and isinstance(p, sp.Add | Total)
        )
        return (
            counts[part] ** 1.5
            * widths[part]
            * (1 if isinstance(part, sp.Add | Total) else 0.3)
            * (1 if fits else 0.1)
        )

    best = max(worth, key=saving)
    printer.abbreviations[best] = printer.names.own("A", best)
    return True
