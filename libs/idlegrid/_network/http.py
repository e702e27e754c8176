"""One HTTP request at a time: pools, proxies, and what each failure means. Retrying is the caller's decision."""

import ssl
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse, exceptions

from idlegrid._errors import NotSentError
from idlegrid_model import VERSION
from idlegrid_model.addresses import is_loopback
from idlegrid_model.errors import GridError, InvalidError, TooManyRequestsError, UnavailableError, error_for
from idlegrid_model.limits import MIB
from idlegrid_model.views import Problem
from idlegrid_runtime.proxies import proxy_for
from idlegrid_runtime.trust import Trust

CHUNK_BYTES = MIB

_CONNECTIONS_KEPT = 32
_PASSING_STATUSES = (408, 429, 502, 503, 504, 507)
_LONGEST_RETRY_AFTER = 30.0

_Pool = urllib3.HTTPConnectionPool | urllib3.ProxyManager


class BusyError(UnavailableError):
    """The grid itself said "not now", so it is there, and worth waiting for."""


class RateLimitedError(BusyError, NotSentError, TooManyRequestsError):
    """The request was turned away before it had any effect."""


class SilenceError(UnavailableError):
    """The connection was made, and then nothing came in time."""


class Http:
    """Safe to share between threads."""

    def __init__(self, trust: Trust | None = None) -> None:
        self.trust = trust or Trust()
        self._pools: dict[tuple[str, str], _Pool] = {}
        self._not_before: dict[str, float] = {}
        self._lock = threading.Lock()

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        timeout: urllib3.Timeout,
        body: bytes | Iterable[bytes] | None = None,
        *,
        stream: bool = False,
    ) -> BaseHTTPResponse:
        """Redirects are never followed here, so no header reaches a host that the caller did not name."""
        if self._not_before:
            time.sleep(max(0.0, self._not_before.get(origin_of(url), 0.0) - time.monotonic()))
        with _network_errors(url, self.trust):
            pool, target = self._pool_and_target(url)
            response = pool.urlopen(
                method,
                target,
                headers={"User-Agent": f"idlegrid/{VERSION}", **headers},
                body=body,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=not stream,
            )
        # Every thread holds back, or the others would use up what the wait has earned.
        if response.status == 429 and (seconds := response.headers.get("Retry-After", "")).isdecimal():
            self._not_before[origin_of(url)] = time.monotonic() + min(float(seconds), _LONGEST_RETRY_AFTER)
        return response

    def close(self) -> None:
        """A pool closes its connections once no request holds it."""
        with self._lock:
            self._pools.clear()

    def _pool_and_target(self, url: str) -> tuple[_Pool, str]:
        parts = urlsplit(url)
        origin = (parts.scheme, parts.netloc)
        with self._lock:
            if (pool := self._pools.get(origin)) is None:
                self.trust.check(url)
                pool = self._pools[origin] = _new_pool(url, self.trust if parts.scheme == "https" else None)
        if isinstance(pool, urllib3.ProxyManager):
            return pool, url
        return pool, urlunsplit(("", "", parts.path or "/", parts.query, ""))


def body_from(response: BaseHTTPResponse, url: str, offset: int) -> Iterator[bytes]:
    """The bytes from `offset` on, of the answer to a streamed request with `range_from(offset)`."""
    try:
        with _network_errors(url, Trust()):
            if response.status not in (200, 206):
                content = response.read(CHUNK_BYTES)
                if response.status == 416:
                    return
                raise refusal(response.status, content, url)
            unwanted = offset if response.status == 200 else 0
            while chunk := response.read1(CHUNK_BYTES):
                if len(chunk) > unwanted:
                    yield chunk[unwanted:]
                unwanted = max(0, unwanted - len(chunk))
    finally:
        # A connection whose answer was read to its end is back in the pool by now, and this leaves it open.
        response.close()
        response.release_conn()


def range_from(offset: int) -> dict[str, str]:
    return {"Range": f"bytes={offset}-"} if offset else {}


def refusal(status: int, content: bytes, url: str) -> GridError:
    """The error for an answer that is not a success, whether the grid sent it or something in between."""
    try:
        detail = msgspec.json.decode(content, type=Problem).detail
    except msgspec.DecodeError:
        detail = f"{origin_of(url)} answered with HTTP status {status}"
        if status not in (*_PASSING_STATUSES, 401, 403, 413):
            return GridError(f"{detail}, and not as a grid would; check the URL, and whether it is http or https")
        if status in _PASSING_STATUSES and status != 429:
            return UnavailableError(detail)
    if status == 429:
        return RateLimitedError(detail)
    return BusyError(detail) if status in _PASSING_STATUSES else error_for(status, detail)


def origin_of(url: str) -> str:
    """What may be shown of a URL: the rest can hold a signature."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def _new_pool(url: str, trust: Trust | None) -> _Pool:
    options: dict[str, Any] = {"maxsize": _CONNECTIONS_KEPT}
    if trust is not None:
        # urllib3 compares the names itself where the context does not.
        options |= {"ssl_context": trust.context(), "assert_hostname": False if trust.pin else None}
    if (proxy := proxy_for(url)) is None:
        # A manager would parse the URL and find this pool again for each request.
        return urllib3.PoolManager(**options).connection_from_url(url)
    parts = urlsplit(proxy)
    credentials, _, address = parts.netloc.rpartition("@")
    headers = urllib3.make_headers(proxy_basic_auth=unquote(credentials) or None)
    return urllib3.ProxyManager(f"{parts.scheme}://{address}", proxy_headers=headers, **options)


@contextmanager
def _network_errors(url: str, trust: Trust) -> Iterator[None]:
    try:
        yield
    except exceptions.HTTPError as error:
        raise _explain(error, url, trust) from error


def _explain(error: exceptions.HTTPError, url: str, trust: Trust) -> GridError:
    origin = origin_of(url)
    cause = _root_cause(error)
    if isinstance(error, exceptions.LocationValueError):
        return InvalidError(f"{origin!r} is not an address that can be reached")
    if isinstance(cause, ssl.SSLCertVerificationError) and not isinstance(error, exceptions.ProxyError):
        return trust.refusal(origin, cause)
    why = getattr(cause, "strerror", None) or str(cause)
    if isinstance(error, exceptions.ProxyError):
        return UnavailableError(f"cannot reach {origin} through the proxy: {why}")
    if isinstance(error, exceptions.ConnectTimeoutError):
        local = "; if that is the local grid, `idlegrid up` starts it" * is_loopback(urlsplit(url).hostname or "")
        return NotSentError(f"cannot reach {origin}: {why}{local}")
    kind = SilenceError if isinstance(error, exceptions.ReadTimeoutError) else UnavailableError
    return kind(f"no answer from {origin}: {why}")


def _root_cause(error: BaseException) -> BaseException:
    while inner := error.__cause__ or next((arg for arg in error.args if isinstance(arg, BaseException)), None):
        error = inner
    return error
