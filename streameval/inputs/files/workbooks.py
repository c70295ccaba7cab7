"""A worksheet, as rows of text like those of a CSV file."""

from collections.abc import Collection

import numpy as np
import polars as pl

from streameval.inputs.cells.faults import listed, one_line, quote
from streameval.inputs.files.delimited import Grid
from streameval.inputs.files.headers import HEAD, find_header
from streameval.model.errors import UserError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DRIFT = 20  # milliseconds


def read_workbook(data: bytes, sheet: str | None, wanted: Collection[str]) -> Grid:
    import fastexcel  # late: most files are not workbooks

    try:
        book = fastexcel.read_excel(data)
        if sheet is not None and sheet not in book.sheet_names:
            raise UserError(f"it has no sheet {quote(sheet)}; --sheet can be {listed(book.sheet_names)}")
        # A sheet of one column holds notes, since a table needs a time and a price.
        filled = [sheet] if sheet else [name for name in book.sheet_names if book.load_sheet(name).width > 1]
        if len(filled) != 1:
            raise UserError(
                f"it has the sheets {listed(filled)}; pick one with --sheet" if filled else "it has no table"
            )
        text = book.load_sheet(filled[0], header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(filled[0], header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise UserError(f"it cannot be read as a workbook ({one_line(str(error).splitlines()[0])})") from None
    # fastexcel rounds a number to nine decimals when it makes text of it, so those come from a second reading.
    cells = pl.select(
        pl.when(written.cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(written)
        for written, exact in zip(text, numbers, strict=True)
    )
    cells = pl.DataFrame([_without_drift(column) for column in cells])
    header = find_header(cells.head(HEAD).fill_null("").rows(), wanted)
    return Grid(header, cells[header.start :], np.arange(header.start, len(cells)) + 1, [])


def _without_drift(cells: pl.Series) -> pl.Series:
    """Times that were filled down a column stray from the second, as a sheet adds fractions of a day."""
    if not cells.str.contains(r":\d\d\.\d+$").any():
        return cells
    times = cells.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False)
    rounded = times.dt.round("1s")
    if ((times - rounded).dt.total_milliseconds().abs() > _DRIFT).any():
        return cells
    return rounded.dt.to_string("%Y-%m-%d %H:%M:%S").fill_null(cells)
