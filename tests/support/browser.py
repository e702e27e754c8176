"""The console in a real Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

WIDE = {"width": 1360, "height": 900}
NARROW = {"width": 390, "height": 800}

ELSEWHERE = "elsewhere.test"
"""It leads to this machine, but a browser does not trust it as it does localhost."""

_PATIENCE_MS = 30_000
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium(*arguments):
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    expect.set_options(timeout=_PATIENCE_MS)
    options = {
        "executable_path": program,
        "args": [*_QUIET, f"--host-resolver-rules=MAP {ELSEWHERE} 127.0.0.1", *arguments],
    }
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as browser:
        yield browser


class Tab:
    """`errors` has all that the browser's own console shows as an error, and any request that left the machine."""

    def __init__(self, browser, url, token=None, **options):
        self.url = url
        self.errors = []
        saved = [{"origin": url, "localStorage": [{"name": "idlegrid.token", "value": token}]}] if token else []
        self.context = browser.new_context(**{"viewport": WIDE, "storage_state": {"origins": saved}} | options)
        self.context.set_default_timeout(_PATIENCE_MS)
        self.context.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.context.on("weberror", lambda failure: self.errors.append(failure.error.stack or str(failure.error)))
        self.context.on("request", self._note_request)
        self.page = self.context.new_page()

    def open(self, address="/"):
        self.page.goto(f"{self.url}/console/#{address}")
        return self.page

    def forgive(self, text):
        """For the errors that a test means to cause, such as `status of 404`."""
        assert any(text in error for error in self.errors), f"no error has {text!r}: {self.errors}"
        self.errors = [error for error in self.errors if text not in error]

    def fits(self):
        return self.page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")

    def _note_request(self, request):
        if not request.url.startswith(("blob:", self.url.rpartition(":")[0])):
            self.errors.append(f"a request for {request.url}")


def visit_every_page(tab):
    """Through the menu, by keyboard."""
    page = tab.page
    links = page.get_by_role("navigation", name="Pages", include_hidden=True).locator("a")
    expect(links.nth(5)).to_be_attached()
    for link in links.all():
        if not link.is_visible():
            page.get_by_role("button", name="Menu").press("Enter")
        link.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text(link.text_content().strip())
        expect(page.get_by_role("status", name="Loading")).to_have_count(0)
        assert page.get_by_role("alert").all_text_contents() == []
        assert tab.fits(), f"{page.url} is wider than the window"
