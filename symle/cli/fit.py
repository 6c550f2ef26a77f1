"""`symle fit`."""

import importlib.util
import json
import math
import os
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DataError, ModelError, SymleError
from ..parse.tokens import canonical
from ..render import tables
from .layout import ColumnNotFoundError
from .models import Described, assignments, columns_of, describe, symbols_of
from .options import FileOptions, UsageError
from .table import Table, read_table

ROW = re.compile(r"in row (\d+) \(counting from 0\)")
PLOTS = (".png", ".svg", ".pdf")
# Keys in the data that no symbol typed at the command line can have.
WEIGHTS, GROUP = "the weights", "the group"


def run(options: Namespace) -> None:
    _check(options)
    described = describe(options)
    model, heading, known, _ = described
    _check_constants(described)
    columns = _columns(described, options)
    start = assignments(options.start, model.params) or None
    table, dropped = _drop_incomplete_rows(_read_columns(columns, options), options)
    keys = [*columns, *[GROUP] * bool(options.by)]
    data: dict[str, Any] = dict(zip(keys, table.columns, strict=True))
    if options.event:
        _check_event_column(table, keys.index(next(iter(described.columns))))
    if options.by:
        data[GROUP] = data[GROUP].astype(np.intp)
    keywords = {"known": known, "weights": data.pop(WEIGHTS, None), "start": start}
    if options.weight_type:
        keywords["weight_type"] = options.weight_type

    def line(match: re.Match[str]) -> str:
        return f"on line {table.line_numbers[int(match[1])]}"

    fit: Any
    try:
        if options.by:
            fit = model.fit_many(data, by=GROUP, method=options.method, **keywords)
        else:
            fit = model.fit(data, method=options.method, **keywords)
    except DataError as error:
        raise DataError(ROW.sub(line, str(error))) from None
    if options.plot:
        _save_plot(fit, options.plot)
    if options.json:
        result = {"groups": _groups(fit, table.labels)} if options.by else _numbers(fit)
        print(json.dumps(result | {"dropped": dropped, "density": heading}, indent=2))
    else:
        if options.derivation:
            print(fit.derivation, end="\n\n")
        read = zip(keys, table.names, strict=True)
        print(f"Density: {heading}")
        print("Columns:", ", ".join(f"{name!r} as {key}" for key, name in read))
        if dropped:
            print(f"Rows left out for a missing value: {dropped:,}")
        print(f"\n{_every_group(fit, table.labels) if options.by else fit}")
    if options.by and all(fit.reasons):
        raise SymleError("no group could be fitted")


def _check(options: Namespace) -> None:
    """What can be refused before any work is done."""
    if options.file is None:
        for values in vars(options).values():
            if isinstance(values, list) and len(values) > 1 and os.path.isfile(values[-1]):
                raise UsageError(f"put the file {values[-1]} right after the model")
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("there are no data: name a file after the model, or pipe one in")
    if options.weight_type and not options.weights:
        raise UsageError("--weight-type needs --weights")
    if options.by and (options.plot or options.derivation):
        raise UsageError("--plot and --derivation are for one fit, so they can't go with --by")
    if options.plot and Path(options.plot).suffix.lower() not in PLOTS:
        raise UsageError(f"--plot must end in one of {', '.join(PLOTS)}")
    if options.plot and not importlib.util.find_spec("matplotlib"):
        raise SymleError("--plot needs matplotlib: pip install matplotlib")


def _check_constants(described: Described) -> None:
    model = described.model
    constants = symbols_of(model) - {*model.params, *columns_of(model)}
    if absent := sorted(c.name for c in constants if c.name not in described.known):
        raise UsageError(
            f"there is no value for {', '.join(absent)}: pass --known {absent[0]}=VALUE, "
            "or list it in --params or --covariates"
        )


def _columns(described: Described, options: Namespace) -> dict[str, str]:
    """The file's column for each of the model's."""
    columns = {symbol.name: symbol.name for symbol in columns_of(described.model)}
    own = [name for name in columns if name not in described.columns]
    spelled = {canonical(name): name for name in own}
    for text in options.column:
        name, equals, column = text.partition("=")
        if not equals and len(own) == 1:
            name, column = own[0], text
        if canonical(name.strip()) not in spelled or not column.strip():
            raise UsageError(
                f"--column takes NAME=COLUMN, where NAME is one of: {', '.join(own)}; not {text!r}"
            )
        columns[spelled.pop(canonical(name.strip()))] = column.strip()
    return columns | described.columns | ({WEIGHTS: options.weights} if options.weights else {})


