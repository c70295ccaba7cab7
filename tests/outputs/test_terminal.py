"""What `score` shows to a reader."""

import polars as pl
import pytest
from click.testing import CliRunner
from rich.cells import cell_len

from streameval.commands.cli import commands
from tests.judge.desks import desk
from tests.needs import shared_data

AEMO = (
    "--prices aemo-prices.csv --forecasts aemo-forecasts.csv --timezone Australia/Brisbane "
    "--price-fields time=SETTLEMENTDATE,symbol=REGIONID,price=RRP "
    "--forecast-fields issued=LASTCHANGED,target=DATETIME,symbol=REGIONID,value=RRP"
)


class Screen:
    def __init__(self, arguments, width):
        done = CliRunner().invoke(commands, ["score", *arguments.split()], env={"COLUMNS": str(width)})
        assert done.exit_code == 0, done.exception
        self.lines = done.stdout.splitlines()
        self.text = " ".join(done.stdout.split())
        assert max(map(cell_len, self.lines)) <= width

    def rows(self, *words):
        """The table's lines that have one of these words, as words."""
        table = self.lines[self.lines.index("") + 2 :]
        return [line.split() for line in table if set(words) & set(line.split()) and "%" in line]


@pytest.fixture
def shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def show(frames, arguments="", width=80):
        for name, frame in zip(("prices", "forecasts"), frames, strict=True):
            frame.write_parquet(f"{name}.parquet")
        return Screen(f"--prices prices.parquet --forecasts forecasts.parquet {arguments}", width)

    return show


@pytest.mark.parametrize("width", [80, 120])
def test_the_german_models(monkeypatch, width):
    monkeypatch.chdir(shared_data())
    screen = Screen("epf-germany.csv --benchmark 7d", width)
    assert screen.text.startswith(
        "DNN Ensemble is the best of 10 models, by more than luck. "
        "Its errors are 63% smaller than those of last week's price"
    )
    assert screen.rows("better")[0][:10] == [
        "DNN",
        "Ensemble",
        "better",
        "0.374",
        "84.1%",
        "76.7%",
        "97.1%",
        "5.93",
        "94.4%",
        "10.6%",
    ]
    assert "Prices near zero blow MAPE up" in screen.text


@pytest.mark.parametrize("width", [80, 120])
def test_the_leading_horizon_comes_first_and_leads_are_shown(monkeypatch, width):
    monkeypatch.chdir(shared_data())
    screen = Screen(AEMO, width)
    rows = [" ".join(row) for row in screen.rows("unproven", "worse")]
    assert "30m 29m unproven no change 0.932" in rows[0]
    assert "latest 2.5h unproven no change 2.15" in rows[8]
    assert len(rows) == 18


def test_rows_that_repeat_another_are_left_out(shown):
    screen = shown(desk(1, blunt=2, sharp=0.5), "--windows all,1d")
    assert [row[:2] for row in screen.rows("sharp", "blunt")] == [["sharp", "better"], ["blunt", "worse"]]
    assert "WAPE" not in screen.text


def test_a_close_race_and_a_poor_winner_are_said(shown):
    text = shown(desk(1, a=2, b=2, c=9)).text
    assert "comes first of 3 models, but its edge over" in text
    assert "Even so, it is worse than the price at issue." in text


def test_a_winner_that_skips_targets_is_pointed_out(shown):
    prices, made = desk(1, picky=0.3, honest=0.7)
    screen = shown((prices, made.filter((pl.col("model") == "honest") | (pl.col("target") % 120 == 0))))
    assert "It forecast only 50% of the targets." in screen.text
    assert "49.8%" in screen.rows("picky")[0]


def test_direction_is_hidden_for_what_is_not_prices(shown):
    prices, made = desk(1, returns=0.1, plain=0.5)
    scaled = pl.when(pl.col("model") == "returns").then(pl.col("value") / 1000).otherwise("value")
    screen = shown((prices, made.with_columns(value=scaled)))
    assert screen.rows("returns")[0][1:3] == ["not", "prices"]
    assert screen.rows("returns")[0][4:7] == ["–"] * 3
    assert "returns on S0: Its errors are as large as the prices" in screen.text


@pytest.mark.parametrize("width", [80, 120])
def test_many_symbols_become_rollups_and_the_weakest_are_named(shown, width):
    prices, made = desk(30, blunt=0.8, sharp=0.5)
    broken = pl.col("value") + ((pl.col("symbol") == "S7") & (pl.col("model") == "blunt")).cast(int)
    screen = shown((prices, made.with_columns(value=broken)), width=width)
    assert screen.text.startswith("sharp comes first of 2 models overall, and on 30 of its 30 symbols.")
    assert screen.rows("sharp")[0][:3] == ["sharp", "30", "0"]
    assert "Furthest behind their benchmark, symbol S7" in screen.text
    assert all(title in screen.text for title in ("DS", "free DS", "RMSE", "MAPE"))
    assert len(screen.lines) < 25


def test_each_market_has_its_answer_and_products_only_their_rollup(shown, tmp_path):
    (tmp_path / "desk.toml").write_text(
        '[markets.products]\nsymbols = ["S0", "S1"]\nexpiring = true\n'
        '[markets.duel]\nsymbols = ["S2"]\nbenchmark = "model:blunt"\n'
    )
    screen = shown(desk(4, blunt=2, sharp=0.5), "--config desk.toml", width=120)
    assert screen.text.startswith(
        "products: sharp comes first of 2 models overall, and on 2 of its 2 products."
    )
    assert "S2: sharp is the best of 2 models" in screen.text
    assert [row[1] for row in screen.rows("S0", "S1", "S2", "S3")] == ["S3", "S3", "S2", "S2"]
    assert "naive" not in screen.text


def test_figures_picks_the_columns(shown):
    screen = shown(desk(1, m=0.5), "--figures ds,median_ae")
    assert screen.lines[-2].split() == ["Model", "Verdict", "DS", "AE"]


def test_a_breakdown_has_a_row_for_each_part(shown):
    screen = shown(desk(1, m=0.5), "--by hour")
    assert [row[0] for row in screen.rows("better", "unproven")] == ["0", "1", "2", "3", "4"]


def test_names_cannot_drive_the_terminal_or_overflow_it(shown):
    screen = shown(desk(1, **{"[red]" + "long" * 40 + "-v1": 0.5, "[red]" + "long" * 40 + "-v2": 2}))
    assert [row[0][:5] + row[0][-3:] for row in screen.rows("better", "worse")] == ["[red]-v1", "[red]-v2"]
