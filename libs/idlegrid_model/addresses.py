"""Where the grid's HTTP services are."""

import ipaddress
from urllib.parse import urlsplit

API_PREFIX = "/api/v1"
CONSOLE_PATH = "/console/"
WORKER_SOCKET_PATH = "/worker/v1/connect"
WAREHOUSE_PREFIX = "/warehouse"
TLS_AUTHORITY_PATH = "/tls-authority.pem"


def resolve_address(reached_at: str, address: str) -> str:
    """An absolute URL for an address that the grid gave out, seen by someone who reached the grid at `reached_at`.

    Services seldom know the name that others call their host by. So an address may be a path (the same origin,
    behind a proxy), `:PORT` and a path (the same host), or a whole URL.
    """
    origin = urlsplit(reached_at)
    if address.startswith(":"):
        host = origin.netloc.rpartition(":")[0] if origin.port else origin.netloc
        return f"{origin.scheme}://{host}{address}"
    if not address or address.startswith("/"):
        return f"{origin.scheme}://{origin.netloc}{address}"
    return address


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
