"""The live page, in Chromium."""

import csv
import json
import re
import subprocess

import paho.mqtt.publish as mqtt
import pytest
from playwright.sync_api import expect

from streameval.commands.demo.market import INSTRUMENTS, MODELS
from tests.browser import column, pick, plot, visit
from tests.commands.demo.running import Demo
from tests.needs import program
from tests.servers import Daemon

pytestmark = pytest.mark.slow

TAG = '<img src=x onerror="console.log(1)">'
MARKUP = '<a href="/x">%{y}</a></script>'


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("demo")) as running:
        series = len(INSTRUMENTS) * len(MODELS)
        running.until(
            lambda: len({(row["symbol"], row["model"]) for row in running.scores()}) == series, "all"
        )
        yield running


def test_a_picked_series_updates_by_itself_and_keeps_its_zoom(browser, demo):
    with visit(browser, demo.url) as page:
        pick(page, "SIM-POWER", "late")
        expect(page.get_by_role("group", name="Market")).to_have_count(0)
        page.get_by_role("group", name="Window").get_by_role("link", name="20").click()
        expect(page.locator("#title")).to_contain_text("20 pairs")
        rmse = page.locator(".tile", has_text="RMSE")
        expect(rmse).not_to_have_text(rmse.text_content())

        page.get_by_role("group", name="Window").get_by_role("link", name="1h").click()
        expect(page.locator("#title")).to_contain_text("last 1h")
        box = page.locator("#chart").bounding_box()
        page.mouse.move(box["x"] + 200, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 260, box["y"] + 100, steps=4)
        page.mouse.up()
        expect(page.get_by_role("link", name="Whole window")).to_be_enabled()
        zoom, heading = plot(page, "chart.layout.xaxis.range"), page.locator("#title")
        assert zoom[1] - zoom[0] < 200_000
        expect(heading).not_to_have_text(heading.text_content())
        assert plot(page, "chart.layout.xaxis.range") == zoom

        page.reload()
        expect(page.locator("#title h2")).to_have_text("SIM-POWER late")
        assert plot(page, "chart.layout.xaxis.range") == zoom
        page.go_back()
        expect(page.locator("#title")).to_contain_text("last 20 pairs")


def test_the_keyboard_alone_searches_picks_and_zooms(browser, demo):
    def tab_to(control):
        for _ in range(80):
            page.keyboard.press("Tab")
            if control.evaluate("node => node === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {control}")

    with visit(browser, demo.url) as page:
        tab_to(page.get_by_role("searchbox"))
        page.keyboard.type("stock")
        expect(column(page, 1)).to_have_text(["SIM-STOCK"] * len(MODELS))
        rough = page.get_by_role("link", name="rough on SIM-STOCK")
        tab_to(rough)
        page.keyboard.press("Enter")
        expect(page.locator("#title h2")).to_have_text("SIM-STOCK rough")
        expect(page.locator("#legend .when")).not_to_have_text(page.locator("#legend .when").text_content())
        expect(rough).to_be_focused()
        tab_to(page.get_by_role("button", name="Zoom in"))
        page.keyboard.press("Enter")
        expect(page).to_have_url(re.compile(r"from=\d+&to=\d+"))


def test_a_narrow_dark_screen_does_not_scroll_sideways(browser, demo):
    with visit(browser, demo.url, viewport={"width": 360, "height": 740}, color_scheme="dark") as page:
        pick(page, "SIM-COIN", "sharp")
        expect(page.locator("#title")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("body")).to_have_css("background-color", "rgb(10, 14, 20)")
        page.locator("#theme").click()
        expect(page.locator("body")).to_have_css("background-color", "rgb(242, 244, 247)")


def test_a_link_to_a_series_that_is_gone_says_so(browser, demo):
    with visit(browser, f"{demo.url}/?symbol=GONE&model=old&horizon=5m&window=") as page:
        expect(page.locator("#title")).to_contain_text("GONE old")
        expect(page.locator("#title")).to_contain_text("has no pairs")


def test_names_topics_and_payloads_stay_text(browser, demo):
    names = {"symbol": TAG, "model": MARKUP}
    sent = [
        ("forecasts/x/y", names | {"issued": 1_700_000_000, "step": "1s", "values": [1, 2, 3]}),
        ("prices/x", [names | {"time": 1_700_000_000 + second, "price": second / 2} for second in range(4)]),
        ("prices/<b>topic", {"time": 1_700_000_000, "price": "<u>payload"}),
    ]
    messages = [(topic, json.dumps(payload), 1) for topic, payload in sent]
    mqtt.multiple(messages, hostname="127.0.0.1", port=demo.broker_port)
    with visit(browser, f"{demo.url}/?horizon=latest") as page:
        pick(page, TAG, MARKUP)
        expect(page.locator("#legend")).to_contain_text(MARKUP)
        expect(page.locator("#refusals")).to_contain_text("prices/<b>topic")
        expect(page.locator("#refusals")).to_contain_text("<u>payload")
        page.locator("#horizons .point").first.hover(force=True)
        expect(page.locator("#horizons .hovertext")).to_contain_text(MARKUP)
        expect(page.locator("img, u, svg a")).to_have_count(0)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download pairs").click()
        with download.value.path().open() as file:
            rows = [(row["symbol"], row["forecast"], row["actual"]) for row in csv.DictReader(file)]
        assert rows == [(TAG, "1.0", "0.5"), (TAG, "2.0", "1.0"), (TAG, "3.0", "1.5")]


def test_an_empty_page_offers_messages_that_work_and_says_when_the_daemon_is_gone(
    browser, tmp_path, mosquitto
):
    program("mosquitto_pub")
    flags = ["--price-topic", "ticks/+", "--price-fields", "symbol=s,time=data[].T,price=data[].p"]
    with (
        Daemon(tmp_path, "--broker", mosquitto.url, *flags, "--price-where", "kind=trade") as daemon,
        visit(browser, daemon.url, may_log="Failed to load resource") as page,
    ):
        topics, commands = page.locator("#welcome pre").all_text_contents()
        assert topics.split() == ["ticks/+", "forecasts/#"]
        subprocess.run(commands, shell=True, check=True, timeout=90)
        expect(page.locator("#title h2")).to_have_text("TEST trial")
        expect(page.locator("#table .rmse")).to_have_text("0.100")
        expect(page.locator("#status")).to_contain_text("Live")

        mosquitto.stop()
        expect(page.locator("#status")).to_contain_text("Not receiving")
        daemon.stop()
        expect(page.locator("#status")).to_contain_text("Not updating")
        daemon.ready = False
        daemon.start()
        expect(page.locator("#status")).not_to_contain_text("Not updating")
