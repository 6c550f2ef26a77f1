"""A list of steps as a LaTeX, Markdown or terminal document."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import sympy as sp

from ..solve.steps import Step
from .formulas import Printer
from .lines import Line, equation_lines
from .names import Names
from .notation import Latex, MarkdownLatex, Notation, Text

PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{amsmath,amssymb}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5em}
\allowdisplaybreaks
\raggedright
\pagestyle{empty}
\begin{document}
"""


def _is_disjunction(item: Any) -> bool:
    """Whether it is printed with "or": a list of values is printed as a set."""
    return isinstance(item, sp.Or) and len({a.lhs if a.func is sp.Eq else a for a in item.args}) > 1


def standalone(body: str) -> str:
    return f"{PREAMBLE}{body}\n\\end{{document}}\n"


class Document:
    """`names` makes the same choice of letters afresh, so that every format has the same ones."""

    def __init__(
        self,
        steps: Sequence[Step],
        names: Callable[[], Names],
        params: Sequence[sp.Symbol],
        size: sp.Expr,
        printer: Callable[..., Printer] = Printer,
    ) -> None:
        self._printer = printer
        self._steps, self._names, self._params, self._size = steps, names, params, size

    def latex(self) -> str:
        def block(lines: list[Line]) -> str:
            body = " \\\\\n".join(f"{left.text} &{right.text}" for left, right in lines)
            return f"\\begin{{align*}}\n{body}\n\\end{{align*}}"

        parts = self._parts(
            Latex(),
            r"\subsection*{{{}}}".format,
            "${}$".format,
            block,
            lambda t: t.replace("–", "--").replace("é", r"\'e").replace("%", r"\%"),
        )
        return re.sub(r"\n\n(?=\\begin\{align)", "\n", "\n\n".join(parts)).replace(
            "\\end{align*}\n\nwhere", "\\end{align*}\nwhere"
        )

    def markdown(self) -> str:
        def math(text: str) -> str:
            # With spaces around it, an underscore never starts emphasis.
            return " ".join(text.replace("_", " _ ").split())

        def block(lines: list[Line]) -> str:
            body = r" \cr ".join(f"{left.text} &{right.text}" for left, right in lines)
            aligned = (
                rf"\begin{{aligned}} {body} \end{{aligned}}"
                if len(lines) > 1
                else lines[0][0].text + lines[0][1].text
            )
            # A leading minus sign would start a list.
            return f"$$\n{'{}' * aligned.lstrip().startswith('-')}{math(aligned)}\n$$"

        return (
            "\n\n".join(
                self._parts(MarkdownLatex(), "### {}".format, lambda t: f"${math(t)}$", block, str)
            )
            + "\n"
        )

    def text(self) -> str:
        def block(lines: list[Line]) -> str:
            margin = max(left.width for left, _ in lines)
            return "\n".join(
                f"    {' ' * int(margin - left.width)}{left.text}{right.text}"
                for left, right in lines
            )

        unbroken = self._parts(Text(), "\n{}".format, lambda t: t.replace(" ", "\xa0"), block, str)
        wrapped = (
            part
            if part[0] in "\n "
            else textwrap.fill(
                part,
                96,
                initial_indent="  ",
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
            for part in unbroken
        )
        return "\n".join(wrapped).replace("\xa0", " ").lstrip("\n")

    def _parts(
        self,
        notation: Notation,
        heading: Callable[[str], str],
        inline: Callable[[str], str],
        block: Callable[[list[Line]], str],
        prose: Callable[[str], str],
    ) -> Iterator[str]:
        printer = self._printer(notation, self._names(), self._params, self._size)

        def phrase(item: Any) -> str:
            if not isinstance(item, list):
                return inline(printer(item).text.strip())
            # "a and b or c" would have two readings.
            *first, last = (
                f"({phrase(part)})" if len(item) > 1 and _is_disjunction(part) else phrase(part)
                for part in item
            )
            return f"{', '.join(first)} and {last}" if first else last

        for stage, steps in groupby(self._steps, lambda step: step.stage):
            yield heading(prose(stage.value))
            paragraph: list[str] = []
            for step in steps:
                items = [
                    i for item in step.inline for i in (item if isinstance(item, list) else [item])
                ]
                # Too long for a line of text: give its parts names, defined below.
                named = [
                    equation_lines(printer, _chain(i))[1]
                    for i in items
                    if printer(i).width > notation.page
                ]
                paragraph.append(prose(step.text).format(*map(phrase, step.inline)))
                laid = [equation_lines(printer, chain) for chain in step.equations]
                lines = [line for equation, _ in laid for line in equation]
                definitions = [line for part in [*named, *(d for _, d in laid)] for line in part]
                if lines or definitions:
                    yield " ".join(paragraph) + " Here" * (not lines)
                    paragraph = []
                    yield block(lines or definitions)
                    if lines and definitions:
                        yield from ("where", block(definitions))
            if paragraph:
                yield " ".join(paragraph)


def _chain(item: Any) -> tuple[Any, ...]:
    """An inline formula as one unbreakable term."""
    return (
        sp.Tuple(*(part for part in item if not isinstance(part, str)))
        if isinstance(item, tuple)
        else sp.Tuple(item),
    )
