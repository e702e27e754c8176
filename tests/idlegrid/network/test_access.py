"""Which grid, which token, and by which way."""

import pytest

from idlegrid import Grid, InvalidError, UnauthorizedError, UnavailableError
from idlegrid._network.access import choose_access, clean_url
from idlegrid._network.http import proxy_for
from idlegrid_local.home import Access
from idlegrid_model.tokens import Token

SAVED = Access("https://saved.example", "saved-token")
LOCAL = Access("http://127.0.0.1:9000", "local-token")
CHOSEN = Access("https://variable.example", "variable-token")
VARIABLES = {"IDLEGRID_URL": CHOSEN.url, "IDLEGRID_TOKEN": CHOSEN.token}


@pytest.mark.parametrize(
    ("url", "token", "variables", "known", "expected"),
    [
        ("https://given.example", "given", VARIABLES, [SAVED, LOCAL], ("https://given.example", "given")),
        (None, None, VARIABLES, [SAVED, LOCAL], CHOSEN),
        (None, None, {"IDLEGRID_URL": "", "IDLEGRID_TOKEN": ""}, [SAVED, LOCAL], SAVED),
        (None, None, {}, [LOCAL], LOCAL),
        (None, None, {"IDLEGRID_TOKEN": "other\n"}, [LOCAL], (LOCAL.url, "other")),
        (None, None, {"IDLEGRID_URL": LOCAL.url + "/"}, [SAVED, LOCAL], LOCAL),
        ("https://SAVED.example:443/api/v1/", None, VARIABLES, [SAVED, LOCAL], SAVED),
    ],
)
def test_the_order_of_choice(url, token, variables, known, expected):
    assert choose_access(url, token, variables, known) == Access(*expected)


@pytest.mark.parametrize(
    ("url", "variables"),
    [("https://other.example", VARIABLES), ("http://saved.example", {}), (None, {"IDLEGRID_URL": "https://x.example"})],
)
def test_one_grids_token_never_goes_to_another(url, variables):
    with pytest.raises(UnauthorizedError, match="no token for"):
        choose_access(url, None, variables, [SAVED, LOCAL])


def test_without_any_grid_the_error_says_how_to_get_one():
    with pytest.raises(UnavailableError, match="idlegrid up"):
        choose_access(None, None, {}, [])


def test_a_token_cannot_add_a_header():
    with pytest.raises(UnauthorizedError):
        Grid(LOCAL.url, "a\r\nX-Other: b")


@pytest.mark.parametrize(
    "url", ["grid.example:80", "ftp://h", "http://", "http://h:port", "http://u:p@h", "http://h?x"]
)
def test_bad_urls(url):
    with pytest.raises(InvalidError, match="URL"):
        clean_url(url)


def test_a_damaged_login_is_not_taken_for_none(tmp_path, monkeypatch):
    monkeypatch.setenv("IDLEGRID_HOME", str(tmp_path))
    (tmp_path / "login.json").write_text("{")
    with pytest.raises(InvalidError, match="is damaged"):
        Grid()


def test_proxies_are_used_except_for_loopback_and_no_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", "inside.example")
    assert proxy_for("http://grid.example") == "http://proxy.example:3128"
    for direct in ("127.0.0.1:80", "127.1.2.3", "[::1]:80", "localhost", "a.inside.example:8080"):
        assert proxy_for(f"http://{direct}") is None


def test_a_token_may_be_quoted_or_wrapped_and_is_never_repeated_as_a_bad_url():
    token = str(Token(f"idlegrid-{'0a' * 24}", "https://grid.example.org:8443", "pin"))
    for pasted in (f'"{token}"', f"{token[:70]}\r\n{token[70:]}\r\n"):
        assert choose_access(None, pasted, {}, [])[:2] == ("https://grid.example.org:8443", token)
    with pytest.raises(InvalidError, match=r"^that is a token"):
        Grid(token[30:])
