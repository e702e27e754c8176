"""Who works for which master. It is worked out afresh from the rules and from what workers say of themselves."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from idlegrid_model import routes
from idlegrid_model.messages import Orders, Outgoing, Rules
from idlegrid_model.policies import GroupPolicy
from idlegrid_model.promotions import MAX_RECRUITS, Charter, Enlistment, GroupRules, NewRecruit
from idlegrid_model.protocol import Posting
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import LONG_GRACE, TICK
from idlegrid_scheduler.bridges.registry import Bridges
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.promotion.masters import Master, Verdicts, may_lead, station_of
from idlegrid_scheduler.promotion.recall import called_back
from idlegrid_scheduler.workers import Worker

SHUNNED_FOR = 120.0
"""How long a worker is not sent to a master that it could not reach."""

AWAITED_FOR = 2.0 * LONG_GRACE
"""How long recruits that are heard here stay with a master that is not. After an outage, either may dial first."""

_SHORTEST_PAUSE = 0.1
_PAUSE_FOR_A_WORKER = 0.0002
_ORDERS_PER_MESSAGE = 500
_AT_THE_ROOT = Posting()


class Miss(NamedTuple):
    cause: str
    until: float


class Tree:
    def __init__(self, bridges: Bridges) -> None:
        self._bridges, self._fleet = bridges, bridges.pool.fleet
        self.misses: dict[str, dict[str, Miss]] = {}
        """By a master's term, and then by worker."""

        self._unheard_since: dict[str, float] = {}
        self._verdicts: dict[str | None, Verdicts] = {}
        self._told: dict[Worker, tuple[Posting, float]] = {}
        self._due = -math.inf
        self._is_owed = False

    def sooner(self, moment: float | None) -> float | None:
        """When the next round must be, if news has come that it was too early to look at."""
        is_owed, self._is_owed = self._is_owed, False
        return min(self._due, math.inf if moment is None else moment) if is_owed else moment

    def work(self, now: float) -> list[Outgoing]:
        fleet, rules = self._fleet, self._fleet.rules
        if rules is None or not (rules.promoted or fleet.has_stations or self._told):
            return []
        self._is_owed = now < self._due
        if self._is_owed:
            return []
        self._due = now + _SHORTEST_PAUSE + _PAUSE_FOR_A_WORKER * len(fleet.online)
        fleet.has_stations = any(worker.offer.capacity.station for worker in fleet.online.values())
        return self._tell(self._postings(rules, now), now)

    def _postings(self, rules: Rules, now: float) -> dict[Worker, Posting]:
        # Of two sessions with one name, the later is the one that stays.
        workers = {worker.name: worker for worker in self._fleet.online.values()}
        masters = {master.seat.master: master for master in self._masters(rules, workers)}
        self._note_misses(masters, workers, now)
        survey = _Survey(self._fleet, rules, workers, masters, self.misses, self._awaited(workers, now))
        # Those that have a place go first, so that a master which is full keeps the recruits that it has.
        in_turn = sorted(workers.values(), key=lambda worker: worker.offer.capacity.station is None)
        choices = {worker: survey.choose(worker) for worker in in_turn}
        choices |= dict.fromkeys(self._fleet.among(self._called_back(rules, masters, choices)))
        postings = {each: posting for each in in_turn if (posting := survey.place(each, choices[each])) is not None}
        for name, promotion in rules.promoted.items():
            if (worker := workers.get(name)) is not None and worker in postings:
                postings[worker].charter = Charter(
                    by=promotion.by,
                    since=promotion.since,
                    roster=masters[name].roster if name in masters else {},
                    group=worker.offer.ad.group,
                    rules=_rules_of(self._fleet.group_of(worker.offer)),
                )
        return postings

    def _masters(self, rules: Rules, workers: dict[str, Worker]) -> Iterator[Master]:
        known = self._verdicts
        self._verdicts = {each.recruit: known.get(each.recruit, {}) for each in rules.promoted.values()}
        for name, promotion in rules.promoted.items():
            reign = station_of(workers[name]).reign if name in workers else None
            if reign and reign.seat and reign.seat.master == name and may_lead(workers[name]):
                verdicts, depth = self._verdicts[promotion.recruit], 1 + len(list(ancestors(rules, name)))
                if len(verdicts) > 2 * len(workers):
                    verdicts.clear()
                yield Master(workers[name], promotion, reign.seat, reign.admitted, depth, verdicts)

    def _awaited(self, workers: dict[str, Worker], now: float) -> set[str]:
        named = {each.master for worker in workers.values() for each in station_of(worker).enlistments}
        self._unheard_since = {name: self._unheard_since.get(name, now) for name in named - workers.keys()}
        return {name for name, since in self._unheard_since.items() if now < since + AWAITED_FOR}

    def _called_back(self, rules: Rules, masters: dict[str, Master], choices: dict[Worker, Master | None]) -> int:
        tops = {name: [name, *filter(masters.__contains__, ancestors(rules, name))][-1] for name in masters}
        below: defaultdict[str, int] = defaultdict(int)
        for worker, chosen in choices.items():
            if master := masters.get(worker.name) or chosen:
                below[tops[master.seat.master]] |= worker.bit
        return called_back(self._bridges, below, sum(each.bit for each in choices if each.name in rules.promoted))

    def _note_misses(self, masters: dict[str, Master], workers: dict[str, Worker], now: float) -> None:
        self.misses = {
            term: {name: miss for name, miss in self.misses.get(term, {}).items() if now < miss.until}
            for term in (master.seat.term for master in masters.values())
        }
        for worker in workers.values():
            for each in station_of(worker).enlistments:
                if each.trouble and not each.joined and each.term in self.misses:
                    self.misses[each.term].setdefault(worker.name, Miss(each.trouble, now + SHUNNED_FOR))

    def _tell(self, postings: dict[Worker, Posting], now: float) -> list[Outgoing]:
        by_gateway = defaultdict(list)
        before, self._told = self._told, {}
        for worker, posting in postings.items():
            told, at = before.get(worker, (None, -math.inf))
            is_needed = posting != _AT_THE_ROOT or worker.offer.capacity.station is not None
            if (posting != told or now >= at + TICK) and (is_needed or told not in (None, _AT_THE_ROOT)):
                by_gateway[worker.offer.of.gateway].append((worker.offer.of.session, posting))
                at = now
            if is_needed:
                self._told[worker] = posting, at
        return [
            Outgoing(routes.gateway(gateway), Orders([*orders[start : start + _ORDERS_PER_MESSAGE]]))
            for gateway, orders in by_gateway.items()
            for start in range(0, len(orders), _ORDERS_PER_MESSAGE)
        ]


class _Survey:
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
            return _AT_THE_ROOT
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


def _rules_of(group: GroupPolicy | None) -> GroupRules | None:
    if group is None:
        return None
    return GroupRules(group.hours, group.time_zone, group.disk, group.allowed, group.preferred)
