import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from idlegrid_model.errors import InvalidError
from idlegrid_model.tokens import Token, parse_token
from idlegrid_security import tls

NOW = datetime.now(UTC)
AUTHORITY = tls.make_authority(NOW)
NAMES = ["Grid.Example.org", "192.0.2.7", "2001:db8::7"]


def shake_hands(folder: Path, server: tls.Pair, trusted: str, name: str) -> None:
    """With the strict checks that Python makes from 3.13 on."""
    (folder / "server.pem").write_text("".join(server))
    serving, dialling = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cadata=trusted)
    serving.load_cert_chain(folder / "server.pem")
    dialling.verify_flags |= ssl.VERIFY_X509_STRICT
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = dialling.wrap_bio(back, there, server_hostname=name)
    for side in (client, serving.wrap_bio(there, back, server_side=True)):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


@pytest.mark.parametrize("name", NAMES)
def test_the_authority_vouches_for_each_name_and_so_does_its_pin(tmp_path: Path, name: str) -> None:
    server = tls.issue(AUTHORITY, NAMES, NOW)
    for trusted in (AUTHORITY.certificate, tls.trust_anchor(tls.pin_of(AUTHORITY.certificate))):
        shake_hands(tmp_path, server, trusted, name)
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            shake_hands(tmp_path, server, trusted, "other.example.org")


def test_a_pin_trusts_no_other_authority_even_one_that_takes_its_name(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    anchor = tls.trust_anchor(tls.pin_of(AUTHORITY.certificate))
    name = tls.x509.load_pem_x509_certificate(anchor.encode()).subject
    monkeypatch.setattr(tls, "_authority_name", lambda key: name)
    other = tls.make_authority(NOW)
    server = tls.issue(other, NAMES, NOW)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(tmp_path, tls.Pair(server.certificate + other.certificate, server.key), anchor, NAMES[0])


def test_a_pin_fits_in_a_token_and_one_cut_short_is_refused() -> None:
    token = Token("secret", "https://grid:1", tls.pin_of(AUTHORITY.certificate))
    assert parse_token(str(token)) == token
    for length in range(len(token.pin)):
        with pytest.raises(InvalidError, match="copied whole"):
            tls.trust_anchor(token.pin[:length])


def test_a_certificate_is_renewed_in_good_time_and_for_a_new_name() -> None:
    certificate = tls.issue(AUTHORITY, NAMES, NOW).certificate
    assert not tls.needs_renewal(certificate, NAMES[:2], NOW + timedelta(days=100))
    assert tls.needs_renewal(certificate, NAMES, NOW + timedelta(days=200))
    assert tls.needs_renewal(certificate, NAMES, NOW - timedelta(days=40))
    assert tls.needs_renewal(certificate, [*NAMES, "192.0.2.8"], NOW)
