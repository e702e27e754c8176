"""The worker's HTTP client: whom it trusts, and the proxy that it goes through."""

import re
import ssl
from functools import lru_cache
from urllib.parse import urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver

from idlegrid_model import VERSION
from idlegrid_model.limits import MIB
from idlegrid_runtime import proxies
from idlegrid_runtime.logs import without_secrets
from idlegrid_runtime.trust import Trust, why_not_connected

NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError, ConnectionError)

_QUERY = re.compile(r"\?\w+=\S*")
_proxy_for_origin = lru_cache(maxsize=64)(proxies.proxy_for)


def new_session(trust: Trust | None = None, resolver: AbstractResolver | None = None) -> aiohttp.ClientSession:
    """Its requests raise UntrustedError rather than reach a server that `trust` does not vouch for."""
    trust = trust or Trust()

    async def guard(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """It sees each redirection too."""
        if not request.is_ssl():
            trust.check(str(request.url))
        try:
            return await send(request)
        except aiohttp.ClientConnectorCertificateError as error:
            if not isinstance(cause := error.certificate_error, ssl.SSLCertVerificationError):
                raise
            raise trust.refusal(f"https://{request.url.host_port_subcomponent}", cause) from None

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=trust.live_context(), resolver=resolver),
        middlewares=[guard],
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
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, ssl.CertificateError):
        return f"cannot connect to {error.host}:{error.port}: {why_not_connected(error.os_error)}"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return without_secrets(_QUERY.sub("", str(error))) or type(error).__name__
