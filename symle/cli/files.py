"""A text file or the sheets of a workbook, as rows of cells with their line numbers."""

import csv
import io
import itertools
import os
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

lazy import chardet
lazy import openpyxl

from ..errors import DataError
from .cells import Cell
from .options import DELIMITERS, FileOptions

type Row = tuple[int, list[Cell]]

MAX_BYTES = 500_000_000
# Unrestricted, detection misreads short Windows-1252 files, such as µg as Big5.
DETECTED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
SPACE, NO_DELIMITER = DELIMITERS["space"], DELIMITERS["none"]
BLANK_CHARACTERS = " \t\r\n\u00a0`\x1a"  # the last two end a Markdown block and a DOS file


class UncomputedFormula(str):
    """The text of a workbook's formula for which no value was saved."""


@dataclass(frozen=True)
class TextFile:
    content: bytes
    encoding: str

    def read_lines(self, first_line: int) -> Iterator[str]:
        stream = io.TextIOWrapper(io.BytesIO(self.content), self.encoding, newline="")
        return itertools.islice(stream, first_line - 1, None)

    def read_rows(self, delimiter: str, first_line: int, strict: bool = False) -> Iterator[Row]:
        """The rows that are not blank. `strict` rejects a misplaced quotation mark."""
        lines = self.read_lines(first_line)
        if delimiter == SPACE:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        elif delimiter == NO_DELIMITER:
            lines = (line if line.strip(BLANK_CHARACTERS + ",;") else "" for line in lines)
        csv.field_size_limit(MAX_BYTES)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = first_line
        try:
            for cells in reader:
                # In a single column, "" is a missing value and not a blank line.
                if cells and (delimiter == NO_DELIMITER or "".join(cells).strip(BLANK_CHARACTERS)):
                    yield line, cells  # type: ignore[misc]
                line = first_line + reader.line_num
        except csv.Error:
            raise DataError(
                f"line {line}: a quotation mark is not closed at the end of its cell: "
                "close it, or delete it"
            ) from None


@dataclass(frozen=True)
class Worksheet:
    rows: list[Row]

    def read_rows(self, delimiter: str, first_line: int, strict: bool = False) -> Iterator[Row]:
        return (row for row in self.rows if row[0] >= first_line)


type Sheet = TextFile | Worksheet


def read_sheets(path: str, options: FileOptions) -> dict[str, Sheet]:
    """The sheets by name, which is "" for a text file. The `path` "-" is standard input."""
    if path != "-":
        _check_size(os.stat(path).st_size)
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    _check_size(len(content))  # a pipe has no size in advance
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(content, options.sheet)
    if options.sheet is not None:
        raise DataError("--sheet is for xlsx workbooks, and this is not one")
    return {"": _read_text(content, options.encoding)}


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise DataError(f"the data are larger than the limit of {MAX_BYTES // 10**6} MB")


def _read_text(content: bytes, encoding: str | None) -> TextFile:
    encoding = encoding or _detect_encoding(content, DETECTED_ENCODINGS)
    if encoding is None:
        raise DataError("this is neither text nor an xlsx workbook: save it as CSV or xlsx")
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        line = len((content[: error.start].decode(encoding, "ignore") + ".").splitlines())
        raise DataError(
            f"line {line}: the byte {content[error.start]:#04x} is not valid in {encoding}: "
            "pass the file's --encoding, or save it as UTF-8"
        ) from None
    return TextFile(content, encoding)


def _detect_encoding(content: bytes, candidates: list[str] | None = None) -> str | None:
    size = len(content) + 1
    return chardet.detect(content, max_bytes=size, include_encodings=candidates)["encoding"]


def find_ambiguous_label(file: Sheet, labels: list[str]) -> str | None:
    """A label that may be in another code page: any of them also decodes as Windows-1252."""
    non_ascii = [label for label in labels if not label.isascii()]
    if not non_ascii or not isinstance(file, TextFile) or file.encoding.lower().startswith("utf"):
        return None
    encoding = _detect_encoding("\n".join(non_ascii).encode(file.encoding)) or "ascii"
    return next(
        (s for s in non_ascii if s.encode(file.encoding).decode(encoding, "replace") != s), None
    )


def _read_workbook(content: bytes, sheet_name: str | None) -> dict[str, Sheet]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        _check_size(sum(member.file_size for member in archive.filelist))
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
            saved = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            # A library that does not compute formulas saves no value, or 0 and this flag.
            is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            names = [sheet.title for sheet in book.worksheets]
            sheets: dict[str, Sheet] = {
                name: Worksheet(list(_read_worksheet(book[name], saved[name], is_stale)))
                for name in names
                if sheet_name is None or name.casefold() == sheet_name.casefold()
            }
    except ImportError:
        raise DataError("reading xlsx needs openpyxl: pip install openpyxl") from None
    except zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError:
        raise DataError("this is not a readable xlsx workbook: save it as CSV or xlsx") from None
    if not sheets:
        raise DataError(f"there is no sheet {sheet_name!r}; the sheets are: {', '.join(names)}")
    return sheets


def _read_worksheet(
    formulas: openpyxl.worksheet.worksheet.Worksheet,
    values: openpyxl.worksheet.worksheet.Worksheet,
    is_stale: bool,
) -> Iterator[Row]:
    for sheet in (formulas, values):
        sheet.reset_dimensions()  # some writers understate them, which would lose rows
    saved_rows = enumerate(values.iter_rows(), 1)  # parsed only as far as the last formula
    for line, row in enumerate(formulas.iter_rows(), 1):
        is_computed = any(cell.data_type == "f" for cell in row)
        saved_row = next(r for n, r in saved_rows if n == line) if is_computed else row
        cells: list[Cell] = []
        for cell, saved in zip(row, saved_row, strict=True):
            value = saved.value
            is_unset = value is None or (is_stale and value == 0)
            if cell.data_type == "f" and saved.data_type == "n" and is_unset:
                cells.append(UncomputedFormula(getattr(cell.value, "text", cell.value)))
            else:
                cells.append(value if isinstance(value, float) else _format_value(value))
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            yield line, cells


def _format_value(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())
