"""How the pieces of a formula are spelled: in LaTeX, in Markdown's LaTeX, and in plain text."""

import re
import unicodedata
from typing import NamedTuple

from .names import GREEK


class Box(NamedTuple):
    """`width` is an estimate in em for LaTeX, and a count of characters for text."""

    text: str
    width: float
    tall: bool = False

    def __add__(self, other: Box) -> Box:  # type: ignore[override]
        return Box(self.text + other.text, self.width + other.width, self.tall or other.tall)


EMPTY, ONE = Box("", 0), Box("1", 0.5)


def joined(boxes: list[Box], between: Box = EMPTY) -> Box:
    result = boxes[0] if boxes else EMPTY
    for box in boxes[1:]:
        result = result + between + box
    return result


class Latex:
    page = 38.0
    indent = Box(r"\quad {}", 1)
    stacks = True  # fractions, roots and exponents group by themselves
    SIGNS = {  # noqa: RUF012
        "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "∈": r"\in", "−": "-", "·": r"\cdot", "|": r"\mid",
        "≈": r"\approx", "∼": r"\sim", "×": r"\times", "→": r"\to",
    }  # fmt: skip
    MARKS = {  # noqa: RUF012
        "∞": r"\infty ", "∫": r"\int ", "∂": r"\partial ", "ℤ": r"\mathbb{Z}", "−": "-",
        "…": r"\ldots ", "𝟙": r"\mathbf{1}", ", ": ", ", "; ": "; ", "⊤": r"\top ",
        "′": "'", "″": "''",
    }  # fmt: skip
    BRACKETS = {  # noqa: RUF012
        "(": ("(", ")"), "[": ("[", "]"), "{": ((
            r"\lbrace "
        ), r"\rbrace "), "|": (r"\lvert ", r"\rvert "),
        "⌊": (r"\lfloor ", r"\rfloor "), "⌈": (r"\lceil ", r"\rceil "),
    }  # fmt: skip
    ESCAPES = {  # noqa: RUF012
        **{c: "\\" + c for c in "%$#&_{}"}, "\\": (
            r"\backslash "
        ), "^": r"\wedge ", "~": r"\sim ", " ": r"\ ",
        "'": r"{}^{\prime}", "-": r"\textrm{-}", '"': r"\textrm{''}",
    }  # fmt: skip
    NEWLINE = r" \\ "

    def mark(self, text: str) -> Box:
        return Box(self.MARKS.get(text, text), 0.52 * len(text) + 0.25 * (text in "−∞"))

    def sign(self, sign: str) -> Box:
        return Box(f" {self.SIGNS.get(sign, sign)} ", 0.8 if sign == "·" else 1.3)

    def word(self, text: str) -> Box:
        return Box(rf"\text{{{text}}}", 0.5 * len(text))

    def name(self, stem: str) -> Box:
        if stem in GREEK:
            return Box(f"\\{stem} ", 0.65)
        stem = stem.lstrip("\0")
        width = sum(0.85 if c.isupper() or c in "mw" else 0.56 if c.isascii() else 4 for c in stem)
        if (len(stem) == 1 and stem.isascii() and stem.isalnum()) or (
            stem.isascii() and stem.isdigit()
        ):
            return Box(stem, width)
        return Box(rf"\mathrm{{{''.join(map(self._escape, stem))}}}", width + 0.2)

    def _escape(self, character: str) -> str:
        if character in self.ESCAPES:
            return self.ESCAPES[character]
        if character.isascii():
            return (
                character if character.isalnum() else f"{{{character}}}" * character.isprintable()
            )
        for name, letter in GREEK.items():
            if letter == character:
                return f"\\{name} "
        plain = unicodedata.normalize("NFD", character)[0]
        accented = (plain.isascii() and ord(character) < 0x100) or character in "ßøØæÆ"
        return rf"\textrm{{{character if accented else f'U+{ord(character):04X}'}}}"

    def function(self, name: str) -> Box:
        known = name in (
            "log",
            "exp",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
            "min",
            "max",
            "det",
        )
        return Box(f"\\{name} " if known else rf"\operatorname{{{name}}}", 0.52 * len(name) + 0.35)

    def beside(self, left: Box, right: Box, loosely: bool = False) -> Box:
        return left + Box(r"\thinspace " if loosely else " ", 0.17 * loosely) + right

    def brackets(self, inner: Box, kind: str = "(") -> Box:
        left, right = self.BRACKETS[kind]
        if inner.tall:
            return Box(rf"\left{left}{inner.text}\right{right}", inner.width + 1.7, True)
        return Box(f"{left}{inner.text}{right}", inner.width + 0.85)

    def script(self, base: Box, below: Box | None = None, above: Box | None = None) -> Box:
        text = (
            base.text if not base.text.endswith("}") or "^" not in base.text else f"{{{base.text}}}"
        )
        text += (f"_{{{below.text}}}" if below else "") + (f"^{{{above.text}}}" if above else "")
        return Box(
            text, base.width + 0.1 + 0.75 * max(s.width for s in (below, above) if s), base.tall
        )

    def fraction(self, top: Box, bottom: Box) -> Box:
        return Box(
            rf"\frac{{{top.text}}}{{{bottom.text}}}", max(top.width, bottom.width) + 0.3, True
        )

    def root(self, inner: Box) -> Box:
        return Box(rf"\sqrt{{{inner.text}}}", inner.width + 1.05, inner.tall)

    def accent(self, base: Box, kind: str) -> Box:
        wide = {"hat": "widehat", "bar": "overline"}[kind] if base.width > 0.9 else kind
        return Box(rf"\{wide}{{{base.text}}}", base.width, base.tall)

    def over_rows(self, operator: str, index: Box, last: Box, term: Box, first: Box = ONE) -> Box:
        symbol = {"Σ": r"\sum", "∏": r"\prod"}[operator]
        return Box(
            f"{symbol}_{{{index.text}={first.text}}}^{{{last.text}}} {term.text}",
            term.width + 2.7,
            True,
        )

    def binomial(self, top: Box, bottom: Box) -> Box:
        return Box(
            rf"\binom{{{top.text}}}{{{bottom.text}}}", max(top.width, bottom.width) + 1.6, True
        )

    def cases(self, rows: list[tuple[Box, Box]]) -> Box:
        body = self.NEWLINE.join(f"{value.text} & {when.text}" for value, when in rows)
        width = sum(max(box.width for box in column) for column in zip(*rows, strict=True))
        return Box(rf"\begin{{cases}} {body} \end{{cases}}", width + 2.3, True)

    def matrix(self, rows: list[list[Box]]) -> Box:
        body = self.NEWLINE.join(" & ".join(box.text for box in row) for row in rows)
        width = sum(max(box.width for box in column) + 1 for column in zip(*rows, strict=True))
        return Box(rf"\begin{{pmatrix}} {body} \end{{pmatrix}}", width + 1, True)


