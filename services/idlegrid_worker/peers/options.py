"""Where the machine's owner lets other workers reach this one."""

import re
from typing import NamedTuple

from idlegrid_model.errors import InvalidError
from idlegrid_model.reach import LOWEST_PORT

ANY = "any"
NONE = "none"

_FEWEST_PORTS = 4


class PeerOptions(NamedTuple):
    ports: range | None = None
    address: str = ANY
    """An address, a network, an interface's name, ANY or NONE."""


def read_ports(text: str) -> range | None:
    if text.strip().lower() == ANY:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[-:]\s*(\d{1,9})\s*", text, re.ASCII)):
        raise InvalidError(f"{text!r} is not a range of ports; give one such as 50000-50099, or {ANY}")
    first, last = map(int, match.groups())
    if not LOWEST_PORT <= first <= last <= 65535:
        raise InvalidError(f"{text!r} must go upwards, from {LOWEST_PORT} at least to 65535 at most")
    if last - first + 1 < _FEWEST_PORTS:
        raise InvalidError(f"{text!r} has fewer than {_FEWEST_PORTS} ports: the worker takes one, and each rank some")
    return range(first, last + 1)
