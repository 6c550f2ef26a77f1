"""A table with notes, as terminal text, HTML or LaTeX. Every cell is text, and is escaped."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from .notation import Latex


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        rows = [
            ["".join(c if c.isprintable() else " " for c in cell) for cell in row]
            for row in (self.header, *self.rows)
        ]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            "  ".join(
                ["", row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=False)]
            ).rstrip()
            for row in rows
        ]
        notes = [textwrap.fill(note, 96) for note in self.notes]
        return "\n".join([self.title, "", *lines, *[""] * bool(notes), *notes])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = ["left", *["right"] * len(cells)]
            return (
                "<tr>"
                + "".join(
                    f'<{tag} style="text-align:{s}">{_html(c)}</{tag}>'
                    for c, s in zip(cells, sides, strict=False)
                )
                + "</tr>"
            )

        body = "".join(row(cells, "td") for cells in self.rows)
        notes = "<br>".join(map(_html, self.notes))
        table = f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        return (
            '<div class="tex2jax_ignore '
            f'mathjax_ignore"><p><b>{_html(self.title)}</b></p>{table}<p>{notes}</p></div>'
        )

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        table = [
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n\n".join([_latex(self.title), "\n".join(table), *map(_latex, self.notes)])


def _html(text: str) -> str:
    return html.escape(text).replace("$", "＄")


def _latex(text: str) -> str:
    notation = Latex()

    def escaped(c: str) -> str:
        if c.isascii() and (c.isalnum() or c in " .,:;()=+-/!?'"):
            return c
        return (
            "$"
            + (notation.SIGNS.get(c) or notation.MARKS.get(c) or notation.name("\0" + c).text)
            + "$"
        )

    return "".join(map(escaped, text)).replace("$$", "")


def to_error(value: float, error: float) -> tuple[str, str]:
    """A value and its error, both to the decimal place of the error's fourth digit."""
    if not (math.isfinite(error) and error > 0):
        return f"{value:.7g}", "n/a"
    last = math.floor(math.log10(error)) - 3
    if -9 <= last <= 3:
        return f"{value:.{max(-last, 0)}f}", f"{error:.{max(-last, 0)}f}"
    digits = math.floor(math.log10(abs(value))) - last if value else 0
    return f"{value:.{min(max(digits, 0), 16)}e}", f"{error:.3e}"
