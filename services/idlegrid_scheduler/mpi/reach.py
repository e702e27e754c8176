"""Finds workers that have been shown to reach each other, every pair and both ways, for a job that spans several.

It looks at as few of the candidates as might do, and then at ever more. Among them it finds the islands, and only in
the set that it chooses from an island are all pairs probed. The results are the workers' own, so a new scheduler has
them with their offers.
"""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from idlegrid_model.gangs import Endpoint
from idlegrid_model.reach import MAX_MEMBERS
from idlegrid_scheduler.mpi import wording
from idlegrid_scheduler.mpi.cliques import Search
from idlegrid_scheduler.mpi.islands import Survey
from idlegrid_scheduler.mpi.memos import Memos
from idlegrid_scheduler.mpi.peers import Peer, Register, Verdict
from idlegrid_scheduler.mpi.wording import Island
from idlegrid_scheduler.outgoing import Addressed
from idlegrid_scheduler.workers import Worker

__all__ = ["MAX_MEMBERS", "Apart", "Island", "Place", "Probing", "Reach", "Seated"]

REMIND_EVERY = 5.0

_WIDEN_BY = 4
_QUIET_FOR_A_STEP = 30e-6
"""Some ten times what one takes, so that searching leaves the scheduler most of its time."""


class Place(NamedTuple):
    worker: Worker
    ranks: int
    endpoint: Endpoint | None = None


@dataclass(frozen=True)
class Seated:
    places: list[Place]


@dataclass(frozen=True)
class Probing:
    places: list[Place]
    """The likeliest so far."""

    message: str = "workers that it could have are being checked for whether they reach each other"


@dataclass(frozen=True)
class Apart:
    islands: list[Island]
    """The largest first."""

    message: str
    too_few: bool = False
    """They would not do even if they all reached each other, so nothing was probed."""


class Reach:
    def __init__(self) -> None:
        self._register = Register()
        self._memos: Memos[Probing | Apart] = Memos()
        self._has_news = False
        self._quiet_until = self._remind_at = -math.inf

    def hear(self, worker: Worker) -> None:
        peer = self._register.peers.get(worker.offer.of.session)
        if peer is not None and (peer.worker is not worker or self._register.update(peer)):
            self._has_news = True

    def next_news(self) -> float:
        if not self._register.peers:
            return math.inf
        return self._quiet_until if self._has_news else max(self._quiet_until, self._remind_at)

    def take_news(self, now: float) -> bool:
        """Whether to ask again, which is also what keeps ports open and results fresh."""
        if now < self.next_news():
            return False
        self._has_news = False
        if now >= self._remind_at:
            self._remind_at = now + REMIND_EVERY
            self._register.forget_unwanted(now)
            self._memos.forget(now)
        return True

    def take_orders(self, now: float) -> list[Addressed]:
        return self._register.take_orders(now)

    def find(
        self, candidates: Iterable[tuple[Worker, int]], ranks: int, now: float, *, probe: bool = True
    ) -> Seated | Probing | Apart:
        """Candidates come with their slots, the best first. Without `probe`, it goes by what is known already."""
        if probe and not self._register.peers:
            self._remind_at = now + REMIND_EVERY
        inquiry = _Inquiry(self._register, self._memos, ranks, now, probe=probe)
        answer = inquiry.run(iter(candidates))
        if probe:
            quiet_until = max(now, self._quiet_until) + inquiry.steps * _QUIET_FOR_A_STEP
            self._quiet_until = min(quiet_until, now + REMIND_EVERY)
        return answer


