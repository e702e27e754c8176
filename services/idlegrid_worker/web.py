"""The worker's HTTP client, and the proxy that it goes through."""

import re
import ssl
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from idlegrid_model import VERSION
from idlegrid_model.limits import MIB
from idlegrid_runtime import proxies
from idlegrid_runtime.logs import without_secrets

NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError, ConnectionError)

_QUERY = re.compile(r"\?\w+=\S*")
_proxy_for_origin = lru_cache(maxsize=64)(proxies.proxy_for)


class _LateTrust(ssl.SSLContext):
    """Loads the certificate authorities, a megabyte of them, for its first connection."""

    _has_authorities = False

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if not self._has_authorities:
            self.load_default_certs()
            self._has_authorities = True
        return super().wrap_bio(*arguments, **options)


def new_session() -> aiohttp.ClientSession:
    trust = _LateTrust(ssl.PROTOCOL_TLS_CLIENT)
    trust.set_alpn_protocols(["http/1.1"])
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=trust),
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": f"idlegrid-worker/{VERSION}", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=MIB,
    )


def proxy_for(url: str) -> str | None:
    """aiohttp's `trust_env` would also bring in ~/.netrc, and a thread for each request."""
    parts = urlsplit(url)
    return _proxy_for_origin(f"{parts.scheme}://{parts.netloc}")


def describe(error: BaseException) -> str:
    """Without a URL's query, which holds its signature, or a proxy's password."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"HTTP {error.status} {error.message}"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return without_secrets(_QUERY.sub("", str(error))) or type(error).__name__
