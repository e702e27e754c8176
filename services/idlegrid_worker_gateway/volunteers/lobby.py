"""Names volunteers by their addresses, and bounds what each address can take of this gateway."""

import hashlib
import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from idlegrid_model.errors import ForbiddenError, InvalidError, UnavailableError
from idlegrid_model.limits import GIB, KIB

MOST_SOCKETS = 5000
MOST_TABS = 16
MOST_SEPARATE_TABS = 256

UPLOAD_BYTES_AN_HOUR = GIB
_LEAST_UPLOAD = 16 * KIB
_HOUR = 3600.0

# A household or a site has all of such a network, and would otherwise have a name for each address in it.
_IPV6_PREFIX = 48
_FEW_PLACES = 1000


@dataclass(slots=True)
class Bucket:
    """It fills at `rate` a second, and holds so many `seconds`' worth."""

    rate: float
    seconds: float
    full_at: float = 0.0

    def delay(self, amount: float, now: float) -> float:
        """Until it has so much."""
        return max(0.0, max(self.full_at, now) + amount / self.rate - self.seconds - now)

    def take(self, amount: float, now: float) -> float:
        """Returns how long to wait before using it."""
        delay = self.delay(amount, now)
        self.full_at = max(self.full_at, now) + amount / self.rate
        return delay


@dataclass(slots=True)
class Place:
    """One address."""

    name: str
    sockets: int = 0
    seats: dict[str, str] = field(default_factory=dict)
    """The names of its tabs, by session."""

    dials: Bucket = field(default_factory=lambda: Bucket(2, MOST_SEPARATE_TABS))
    uploads: Bucket = field(default_factory=lambda: Bucket(UPLOAD_BYTES_AN_HOUR / _HOUR, _HOUR))

    def name_for(self, session: str, wanted: str | None, *, separate: bool) -> str:
        """A tab that is reloaded gets the name that it has just left, and with it any quarantine."""
        if session in self.seats:
            return self.seats[session]
        if len(self.seats) >= (most := MOST_SEPARATE_TABS if separate else MOST_TABS):
            raise ForbiddenError(f"{most} tabs at your address are working already, which is the limit")
        if not separate:
            return self.name
        taken = set(self.seats.values())
        if wanted and wanted not in taken and wanted in (f"{self.name}-{seat + 1}" for seat in range(most)):
            return wanted
        return next(name for seat in count(1) if (name := f"{self.name}-{seat}") not in taken)

    def may_upload(self, size: int, now: float) -> bool:
        """Charges for it, if so."""
        if self.uploads.delay(cost := max(size, _LEAST_UPLOAD), now):
            return False
        self.uploads.take(cost, now)
        return True


class Lobby:
    def __init__(self, key: bytes) -> None:
        """With the same key, any gateway gives an address the same name, from which nobody can tell the address."""
        self._key = key
        self._places: dict[str, Place] = {}
        self._sockets = 0
        self._tidy_above = _FEW_PLACES

    @contextmanager
    def entering(self, address: str, now: float) -> Iterator[Place]:
        """For as long as a socket is open. Raises UnavailableError, after which a tab dials again."""
        name = f"volunteer-{hashlib.blake2s(_network_of(address).encode(), key=self._key, digest_size=5).hexdigest()}"
        self._tidy(now)
        place = self._places.setdefault(name, Place(name))
        # Beyond its tabs, an address may have as many sockets again that are dead or have yet to greet.
        if self._sockets >= MOST_SOCKETS or place.sockets >= 2 * MOST_SEPARATE_TABS or place.dials.delay(1, now):
            raise UnavailableError("this gateway takes no more volunteers just now")
        place.dials.take(1, now)
        place.sockets += 1
        self._sockets += 1
        try:
            yield place
        finally:
            place.sockets -= 1
            self._sockets -= 1

    def _tidy(self, now: float) -> None:
        if len(self._places) > self._tidy_above:
            self._places = {
                name: place
                for name, place in self._places.items()
                if place.sockets or max(place.dials.full_at, place.uploads.full_at) > now
            }
            self._tidy_above = max(_FEW_PLACES, 2 * len(self._places))


def client_address(peer: str, forwarded: list[str], proxies: int) -> str:
    """Each proxy adds its client to X-Forwarded-For. Whatever stands before those, the client may have made up."""
    chain = [each.strip() for header in forwarded for each in header.split(",")]
    return chain[-proxies] if 0 < proxies <= len(chain) else peer


def parse_proxies(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) == 1):
        raise InvalidError(f"IDLEGRID_PROXIES must be the number of proxies in front, such as 1, not {text!r}")
    return int(text)


def _network_of(address: str) -> str:
    """All that are no address are one."""
    # Some proxies add the port.
    host = address[1:].partition("]")[0] if address.startswith("[") else address
    try:
        ip = ipaddress.ip_address(host.partition(":")[0] if host.count(":") == 1 else host.partition("%")[0])
    except ValueError:
        return ""
    if isinstance(ip, ipaddress.IPv4Address):
        return str(ip)
    # Whoever has an IPv4 address can tunnel from these.
    tunnelled = ip.sixtofour or (ip.teredo and ip.teredo[1])
    return str(ip.ipv4_mapped or tunnelled or ipaddress.IPv6Network((ip, _IPV6_PREFIX), strict=False))
