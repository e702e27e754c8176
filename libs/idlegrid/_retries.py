"""How long to keep trying when the grid does not answer."""

import logging
import math
import random
import time
from dataclasses import dataclass

from idlegrid_model.errors import UnavailableError

REQUEST_PATIENCE = 2.5
TRANSFER_PATIENCE = 10.0

FIRST_CONTACT_PATIENCE = 10.0
"""A client that would reconnect for ever still gives up on an address where no grid has ever answered it."""

_LONGEST_PAUSE = 2.0
_SAME_OUTAGE = 30.0

log = logging.getLogger("idlegrid")


@dataclass
class Contact:
    """What all the requests to one grid have learnt about it."""

    answered: bool = False
    last_failure: float = -math.inf


class Retries:
    """The failures of one request or transfer. `until` is how long it reconnects, by the monotonic clock."""

    def __init__(self, contact: Contact, patience: float, until: float | None) -> None:
        self._contact = contact
        self._patience = patience
        self._until = until
        self._failures = 0
        self._failing_since = 0.0

    def progressed(self) -> None:
        self._failures = 0

    def pause(self, error: UnavailableError) -> None:
        """Sleeps before the next try, or raises `error` if there is to be none."""
        now = time.monotonic()
        if not self._failures:
            self._failing_since = now
        left = self._deadline() - now
        if left <= 0:
            raise error
        if self._until is not None:
            if not self._failures and now - self._contact.last_failure > _SAME_OUTAGE:
                log.warning("reconnecting: %s", error)
            self._contact.last_failure = now
        longest = min(0.05 * 2 ** min(self._failures, 10), _LONGEST_PAUSE)
        self._failures += 1
        time.sleep(min(left, random.uniform(longest / 2, longest)))

    def _deadline(self) -> float:
        if self._until is None:
            return self._failing_since + self._patience
        if self._contact.answered:
            return self._until
        return min(self._until, self._failing_since + FIRST_CONTACT_PATIENCE)
