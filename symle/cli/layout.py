"""Finding the delimiter, the header and the model's columns in a sheet."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import DataError
from .cells import is_integer, is_number, is_number_or_missing
from .files import NO_DELIMITER, SPACE, Sheet, TextFile
from .options import DELIMITERS, FileOptions

SAMPLE_ROW_COUNT = 100
COMMENT = re.compile(r"#(?!##+$|N/A|[A-Z/0]+[!?])")  # and not a spreadsheet's error value
HEADER_RULE = re.compile(r"[-=:+|]*(---|===)[-=:+|]*")
COLUMN_NUMBER = re.compile("[1-9][0-9]{0,2}")
YEARS = range(1900, 2101)

type Sample = dict[int, list[str]]  # the cells by line number


class Layout(NamedTuple):
    delimiter: str
    header: list[str]  # with "" for a column that has no name
    sample: Sample  # the first rows of data
    column_indices: list[int]


class ColumnNotFoundError(DataError):
    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.name = name


def find_layout(
    sheet: Sheet, names: Sequence[str], options: FileOptions, allow_any_name: bool
) -> Layout:
    """With `allow_any_name`, a sheet's only column stands for the only name."""
    is_numbered = all(map(COLUMN_NUMBER.fullmatch, names))
    # Unless --header is given, a cell "2" is data and not the name of a column.
    keys = set() if is_numbered and not options.header else set(map(_normalize_name, names))
    delimiter = options.delimiter or _infer_delimiter(sheet, keys, is_numbered, options)
    sample = _read_sample(sheet, delimiter, options.header or 1)
    if not sample:
        raise ColumnNotFoundError("there are no rows: the file is empty, or ends above --header")
    if options.header is not None:
        header_line, first_line = options.header and min(sample), min(sample)
    elif header_line := _find_named_header(sample, keys):
        first_line = header_line
    elif is_numbered or allow_any_name:
        header_line, first_line = _find_unnamed_header(sample, names)
    else:
        raise _build_column_error(sample, names)

    body = _read_sample(sheet, delimiter, first_line)
    header = body.pop(header_line, [])
    if body and HEADER_RULE.fullmatch("".join(body[min(body)]).replace(" ", "")):
        del body[min(body)]
    if not body:
        raise DataError("there are no rows of data below the header")
    first_row = body[min(body)]
    if options.header is None and not header and _is_numeric_header(sheet, list(body.values())):
        raise DataError(
            f"line {first_line}: {', '.join(first_row[:6])!r} may be a header or data: "
            f"pass --header {first_line} or --header 0"
        )
    if header[:1] == ["#"] and delimiter == SPACE and len(header) > len(first_row):
        header = header[1:]  # as `numpy.savetxt` writes it
    if _has_row_names(sheet, header_line, header, body):
        header = ["", *header]
    elif not header or (is_numbered and len(header) == 1):
        header = header + [""] * (len(first_row) - len(header))

    if _has_names(header, keys):
        indices = [_find_column(header, name) for name in names]
    elif is_numbered:
        indices = [int(name) - 1 for name in names]
        if max(indices) >= (width := max(map(len, [header, *body.values()]))):
            raise ColumnNotFoundError(f"there is no column {max(indices) + 1}, of {width}")
    elif allow_any_name and (index := _find_only_column(header, body)) is not None:
        indices = [index]
    elif any(header):
        raise _build_column_error({header_line: header}, names)
    else:
        raise ColumnNotFoundError(
            f"the file has {len(header)} columns and no header: choose one by its number, as in "
            "--column x=1, or put one number on each line"
        )
    return Layout(delimiter, header, body, indices)


def _read_sample(sheet: Sheet, delimiter: str, first_line: int) -> Sample:
    sample, row_count = {}, 0
    for line, cells in sheet.read_rows(delimiter, first_line):
        sample[line] = [str(cell).strip() for cell in cells]
        # Any number of comments may precede the table.
        row_count += bool(row_count or not COMMENT.match(sample[line][0]))
        if row_count > SAMPLE_ROW_COUNT:
            break
    return sample