def _read_columns(columns: dict[str, str], options: Namespace) -> Table:
    file_options = FileOptions(*(getattr(options, field) for field in FileOptions._fields))
    allow_any_name = len(columns) == 1 and not options.column and not options.by
    try:
        return read_table(
            options.file or "-", list(columns.values()), options.by, file_options, allow_any_name
        )
    except ColumnNotFoundError as error:
        if error.name not in columns:
            raise
        raise DataError(f"{error}. Say which to use with --column {error.name}=COLUMN") from None


def _drop_incomplete_rows(table: Table, options: Namespace) -> tuple[Table, int]:
    """The complete rows, and the number of the others."""
    missing_mask = np.array([np.isnan(column) for column in table.columns])
    is_complete = ~missing_mask.any(axis=0)
    if is_complete.all():
        return table, 0
    if options.missing != "drop":
        row = is_complete.argmin()
        name = table.names[missing_mask[:, row].argmax()]
        raise DataError(
            f"line {table.line_numbers[row]}: column {name!r} has no value; "
            "pass --missing drop to leave out incomplete rows"
        )
    if not is_complete.any():
        raise DataError("there are no data: every row has a missing value")
    complete = table._replace(
        columns=[column[is_complete] for column in table.columns],
        line_numbers=table.line_numbers[is_complete],
    )
    return complete, int(np.count_nonzero(~is_complete))


def _check_event_column(table: Table, index: int) -> None:
    """The library's message would name a symbol that the user did not choose."""
    values = table.columns[index]
    if (is_invalid := (values != 0) & (values != 1)).any():
        row = is_invalid.argmax()
        raise DataError(
            f"line {table.line_numbers[row]}: column {table.names[index]!r} is {values[row]:g}, "
            "and --event takes 1 for an observed value and 0 for a censored one"
        )


def _get_criterion(fit: Any, name: str) -> float | None:
    """AIC and BIC are undefined with sampling weights."""
    try:
        return _finite(getattr(fit, name))
    except ModelError:
        return None


def _finite(value: Any) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None


def _numbers(fit: Any) -> dict[str, Any]:
    return {
        "estimates": {str(p): _finite(value) for p, value in fit.estimates.items()},
        "se": {str(p): _finite(value) for p, value in fit.se.items()},
        "log_likelihood": _finite(fit.log_likelihood),
        "aic": _get_criterion(fit, "aic"),
        "bic": _get_criterion(fit, "bic"),
        "nobs": fit.nobs,
        "method": fit.method,
    }


def _groups(fits: Any, labels: list[str]) -> list[dict[str, Any]]:
    return [
        {
            "group": labels[code],
            "estimates": {str(p): _finite(values[i]) for p, values in fits.estimates.items()},
            "se": {str(p): _finite(values[i]) for p, values in fits.se.items()},
            "log_likelihood": _finite(fits.log_likelihood[i]),
            "nobs": int(size) if (size := float(fits.nobs[i])).is_integer() else size,
            "reason": str(fits.reasons[i]) or None,
        }
        for i, code in enumerate(fits.groups)
    ]


def _every_group(fits: Any, labels: list[str]) -> str:
    """The result's own table is for a notebook, and shows only the first few."""
    header = ["group", "nobs"]
    header += [cell for p in fits.estimates for cell in (str(p), "std. error")]
    rows, notes = [], []
    for i, code in enumerate(fits.groups):
        pairs = [tables.to_error(fits.estimates[p][i], fits.se[p][i]) for p in fits.estimates]
        cells = [*(cell for pair in pairs for cell in pair), f"{fits.log_likelihood[i]:.4f}"]
        if fits.reasons[i]:
            cells = ["n/a"] * len(cells)
            notes.append(f"Group {labels[code]!r}: {fits.reasons[i]}")
        rows.append([labels[code], f"{fits.nobs[i]:.10g}", *cells])
    title = f"Maximum likelihood in each of {len(rows):,} groups"
    return tables.Table(title, [*header, "log-likelihood"], rows, notes).text()


def _save_plot(fit: Any, path: str) -> None:
    import matplotlib

    matplotlib.use("agg")  # there may be no display
    fit.plot().figure.savefig(path, bbox_inches="tight", dpi=150)
