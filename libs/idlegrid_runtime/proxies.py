"""The HTTP proxy that a client or a worker goes through, by the usual variables."""

from urllib.parse import urlsplit

from idlegrid_model.addresses import is_loopback
from idlegrid_model.errors import InvalidError


def proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    # It is slow to load, and a local grid's client never needs it.
    import urllib.request

    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    scheme, separator, _ = proxy.partition("://")
    if separator and scheme.lower() not in ("http", "https"):
        raise InvalidError(f"a {scheme} proxy cannot be used: set an HTTP proxy, or add the grid to NO_PROXY")
    return proxy if separator else f"http://{proxy}"