def _normalize_name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).replace("\u200b", "").replace("\ufeff", "")
    return " ".join((name.removeprefix("#") or name).split()).casefold()


def _has_names(cells: list[str], keys: set[str]) -> bool:
    return bool(keys) and keys <= set(map(_normalize_name, cells))


def _is_numeric(cells: list[str]) -> bool:
    return all(map(is_number_or_missing, cells))


def _infer_delimiter(sheet: Sheet, keys: set[str], is_numbered: bool, options: FileOptions) -> str:
    """The delimiter that separates the names in `keys`, or else the most rows into numbers."""
    if not isinstance(sheet, TextFile):
        return NO_DELIMITER
    samples = {d: _read_sample(sheet, d, options.header or 1) for d in DELIMITERS.values()}
    unsplit = samples.pop(NO_DELIMITER)

    def score_delimiter(delimiter: str) -> tuple[bool, int, int]:
        rows = [cells for cells in samples[delimiter].values() if len(cells) > 1]
        data_rows = [cells for cells in rows if any(map(is_number_or_missing, cells))]
        # Any sentence splits at spaces, so there the next row must align with the header.
        has_header = any(
            _has_names(cells, keys)
            and len(cells) > 1
            and (delimiter != SPACE or (row in data_rows and _is_aligned(cells, row)))
            for cells, row in itertools.pairwise([*samples[delimiter].values(), []])
        )
        is_possible = delimiter != "," or options.decimal != ","
        numeric_count = sum(is_possible and _is_numeric(r) and " " not in "".join(r) for r in rows)
        return has_header, numeric_count, len(data_rows) if is_possible else 0

    scores = {delimiter: score_delimiter(delimiter) for delimiter in samples}
    # Names and titles contain spaces, so a space yields to a delimiter that splits the same rows.
    if any(scores[d][0] or (d != "," and scores[d][2] >= scores[SPACE][2] > 0) for d in "\t;,|"):
        del scores[SPACE]
    delimiter = max(scores, key=scores.__getitem__)
    has_header, numeric_count, data_count = scores[delimiter]
    numbers = {n: text for n, (text, *_) in unsplit.items() if is_number(text) and text[-1] != ","}
    if has_header or numeric_count > len(numbers) or (data_count and not numbers):
        return delimiter
    # The last row of a block of numbers may be incomplete.
    if not numeric_count or numeric_count + (delimiter == SPACE) < len(numbers):
        return NO_DELIMITER

    # Every line, such as "1,5" or "1 200", is both one number and several.
    line, text = next(iter(numbers.items()))
    header_line = max((n for n in unsplit if n < line), default=0)
    is_header_split = len(samples[delimiter].get(header_line, [])) > 1
    is_header_split = is_header_split and not _has_names(unsplit[header_line], keys)
    if is_numbered or is_header_split or delimiter not in ", ":
        return delimiter
    if delimiter == ",":
        first_cells, decimals = zip(*(n.partition(",")[::2] for n in numbers.values()), strict=True)
        row_numbers = [tuple(map(str, range(i, i + len(numbers)))) for i in (0, 1)]
        has_row_numbers = len(numbers) > 2 and first_cells in row_numbers
        if (header_line and not has_row_numbers) or any(re.match(r"0\d", d) for d in decimals):
            return NO_DELIMITER
    option = "--decimal ," if delimiter == "," else "--delimiter none"
    raise DataError(
        f"line {line}: {text!r} may be one number or several columns: pass {option} for one "
        "number, or choose a column, as in --column x=2"
    )


def _is_aligned(header: list[str], row: list[str]) -> bool:
    """The header may lack a name for R's row names, or begin with a comment marker."""
    return len(row) - len(header) in (0, 1, -(header[0] == "#"))


def _find_named_header(sample: Sample, keys: set[str]) -> int:
    """The last line with the names before the numbers begin, as a title may have them too; or 0."""
    header_line = 0
    for line, cells in sample.items():
        if _has_names(cells, keys):
            header_line = line
        elif header_line and any(map(is_number, cells)):
            break
    return header_line


