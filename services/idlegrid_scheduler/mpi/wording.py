"""Says why no workers that reach each other were found."""

import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from idlegrid_model.reach import MAX_MEMBERS
from idlegrid_scheduler.mpi.peers import Peer
from idlegrid_scheduler.workers import Worker

_NAMED = 3
_ADVICE = "Workers must be able to connect to each other both ways; for a firewall, see the worker's --mpi-ports"


class Island(NamedTuple):
    workers: list[Worker]
    slots: int


def too_few(slots: Sequence[int], ranks: int) -> str:
    if sum(slots) < ranks:
        return f"it needs {ranks} ranks at once, and the workers that it could use have room for {sum(slots)}"
    most = sum(heapq.nlargest(MAX_MEMBERS, slots))
    return f"it needs {ranks} ranks, but a job spans at most {MAX_MEMBERS} workers, which have room for {most} at best"


def apart(islands: list[Island], peers: list[list[Peer]], excuses: Mapping[Peer, str | None], ranks: int) -> str:
    sentences = [f"it needs {ranks} ranks on workers that all reach each other, and no such workers were found"]
    if len(islands) == 1 and islands[0].slots >= ranks:
        sentences.append(f"Only some pairs reach each other among {_sized(islands[0])}")
    elif islands:
        named, rest = "; ".join(map(_sized, islands[:_NAMED])), len(islands) - _NAMED
        form = "One island remains" if len(islands) == 1 else f"They form {len(islands)} islands"
        sentences.append(f"{form}: {named}{f'; and {rest} more' if rest > 0 else ''}")
        if islands[0].slots >= ranks:
            sentences.append("Within the largest, only some pairs reach each other")
    if failure := _a_failure([peer for island in peers for peer in island]):
        sentences.append(failure)
    if excuses:
        peer, excuse = next(iter(excuses.items()))
        others = f", and {len(excuses) - 1} more opened none" if len(excuses) > 1 else ""
        sentences.append(f"The worker {peer.worker.name} opened no port ({excuse}){others}")
    return ". ".join([*sentences, _ADVICE])


def _sized(island: Island) -> str:
    names = heapq.nsmallest(_NAMED, (worker.name for worker in island.workers))
    more = f" and {len(island.workers) - _NAMED} more" if len(island.workers) > _NAMED else ""
    return f"{', '.join(names)}{more}, with room for {island.slots}"


def _a_failure(peers: list[Peer]) -> str | None:
    """One that works the other way says most: it is NAT, or a firewall on one side."""
    by_id, first = {peer.id: peer for peer in peers}, None
    for source in peers:
        for id, finding in source.found.items():
            if not finding.reached and (target := by_id.get(id)):
                if (back := target.found.get(source.id)) and back.reached:
                    return (
                        f"For example, {target.worker.name} reaches {source.worker.name}, but {_failed(source, target)}"
                    )
                first = first or (source, target)
    return first and f"For example, {_failed(*first)}"


def _failed(source: Peer, target: Peer) -> str:
    port = target.listener and target.listener.port
    outer = ", ".join(str(each.ip) for each in target.addresses if each and not each.ip.is_loopback)
    where = f" at port {port} of {outer}" if outer else ", which has only a loopback address"
    return f"{source.worker.name} does not reach {target.worker.name}{where}"