class MarkdownLatex(Latex):
    """Markdown eats a backslash before punctuation, so none is written.

    Punctuation in a name becomes its full-width twin, which means nothing to Markdown or HTML.
    """

    NEWLINE = r" \cr "
    SIGNS = Latex.SIGNS | {"<": r"\lt", ">": r"\gt"}

    def _escape(self, character: str) -> str:
        if character.isascii() and character.isalnum():
            return character
        if character.isspace() or not character.isprintable():
            return r"\thinspace "
        return rf"\text{{{chr(ord(character) + 0xFEE0) if character.isascii() else character}}}"


class Text:
    page = 92.0
    indent = Box("  ", 2)
    stacks = False
    BELOW = str.maketrans("0123456789+−()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ")
    ABOVE = str.maketrans("0123456789+−()ijknrst⊤", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁱʲᵏⁿʳˢᵗᵀ")

    def mark(self, text: str) -> Box:
        return Box(text, sum(not unicodedata.combining(c) for c in text))

    word = function = mark

    def sign(self, sign: str) -> Box:
        return self.mark(sign if sign == "·" else f" {sign} ")

    def name(self, stem: str) -> Box:
        return self.mark(
            GREEK.get(stem) or "".join(c if c.isprintable() else " " for c in stem.lstrip("\0"))
        )

    def beside(self, left: Box, right: Box, loosely: bool = False) -> Box:
        return left + self.mark(" " * loosely) + right

    def brackets(self, inner: Box, kind: str = "(") -> Box:
        return self.mark(kind) + inner + self.mark(dict(zip("([{|⌊⌈", ")]}|⌋⌉", strict=True))[kind])

    def script(self, base: Box, below: Box | None = None, above: Box | None = None) -> Box:
        for box, table, symbol in ((below, self.BELOW, "_"), (above, self.ABOVE, "^")):
            if box is None:
                continue
            tight = (
                box.text.replace(" ", "").replace(",", "")
                if symbol == "_" or box.text[0] == "("
                else box.text
            )
            if all(ord(c) in table for c in tight):
                base += self.mark(tight.translate(table))
            else:
                base += self.mark(symbol) + (
                    box if re.fullmatch(r"\d+|\w[ᵢⱼ₀-₉]*", box.text) else self.brackets(box)
                )
        return base

    def fraction(self, top: Box, bottom: Box) -> Box:
        return top + self.mark("/") + bottom

    def root(self, inner: Box) -> Box:
        return self.mark("√") + (
            inner if inner.text.isdecimal() or inner.width == 1 else self.brackets(inner)
        )

    def accent(self, base: Box, kind: str) -> Box:
        if kind == "bar" and base.width > 1:
            return self.mark("mean") + self.brackets(base)
        marked = base.text[0] + {"hat": "\u0302", "bar": "\u0304"}[kind]
        return Box(unicodedata.normalize("NFC", marked) + base.text[1:], base.width)

    def over_rows(self, operator: str, index: Box, last: Box, term: Box, first: Box = ONE) -> Box:
        return self.beside(
            self.mark(operator), term, term.text[:2].isascii() and term.text[:2].isalpha()
        )

    def binomial(self, top: Box, bottom: Box) -> Box:
        return self.mark("C") + self.brackets(top + self.mark(", ") + bottom)

    def cases(self, rows: list[tuple[Box, Box]]) -> Box:
        return self.brackets(
            joined([self.beside(*row, True) for row in rows], self.mark("; ")), "{"
        )

    def matrix(self, rows: list[list[Box]]) -> Box:
        lines = [self.brackets(joined(row, self.mark(", ")), "[") for row in rows]
        return self.brackets(joined(lines, self.mark(", ")), "[")


Notation = Latex | Text
