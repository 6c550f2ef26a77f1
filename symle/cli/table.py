"""The model's columns of a data file, as arrays."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError
from .cells import (
    MISSING_LABELS,
    OTHER_SEPARATOR,
    Cell,
    find_decimal_separator,
    is_ambiguous,
    is_integer,
    parse_number,
)
from .files import (
    SPACE,
    Row,
    Sheet,
    TextFile,
    UncomputedFormula,
    find_ambiguous_label,
    read_sheets,
)
from .layout import ColumnNotFoundError, Layout, find_layout
from .options import FileOptions
from .summaries import Column, SummaryDetector

type Cells = NDArray[np.object_]  # strings are packed, which takes a quarter of the memory

CHUNK_CELL_COUNT = 2_000


class Table(NamedTuple):
    names: list[str]  # as the file spells them
    columns: list[Column]  # NaN is missing; the column of labels holds indices into `labels`
    labels: list[str]
    line_numbers: NDArray[np.int32]


def read_table(
    path: str,
    numeric_names: Sequence[str],
    label_name: str | None,
    options: FileOptions,
    allow_any_name: bool = False,
) -> Table:
    """The numeric columns, followed by the column of labels if there is one."""
    names = [*numeric_names, *([] if label_name is None else [label_name])]
    sheet, layout = _find_sheet(path, names, options, allow_any_name)
    header = dict(enumerate(layout.header))
    names = [header.get(j) or str(j + 1) for j in layout.column_indices]
    detector = SummaryDetector()
    cells, lines = _read_cells(sheet, layout, len(numeric_names), detector)

    numeric_cells = cells[: len(numeric_names)]
    separators = [options.decimal or find_decimal_separator(c) for c in numeric_cells]
    shared_separator = next(filter(None, separators), None)
    columns = []
    for column, name, separator in zip(numeric_cells, names, separators, strict=False):
        separator = separator or shared_separator or _assume_separator(column, lines, layout)
        columns.append(_parse_numbers(column, name, lines, separator))
    if not options.all_rows and (summary := min(detector.find_summary_rows(columns), default=None)):
        row, reason = summary
        raise DataError(
            f"line {lines[row]}: {reason}: delete the row, or pass --all-rows to fit it"
        )
    if label_name is None:
        return Table(names, columns, [], lines)

    codes, labels = _encode_labels(cells[-1])
    if not options.encoding and (label := find_ambiguous_label(sheet, labels)):
        raise DataError(
            f"line {lines[np.argmax(codes == labels.index(label))]}: the file is not UTF-8, and "
            f"this label is {label!r} only in Windows-1252: pass --encoding windows-1252, or "
            "the file's own encoding"
        )
    return Table(names, [*columns, codes], labels, lines)


def _find_sheet(
    path: str, names: Sequence[str], options: FileOptions, allow_any_name: bool
) -> tuple[Sheet, Layout]:
    """The one sheet that has the columns."""
    matches, errors = {}, []
    for sheet_name, sheet in read_sheets(path, options).items():
        try:
            matches[sheet_name] = sheet, find_layout(sheet, names, options, allow_any_name)
        except ColumnNotFoundError as error:
            errors.append(error)
    if len(matches) > 1:
        raise DataError(f"several sheets have such data; choose with --sheet: {', '.join(matches)}")
    if not matches:
        raise min(errors, key=lambda error: error.name is None)
    return next(iter(matches.values()))


def _read_cells(
    sheet: Sheet, layout: Layout, numeric_count: int, detector: SummaryDetector
) -> tuple[list[Cells], NDArray[np.int32]]:
    """The cells of the model's columns, and the line number of each row."""
    is_text = isinstance(sheet, TextFile)
    dtype = np.dtypes.StringDType() if is_text else np.dtype(object)
    indices, width = layout.column_indices, len(layout.header)
    column_chunks: list[list[Cells]] = [[] for _ in indices]
    line_chunks, row_count = [], 0
    rows = sheet.read_rows(layout.delimiter, min(layout.sample), strict=True)
    for chunk in itertools.batched(rows, max(16, CHUNK_CELL_COUNT // width), strict=False):
        lines, cells = zip(*chunk, strict=True)
        if is_text and {*map(len, cells)} != {width}:
            _check_widths(chunk, layout)
        columns = dict(enumerate(itertools.zip_longest(*cells, fillvalue="")))
        for j, chunks in zip(indices, column_chunks, strict=True):
            chunks.append(np.array(columns.get(j, [""] * len(chunk)), dtype))
        for j in columns.keys() - indices[:numeric_count]:
            detector.scan_cells(columns[j], row_count, j == 0)
        line_chunks.append(np.array(lines, np.int32))
        row_count += len(chunk)
    result = [np.concatenate(column_chunks.pop(0)) for _ in indices], np.concatenate(line_chunks)
    if not is_text:
        _check_formulas(*result)
    return result


def _check_widths(rows: Sequence[Row], layout: Layout) -> None:
    """A row may omit its empty last cells, or end in a delimiter that the header lacks."""
    header, width = layout.header, len(layout.header)
    for line, cells in rows:
        extra_cells = "".join(map(str, cells[width:])).strip()
        is_wide = extra_cells or (len(cells) > width and any(header) and not header[-1])
        if is_wide or (layout.delimiter == SPACE and len(cells) != width):
            fix = "quote a cell that holds the delimiter, or name every column, row names too"
            raise DataError(
                f"line {line} has {len(cells)} cells, not {width}: "
                + (fix if len(cells) > width else "write NA for a missing value")
            )


def _check_formulas(columns: list[Cells], lines: NDArray[np.int32]) -> None:
    for line, *cells in zip(lines, *columns, strict=True):
        for cell in cells:
            if isinstance(cell, UncomputedFormula):
                raise DataError(
                    f"line {line}: the formula {cell[:40]!r} has no saved value: "
                    "recalculate the workbook in a spreadsheet program, and save it"
                )


def _assume_separator(cells: Cells, lines: NDArray[np.int32], layout: Layout) -> str:
    """The decimal separator where no cell of the model's columns determines it.

    Three decimals in every cell are common, but beside integers 1.234 may be an integer too.
    An unused column may hold dates or lists, so it can only confirm the delimiter's convention.
    """
    row = next((row for row, cell in enumerate(cells) if is_ambiguous(cell)), None)
    if row is None:
        return "."
    separator = "," if any("," in str(cell) for cell in cells) else "."
    if separator == "." and layout.delimiter == ",":
        return separator
    if not any(map(is_integer, cells)):
        if separator == "." and layout.delimiter != ";":
            return separator
        sample = itertools.chain(*layout.sample.values())
        if layout.delimiter == ";" and separator == find_decimal_separator(sample) == ",":
            return separator
    raise DataError(
        f"line {lines[row]}: {cells[row].strip()!r} may hold decimals or thousands: "
        "name the decimal separator, with --decimal . or --decimal ,"
    )


def _parse_numbers(cells: Cells, name: str, lines: NDArray[np.int32], separator: str) -> Column:
    def parse_cells() -> Iterator[float]:
        cell: Cell
        for row, cell in enumerate(cells):
            if (value := parse_number(cell, separator)) is None:
                is_valid_otherwise = parse_number(cell, OTHER_SEPARATOR[separator]) is not None
                detail = (
                    f" with {separator!r} as the decimal separator" if is_valid_otherwise else ""
                )
                raise DataError(
                    f"line {lines[row]}: {str(cell).strip()[:40]!r} in column {name!r} is not a "
                    f"number{detail}: correct the cell, or delete the row"
                )
            yield value

    return np.fromiter(parse_cells(), float, len(cells))


def _encode_labels(cells: Cells) -> tuple[Column, list[str]]:
    """Each row's index into the sorted distinct labels, or NaN if its label is missing."""
    label_by_cell = {cell: unicodedata.normalize("NFC", str(cell).strip()) for cell in set(cells)}
    labels = sorted({*label_by_cell.values()} - MISSING_LABELS)
    index_by_label = {label: index for index, label in enumerate(labels)}
    codes = (index_by_label.get(label_by_cell[cell], np.nan) for cell in cells)
    return np.fromiter(codes, float, len(cells)), labels
