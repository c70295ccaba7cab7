import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streameval.commands.demo.launch import HEALTHY_SECONDS, HISTORY_SECONDS
from streameval.commands.demo.market import INSTRUMENTS, Market
from streameval.engine.core import Engine
from streameval.engine.rules import Rules
from streameval.model.durations import SECOND
from streameval.model.frames import FORECASTS, PRICES
from streameval.settings import from_keywords

BREAK = HISTORY_SECONDS + HEALTHY_SECONDS


def scored(seconds):
    engine = Engine(Rules.of(from_keywords("demo")))
    engine.ingest(*Market(0, breaks_after=BREAK).advance(seconds))
    return engine


def test_a_seed_gives_the_same_records_however_they_are_split():
    whole = Market(0, breaks_after=20, seed=7).advance(50)
    market = Market(0, breaks_after=20, seed=7)
    pieces = [market.advance(seconds) for seconds in (1, 30, 19)]
    for frame, parts in zip(whole, zip(*pieces, strict=True), strict=True):
        assert_frame_equal(frame, pl.concat(parts), check_row_order=False, check_exact=True)
    assert [frame.schema for frame in whole] == [PRICES, FORECASTS]
    assert not whole[0].equals(Market(0, breaks_after=20, seed=8).advance(50)[0])


def test_power_is_below_zero_in_the_first_window_shown():
    prices, _ = Market(0, breaks_after=BREAK).advance(HISTORY_SECONDS)
    power = prices.filter(symbol="SIM-POWER")["price"].tail(120)
    assert power.min() < 0 < power.max()


@pytest.mark.parametrize("symbol", [instrument.symbol for instrument in INSTRUMENTS])
def test_the_models_plainly_differ(symbol):
    scores = scored(HISTORY_SECONDS).results().scores.filter(symbol=symbol, horizon="latest", window="1h")
    row = scores.rows_by_key("model", named=True, unique=True)
    assert row["sharp"]["relative_mae"] < row["fragile"]["relative_mae"] < 1 < row["rough"]["relative_mae"]
    assert row["late"]["turning_lag"] > 1.5 > 0.5 > abs(row["sharp"]["turning_lag"])


def test_only_the_fragile_model_raises_the_alarm_and_it_does_so_soon():
    episodes = scored(BREAK + 1800).episodes()
    assert set(episodes["model"]) == {"fragile"}
    assert episodes["start"].min() > BREAK * SECOND
    assert episodes["end"].is_null().all()
    latest = episodes.filter(horizon="latest")
    assert latest.height == len(INSTRUMENTS)
    assert latest["start"].max() < (BREAK + 20) * SECOND
