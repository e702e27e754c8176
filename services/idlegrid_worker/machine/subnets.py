"""The networks that this machine is on, by which a promoted worker's neighbours are found."""

import contextlib
import math
from urllib.parse import urlsplit

from idlegrid_model.addresses import is_loopback
from idlegrid_model.promotions import SUBNETS
from idlegrid_model.protocol import Attributes
from idlegrid_worker.machine.interfaces import offered, own_addresses
from idlegrid_worker.peers.options import ANY

_LOOK_EVERY = 300.0


class Subnets:
    def __init__(self, grid_url: str) -> None:
        # Every machine has loopback, so it tells of nearness only where the grid is on it too.
        self._with_loopback = is_loopback(urlsplit(grid_url).hostname or "")
        self._text = ""
        self._due = -math.inf

    def attributes(self, now: float) -> Attributes:
        """At boot, the network may come up after the worker."""
        if now >= self._due or not self._text:
            self._due = now + _LOOK_EVERY
            with contextlib.suppress(OSError):
                own = (each for each in offered(own_addresses(), ANY) if self._with_loopback or not each.ip.is_loopback)
                self._text = ",".join(sorted({str(each.network) for each in own}))
        return {SUBNETS: self._text}
