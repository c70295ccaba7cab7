"""The report, in Chromium. Its data stands still, so the views that it shares with the page are checked here."""

import csv
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import streameval
from streameval.commands.demo.market import Market
from streameval.engine.desk import Desk
from streameval.model.durations import DAY, MINUTE
from streameval.model.figures import FIGURES, LEADING
from streameval.model.markets import Membership
from streameval.outputs.formats import display
from streameval.outputs.page import report
from tests import feeding
from tests.browser import column, pick, plot, visit
from tests.judge.desks import desk
from tests.needs import shared_data

pytestmark = pytest.mark.slow

MONDAY = 1_704_067_200_000_000  # 1 January 2024


def written(tmp_path, engine):
    desk = Desk({}, Membership({}))
    desk.engines = {"default": engine}
    (tmp_path / "report.html").write_text(report.report(desk, []), encoding="utf-8")
    return (tmp_path / "report.html").as_uri()


def fed(curves, times, **settings):
    """`curves` maps a symbol to its actuals and its one model's forecasts, each issued a minute ahead."""
    engine = feeding.engine(windows="all", **settings)
    for symbol, (actuals, values) in curves.items():
        prices = [(symbol, time, float(actual)) for time, actual in zip(times, actuals, strict=True)]
        issues = [
            (symbol, "m", time - MINUTE, time, float(value))
            for time, value in zip(times, values, strict=True)
        ]
        feeding.feed(engine, prices, issues)
    return engine


def minutes(count):
    return [MONDAY + minute * MINUTE for minute in range(count)]


def test_the_aemo_report_shows_the_expected_figures_offline(browser, tmp_path):
    path = tmp_path / "aemo.html"
    flags = {
        "--prices": shared_data("aemo-prices.csv"),
        "--forecasts": shared_data("aemo-forecasts.csv"),
        "--timezone": "Australia/Brisbane",
        "--price-fields": "time=SETTLEMENTDATE,symbol=REGIONID,price=RRP",
        "--forecast-fields": "issued=LASTCHANGED,target=DATETIME,symbol=REGIONID,value=RRP",
        "--html": path,
    }
    command = [
        sys.executable,
        "-m",
        "streameval",
        "score",
        *(f"{flag}={value}" for flag, value in flags.items()),
    ]
    subprocess.run(command, check=True, capture_output=True)
    rows = json.loads(shared_data("expected/aemo-auto.json").read_text())
    rows = [row for row in rows if (row["horizon"], row["window"]) == ("6h", "all")]
    assert len(rows) == 2
    with visit(browser, f"{path.as_uri()}?horizon=6h", offline=True) as page:
        for row in rows:
            pick(page, row["symbol"], row["model"])
            figures = [display(FIGURES[key], row[key]) for key in (*LEADING, "pairs")]
            expect(page.locator("#table .chosen .number")).to_have_text(figures)
            with page.expect_download() as download:
                page.get_by_role("button", name="Download pairs").click()
            with download.value.path().open() as file:
                errors = [
                    abs(float(pair["forecast"]) - float(pair["actual"])) for pair in csv.DictReader(file)
                ]
            assert np.mean(errors) == pytest.approx(row["mae"])
            worst = page.locator("#worst tbody td:last-child").first.text_content()
            assert float(worst[1:].replace(",", "")) == pytest.approx(max(errors), abs=0.01)
        expect(page.locator("#feed")).to_contain_text("forecasts accepted")


def test_degraded_series_come_first_and_their_alarm_is_shaded(browser, tmp_path):
    engine = feeding.engine(windows="all", false_alarms=0.01)
    engine.ingest(*Market(MONDAY, breaks_after=1200).advance(1300))
    with visit(browser, written(tmp_path, engine)) as page:
        expect(page.locator("#table tbody tr").first).to_contain_text("▲ degraded")
        page.get_by_role("link", name="Model", exact=True).click()
        page.get_by_role("link", name="Model ↑").click()
        expect(column(page, 2)).to_have_text(np.repeat(["fragile", "sharp", "rough", "late"], 4).tolist())
        pick(page, "SIM-FX", "fragile")
        (start,) = engine.episodes().filter(symbol="SIM-FX", horizon="latest")["start"]
        first_target = 1000
        assert plot(page, "chart.layout.shapes.map(shape => shape.x0)") == [
            (start - MONDAY) / 1000 - first_target
        ]

        pick(page, "SIM-FX", "sharp")
        (row,) = engine.results().scores.filter(symbol="SIM-FX", model="sharp", horizon="latest").to_dicts()
        expect(page.locator("#verdict")).to_contain_text("better Its errors are")
        expect(page.locator("#verdict")).to_contain_text("smaller than those of the price at issue")
        expect(page.locator("#verdict")).to_contain_text(
            f"{row['relative_mae_low']:.2f} to {row['relative_mae_high']:.2f}"
        )


def test_nights_are_folded_and_turning_points_joined(browser, tmp_path):
    times = [time + day * DAY for day in (0, 1) for time in minutes(10)]
    actual = [0, 1, 2, 5, 2, 1, *[0] * 14]
    engine = fed({"A": (actual, [0, 0, 1, 2, 6, 2, 1, *[0.5] * 13])}, times, timezone="Asia/Kolkata")
    with visit(browser, written(tmp_path, engine)) as page:
        expect(page.locator("#caption")).to_contain_text("1 gap folded")
        assert plot(page, "chart.layout.xaxis.range") == [0, 20 * 60_000]
        labels = plot(page, "chart.layout.xaxis.ticktext")
        assert [label for label in labels if "<br>" in label] == ["05:30<br>1 Jan", "05:30<br>2 Jan"]
        links = plot(page, "chart.data[2]")
        assert (links["x"][:2], links["y"][:2]) == ([3 * 60_000, 4 * 60_000], [5, 6])
        expect(page.locator("#table .ds .few")).to_have_count(1)


