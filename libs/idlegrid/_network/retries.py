"""How long to keep trying when the grid does not answer."""

import logging
import math
import random
import time
from dataclasses import dataclass, field

from idlegrid._network.http import BusyError
from idlegrid_model.errors import UnavailableError
from idlegrid_model.mirrors import Setbacks

REQUEST_PATIENCE = 25.0
"""With the failed request that starts it, this outlasts a restart of the broker, or a frozen coordinator's takeover."""

TRANSFER_PATIENCE = 25.0

FIRST_CONTACT_PATIENCE = 10.0
"""A client that would reconnect for ever still gives up on an address where no grid has ever answered it."""

NO_GRID_PATIENCE = 2.5
"""And any other client does so sooner."""

_LONGEST_PAUSE = 2.0
_SAME_OUTAGE = 30.0

log = logging.getLogger("idlegrid")


@dataclass
class Contact:
    """What all the requests to one grid have learnt about it."""

    answered: bool = False
    last_failure: float = -math.inf
    slow_until: float = -math.inf
    warehouses: Setbacks = field(default_factory=Setbacks)
    keys: dict[int, bytes] = field(default_factory=dict, repr=False)
    """Of encrypted applications."""


class Retries:
    """The failures of one request or transfer. `until` is how long it reconnects, by the monotonic clock."""

    def __init__(self, contact: Contact, patience: float, until: float | None) -> None:
        self._contact = contact
        self._patience = patience
        self._until = until
        self._knew_grid = contact.answered
        self._failures = 0
        self._failing_since = 0.0

    def progressed(self) -> None:
        self._failures = 0

    def pause(self, error: UnavailableError) -> None:
        """Sleeps before the next try, or raises `error` if there is to be none."""
        now = time.monotonic()
        if not self._failures:
            self._failing_since = now
        self._knew_grid |= isinstance(error, BusyError)
        left = self._deadline(error) - now
        if left <= 0:
            raise error
        if self._until is not None or (self._knew_grid and now - self._failing_since > NO_GRID_PATIENCE):
            self._tell(error, now)
        longest = min(0.05 * 2 ** min(self._failures, 10), _LONGEST_PAUSE)
        self._failures += 1
        time.sleep(min(left, random.uniform(longest / 2, longest)))

    def _deadline(self, error: UnavailableError) -> float:
        if self._until is not None:
            first_contact = self._failing_since + FIRST_CONTACT_PATIENCE
            return self._until if self._knew_grid else min(self._until, first_contact)
        return self._failing_since + (self._patience if self._knew_grid else min(self._patience, NO_GRID_PATIENCE))

    def _tell(self, error: UnavailableError, now: float) -> None:
        if now - self._contact.last_failure > _SAME_OUTAGE:
            log.warning("%s: %s", "waiting for the grid" if isinstance(error, BusyError) else "reconnecting", error)
        self._contact.last_failure = now
