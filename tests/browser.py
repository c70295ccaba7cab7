"""Headless Chromium, with a record of whatever a page does wrong."""

import contextlib
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.needs import program

expect.set_options(timeout=90_000)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@contextlib.contextmanager
def visit(browser, url, *, may_log="", **options):
    """The drawn page. On leaving, it must have logged nothing and asked no other origin for anything."""
    faults = []

    def note_request(request):
        if urlsplit(request.url)[:2] != urlsplit(url)[:2] and not request.url.startswith(("blob:", "data:")):
            faults.append(f"a request for {request.url}")

    with browser.new_context(**{"viewport": {"width": 1600, "height": 1000}} | options) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", note_request)
        page.goto(url)
        expect(page.locator("#feed")).to_be_visible()
        yield page
    assert [fault for fault in faults if not (may_log and may_log in fault)] == []


def column(page, number):
    return page.locator(f"#table tbody td:nth-child({number})")


def pick(page, symbol, model):
    page.get_by_role("link", name=f"{model} on {symbol}", exact=True).click()
    expect(page.locator("#title h2")).to_have_text(f"{symbol} {model}")


def plot(page, expression):
    """Evaluates an expression of `chart`, the element that Plotly keeps its traces and layout on."""
    return page.locator("#chart").evaluate(f"chart => {expression}")
