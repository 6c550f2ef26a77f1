"""Data errors whose fields are read by the code that combines chunks."""

from ..errors import DataError


class EmptyDataError(DataError):
    """No row is left. `dropped_count` rows were dropped for a missing value."""

    def __init__(self, reason: str, dropped_count: int = 0) -> None:
        super().__init__(reason, dropped_count)
        self.reason, self.dropped_count = reason, dropped_count

    def __str__(self) -> str:
        return f"there are no data: {self.reason}"


class RowError(DataError):
    """The message is `prefix`, the zero-based `row` and `suffix`. `row` is None if unknown."""

    chunk_index = 0  # of the Dask chunk to which `row` is relative

    def __init__(self, prefix: str, row: int | None, suffix: str) -> None:
        super().__init__(prefix, row, suffix)
        self.prefix, self.row, self.suffix = prefix, row, suffix

    def __str__(self) -> str:
        location = "some row" if self.row is None else f"row {self.row}"
        return f"{self.prefix} in {location}{self.suffix}"

    def with_row(self, row: int | None) -> RowError:
        return RowError(self.prefix, row, self.suffix)
