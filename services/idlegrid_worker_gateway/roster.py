"""The sessions that this gateway holds, and what it has yet to tell the other services about them."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from idlegrid_model import routes
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.messages import (
    Announcement,
    Offer,
    Offers,
    Orders,
    Outgoing,
    Reports,
    SocketsClosed,
    Undeliverable,
    Whereabouts,
    WorkerReport,
)
from idlegrid_model.protocol import Assignment, Capacity, Hello, Inventory, Report, ToWorker
from idlegrid_model.routes import Grace

# When this many sockets close within the window, the fault is more likely the network's than each worker's.
_MANY_CLOSURES = 10
_MANY_CLOSURES_SHARE = 0.01
_MANY_CLOSURES_IF_ALL = 3
_CLOSURE_WINDOW = 5.0

# While the broker is away the oldest give way; their workers send them again.
_REPORTS_KEPT = 10_000
_SESSIONS_PER_MESSAGE = 500


@dataclass(eq=False, slots=True)
class Peer:
    hello: Hello
    """Its capacity and inventory are kept up to date."""

    send: Callable[[ToWorker], None]
    hang_up: Callable[[], None]
    gateways: list[str] = field(default_factory=list)
    """The addresses that it was last told of."""

    ad_bytes: int = field(init=False)
    capacity_bytes: int = field(init=False)

    def __post_init__(self) -> None:
        self.ad_bytes = len(msgspec.json.encode(self.hello.ad))
        self.capacity_bytes = len(msgspec.json.encode(self.hello.capacity))


class Roster:
    def __init__(self) -> None:
        self.peers: dict[str, Peer] = {}
        self._incarnation = ""
        self._up_since = 0.0
        self._unannounced: dict[Peer, None] = {}
        self._unoffered: dict[Peer, None] = {}
        # Not peers, which would keep the memory of their closed sockets just when the new ones need it.
        self._withdrawn: list[Hello] = []
        self._unnoticed: list[Hello] = []
        self._closures: deque[float] = deque()
        self._reports: deque[tuple[Hello, datetime, Report, int]] = deque(maxlen=_REPORTS_KEPT)
        self._roll_called = False

    def begin(self, incarnation: str, now: float) -> None:
        """The last incarnation's lease is on its way to the coordinators, so every session is announced anew."""
        self._incarnation, self._up_since = incarnation, now
        self.call_roll()

    def call_roll(self) -> None:
        self._roll_called = True

    def join(self, peer: Peer) -> bool:
        """False if a later connection of the session is here already."""
        former = self.peers.get(peer.hello.session)
        if former is not None:
            if former.hello.connection > peer.hello.connection:
                return False
            former.hang_up()
        self.peers[peer.hello.session] = peer
        self._unannounced[peer] = self._unoffered[peer] = None
        return True

    def leave(self, peer: Peer, now: float) -> None:
        self._unoffered.pop(peer, None)
        if self.peers.get(peer.hello.session) is peer:
            del self.peers[peer.hello.session]
            self._withdrawn.append(peer.hello)
            self._unnoticed.append(peer.hello)
            self._closures.append(now)

    def hear(self, peer: Peer, frame: Capacity | Inventory | Report, received: datetime, size: int = 0) -> bool:
        """Whether there is now something to tell without waiting for a tick."""
        match frame:
            case Capacity():
                peer.hello.capacity, peer.capacity_bytes = frame, size
                self._unoffered[peer] = None
            case Report():
                self._reports.append((peer.hello, received, frame, size))
            case Inventory():
                peer.hello.inventory = frame
                if not frame.urgent:
                    return False
                self._unannounced[peer] = None
        return True

    def relay(self, message: Orders) -> list[Outgoing]:
        """Returns the rejections of assignments for sessions that are not here."""
        rejections = []
        for session, order in message.orders:
            if (peer := self.peers.get(session)) is not None:
                peer.send(order)
            elif isinstance(order, Assignment):
                rejections.append(Outgoing(routes.partition(order.id.partition), Undeliverable(session, order.id)))
        return rejections

    def take_announcements(self, now: float) -> list[Outgoing]:
        if self._roll_called:
            everyone = dict.fromkeys(self.peers.values())
            self._unannounced |= everyone
            self._unoffered |= everyone
        elif not self._unannounced:
            return []
        sessions = [(self._whereabouts(peer.hello), peer.hello.inventory) for peer in self._unannounced]
        self._unannounced, self._roll_called = {}, False
        # Even with no sessions, it shows that workers have had a gateway to come back to.
        starts = range(0, max(len(sessions), 1), _SESSIONS_PER_MESSAGE)
        batches = [sessions[start : start + _SESSIONS_PER_MESSAGE] for start in starts]
        uptime = now - self._up_since
        return [Outgoing(routes.USER_PARTITIONS, Announcement(self._incarnation, uptime, batch)) for batch in batches]

    def take_news(self) -> list[Outgoing]:
        news = self._take_reports()
        for peers in _offer_batches(self._unoffered):
            offers = [Offer(self._whereabouts(peer.hello), peer.hello.ad, peer.hello.capacity) for peer in peers]
            news.append(Outgoing(routes.SCHEDULER, Offers(offers)))
        if self._withdrawn:
            news.append(Outgoing(routes.SCHEDULER, Offers([], list(map(self._whereabouts, self._withdrawn)))))
        self._unoffered, self._withdrawn = {}, []
        return news

    def take_notices(self, now: float, *, draining: bool = False) -> list[Outgoing]:
        while self._closures and now - self._closures[0] > _CLOSURE_WINDOW:
            self._closures.popleft()
        many = max(_MANY_CLOSURES, _MANY_CLOSURES_SHARE * len(self.peers)) if self.peers else _MANY_CLOSURES_IF_ALL
        grace = Grace.LONG if len(self._closures) >= many or draining else Grace.SHORT
        closed, self._unnoticed = list(map(self._whereabouts, self._unnoticed)), []
        return [Outgoing(routes.USER_PARTITIONS.after(grace), SocketsClosed(grace, closed))] if closed else []

    def _take_reports(self) -> list[Outgoing]:
        outgoing = []
        filling: dict[int, Reports] = {}
        sizes: Counter[int] = Counter()
        while self._reports:
            hello, received, report, size = self._reports.popleft()
            number = report.partition
            if number not in filling or sizes[number] + size > BATCH_BYTES:
                filling[number], sizes[number] = Reports([]), 0
                outgoing.append(Outgoing(routes.partition(number), filling[number]))
            filling[number].reports.append(WorkerReport(self._whereabouts(hello), received, report))
            sizes[number] += size
        return outgoing

    def _whereabouts(self, hello: Hello) -> Whereabouts:
        return Whereabouts(hello.session, hello.connection, self._incarnation, hello.ad.name, hello.ad.bridge)


def _offer_batches(peers: Iterable[Peer]) -> Iterator[list[Peer]]:
    batch: list[Peer] = []
    filled = 0
    for peer in peers:
        size = peer.ad_bytes + peer.capacity_bytes
        if batch and (filled + size > BATCH_BYTES or len(batch) == _SESSIONS_PER_MESSAGE):
            yield batch
            batch, filled = [], 0
        batch.append(peer)
        filled += size
    if batch:
        yield batch
