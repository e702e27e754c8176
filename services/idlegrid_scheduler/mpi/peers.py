"""What workers have said of reaching each other, and the orders that ask them for more."""

import hashlib
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from idlegrid_model.protocol import Listen
from idlegrid_model.reach import (
    LISTEN_FOR,
    Address,
    Finding,
    Listener,
    Probe,
    Reachability,
    probe_password,
    read_address,
)
from idlegrid_scheduler.outgoing import Addressed
from idlegrid_scheduler.workers import Worker

ASK_AGAIN_AFTER = 4.0
SILENT_AFTER = 10.0
"""A worker that has not opened its port by then is passed over, until it does."""

_RENEW_LISTENING_AFTER = LISTEN_FOR / 3
_PROBE_PATIENCE = 40.0
_RETRIES_A_SECOND = 200
_MANY = 16


class Verdict(Enum):
    PROVEN = auto()
    FAILED = auto()
    UNKNOWN = auto()


@dataclass(eq=False, slots=True)
class Peer:
    worker: Worker
    wanted_at: float
    silent_at: float
    """When it will have been asked to listen for too long, in vain."""

    told: Reachability | None = None
    listener: Listener | None = None
    id: int = 0
    addresses: list[Address | None] = field(default_factory=list)
    hints: list[Hashable] = field(default_factory=list)
    """Workers that have one of these in common are likely to reach each other."""

    found: dict[int, Finding] = field(default_factory=dict)
    failures: int = 0
    asked: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By listener, when a probe that it has not answered was first and last ordered."""

    ordered_at: float = -math.inf

    @property
    def is_listening(self) -> bool:
        return self.told is not None and self.listener is not None and not self.told.closing

    def excuse(self, now: float) -> str | None:
        """Why it is not listening, unless it should be in a moment."""
        if self.told is not None and self.told.failure:
            return self.told.failure
        return "it does not answer" if now >= self.silent_at else None


class Register:
    def __init__(self) -> None:
        self.peers: dict[str, Peer] = {}
        """By session, those that a job has had a use for of late."""

        self.is_mostly_apart = False
        """Most of the many that have been tried reach nobody, so the same is to be expected of the next."""

        self._listeners: set[int] = set()
        self._orders: dict[Peer, list[Probe]] = {}
        self._retries = 0.0
        self._retries_counted = -math.inf

    def look_up(self, worker: Worker, now: float, *, enlist: bool) -> Peer:
        """One that is enlisted is told to listen."""
        peer = self.peers.get(worker.offer.of.session)
        if peer is None or peer.worker is not worker:
            peer = Peer(worker, now, math.inf)
            self.update(peer)
        if enlist:
            self.peers[worker.offer.of.session] = peer
            if now - peer.wanted_at > SILENT_AFTER + ASK_AGAIN_AFTER and peer.told is None:
                peer.silent_at = math.inf
            peer.wanted_at = now
            is_answered = peer.told is not None and not peer.told.closing
            if not is_answered:
                peer.silent_at = min(peer.silent_at, now + SILENT_AFTER)
            if now - peer.ordered_at >= (_RENEW_LISTENING_AFTER if is_answered else ASK_AGAIN_AFTER):
                self._orders.setdefault(peer, [])
        return peer

    def update(self, peer: Peer) -> bool:
        """Whether the worker has said anything new."""
        old, told = peer.told, peer.worker.offer.capacity.reach
        if (told and told.version) == (old and old.version):
            return False
        peer.told, peer.silent_at = told, math.inf
        if told is None or told.closing:
            peer.ordered_at = -math.inf
        if (listener := told.listener if told else None) != peer.listener:
            self._meet(peer, listener)
        peer.found = {finding.listener: finding for finding in told.findings} if told else {}
        peer.failures = sum(not each.reached and id in self._listeners for id, each in peer.found.items())
        peer.asked = {id: times for id, times in peer.asked.items() if id not in peer.found or peer.found[id].due}
        return True

    def forget_unwanted(self, now: float) -> None:
        self.peers = {session: peer for session, peer in self.peers.items() if now - peer.wanted_at < LISTEN_FOR}
        self._listeners = {peer.id for peer in self.peers.values()}
        proven = {(peer.id, id) for peer in self.peers.values() for id, each in peer.found.items() if each.reached}
        joined = {source for source, target in proven if (target, source) in proven}
        lonely = sum(bool(peer.found) and peer.id not in joined for peer in self.peers.values())
        self.is_mostly_apart = lonely > max(_MANY, len(self.peers) / 2)
        for peer in self.peers.values():
            if peer.asked:
                peer.asked = {id: times for id, times in peer.asked.items() if now - times[1] < _PROBE_PATIENCE}

    def verdict(self, source: Peer, target: Peer, now: float) -> Verdict:
        """One way."""
        if (finding := source.found.get(target.id)) is not None:
            return Verdict.PROVEN if finding.reached else Verdict.FAILED
        is_ignored = target.id in source.asked and now - source.asked[target.id][0] >= _PROBE_PATIENCE
        return Verdict.FAILED if is_ignored else Verdict.UNKNOWN

    def ask(self, source: Peer, target: Peer, now: float) -> None:
        """Unless the answer is fresh, or on its way."""
        finding, listener = source.found.get(target.id), target.listener
        if listener is None or (finding is not None and not finding.due):
            return
        first, last = source.asked.get(target.id, (now, -math.inf))
        if now - last < ASK_AGAIN_AFTER or (finding is not None and not finding.reached and not self._may_retry(now)):
            return
        source.asked[target.id] = first, now
        same_host = source.listener is not None and source.listener.host == listener.host
        password = probe_password(listener.key, hashlib.sha256(source.worker.offer.of.session.encode()).digest())
        self._orders.setdefault(source, []).append(
            Probe(target.id, listener.port, listener.addresses, same_host, password)
        )

    def take_orders(self, now: float) -> list[Addressed]:
        orders, self._orders = self._orders, {}
        for peer in orders:
            peer.ordered_at = now
        return [(peer.worker.offer.of, Listen(probes=probes)) for peer, probes in orders.items()]

    def _meet(self, peer: Peer, listener: Listener | None) -> None:
        self._listeners.discard(peer.id)
        peer.listener, peer.id, peer.asked = listener, 0, {}
        if listener is not None:
            peer.id, peer.addresses = listener.id, list(map(read_address, listener.addresses))
            self._listeners.add(peer.id)
            group = peer.worker.offer.ad.group
            networks = [str(each.network) for each in peer.addresses if each and not each.ip.is_loopback]
            peer.hints = [listener.host, *((group, network) for network in networks), *([(group,)] if group else [])]

    def _may_retry(self, now: float) -> bool:
        earned = (now - self._retries_counted) * _RETRIES_A_SECOND
        self._retries, self._retries_counted = min(self._retries + earned, SILENT_AFTER * _RETRIES_A_SECOND), now
        if self._retries < 1:
            return False
        self._retries -= 1
        return True
