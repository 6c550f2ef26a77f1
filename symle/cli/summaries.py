"""Finding rows that are not observations: totals, means and rows that are commented out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .cells import Cell
from .layout import COMMENT

type Column = NDArray[np.float64]

MIN_SUMMED_ROW_COUNT = 5  # below this, a value often equals the sum above it by chance
MAX_COMPARED_ROW_COUNT = 20  # for one label
# The words for each statistic, and the evidence of a cell that is only that word. The last words
# are also names and abbreviations.
STATISTICS: list[tuple[str, Callable[[Column], float], int]] = [
    (r"(?:grand |sub-?)?total(?:s|e|es)?|sum(?:me?e|a)?|(?:ins)?gesamt|итого|合計|合计", np.sum, 2),
    (r"mean|average|avg|mittelwert|moyenne|promedio", np.mean, 1),
    (r"median", np.median, 1),
    (r"std|std?\.? ?dev|standard deviation", partial(np.std, ddof=1), 1),
    (r"s\.?d", partial(np.std, ddof=1), 0),
    (r"min|minimum", np.min, 0),
    (r"max|maximum", np.max, 0),
    (r"n|count", len, 0),
]
STATISTIC_WORD = re.compile(rf"\b(?:{'|'.join(f'({s[0]})' for s in STATISTICS)})\b", re.IGNORECASE)


class SummaryDetector:
    """Collects the cells that name a statistic, and compares their rows with the data."""

    def __init__(self) -> None:
        self._rows_by_label: defaultdict[str, list[int]] = defaultdict(list)
        self._comment_rows: dict[int, str] = {}

    def scan_cells(self, cells: Sequence[Cell], first_row: int, is_first_column: bool) -> None:
        text = "".join(map(str, cells))
        if is_first_column and "#" in text:
            rows = enumerate(map(str, cells), first_row)
            self._comment_rows |= {row: cell for row, cell in rows if COMMENT.match(cell)}
        if text.isascii() and text.lower() == text.upper():  # no letters
            return
        if labels := {cell for cell in set(cells) if STATISTIC_WORD.search(str(cell))}:
            for row, cell in enumerate(cells, first_row):
                if cell in labels:
                    self._rows_by_label[str(cell).strip()].append(row)

    def find_summary_rows(self, columns: Sequence[Column]) -> Iterator[tuple[int, str]]:
        """Each row's index, with the reason to reject it."""
        row_count = len(columns[0])
        if len(self._comment_rows) < row_count:  # otherwise they are identifiers, such as #12
            for row, cell in self._comment_rows.items():
                yield row, f"{cell[:40]!r} looks like a comment"
        is_labelled = np.zeros(row_count, bool)
        is_labelled[[*rows for rows in self._rows_by_label.values()]] = True
        is_observation = ~is_labelled & ~np.logical_or.reduce([np.isnan(c) for c in columns])
        observations = np.flatnonzero(is_observation)
        if not len(observations):
            return
        for label, rows in self._rows_by_label.items():
            match = STATISTIC_WORD.search(label)
            assert match and match.lastindex
            _, statistic, word_evidence = STATISTICS[match.lastindex - 1]
            is_exact = re.fullmatch(r"\W*(\(.*\))?\W*", label.replace(match[0], "", 1))
            is_rare = len(rows) <= max(1, row_count // 3)
            # Two points of evidence reject a row: its word, its position and its value count.
            evidence = word_evidence if is_exact and is_rare else 0
            evidence += len(rows) == 1 and rows[0] > int(observations[-1])
            if evidence == 1:
                evidence += any(
                    _matches_statistic(statistic, c, rows, observations) for c in columns
                )
            if evidence >= 2:
                yield rows[0], f"{label[:40]!r} looks like a summary"
        for column in columns:
            last = int(observations[-1])
            values = column[observations[:-1]]
            has_enough_terms = np.count_nonzero(values > 0) >= MIN_SUMMED_ROW_COUNT
            if (
                has_enough_terms
                and values.min() >= 0
                and _is_rounded(column[last], values.sum(), 6)
            ):
                yield last, f"{column[last]:.15g} is the sum of the values above it"


def _matches_statistic(
    statistic: Callable[[Column], float],
    column: Column,
    rows: list[int],
    observations: NDArray[np.intp],
) -> bool:
    """Whether each of `rows` holds the statistic of the adjacent rows above it, or of all rows."""
    for row in rows[:MAX_COMPARED_ROW_COUNT]:
        above = observations[: np.searchsorted(observations, row)]
        block = above[above - np.arange(len(above)) == above[-1:] - len(above) + 1]
        samples = (column[indices] for indices in (block, observations) if len(indices) > 1)
        if not any(_is_rounded(column[row], statistic(values), 1) for values in samples):
            return False
    return True


def _is_rounded(value: float, exact: float, min_decimals: int) -> bool:
    """Whether `value` is `exact`, rounded to at least `min_decimals`."""
    decimals = range(min_decimals, 16)
    return bool(np.isfinite(value)) and any(
        abs(round(float(exact), count) - value) <= 1e-12 * abs(value) for count in decimals
    )
