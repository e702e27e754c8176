"""A promoted worker whose grid is up, and which workers it would have."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from idlegrid_classad import Budget, BudgetSpentError, parse
from idlegrid_model.ads import Party
from idlegrid_model.promotions import (
    ALLOWS_PROMOTION,
    ALLOWS_RECRUITMENT,
    SUBNETS,
    NewRecruit,
    Promotion,
    Seat,
    Station,
)
from idlegrid_model.reach import read_address
from idlegrid_scheduler.workers import Worker

NO_STATION = Station()

_STEPS_FOR_A_WORKER = 5000

Verdicts = dict[Worker, tuple[Party, bool]]
"""Whether each worker satisfies one expression. That holds for as long as its ad does."""

_parsed = lru_cache(maxsize=256)(parse)


def station_of(worker: Worker) -> Station:
    return worker.offer.capacity.station or NO_STATION


def may_lead(worker: Worker) -> bool:
    return worker.offer.ad.attributes.get(ALLOWS_PROMOTION) is True


def master_of(worker: Worker) -> str | None:
    return next((each.master for each in station_of(worker).enlistments if each.joined), None)


def absence_of(worker: Worker) -> str | None:
    """Why it takes no jobs from here, if that is because it works for a master."""
    if not (station := station_of(worker)).away:
        return None
    master = worker.name if station.reign and station.reign.seat else master_of(worker)
    return f"it takes its jobs through the promoted worker {master}" if master else "it is changing masters"


@dataclass(eq=False, slots=True)
class Master:
    worker: Worker
    promotion: Promotion
    seat: Seat
    admitted: frozenset[str]
    depth: int
    verdicts: Verdicts
    chosen: int = 0
    roster: dict[str, NewRecruit] = field(default_factory=dict)
    subnet: str = field(init=False)

    def __post_init__(self) -> None:
        address = read_address(self.seat.address)
        self.subnet = str(address.network) if address else "none"

    def may_have(self, worker: Worker) -> bool:
        """A master can run what it likes on its recruits, so it gets none that is kept for other people."""
        own, ad = self.worker.offer.ad, worker.offer.ad
        return (ad.group, ad.only_user) == (own.group, own.only_user) and ad.attributes.get(ALLOWS_RECRUITMENT) is True

    def would_have(self, worker: Worker) -> bool:
        if not self.may_have(worker):
            return False
        if self.promotion.recruit is not None:
            return self._is_satisfied_by(worker, self.promotion.recruit)
        return self.subnet in str(worker.offer.capacity.readings.get(SUBNETS, "")).split(",")

    def claim_on(self, worker: Worker) -> tuple[int, bytes]:
        """The greatest wins. One that has named the worker goes first, and the lowest of those; others share evenly."""
        named = 0 if self.promotion.recruit is None else self.depth
        return named, hashlib.sha256(f"{self.seat.master}\n{worker.name}".encode()).digest()

    def _is_satisfied_by(self, worker: Worker, expression: str) -> bool:
        known = self.verdicts.get(worker)
        if known is None or known[0] is not worker.party:
            holds = False
            with suppress(BudgetSpentError):
                holds = _parsed(expression).holds(worker.party.ad, budget=Budget(_STEPS_FOR_A_WORKER))
            known = self.verdicts[worker] = worker.party, holds
        return known[1]
