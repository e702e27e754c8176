"""The certificate that a local grid shows to other machines: its own authority's, or one that the operator brought."""

import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from idlegrid_local import network
from idlegrid_local.files import write_private
from idlegrid_local.settings import Authority, Options, Settings
from idlegrid_model.errors import InvalidError

# `cryptography` is imported late throughout: a grid on loopback has no use for it.


def server_file(folder: Path) -> Path:
    """The certificate and its key, in one file so that they change together."""
    return folder / "tls" / "server.pem"


def authority_file(folder: Path) -> Path:
    """The certificate alone."""
    return folder / "tls" / "authority.pem"


def new_authority() -> Authority:
    from idlegrid_security import tls

    made = tls.make_authority(datetime.now(UTC))
    return Authority(certificate=made.certificate, key=made.key, pin=tls.pin_of(made.certificate))


def renew(folder: Path, settings: Settings) -> None:
    """Writes the private authority's files, unless they will do for a long while yet."""
    if (authority := settings.authority_in_use()) is None:
        return
    from idlegrid_security import tls

    now, names = datetime.now(UTC), [*filter(None, [settings.host]), *network.own_names()]
    with suppress(FileNotFoundError, ValueError):
        is_ours = authority_file(folder).read_text() == authority.certificate
        if is_ours and not tls.needs_renewal(server_file(folder).read_text(), names, now):
            return
    server = tls.issue(tls.Pair(authority.certificate, authority.key), names, now)
    write_private(server_file(folder), server.certificate + server.key)
    write_private(authority_file(folder), authority.certificate)


def name_in_brought(options: Options) -> str:
    """What to call the grid, so that the operator's certificate is good for it."""
    from idlegrid_security import tls

    try:
        # Without a password, OpenSSL would ask the terminal for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(options.tls_cert, options.tls_key or None, password="")
        names, end = tls.names_and_end(Path(options.tls_cert).read_text("utf-8-sig", errors="replace"))
    except (ssl.SSLError, ValueError):
        raise InvalidError(
            f"--tls-cert {options.tls_cert} and --tls-key must be PEM files that belong together, with no passphrase"
        ) from None
    except OSError as error:
        raise InvalidError(f"cannot read --tls-cert {options.tls_cert} or its key: {error.strerror}") from None
    if end < datetime.now(UTC):
        raise InvalidError(f"--tls-cert {options.tls_cert} expired on {end:%Y-%m-%d}; renew it")
    name = choose_name(names, options)
    try:
        socket.getaddrinfo(name, None)
    except OSError:
        raise InvalidError(
            f"this machine cannot look up {name}, by which it must reach its own grid for --tls-cert to be good."
            " Add it to the DNS or to /etc/hosts, or choose another of the certificate's names with --advertise"
        ) from None
    return name


def choose_name(names: list[str], options: Options) -> str:
    if wanted := options.advertise.lower():
        if wanted in names or f"*.{wanted.partition('.')[2]}" in names:
            return wanted
    elif exact := [name for name in names if "*" not in name]:
        return options.listen if options.listen in exact else exact[0]
    raise InvalidError(f"give --advertise a name that --tls-cert is good for: {', '.join(names) or 'it has none'}")
