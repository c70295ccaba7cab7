"""Comparing rows of figures to the precision that streameval promises."""

import math

KEY = ("symbol", "model", "horizon", "window")


def same(got, expected):
    if isinstance(got, int | float) and isinstance(expected, int | float):
        return math.isclose(got, expected, rel_tol=1e-9, abs_tol=1e-9)
    return got == expected


def assert_same_scores(got, expected):
    """Rows are dicts, in any order. `got` may have keys that `expected` lacks."""
    got_rows, expected_rows = (
        {tuple(row[name] for name in KEY): row for row in rows} for rows in (got, expected)
    )
    assert len(got_rows) == len(got), "a row is repeated"
    assert got_rows.keys() == expected_rows.keys(), (
        f"on one side only: {got_rows.keys() ^ expected_rows.keys()}"
    )
    for key, row in expected_rows.items():
        wrong = {
            name: (got_rows[key][name], value)
            for name, value in row.items()
            if not same(got_rows[key][name], value)
        }
        assert not wrong, f"{key}, got and expected: {wrong}"