def test_the_table_is_paged_sorted_and_opens_at_a_linked_series(browser, tmp_path):
    engine = fed({f"S{number:02}": ([0, 0], [number, number]) for number in range(45)}, minutes(2))
    with visit(browser, written(tmp_path, engine) + "?symbol=S43") as page:
        expect(column(page, 1)).to_have_text([f"S{number}" for number in range(40, 45)])
        page.get_by_role("link", name="RMSE").click()
        page.get_by_role("link", name="RMSE ↑").click()
        page.get_by_role("link", name="Next page").click()
        expect(column(page, 1)).to_have_text([f"S{number:02}" for number in range(24, 4, -1)])
        expect(page.locator("#title h2")).to_have_text("S43 m")


def test_it_says_what_it_thinned_and_left_out(browser, tmp_path, monkeypatch):
    for limit, value in {"MOST_CHARTS": 1, "TABLE_ROWS": 2, "DOWNLOAD_BYTES": 1000}.items():
        monkeypatch.setattr(report, limit, value)
    actual = np.random.default_rng(0).normal(size=30_000)
    actual[12_345] = 15_000
    engine = fed(dict.fromkeys("ABC", (actual, actual + 1)), minutes(len(actual)), horizons="none")
    with visit(browser, written(tmp_path, engine)) as page:
        for omission in (
            "cut to 2 rows",
            "Only 1 of 3 charts",
            "thinned to 20,000 points",
            "too many to include",
        ):
            expect(page.locator("#feed")).to_contain_text(omission)
        expect(page.get_by_role("button", name="Download pairs")).to_have_count(0)
        page.get_by_role("button", name="Compress spikes").click()
        assert plot(page, "Math.max(...chart.data[0].y)") == 15_000
        pick(page, "B", "m")
        expect(page.locator("#title")).to_contain_text("left out")


def test_it_has_the_verdicts_of_score_and_opens_on_each_markets_leading_horizon(browser, tmp_path):
    prices, forecasts = desk(2, sharp=0.5, returns=0.1)
    forecasts = forecasts.with_columns(
        issued=pl.col("issued") - 240 * (pl.col("symbol") == "S1"),
        value=pl.when(pl.col("model") == "returns").then(pl.col("value") / 1000).otherwise("value"),
    )
    result = streameval.evaluate(prices, forecasts, markets={"slow": {"symbols": ["S1"]}})
    result.html(tmp_path / "report.html")
    with visit(browser, (tmp_path / "report.html").as_uri()) as page:
        for market, symbol, horizon in (("default", "S0", "1m"), ("slow", "S1", "5m")):
            page.get_by_role("group", name="Market").get_by_role("link", name=market).click()
            expect(column(page, 1)).to_have_text([symbol] * 2)
            expect(page.locator("#table .verdict")).to_have_text(["not prices", "better"])
            for row in result.scores.filter(symbol=symbol, horizon=horizon).iter_rows(named=True):
                pick(page, symbol, row["model"])
                expect(page.locator("#title")).to_contain_text(f"horizon {horizon}")
                expect(page.locator("#verdict")).to_contain_text(row["verdict_note"])
                hidden = row["verdict"] == "not_prices"
                expect(page.locator("#table .chosen .ds")).to_have_text("–" if hidden else f"{row['ds']:.1%}")


def test_it_opens_on_the_market_with_a_degraded_series_and_marks_it(browser, tmp_path):
    rules = feeding.engine(windows="all", false_alarms=0.01).rules
    both = Desk({"calm": rules, "default": rules}, Membership({"calm": ["SIM-FX"]}))
    prices, forecasts = Market(MONDAY, breaks_after=1200).advance(1300)
    list(both.route(prices, forecasts.filter((pl.col("symbol") != "SIM-FX") | (pl.col("model") == "sharp"))))
    (tmp_path / "report.html").write_text(report.report(both, []), encoding="utf-8")
    with visit(browser, (tmp_path / "report.html").as_uri()) as page:
        markets = page.get_by_role("group", name="Market")
        expect(markets.get_by_role("link")).to_have_text(["calm", "default ▲"])
        expect(markets.locator("[aria-current]")).to_have_text("default ▲")
        markets.get_by_role("link", name="calm").click()
        expect(page.locator("#title h2")).to_have_text("SIM-FX sharp")
        expect(page.get_by_role("group", name="Horizon")).not_to_contain_text("▲")


def test_it_works_in_a_notebook(browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(streameval.evaluate(*desk(1, sharp=0.5, blunt=2))._repr_html_())
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="sharp on S0").click()
        expect(frame.locator("#title h2")).to_have_text("S0 sharp")


def test_a_name_cannot_end_the_embedded_data(browser, tmp_path):
    name = "</script><script>console.log(1)</script><!--"
    with visit(browser, written(tmp_path, fed({name: ([1], [2])}, minutes(1)))) as page:
        expect(page.locator("#title h2")).to_have_text(f"{name} m")
        expect(page.locator("#chart .point")).to_have_count(2)
