"""What a user does on any page."""


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def fill(within, fields):
    for label, text in fields.items():
        within.get_by_label(label, exact=True).locator("visible=true").fill(text)


def answer(page, button, verb, fields=None):
    press(page, button)
    dialog = page.get_by_role("dialog")
    fill(dialog, fields or {})
    press(dialog, verb)
    return dialog


def submit(page):
    """Gives the application's id."""
    press(page, "Submit")
    page.wait_for_url("**/applications/*")
    return page.url.rpartition("/")[2]
