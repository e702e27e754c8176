"""Which servers a client, a worker or a service believes to be its grid's, and whether it may do without TLS."""

import os
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from idlegrid_model.addresses import is_loopback
from idlegrid_model.errors import GridError, InvalidError

PIN_VARIABLE = "IDLEGRID_TLS_PIN"
CA_VARIABLE = "IDLEGRID_TLS_CA_FILE"
PLAIN_VARIABLE = "IDLEGRID_PLAIN_HTTP"

# OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID and X509_V_ERR_CERT_HAS_EXPIRED.
_OUT_OF_DATE = (9, 10)

# What its releases make of an answer in plain HTTP.
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


class UntrustedError(GridError):
    """A server did not prove that it is the grid's, or could not have. Nothing was sent to it."""


class Trust(NamedTuple):
    pin: str | None = None
    """Of the grid's private authority, which is then the only one."""

    ca_file: str | None = None
    """Authorities besides the system's."""

    plain_http: bool = False

    def towards(self, url: str) -> Self:
        """For the grid at this URL. One that is pinned and reached by TLS has no reason to lead away from it."""
        return self._replace(plain_http=False) if self.pin and url.startswith("https:") else self

    def check(self, url: str) -> None:
        """Before each request, since signed URLs and redirections lead to other addresses than the grid's."""
        parts = urlsplit(url)
        if parts.scheme in ("https", "wss") or self.plain_http:
            return
        fault = f"http://{parts.netloc} is plain HTTP"
        # Loopback too, which may be the near end of a tunnel.
        if self.pin:
            raise UntrustedError(f"{fault}, but the token is for a grid with TLS, whose addresses start with https://")
        if not is_loopback(parts.hostname or ""):
            raise UntrustedError(
                f"{fault}, which the network can read and change. Use https://, or accept that with --plain-http or"
                f" {PLAIN_VARIABLE}=1"
            )

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["http/1.1"])
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.pin:
            from idlegrid_security.tls import trust_anchor

            # That authority vouches for this grid alone, so the name that it was reached by adds nothing.
            context.check_hostname = False
            context.load_verify_locations(cadata=trust_anchor(self.pin))
            return context
        context.load_default_certs()
        if self.ca_file:
            try:
                context.load_verify_locations(self.ca_file)
            except OSError as error:
                cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
                raise InvalidError(f"cannot take authorities from {self.ca_file}: {cause}") from None
        return context

    def live_context(self) -> ssl.SSLContext:
        """For a process that runs long. The system's authorities are a megabyte, which many never need."""
        return LiveContext(ssl.PROTOCOL_TLS_CLIENT).following(self.context, [self.ca_file] if self.ca_file else [])

    def refusal(self, origin: str, error: ssl.SSLCertVerificationError) -> UntrustedError:
        if error.verify_code in _OUT_OF_DATE:
            advice = "Check this machine's clock, and the grid's"
        elif self.pin:
            advice = (
                "It is not from the authority that the token pins: this is another grid, or something on the network"
                " stands in for it. Check the address, or get a new token"
            )
        else:
            advice = (
                "Use the whole token, made since the grid has had TLS; or dial a name that is in the certificate,"
                f" and name its authority with --tls-ca or {CA_VARIABLE}"
            )
        cause = error.verify_message.rstrip(".")
        return UntrustedError(f"the certificate of {origin} is not trusted ({cause}), so nothing was sent. {advice}")


def why_not_connected(error: OSError) -> str:
    """In place of the words of OpenSSL and asyncio, which are for programmers."""
    if isinstance(error, ssl.SSLError) and getattr(error, "reason", None) in _NOT_TLS:
        return "it does not speak TLS, so its address may start with http://"
    if error.errno and str(error.strerror).startswith("Connect call failed"):
        return os.strerror(error.errno)
    return error.strerror or str(error) or "it does not answer"


class LiveContext(ssl.SSLContext):
    """For asyncio: stands for a context that is made when it is first needed, and again when its files change."""

    def following(self, make: Callable[[], ssl.SSLContext], files: Sequence[str]) -> Self:
        self._make, self._files = make, files
        self._made: ssl.SSLContext | None = None
        self._versions: list[tuple[int, int, int] | None] = []
        return self

    def current(self) -> ssl.SSLContext:
        versions = list(map(_version, self._files))
        if self._made is None:
            self._made = self._make()
        elif versions != self._versions:
            # A certificate and its key are not replaced at the same instant.
            with suppress(InvalidError):
                self._made = self._make()
        self._versions = versions
        return self._made

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self.current().wrap_bio(*arguments, **options)


def is_on(variable: str, value: str | None) -> bool:
    word = (value or "").strip().lower()
    if word not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise InvalidError(f"{variable} must be 1 or 0, not {value!r}")
    return word in ("1", "true", "yes", "on")


def _version(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
