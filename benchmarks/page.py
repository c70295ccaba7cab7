"""The page with 10,000 series and 100,000 pairs in one: how quick it is, and what it does to the feed."""

import contextlib
import time

from playwright.sync_api import expect

from benchmarks import harness, latency, markets
from benchmarks.harness import timed
from streameval.model.durations import SECOND
from tests.browser import chromium, column, pick, visit

MANY = markets.desk(symbols=667, minutes=40)
LONG = markets.ticks(symbols=1, count=100_010, issue_every=1, tick=SECOND // 2, name="LONG")
LONG_VIEW = "/?symbol=LONG0&model=m0&window=1d"
FEED_RATE, FEED_SECONDS = 2000, 20


def steps(browser, daemon):
    with contextlib.ExitStack() as stack:
        seconds, page = timed(lambda: stack.enter_context(visit(browser, daemon.url + "/?window=1d")))
        yield "open the page, with an empty cache", seconds

        def search():
            page.get_by_role("searchbox").fill("S66")
            expect(column(page, 1).first).to_contain_text("S66")

        def sort():
            page.get_by_role("link", name="RMSE").click()
            expect(page.locator("th[aria-sort]")).to_contain_text("RMSE")

        def zoom():
            page.get_by_role("button", name="Zoom in").click()
            expect(page.get_by_role("link", name="Whole window")).to_be_enabled()

        yield "search", timed(search)[0]
        yield "sort", timed(sort)[0]
        yield "pick a series of 40 pairs", timed(lambda: pick(page, "S66", "m1"))[0]
        yield "zoom into it", timed(zoom)[0]
    with contextlib.ExitStack() as stack:
        seconds, page = timed(lambda: stack.enter_context(visit(browser, daemon.url + LONG_VIEW)))
        yield "open the series of 100,000 pairs, with an empty cache", seconds
        yield "zoom into it", timed(zoom)[0]


def feed_delays(browser, broker, daemon, pages):
    """Each run has symbols of its own, so that none of its ticks is late."""
    market = markets.ticks(count=FEED_RATE * FEED_SECONDS // 11, name=f"FEED{pages}-")
    with contextlib.ExitStack() as stack:
        for _ in range(pages):
            stack.enter_context(visit(browser, daemon.url + LONG_VIEW))
        delays = latency.delays(broker, daemon, market.messages(), FEED_RATE, 0.1, f"probe{pages}")
    return pages, *latency.median_and_p99(delays)


def main():
    with harness.broker() as broker, harness.daemon(broker) as daemon, chromium() as browser:
        harness.flood(broker, daemon, MANY.messages() + LONG.arrays(500), MANY.records + LONG.records)
        browser.new_page()
        time.sleep(3)  # Chromium's own start is not the page's
        harness.print_table(
            ("in headless Chromium", "time"),
            ((name, f"{seconds * 1e3:,.0f} ms") for name, seconds in steps(browser, daemon)),
        )
        harness.print_table(
            ("pages open on the long series", "tick to scrape, median", "p99"),
            (feed_delays(browser, broker, daemon, pages) for pages in (0, 1, 5)),
        )


if __name__ == "__main__":
    main()
