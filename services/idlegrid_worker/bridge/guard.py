"""A host names its warehouses, but may not point the bridge at what only the bridge's own machine can reach."""

import ipaddress
import socket
from urllib.parse import urlsplit
from urllib.request import getproxies

import aiohttp
from aiohttp.abc import ResolveResult

from idlegrid_model.addresses import is_loopback
from idlegrid_runtime.trust import Trust, UntrustedError
from idlegrid_worker.connection.courier import Courier
from idlegrid_worker.connection.web import new_session

_REFUSAL = "the other grid gives its warehouse an address that leads to this machine"


def host_session(host_url: str, trust: Trust) -> aiohttp.ClientSession:
    if _is_local(_name_in(host_url)):
        return new_session(trust)
    proxies = (url if "://" in url else f"//{url}" for scheme, url in getproxies().items() if scheme != "no")
    return new_session(trust, _GuardedResolver({_name_in(url) for url in (host_url, *proxies)}))


class GuardedCourier(Courier):
    """It checks what is written as an address. Names are checked by a `host_session`, as they are looked up."""

    def __init__(self, http: aiohttp.ClientSession, host_url: str) -> None:
        super().__init__(http, follows_redirections=False)
        self._is_local = _is_local(_name_in(host_url))

    def check(self, url: str) -> None:
        try:
            is_allowed = self._is_local or not _is_local(_name_in(url))
        except ValueError:
            is_allowed = False
        if not is_allowed:
            raise UntrustedError(_REFUSAL)


class _GuardedResolver(aiohttp.ThreadedResolver):
    def __init__(self, chosen: set[str]) -> None:
        """The names that this grid's administrators have `chosen` may lead anywhere."""
        super().__init__()
        self._chosen = chosen

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if host.lower().rstrip(".") not in self._chosen and any(_is_local(each["host"]) for each in found):
            raise OSError(None, _REFUSAL)
        return found


def _name_in(url: str) -> str:
    return (urlsplit(url).hostname or "").rstrip(".")


def _is_local(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return is_loopback(name)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified
