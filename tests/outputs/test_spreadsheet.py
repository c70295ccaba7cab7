import csv
import io
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from streameval.outputs.spreadsheet import to_csv


def cells(frame, delimiter=","):
    return list(csv.reader(io.StringIO(to_csv(frame).decode(), newline=""), delimiter=delimiter))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1"])
def test_text_and_headings_cannot_start_a_formula(name, dtype):
    assert cells(pl.DataFrame({name: pl.Series([name], dtype=dtype)})) == [["'" + name], ["'" + name]]


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_nor_can_they_where_the_spreadsheet_splits_on_something_else(delimiter):
    _, row = cells(pl.DataFrame({"n": [1], "name": [f"a{delimiter}=1+1"]}), delimiter)
    assert row == ["1,a", "'=1+1"]


def test_ordinary_names_and_negative_numbers_are_untouched():
    frame = pl.DataFrame({"symbol": ['DE-LU "Q1"', None], "price": [-4.5, None]})
    assert cells(frame) == [["symbol", "price"], ['DE-LU "Q1"', "-4.5"], ["", ""]]


def test_times_are_iso_8601_in_utc():
    berlin = datetime(2025, 7, 1, 2, tzinfo=ZoneInfo("Europe/Berlin"))
    frame = pl.DataFrame({"zoned": [berlin], "plain": [datetime(2025, 7, 1, microsecond=5)]})
    assert cells(frame)[1] == ["2025-07-01T00:00:00Z", "2025-07-01T00:00:00.000005Z"]
