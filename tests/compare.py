"""Comparing rows of figures to the precision that streameval promises."""

import pytest

KEY = ("symbol", "model", "horizon", "window")


def assert_same_scores(got, expected):
    """Rows are dicts, in any order. `got` may have keys that `expected` lacks."""
    got_rows, expected_rows = (
        {tuple(row[name] for name in KEY): row for row in rows} for rows in (got, expected)
    )
    assert len(got_rows) == len(got), "a row is repeated"
    assert got_rows.keys() == expected_rows.keys()
    for key, row in expected_rows.items():
        figures = {name: value for name, value in row.items() if name not in KEY}
        assert {name: got_rows[key][name] for name in figures} == pytest.approx(figures, rel=1e-9, abs=1e-9), key
