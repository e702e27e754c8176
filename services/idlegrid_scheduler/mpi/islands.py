"""Finds islands with a few probes for each worker. An island is workers that are joined by proven pairs."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from idlegrid_scheduler.mpi.peers import Peer, Register, Verdict

Pair = tuple[Peer, Peer]

_CROSSINGS_IN_ALL = 4096
_FEWEST_CROSSINGS, _HASTY_CROSSINGS, _MOST_CROSSINGS = 2, 4, 64
"""How many pairs each island tries among likely neighbours, and as many among the rest."""

_MOST_UNDER_WAY = 2000
_MOST_FAILURES_FAR, _MOST_FAILURES_NEAR = 128, 384
"""A worker that has failed with so many, as one on a public address might, is tried only with neighbours; then none."""


class Survey:
    def __init__(self, register: Register, peers: Sequence[Peer], now: float, *, probe: bool) -> None:
        """The peers are listening."""
        self._register, self._now, self._probe = register, now, probe
        self.pending = 0
        self.steps = len(peers)
        self.islands = self._join(peers)
        """In the order of the peers, and so is each."""

    def explore(self, *, thorough: bool) -> None:
        """Tries to join the islands further, by pairs that do not depend on the ever-changing order of the peers."""
        islands = [sorted(island, key=lambda peer: peer.id) for island in self.islands]
        islands.sort(key=lambda island: (-len(island), island[0].id))
        share = max(_FEWEST_CROSSINGS, _CROSSINGS_IN_ALL // max(1, len(islands)))
        most = min(share, _MOST_CROSSINGS if thorough else _HASTY_CROSSINGS)
        by_hint: defaultdict[Hashable, list[list[Peer]]] = defaultdict(list)
        for index, island in enumerate(islands):
            near = []
            for hint, sharers in _by_hint(island).items():
                near += [(sharers, other) for other in _before(by_hint[hint], len(by_hint[hint]), most)]
                by_hint[hint].append(sharers)
            if self._cross(near, most, _MOST_FAILURES_NEAR):
                self._cross([(island, other) for other in _before(islands, index, most)], most, _MOST_FAILURES_FAR)

    def _join(self, peers: Sequence[Peer]) -> list[list[Peer]]:
        unseen = {peer.id: peer for peer in peers}
        first_of: dict[Peer, Peer] = {}
        for first in peers:
            frontier = [first] if unseen.pop(first.id, None) else []
            for peer in frontier:
                first_of[peer] = first
                self.steps += len(peer.found)
                for id, finding in peer.found.items():
                    if (
                        finding.reached
                        and (other := unseen.get(id))
                        and (back := other.found.get(peer.id))
                        and back.reached
                    ):
                        frontier.append(unseen.pop(id))
                        if finding.due or back.due:
                            self._ask(peer, other)
                            self._ask(other, peer)
        islands: defaultdict[Peer, list[Peer]] = defaultdict(list)
        for peer in peers:
            islands[first_of.get(peer, peer)].append(peer)
        return list(islands.values())

    def _cross(self, shores: list[tuple[list[Peer], list[Peer]]], most: int, most_failures: int) -> bool:
        """Whether all have failed. One pair is tried at first, and more at once with each that fails."""
        at_once, is_settled = 1, True
        for pair in itertools.islice(_pairs(shores), most):
            self.steps += 1
            if self._try(*pair, most_failures) is Verdict.FAILED:
                at_once += 4
                continue
            self.pending, is_settled = self.pending + 1, False
            if not (at_once := at_once - 1):
                break
        return is_settled

    def _try(self, one: Peer, other: Peer, most_failures: int) -> Verdict:
        """The way back is tried only once the way there is proven."""
        ways = ((one, other), (other, one))
        verdicts = [self._register.verdict(*way, self._now) for way in ways]
        if Verdict.FAILED in verdicts:
            self._ask(*ways[verdicts.index(Verdict.FAILED)])
            return Verdict.FAILED
        if max(one.failures, other.failures) >= most_failures:
            return Verdict.FAILED
        source, target = ways[verdicts[0] is Verdict.PROVEN]
        if self.pending < _MOST_UNDER_WAY and source.failures + len(source.asked) <= most_failures:
            self._ask(source, target)
        return Verdict.UNKNOWN

    def _ask(self, source: Peer, target: Peer) -> None:
        if self._probe:
            self._register.ask(source, target, self._now)


def _by_hint(island: list[Peer]) -> dict[Hashable, list[Peer]]:
    sharers: defaultdict[Hashable, list[Peer]] = defaultdict(list)
    for peer in island:
        for hint in peer.hints:
            sharers[hint].append(peer)
    return sharers


def _before(shores: list[list[Peer]], index: int, most: int) -> list[list[Peer]]:
    """The nearest first, which makes a chain and so burdens no one worker; but the largest is worth an early try."""
    nearest = shores[max(0, index - most) : index][::-1]
    if index > 1 and len(shores[0]) > 1:
        nearest = [nearest[0], shores[0], *(each for each in nearest[1:] if each is not shores[0])]
    return nearest


def _pairs(shores: list[tuple[list[Peer], list[Peer]]]) -> Iterator[Pair]:
    """One from each two shores in turn, and none twice."""
    seen = set()
    for turn in itertools.count():
        if not (shores := [(ours, theirs) for ours, theirs in shores if turn < len(ours) * len(theirs)]):
            return
        for ours, theirs in shores:
            laps, at = divmod(turn, len(ours))
            if (pair := (ours[at], theirs[(laps + at + ours[0].id) % len(theirs)])) not in seen:
                seen.add(pair)
                yield pair
