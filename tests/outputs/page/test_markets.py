"""The live page of a daemon with several markets, in Chromium."""

import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import column, visit
from tests.servers import Daemon, Mosquitto

pytestmark = pytest.mark.slow

CONFIG = Path(__file__).parents[3] / "deploy/examples/markets.toml"
HOUR = 3600


def series(prefix, symbol, targets, lead):
    forecasts = [{"issued": target - lead, "target": target, "value": 80 + target % 7} for target in targets]
    prices = [{"time": target, "price": 80 + target % 11} for target in targets]
    return [(f"{prefix}forecasts/{symbol}/m", forecasts), (f"{prefix}prices/{symbol}", prices)]


@pytest.fixture
def daemon(tmp_path):
    now = int(time.time()) // HOUR * HOUR
    sent = [
        *series("", "DE-LU", range(now - 60 * HOUR, now + 20 * HOUR, HOUR), 24 * HOUR),
        *series("us/", "AAPL", range(now - 2 * HOUR, now - 60, 60), 60),
    ]
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, "--broker", broker.url, "--config", str(CONFIG)) as running,
    ):
        broker.publish(sent)
        running.until(lambda: {row["symbol"] for row in running.scores()} == {"DE-LU", "AAPL"}, "both")
        yield running, broker


def test_each_market_has_its_own_windows_horizon_and_zone(browser, daemon):
    running, _ = daemon

    def shows(market, symbol, scope, windows, zone):
        expect(page.get_by_role("group", name="Market").locator("[aria-current]")).to_have_text(market)
        expect(column(page, 1)).to_have_text([symbol])
        expect(page.locator("#title")).to_contain_text(f"pairs, {scope}")
        expect(page.get_by_role("group", name="Window").get_by_role("link")).to_have_text(windows)
        expect(page.locator("#caption")).to_contain_text(zone)

    power = "day-ahead", "DE-LU", "horizon 1d, last 7d", ["24", "7d"], "Europe/Berlin"
    shares = "us-equities", "AAPL", "horizon 1m, last 1h", ["20", "1h", "today"], "America/New_York"
    with visit(browser, running.url) as page:
        markets = page.get_by_role("group", name="Market").get_by_role("link")
        expect(markets).to_have_text(["day-ahead", "us-equities"])
        shows(*power)
        markets.last.click()
        shows(*shares)
        page.reload()
        shows(*shares)
        page.go_back()
        shows(*power)
        page.goto(f"{running.url}/?symbol=AAPL&model=m")
        shows(*shares)
        page.goto(f"{running.url}/?symbol=DE-LU&market=us-equities&window=1h")
        shows(*power)


def test_held_prices_are_a_warning_only_outside_a_day_ahead_market(browser, daemon):
    running, broker = daemon
    with visit(browser, running.url) as page:
        expect(page.locator("#feed li:not(.warning)", has_text="day-ahead prices held")).to_be_visible()
        warning = page.locator("#feed .warning", has_text="held")
        expect(warning).to_have_count(0)
        broker.publish([("us/prices/AAPL", {"time": int(time.time()) + HOUR, "price": 80})])
        expect(warning).to_contain_text("1 price held")


def test_a_download_takes_the_first_window_of_its_symbols_market(daemon):
    running, _ = daemon
    for symbol in ("DE-LU", "AAPL"):
        window = next(row["window"] for row in running.scores() if row["symbol"] == symbol)
        path = f"/api/pairs.csv?symbol={symbol}"
        assert running.get(path) == running.get(f"{path}&window={window}")
