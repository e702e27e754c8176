"""The worker's HTTP client, and the proxy that it goes through."""

import ipaddress
import urllib.request
from functools import lru_cache
from urllib.parse import urlsplit

import aiohttp

from idlegrid_model import VERSION
from idlegrid_model.limits import MIB

NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError, ConnectionError)


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": f"idlegrid-worker/{VERSION}", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=MIB,
    )


def proxy_for(url: str) -> str | None:
    """From the usual variables. aiohttp's `trust_env` would also bring in ~/.netrc, and a thread for each request."""
    parts = urlsplit(url)
    return _proxy_for(parts.scheme, parts.netloc, parts.hostname or "")


def describe(error: BaseException) -> str:
    """Without the URL, which may be a signed one, or the proxy's, which may hold a password."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"HTTP {error.status} {error.message}"
    return "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


@lru_cache(maxsize=64)
def _proxy_for(scheme: str, netloc: str, host: str) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme)
    if not proxy or _is_loopback(host) or urllib.request.proxy_bypass(netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
