"""Cutting text into tokens, each of which can point at its place."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..errors import ModelError

MAX_LENGTH = 5_000
SHOWN = 36  # characters on either side of a mistake

GREEK = {
    letter: str.title(name) if letter.isupper() else name
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
}
SPELLINGS = {
    **dict.fromkeys(["−", "–"], "-"),
    **dict.fromkeys(["×", "·", "⋅", "∗"], "*"),
    **dict.fromkeys(["&", "&&", "∧"], "and"),
    **dict.fromkeys(["inf", "Inf", "infinity", "∞"], "oo"),
    **{"**": "^", "÷": "/", "==": "=", "≠": "!=", "≤": "<=", "≥": ">=", "∈": "in", "∨": "or"},
    "…": "...",
}
KEYWORDS = ("and", "or", "not", "in", "if", "else", "oo")
RELATIONS = ("<", "<=", ">", ">=", "=", "!=")
BRACKETS = {"(": ")", "[": "]", "{": "}"}

# Both patterns match the output of `_classify_character`, in which every superscript is ² and
# every subscript is ₁.
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<superscript>²+)"
    r"|(?P<name>(?:[^\W\d_²₁][^\W²₁]*₁*)+)"
    r"|(?P<sign>\*\*|[<>=!]=|&&|\.\.\.|[-+*/^!|()\[\]{},;<>=&−–×·⋅∗÷≠≤≥∈∧∨∞√…])"
    r"|(?P<other>\S)"
)
# A Greek letter is a name by itself, and a subscript ends a name: 2πσ, λx and b₁x are products.
_FACTOR = re.compile(r"[Α-ω](?:_[^\W_₁]+|\d+)?₁*|[^Α-ω₁]+₁*")
_LETTER_VARIANTS = "µϐϑϕϖϰϱϵ\N{OHM SIGN}\N{PLANCK CONSTANT}"  # the last is the italic h
_FONT_VARIANTS = ("MATHEMATICAL ITALIC", "FULLWIDTH")
# Unicode derives these superscripts from phonetic letters that resemble the Greek ones.
_PHONETIC_TO_GREEK = str.maketrans("ɑɛɩɸ", "αειφ")


class Token(NamedTuple):
    kind: str  # "number", "name", "superscript", "end", or a sign or keyword as usually spelled
    text: str
    start: int
    source: str

    @property
    def spaced(self) -> bool:
        return self.source[self.start - 1 : self.start].isspace()

    def mistake(self, message: str) -> ModelError:
        """The message, above the text with a mark under this token."""
        first, last = max(self.start - SHOWN, 0), self.start + SHOWN
        line = "".join(c if c.isprintable() else " " for c in self.source[first:last])
        lead, tail = "..." * (first > 0), "..." * (last < len(self.source))
        mark = " " * (len(lead) + self.start - first) + "^" * min(len(self.text) or 1, SHOWN)
        return ModelError(f"{message}\n  {lead}{line}{tail}\n  {mark}")


def _classify_character(character: str) -> str:
    """² for a superscript, ₁ for a subscript, ? if it is invalid, else the plain character.

    Only variants with the same meaning are folded: NFKC would also read ℓ as l and Ⅱ as II.
    """
    if character.isascii():
        return character
    tag = unicodedata.decomposition(character).partition(" ")[0]
    plain, name = unicodedata.normalize("NFKC", character), unicodedata.name(character, "")
    if tag == "<super>":
        return "²" if len(plain) == 1 else "?"
    if tag == "<sub>":
        return "₁" if plain.isalnum() else "?"
    if not (character.isalpha() or character.isdecimal()) or name.startswith("MODIFIER LETTER"):
        return "?" if character.isalnum() else character
    is_variant = character in _LETTER_VARIANTS or name.startswith(_FONT_VARIANTS)
    return plain if is_variant and character.isalpha() else character


def _classify_text(text: str) -> str:
    return text if text.isascii() else "".join(map(_classify_character, text))


def canonical(name: str) -> str:
    """One spelling for λ and lambda, for x₁ and x1, and for xₘ and x_m."""

    def spell_character(character: str, kind: str) -> str:
        if kind == "₁":
            return unicodedata.normalize("NFKC", character)
        return character if kind in "²?" else kind

    kinds = _classify_text(name)
    name = "".join(map(spell_character, name, kinds, strict=True))
    # Without the underscore, pᵢ would be pi.
    for start, end in reversed([run.span() for run in re.finditer("(?<![_₁])₁+", kinds)]):
        if not name[start:end].isdigit():
            name = f"{name[:start]}_{name[start:]}"
    match = re.fullmatch(r"(.)(_.+|\d*)", name)
    return GREEK.get(match[1], match[1]) + match[2] if match else name


def tokenize(text: str, names: Collection[str] | None = None) -> list[Token]:
    """Words are kept whole if they are among `names`, or if there are no names to go by."""
    if len(text) > MAX_LENGTH:
        raise ModelError(f"the text has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
    return [*_tokens(text, names), Token("end", "", len(text.rstrip()), text)]


def tokenize_superscript(superscript: Token, names: Collection[str]) -> list[Token]:
    """The exponent that `superscript` spells. Outside `names`, each letter is a factor."""
    text = "".join(unicodedata.normalize("NFKC", character) for character in superscript.text)
    text = text.translate(_PHONETIC_TO_GREEK)
    tokens = []
    for match in re.finditer(r"[0-9]+|[^\W\d]+|.", text):
        word = match[0]
        for part in re.finditer("." if word.isalpha() and word not in names else ".+", word):
            kind = "number" if word.isdigit() else "name" if word.isalpha() else word
            start = superscript.start + match.start() + part.start()
            tokens.append(Token(SPELLINGS.get(kind, kind), part[0], start, superscript.source))
    return [*tokens, Token("end", "", superscript.start + len(text), superscript.source)]


def _tokens(text: str, names: Collection[str] | None) -> Iterator[Token]:
    kinds = _classify_text(text)
    for match in _TOKEN.finditer(kinds):
        word = text[match.start() : match.end()]
        usual = SPELLINGS.get(word, word)
        token = Token(str(match.lastgroup), word, match.start(), text)
        if token.kind == "other":
            latex = ": write the formula without LaTeX" * (word in "\\$")
            raise token.mistake(f"{word!r} has no meaning in a formula{latex}")
        if token.kind == "sign" or usual in KEYWORDS:
            yield token._replace(kind=usual)
        elif token.kind == "name" and names is not None and canonical(word) not in names:
            for factor in _FACTOR.finditer(kinds, *match.span()):
                yield Token("name", text[factor.start() : factor.end()], factor.start(), text)
        else:
            yield token


def split(tokens: list[Token], kinds: Collection[str]) -> list[list[Token]]:
    """Cut at the signs that are outside all brackets. Each part ends in the sign that cut it."""
    parts: list[list[Token]] = [[]]
    depth = 0
    for token in tokens[:-1]:
        depth += (token.kind in BRACKETS) - (token.kind in BRACKETS.values())
        parts[-1].append(token)
        if not depth and token.kind in kinds:
            parts.append([])
    parts[-1].append(tokens[-1])
    return parts
