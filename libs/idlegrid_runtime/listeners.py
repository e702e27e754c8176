"""The addresses that a service listens at: which have TLS, which are for strangers, and how others reach them."""

import ssl
from typing import NamedTuple
from urllib.parse import urlsplit

import structlog
from aiohttp import web

from idlegrid_model.addresses import is_loopback
from idlegrid_model.errors import InvalidError
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.trust import LiveContext

log = structlog.get_logger()

ADVERTISED_HOST = web.AppKey("advertised_host", str)


class Listener(NamedTuple):
    host: str
    port: int
    shared: bool
    tls: bool
    shows_metrics: bool


def plan_listeners(settings: Settings) -> list[Listener]:
    """Of two addresses, the shared one is the way in, and an own one on loopback is for this machine's tools."""
    has_certificate, (host, port), shared = bool(settings.certificate_files), settings.listen, settings.shared_listen
    tls = has_certificate and not (shared and is_loopback(host))
    open_metrics = settings.is_on("OPEN_METRICS")
    listeners = [Listener(host, port, False, tls, open_metrics or is_loopback(host) or not tls)]
    if shared:
        listeners.append(Listener(*shared, True, has_certificate, open_metrics or is_loopback(shared[0])))
    for each in listeners:
        if not (each.tls or is_loopback(each.host) or settings.is_on("PLAIN_HTTP")):
            raise InvalidError(
                f"listening on {each.host} without TLS would let the network read tokens and files. Set"
                " IDLEGRID_TLS_CERT_FILE and IDLEGRID_TLS_KEY_FILE; or IDLEGRID_PLAIN_HTTP=1, as behind a proxy that"
                " ends TLS"
            )
    return listeners


def server_context(settings: Settings) -> ssl.SSLContext | None:
    """Each new connection gets the certificate that is in the files by then."""
    if not (files := settings.certificate_files):
        return None
    context = LiveContext(ssl.PROTOCOL_TLS_SERVER).following(lambda: _load(*files), files)
    context.current()
    return context


def internal_url(settings: Settings) -> str:
    """How other services reach this one."""
    own = plan_listeners(settings)[0]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(own.host, own.host)
    default = f"{'https' if own.tls else 'http'}://{_bracketed(host)}:{own.port}"
    return settings.get("INTERNAL_URL", default).rstrip("/")


def for_other_machines(request: web.Request, url: str) -> str:
    """A URL that was made from the host that a request named, which on the grid's own machine is no use elsewhere."""
    host, parts = request.config_dict.get(ADVERTISED_HOST), urlsplit(url)
    peer = request.remote or ""
    is_from_here = is_loopback(peer) or peer == own_address(request)[0]
    if not host or not is_from_here or parts.hostname != request.url.host:
        return url
    return parts._replace(netloc=_bracketed(host) + (f":{parts.port}" if parts.port else "")).geturl()


def own_address(request: web.Request) -> tuple[str, int]:
    """Where a request came in."""
    host, port, *_ = request.get_extra_info("sockname") or ("", 0)
    return host, port


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _load(certificate: str, key: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Without a password, OpenSSL would ask the terminal for one.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = "they must be PEM, belong together and have no passphrase"
        cause = cause if isinstance(error, ssl.SSLError) else error.strerror or cause
        log.warning("the certificate cannot be used", certificate=certificate, key=key, cause=cause)
        raise InvalidError(f"cannot use the certificate {certificate} with the key {key}: {cause}") from None
    return context