def _find_unnamed_header(sample: Sample, names: Sequence[str]) -> tuple[int, int]:
    """The line above the first numeric row, or 0; and the first line of the table."""
    first_line = next((line for line, cells in sample.items() if _is_numeric(cells)), None)
    if first_line is None:
        raise _build_column_error(sample, names)
    lines = [n for n, cells in sample.items() if n < first_line and not COMMENT.match(cells[0])]
    if not lines:
        return 0, first_line
    # With no name to match, an invalid first value must not be taken for a header.
    line, text = lines[-1], " ".join(sample[lines[-1]]).strip()
    if re.search(r"(?<!\w)\d|^#", text) or line - 1 in lines:
        raise ColumnNotFoundError(
            f"line {line}: {text[:40]!r} is not a number; if it is the header, pass --header {line}"
        )
    return line, line


def _is_numeric_header(sheet: Sheet, rows: list[list[str]]) -> bool:
    """Whether the first row resembles pandas' default names, years, or integers over decimals."""
    names = [cell for cell in rows[0] if cell]
    if not names or not all(cell.isdecimal() for cell in names):
        return False
    if len(rows[0]) > 1 and names == list(map(str, range(len(names)))) and rows[0][-1]:
        return True
    cells = list(filter(is_number, itertools.chain(*rows[1:])))
    if all(int(name) in YEARS for name in names):
        return bool(cells) and not any(len(cell) == 4 and is_integer(cell) for cell in cells)
    # A workbook stores 2.0 as 2, so there one decimal marks a column of floats.
    quantifier = all if isinstance(sheet, TextFile) else any
    has_decimals = bool(cells) and quantifier(not is_integer(cell) for cell in cells)
    return has_decimals and (len(names) > 1 or (names == ["0"] and "0" not in cells))


def _has_row_names(sheet: Sheet, header_line: int, header: list[str], body: Sample) -> bool:
    """R's `write.table` quotes the names and not the numbers, and omits the first column's name."""
    rows = list(body.values())
    if not (header and isinstance(sheet, TextFile)) or {*map(len, rows)} != {len(header) + 1}:
        return False
    texts = [next(sheet.read_lines(line)) for line in (header_line, min(body))]
    return (
        all(text.startswith('"') for text in texts)
        and texts[1].count('"') < 2 * len(rows[0])
        and len({cells[0] for cells in rows}) == len(rows)
        and any(cells[-1] for cells in rows)
    )


def _find_column(header: list[str], name: str) -> int:
    key = _normalize_name(name)
    matches = [j for j, cell in enumerate(header) if cell == name]
    matches = matches or [j for j, cell in enumerate(header) if _normalize_name(cell) == key]
    if len(matches) > 1:
        first, second, *_ = (j + 1 for j in matches)
        raise DataError(f"columns {first} and {second} are both called {name!r}: rename one")
    return matches[0]


def _find_only_column(header: list[str], body: Sample) -> int | None:
    """The index of the only column of numbers, apart from an unnamed index on its left."""
    named = [j for j, name in enumerate(header) if name]
    numeric = sorted({j for cells in body.values() for j, c in enumerate(cells) if is_number(c)})
    if len(named) > 1 or (len(numeric) > 1 and named != numeric[-1:]):
        return None
    return (numeric or named or [0])[-1]


def _build_column_error(sample: Sample, names: Sequence[str]) -> ColumnNotFoundError:
    def find_missing_names(cells: list[str]) -> list[str]:
        return [name for name in names if not _has_names(cells, {_normalize_name(name)})]

    def score_header(cells: list[str]) -> tuple[int, int]:
        return -len(find_missing_names(cells)), sum(not is_number_or_missing(c) for c in cells)

    header = max(sample.values(), key=score_header)
    name, *_ = find_missing_names(header) or names
    listed = [repr(cell[:30]) for cell in header[:12] if cell] + ["..."] * (len(header) > 12)
    hint = "" if name.isascii() else "; if they are garbled, pass --encoding"
    if COLUMN_NUMBER.fullmatch(name):
        hint = "; to choose by number, pass --header LINE, or --header 0 if there is none"
    message = f"there is no column {name!r}; found {', '.join(listed)}{hint}"
    return ColumnNotFoundError(message, name)
