"""Tells the grid which assignments have come and which attempts are held, so that it can mend what was lost."""

import math

from idlegrid_model.protocol import Assignment, Inventory
from idlegrid_model.timing import HEARTBEAT
from idlegrid_worker.decisions.outbox import Outbox
from idlegrid_worker.jobs import attempts_of


class Inventories:
    def __init__(self, outbox: Outbox) -> None:
        self.seen: dict[int, int] = {}
        """The highest sequence number of each partition."""
        self.is_urgent = False
        """The grid may be wrong about what is held here."""
        self.due = -math.inf
        self._outbox = outbox
        self._version = 0

    def admit(self, assignment: Assignment) -> bool:
        """False if it has come before, or after a later one."""
        partition, sequence = assignment.id
        if sequence <= self.seen.get(partition, -1):
            self.is_urgent |= not any(key in self._outbox for key in attempts_of(assignment))
            return False
        self.seen[partition] = sequence
        return True

    def is_due(self, now: float) -> bool:
        return self.is_urgent or now >= self.due

    def next_version(self) -> int:
        """Capacities are numbered in the same series."""
        self._version += 1
        return self._version

    def take(self, now: float) -> Inventory:
        urgent, self.is_urgent = self.is_urgent, False
        self.due = now + HEARTBEAT
        holdings = self._outbox.holdings()
        return Inventory(version=self.next_version(), holdings=holdings, seen=dict(self.seen), urgent=urgent)
