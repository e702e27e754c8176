import pytest

from tests.support.browser import Tab, chromium
from tests.support.steady_network import steady_network


# Not for the session: while Playwright is open, its thread can run no other event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_tab(browser):
    """Opens the console of a grid, as its administrator unless given a token. Any error in the page fails the test."""
    tabs = []

    def open_tab(grid, token=None, *, signed_in=True, **options):
        tabs.append(Tab(browser, grid.url, (token or grid.token) if signed_in else None, **options))
        return tabs[-1]

    with steady_network():
        yield open_tab
        errors = [error for tab in tabs for error in tab.errors]
        for tab in tabs:
            tab.context.close()
    assert errors == []
