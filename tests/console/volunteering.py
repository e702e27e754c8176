"""The volunteers' page in a real Chromium."""

from playwright.sync_api import expect

from tests.console.steps import press


def open_link(tab, url, cores=2):
    tab.page.add_init_script(f"Object.defineProperty(navigator, 'hardwareConcurrency', {{value: {cores}}})")
    tab.page.goto(url)
    return tab.page


def start(page):
    """Returns the name that the grid has given it."""
    press(page, "Start")
    expect(name := page.locator("#name")).to_contain_text("volunteer-")
    return name.text_content().split()[-1].removesuffix(".")


def expect_status(page, heading):
    expect(page.locator("#heading")).to_have_text(heading)
