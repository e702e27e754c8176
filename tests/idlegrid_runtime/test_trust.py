"""Where plain HTTP is allowed, for services, clients and workers."""

from datetime import UTC, datetime, timedelta

import pytest
from urllib3 import Timeout

from idlegrid import Grid
from idlegrid._network.access import choose_access, trust_in
from idlegrid._network.http import Http
from idlegrid_local.home import Access
from idlegrid_model.errors import InvalidError
from idlegrid_model.tokens import Token
from idlegrid_runtime.listeners import internal_url, plan_listeners, server_context
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.trust import Trust, UntrustedError
from idlegrid_security import tls
from idlegrid_worker.connection.web import new_session
from tests.support.tls import certificate_file, listening_server

AUTHORITY = tls.make_authority(datetime.now(UTC))
PIN = tls.pin_of(AUTHORITY.certificate)
OPEN, OWN = "0.0.0.0:1", "127.0.0.1:2"


def settings(**values):
    return Settings({f"IDLEGRID_{name}": str(value) for name, value in values.items()})


@pytest.mark.parametrize(
    ("values", "tls_and_metrics"),
    [
        ({"LISTEN": OWN, "SHARED_LISTEN": OWN}, [(False, True), (False, True)]),
        ({"LISTEN": OWN, "TLS_CERT_FILE": "c"}, [(True, True)]),
        ({"LISTEN": OPEN, "PLAIN_HTTP": "1"}, [(False, True)]),
        ({"LISTEN": OPEN, "TLS_CERT_FILE": "c"}, [(True, False)]),
        ({"LISTEN": OPEN, "TLS_CERT_FILE": "c", "OPEN_METRICS": "yes"}, [(True, True)]),
        ({"LISTEN": OWN, "SHARED_LISTEN": OPEN, "TLS_CERT_FILE": "c"}, [(False, True), (True, False)]),
        ({"LISTEN": OWN, "SHARED_LISTEN": OPEN, "PLAIN_HTTP": "1"}, [(False, True), (False, False)]),
    ],
)
def test_which_of_a_services_addresses_have_tls_and_metrics(values, tls_and_metrics):
    assert [(each.tls, each.shows_metrics) for each in plan_listeners(settings(**values))] == tls_and_metrics
    assert internal_url(settings(**values)).startswith("https:") == tls_and_metrics[0][0]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"LISTEN": OPEN}, "IDLEGRID_PLAIN_HTTP=1"),
        ({"SHARED_LISTEN": OPEN, "PLAIN_HTTP": "0"}, "IDLEGRID_PLAIN_HTTP=1"),
        ({"LISTEN": OPEN, "PLAIN_HTTP": "maybe"}, "must be 1 or 0"),
        ({"TLS_KEY_FILE": "k"}, "goes with IDLEGRID_TLS_CERT_FILE"),
        ({"TLS_CERT": "c"}, "with IDLEGRID_TLS_CERT_FILE"),
        ({"TLS_CERT_FILE": "missing"}, "No such file"),
        ({"TLS_CERT_FILE": __file__}, "must be PEM"),
    ],
)
def test_a_service_does_not_start_with(values, complaint):
    with pytest.raises(InvalidError, match=complaint):
        plan_listeners(settings(**values)), server_context(settings(**values))


def test_a_client_uses_plain_http_only_on_loopback_or_when_told(monkeypatch):
    url = "http://grid.invalid"
    with pytest.raises(UntrustedError, match="--plain-http"):
        Grid(url, "secret").info()
    for given in ({"IDLEGRID_PLAIN_HTTP": "1"}, []), ({}, [Access(url, "saved", plain_http=True)]):
        trust_in(choose_access(url, "secret", *given)).check(url)
    assert not choose_access(url, "secret", {}, [Access("http://other.invalid", "saved", plain_http=True)]).plain_http


def test_a_pinned_grid_never_leads_a_client_to_plain_http():
    access = Access("https://grid.invalid", str(Token("secret", "https://grid.invalid", PIN)), plain_http=True)
    for url in ("http://grid.invalid/warehouse", "http://127.0.0.1:1"):
        with pytest.raises(UntrustedError, match="a grid with TLS"):
            trust_in(access).check(url)


def test_a_token_without_a_pin_takes_that_of_the_variable_or_of_its_own_grid():
    url = "https://grid.invalid"
    known = [Access(url, str(Token("saved", url, PIN)))]
    assert trust_in(choose_access(url, "secret", {"IDLEGRID_TLS_PIN": PIN}, [])).pin == PIN
    assert trust_in(choose_access(url, "secret", {}, known)).pin == PIN
    assert trust_in(choose_access("https://other.invalid", "secret", {}, known)).pin is None


async def test_a_worker_follows_no_redirection_to_plain_http(tmp_path):
    certificate = certificate_file(tmp_path / "server.pem", "any.invalid", authority=AUTHORITY)
    with listening_server(certificate, leads_to="http://grid.invalid/file") as server:
        async with new_session(Trust(PIN)) as http:
            with pytest.raises(UntrustedError, match=r"http://grid\.invalid is plain HTTP"):
                await http.get(server.url)
            with pytest.raises(UntrustedError, match="plain HTTP"):
                await http.ws_connect("http://grid.invalid")
        assert len(server.heard) == 1


def test_an_expired_certificate_is_told_from_a_strangers(tmp_path):
    long_ago = datetime.now(UTC) - tls.LIFETIME - timedelta(days=1)
    certificate = certificate_file(tmp_path / "server.pem", "127.0.0.1", authority=AUTHORITY, issued=long_ago)
    with listening_server(certificate) as server, pytest.raises(UntrustedError, match=r"expired.*clock"):
        Http(Trust(PIN)).send("GET", server.url, {}, Timeout(30))


def test_without_a_pin_the_name_must_match(tmp_path):
    (ca := tmp_path / "ca.pem").write_text(AUTHORITY.certificate)
    certificate = certificate_file(tmp_path / "server.pem", "other.invalid", authority=AUTHORITY)
    with listening_server(certificate) as server, pytest.raises(UntrustedError, match="mismatch"):
        Http(Trust(ca_file=str(ca))).send("GET", server.url, {}, Timeout(30))
