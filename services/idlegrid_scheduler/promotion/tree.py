"""Who works for which master. It is worked out afresh from the rules and from what workers say of themselves."""

import math
from collections import defaultdict
from collections.abc import Iterator

from idlegrid_model.messages import Outgoing, Rules
from idlegrid_model.policies import GroupPolicy
from idlegrid_model.promotions import Charter, GroupRules
from idlegrid_model.protocol import Posting
from idlegrid_model.timing import LONG_GRACE, TICK
from idlegrid_scheduler.outgoing import Addressed, to_gateways
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.masters import Master, Verdicts, may_lead, station_of
from idlegrid_scheduler.promotion.placing import AT_THE_ROOT, Miss, Placing, ancestors
from idlegrid_scheduler.promotion.recall import called_back
from idlegrid_scheduler.workers import Worker

SHUNNED_FOR = 120.0
"""How long a worker is not sent to a master that it could not reach."""

AWAITED_FOR = 2.0 * LONG_GRACE
"""How long recruits that are heard here stay with a master that is not. After an outage, either may dial first."""

_SHORTEST_PAUSE = 0.1
_PAUSE_FOR_A_WORKER = 0.0002


class Tree:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._fleet = pool, pool.fleet
        self.misses: dict[str, dict[str, Miss]] = {}
        """By a master's term, and then by worker."""

        self._unheard_since: dict[str, float] = {}
        self._verdicts: dict[str | None, Verdicts] = {}
        self._told: dict[Worker, tuple[Posting, float]] = {}
        self._due = -math.inf
        self._is_owed = False

    def next_work(self) -> float:
        """Only if news has come that it was too early to look at."""
        return self._due if self._is_owed else math.inf

    def rest(self) -> None:
        """In place of a round."""
        self._is_owed = False

    def work(self, now: float) -> list[Outgoing]:
        fleet, rules, self._is_owed = self._fleet, self._fleet.rules, False
        if rules is None or not (rules.promoted or fleet.has_stations or self._told):
            return []
        if now < self._due:
            self._is_owed = True
            return []
        self._due = now + _SHORTEST_PAUSE + _PAUSE_FOR_A_WORKER * len(fleet.online)
        fleet.has_stations = any(worker.offer.capacity.station for worker in fleet.online.values())
        return to_gateways(self._tell(self._postings(rules, now), now))

    def _postings(self, rules: Rules, now: float) -> dict[Worker, Posting]:
        # Of two sessions with one name, the later is the one that stays.
        workers = {worker.name: worker for worker in self._fleet.online.values()}
        masters = {master.seat.master: master for master in self._masters(rules, workers)}
        self._note_misses(masters, workers, now)
        placing = Placing(self._fleet, rules, workers, masters, self.misses, self._awaited(workers, now))
        # Those that have a place go first, so that a master which is full keeps the recruits that it has.
        in_turn = sorted(workers.values(), key=lambda worker: worker.offer.capacity.station is None)
        choices = {worker: placing.choose(worker) for worker in in_turn}
        choices |= dict.fromkeys(self._fleet.among(self._called_back(rules, masters, choices)))
        postings = {each: posting for each in in_turn if (posting := placing.place(each, choices[each])) is not None}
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
        return called_back(self._pool, below, sum(each.bit for each in choices if each.name in rules.promoted))

    def _note_misses(self, masters: dict[str, Master], workers: dict[str, Worker], now: float) -> None:
        self.misses = {
            term: {name: miss for name, miss in self.misses.get(term, {}).items() if now < miss.until}
            for term in (master.seat.term for master in masters.values())
        }
        for worker in workers.values():
            for each in station_of(worker).enlistments:
                if each.trouble and not each.joined and each.term in self.misses:
                    self.misses[each.term].setdefault(worker.name, Miss(each.trouble, now + SHUNNED_FOR))

    def _tell(self, postings: dict[Worker, Posting], now: float) -> Iterator[Addressed]:
        before, self._told = self._told, {}
        for worker, posting in postings.items():
            told, at = before.get(worker, (None, -math.inf))
            is_needed = posting != AT_THE_ROOT or worker.offer.capacity.station is not None
            if (posting != told or now >= at + TICK) and (is_needed or told not in (None, AT_THE_ROOT)):
                yield worker.offer.of, posting
                at = now
            if is_needed:
                self._told[worker] = posting, at


def _rules_of(group: GroupPolicy | None) -> GroupRules | None:
    if group is None:
        return None
    return GroupRules(group.hours, group.time_zone, group.disk, group.allowed, group.preferred)
