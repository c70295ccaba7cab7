import pytest

from tests.browser import chromium


# Playwright runs an event loop for as long as it is open, which other modules' asynchronous tests cannot share.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running
