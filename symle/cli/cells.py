"""Numbers as they are written in cells, and the decimal separator of a column."""

import math
import re
from collections.abc import Iterable

type Cell = str | float  # a workbook stores floats, which need no parsing

MISSING_LABELS = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".", "?"}
# "none", "-" and "*" are also ordinary group labels, so they are missing only as numbers.
MISSING_NUMBERS = {label.lower() for label in MISSING_LABELS} | {"none", "-", "*"}
OTHER_SEPARATOR = {".": ",", ",": "."}

_KEYWORDS = {"true": 1.0, "false": 0.0, "∞": math.inf, "-∞": -math.inf}
_KEYWORDS |= dict.fromkeys(MISSING_NUMBERS, math.nan)
_TO_ASCII = str.maketrans("−–－＋．，’\u00a0\u2007\u2009\u202f", "---+.,'    ")
# 1.234 is either a decimal or a grouped integer.
_AMBIGUOUS = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")
_GROUPED = {
    separator: re.compile(
        rf"[-+]?[1-9]\d{{0,2}}([{other} '])\d{{3}}(\1\d{{3}})*([{separator}]\d*)?"
    )
    for separator, other in OTHER_SEPARATOR.items()
}


def parse_number(cell: Cell, separator: str) -> float | None:
    """NaN for a missing value; None if `cell` is not a number with this decimal `separator`."""
    if not isinstance(cell, str):
        return cell
    if OTHER_SEPARATOR[separator] not in cell and "_" not in cell:
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            pass
    text = cell.strip().translate(_TO_ASCII).lower()
    if grouped := _GROUPED[separator].fullmatch(text):
        text = text.replace(grouped[1], "")
    return (
        _KEYWORDS.get(text) if text == cell or text in _KEYWORDS else parse_number(text, separator)
    )


def is_number(cell: str) -> bool:
    values = (parse_number(cell, separator) for separator in OTHER_SEPARATOR)
    return any(value is not None and not math.isnan(value) for value in values)


def is_number_or_missing(cell: str) -> bool:
    return cell.lower() in MISSING_NUMBERS or is_number(cell)


def is_integer(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.strip().lstrip("+-−").isdecimal()


def is_ambiguous(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(_AMBIGUOUS.fullmatch(cell))


def find_decimal_separator(cells: Iterable[Cell]) -> str | None:
    """The separator of the first cell that is a number with only one of the two."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell) and not is_ambiguous(cell):
            valid = [s for s in OTHER_SEPARATOR if parse_number(cell, s) is not None]
            if len(valid) == 1:
                return valid[0]
    return None
