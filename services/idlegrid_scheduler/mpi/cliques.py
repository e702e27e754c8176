"""Within an island, chooses workers of which every pair might do, and an address for each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from idlegrid_classad.matching import members
from idlegrid_model.gangs import Endpoint
from idlegrid_model.reach import MAX_MEMBERS, Address
from idlegrid_scheduler.mpi.peers import Peer, Register, Verdict

_MOST_STEPS = 100_000

Masks = list[int]
"""For each of the chosen, the addresses that none of the others has failed to reach."""


class _Partial(NamedTuple):
    chosen: list[Peer]
    masks: Masks
    slots: int
    rest: int
    """The later peers that have failed with none of the chosen."""


class Search:
    """Depth first, in order of preference. Pairs that have not been tried are taken to work."""

    def __init__(
        self, register: Register, island: Sequence[Peer], slots: Mapping[Peer, int], ranks: int, now: float
    ) -> None:
        if sum(slots[peer] for peer in island[:MAX_MEMBERS]) < ranks:
            island = sorted(island, key=slots.__getitem__, reverse=True)
        self._island, self._slots, self._ranks = island, slots, ranks
        self.steps = 0
        self._foes = [0] * len(island)
        self._by_slots: Counter[int] = Counter()
        self._kinds = {peer: _kinds(peer) for peer in island}
        places = {peer.id: index for index, peer in enumerate(island)}
        for index, peer in enumerate(island):
            self._by_slots[slots[peer]] |= 1 << index
            for id in (*(id for id, finding in peer.found.items() if not finding.reached), *peer.asked):
                if id in places and register.verdict(peer, island[places[id]], now) is Verdict.FAILED:
                    self._foes[index] |= 1 << places[id]
                    self._foes[places[id]] |= 1 << index

    def run(self) -> dict[Peer, Endpoint] | None:
        stack = [self._extensions(_Partial([], [], 0, (1 << len(self._island)) - 1))]
        while stack and self.steps < _MOST_STEPS:
            if (partial := next(stack[-1], None)) is None:
                stack.pop()
            elif partial.slots >= self._ranks:
                return self._endpoints(partial)
            elif len(partial.chosen) < MAX_MEMBERS:
                stack.append(self._extensions(partial))
        return None

    def doubtful(self) -> list[tuple[Peer, Peer]]:
        """The pairs whose results might be different by now."""
        by_id = {peer.id: peer for peer in self._island}
        due = ((peer, id) for peer in self._island for id, finding in peer.found.items() if finding.due)
        return [(peer, by_id[id]) for peer, id in due if id in by_id]

    def _extensions(self, partial: _Partial) -> Iterator[_Partial]:
        chosen, masks, slots, rest = partial
        for index in members(rest):
            if slots + sum(each * (rest & those).bit_count() for each, those in self._by_slots.items()) < self._ranks:
                return
            self.steps += 1 + len(chosen)
            peer, own = self._island[index], -1
            rest ^= 1 << index
            for other in chosen:
                own &= _reached(other, peer)
            narrowed = [mask & _reached(peer, other) for other, mask in zip(chosen, masks, strict=True)]
            extended = _Partial([*chosen, peer], [*narrowed, own], slots + self._slots[peer], rest & ~self._foes[index])
            if self._of_one_kind(extended):
                yield extended

    def _of_one_kind(self, partial: _Partial) -> Masks | None:
        """Ranks cannot mix IPv4 with IPv6, and loopback will do only for all of them."""
        for kind in range(len(_KINDS)):
            masks = [mask & self._kinds[peer][kind] for peer, mask in zip(partial.chosen, partial.masks, strict=True)]
            if all(masks):
                return masks
        return None

    def _endpoints(self, partial: _Partial) -> dict[Peer, Endpoint]:
        """On the network that most of them have."""
        usable = {
            peer: [address for index in members(mask) if (address := peer.addresses[index])]
            for peer, mask in zip(partial.chosen, self._of_one_kind(partial) or (), strict=True)
        }
        networks = Counter(address.network for addresses in usable.values() for address in addresses)
        order = {network: place for place, (network, _) in enumerate(networks.most_common())}
        return {
            peer: Endpoint(str(min(addresses, key=lambda address: order[address.network]).ip), peer.listener.port)
            for peer, addresses in usable.items()
            if peer.listener is not None
        }


_KINDS = ((True, 4), (True, 6), (False, 4), (False, 6))
"""Whether loopback, and which version; the best first."""


def _kinds(peer: Peer) -> list[int]:
    masks = [0] * len(_KINDS)
    for index, address in enumerate(peer.addresses):
        if address is not None:
            masks[_KINDS.index(_kind(address))] |= 1 << index
    return masks


def _kind(address: Address) -> tuple[bool, int]:
    return address.ip.is_loopback, address.version


def _reached(source: Peer, target: Peer) -> int:
    return -1 if (finding := source.found.get(target.id)) is None else finding.reached