class _Inquiry:
    def __init__(
        self, register: Register, memos: Memos[Probing | Apart], ranks: int, now: float, *, probe: bool
    ) -> None:
        self._memos = memos
        self._register, self._ranks, self._now, self._probe = register, ranks, now, probe
        self._slots: dict[Peer, int] = {}
        self._is_proving = False
        self.steps = 0

    def run(self, candidates: Iterator[tuple[Worker, int]]) -> Seated | Probing | Apart:
        seen: list[tuple[Worker, int]] = []
        more, slots = [], 0
        while slots < self._ranks and (candidate := next(candidates, None)):
            more.append(candidate)
            slots += candidate[1]
        while True:
            if alone := next((worker for worker, slots in more if slots >= self._ranks), None):
                return Seated([Place(alone, self._ranks)])
            seen += more
            more = list(itertools.islice(candidates, (_WIDEN_BY - 1) * len(seen)))
            if self._might_do(slots for _, slots in seen):
                answer = self._recall_or_look(seen, is_all=not more)
                if not more or self._is_promising(answer):
                    return answer
            elif not more:
                return Apart([], wording.too_few([slots for _, slots in seen], self._ranks), too_few=True)

    def _is_promising(self, answer: Seated | Probing | Apart) -> bool:
        """Or else new candidates that all fail could for ever hide those further down that do not."""
        if isinstance(answer, Probing):
            return self._is_proving or (bool(answer.places) and not self._register.is_mostly_apart)
        return isinstance(answer, Seated)

    def _might_do(self, slots: Iterable[int]) -> bool:
        return sum(heapq.nlargest(MAX_MEMBERS, slots)) >= self._ranks

    def _recall_or_look(self, candidates: list[tuple[Worker, int]], *, is_all: bool) -> Seated | Probing | Apart:
        question, before = (self._ranks, is_all), self.steps
        recalled = self._memos.recall(question, candidates, self._now)
        if isinstance(recalled, Apart) or (recalled and _are_among(recalled.places, candidates)):
            return recalled
        answer = self._look_among(candidates, is_all=is_all)
        if self._probe and not (isinstance(answer, Seated) or self._is_proving):
            self._memos.keep(question, candidates, answer, self.steps - before, self._now)
        return answer

    def _look_among(self, candidates: list[tuple[Worker, int]], *, is_all: bool) -> Seated | Probing | Apart:
        now, slots = self._now, self._slots
        for worker, count in candidates[len(slots) :]:
            slots[self._register.look_up(worker, now, enlist=self._probe)] = count
        survey = Survey(self._register, [peer for peer in slots if peer.is_listening], now, probe=self._probe)
        probing = None
        for island in survey.islands:
            if sum(slots[peer] for peer in island) >= self._ranks and self._might_do(map(slots.__getitem__, island)):
                if isinstance(answer := self._prove(island), Seated):
                    self.steps += survey.steps
                    return answer
                probing = probing or answer
        if probing is None:
            survey.explore(thorough=is_all)
        self.steps += survey.steps
        excuses = {peer: peer.excuse(now) for peer in slots if not peer.is_listening}
        if probing or survey.pending or None in excuses.values():
            return probing or Probing(self._likeliest(excuses))
        islands = [Island([peer.worker for peer in each], sum(slots[peer] for peer in each)) for each in survey.islands]
        islands.sort(key=lambda island: island.slots, reverse=True)
        return Apart(islands, wording.apart(islands, survey.islands, excuses, self._ranks) if is_all else "")

    def _prove(self, island: list[Peer]) -> Seated | Probing | None:
        register, now = self._register, self._now
        search = Search(register, island, self._slots, self._ranks, now)
        endpoints = search.run()
        self.steps += search.steps
        pairs = list(itertools.permutations(endpoints, 2)) if endpoints else search.doubtful()
        for pair in pairs if self._probe else ():
            register.ask(*pair, now)
        if not endpoints:
            return None
        if all(register.verdict(*pair, now) is Verdict.PROVEN for pair in pairs):
            return Seated(self._places(endpoints))
        self._is_proving = True
        return Probing(self._places(dict.fromkeys(endpoints)))

    def _likeliest(self, excuses: Mapping[Peer, str | None]) -> list[Place]:
        """The first of those that have not failed with any."""
        failed = {id for peer in self._slots for id, finding in peer.found.items() if not finding.reached}
        hopeful = [peer for peer in self._slots if not (excuses.get(peer) or peer.failures or peer.id in failed)]
        places = self._places(dict.fromkeys(hopeful[:MAX_MEMBERS]))
        return places if sum(place.ranks for place in places) == self._ranks else []

    def _places(self, endpoints: Mapping[Peer, Endpoint | None]) -> list[Place]:
        places, left = [], self._ranks
        for peer, endpoint in endpoints.items():
            if left > 0:
                places.append(Place(peer.worker, min(left, self._slots[peer]), endpoint))
                left -= self._slots[peer]
        return places


def _are_among(places: list[Place], candidates: list[tuple[Worker, int]]) -> bool:
    slots = dict(candidates)
    return all(place.ranks <= slots.get(place.worker, 0) for place in places)
