"""Which master a worker is to work for, and what it is to be told of that."""

from collections.abc import Iterator
from typing import NamedTuple

from idlegrid_model.messages import Rules
from idlegrid_model.promotions import MAX_RECRUITS, Enlistment, NewRecruit
from idlegrid_model.protocol import Posting
from idlegrid_model.states import WorkerState
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.promotion.masters import Master, station_of
from idlegrid_scheduler.workers import Worker

AT_THE_ROOT = Posting()


class Miss(NamedTuple):
    cause: str
    until: float


class Placing:
    """One look at the tree. Placing a worker enters it in its masters' rosters."""

    def __init__(
        self,
        fleet: Fleet,
        rules: Rules,
        workers: dict[str, Worker],
        masters: dict[str, Master],
        misses: dict[str, dict[str, Miss]],
        awaited: set[str],
    ) -> None:
        self._awaited = awaited
        self._fleet, self._rules, self._workers, self._masters, self._misses = fleet, rules, workers, masters, misses
        self._recruiting = {name: each for name, each in masters.items() if not fleet.restriction_on(each.worker)}

    def place(self, worker: Worker, master: Master | None) -> Posting | None:
        """None if it is to be told nothing."""
        enlistments, restriction = station_of(worker).enlistments, self._fleet.restriction_on(worker)
        is_distrusted = restriction is not None and restriction.state is WorkerState.QUARANTINED
        unheard = [each for each in enlistments if not is_distrusted and self._is_only_unheard(each)]
        if any(each.master in self._awaited for each in unheard):
            for each in enlistments:
                self._enter(worker, each, None)
            return None
        if master is None and not enlistments and worker.name not in self._rules.promoted:
            return AT_THE_ROOT
        posting = Posting(seat=master.seat if master else None)
        for each in enlistments:
            if is_distrusted or (self._master_of(each) is None and each not in unheard):
                posting.dismissed = [*posting.dismissed, each.term]
            else:
                posting.admitted |= self._enter(worker, each, master)
        return posting

    def _is_only_unheard(self, enlistment: Enlistment) -> bool:
        """The master has no socket here, yet answers its recruit. So it is after a restart of this grid's services."""
        name = enlistment.master
        return name in self._rules.promoted and name not in self._workers and enlistment.trouble is None

    def _master_of(self, enlistment: Enlistment) -> Master | None:
        master = self._masters.get(enlistment.master)
        return master if master and master.seat.term == enlistment.term else None

    def choose(self, worker: Worker) -> Master | None:
        if self._fleet.restriction_on(worker):
            return None
        if worker.name in self._rules.promoted:
            above = filter(None, map(self._recruiting.get, ancestors(self._rules, worker.name)))
            return next((each for each in above if each.may_have(worker) and self._may_try(worker, each)), None)
        # What it keeps for a reservation, it can keep only here.
        if worker.stakes:
            return None
        suitors = [
            master
            for master in self._recruiting.values()
            if master.would_have(worker) and master.chosen < MAX_RECRUITS and self._may_try(worker, master)
        ]
        if not suitors:
            return None
        master = max(suitors, key=lambda each: each.claim_on(worker)) if len(suitors) > 1 else suitors[0]
        master.chosen += 1
        return master

    def _may_try(self, worker: Worker, master: Master) -> bool:
        return worker.name not in self._misses[master.seat.term]

    def _enter(self, worker: Worker, enlistment: Enlistment, chosen: Master | None) -> bool:
        """Returns whether the chosen master has admitted it. Any other keeps it only until it has finished there."""
        if (master := self._master_of(enlistment)) is None or enlistment.key is None:
            return False
        public_key, digest = enlistment.key
        is_admitted, is_promoted = digest in master.admitted, worker.name in self._rules.promoted
        if master is chosen or is_admitted:
            master.roster[worker.name] = NewRecruit(public_key, digest, worker.offer.ad.group, is_promoted)
        return master is chosen and is_admitted


def ancestors(rules: Rules, name: str) -> Iterator[str]:
    """Of a promoted worker, the nearest first."""
    while (parent := rules.promoted[name].parent) is not None:
        yield (name := parent)
