"""The bridges to other grids and to promoted workers. They are not in the fleet, so nothing plans on their CPUs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from idlegrid_model.bridges import Room
from idlegrid_model.messages import Answer, FlockRule, Offer, Restriction, Whereabouts
from idlegrid_model.policies import UserPolicy
from idlegrid_model.protocol import Load, Wanted
from idlegrid_model.shapes import Shape
from idlegrid_model.timing import STALE_AFTER
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.queue import Queue
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import PROPOSAL_LIFETIME, version_of


@dataclass(eq=False, slots=True)
class Ask:
    """A want that a bridge has been told of."""

    key: int
    shape: Shape
    """As the host sees it."""

    policy: UserPolicy
    """The one that the shape was made under."""

    room: Room | None = None
    """The last answer. Its count is 0 once the bridge no longer repeats it."""

    unseen: int = 0
    """The jobs that have been proposed since."""

    @property
    def left(self) -> int:
        return self.room.count - self.unseen if self.room else 0

    @property
    def is_hopeless(self) -> bool:
        return self.room is not None and not (self.room.slots or self.room.count)


@dataclass(eq=False, slots=True)
class Bridge:
    offer: Offer
    heard: float
    last_seen: datetime
    asks: dict[Want, Ask] = field(default_factory=dict)
    roomy: list[Want] = field(default_factory=list)
    """Those that its last answer had room for."""

    told: list[Wanted] | None = None
    """None if it is to be told again, whatever has changed."""

    @property
    def name(self) -> str:
        return self.offer.ad.name

    @property
    def is_flock(self) -> bool:
        return self.offer.ad.bridge == "flock"


@dataclass(eq=False, slots=True)
class Shipment:
    """Counts a proposal against a bridge's room until the bridge's own figures include what came of it."""

    bridge: Bridge
    want: Want
    ask: Ask
    jobs: int
    cpus: int
    made: float
    last_sequence: int | None = None


class Bridges:
    def __init__(self, fleet: Fleet, queue: Queue) -> None:
        self._fleet, self._queue = fleet, queue
        self.online: dict[str, Bridge] = {}
        """By session."""

        self.last_seen: dict[str, datetime] = {}
        """Of the flocks whose bridges have left."""

        self._shipments: dict[str, Shipment] = {}

    @property
    def flocks(self) -> dict[str, FlockRule]:
        return self._fleet.rules.flocks if self._fleet.rules else {}

    def genuine(self) -> dict[str, Bridge]:
        """By name, the latest session of each that the rules name. Any worker can claim to be a bridge."""
        return {bridge.name: bridge for bridge in self.online.values() if self._is_genuine(bridge)}

    def restriction_on(self, name: str) -> Restriction | None:
        return self._fleet.rules.restricted.get(name) if self._fleet.rules else None

    def is_open(self, bridge: Bridge) -> bool:
        """As far as this grid is concerned. Its host may be out of reach."""
        restriction, terms = self.restriction_on(bridge.name), self._fleet.terms_of(bridge.offer.ad.group or "")
        return not (bridge.offer.capacity.draining or terms.closed or (restriction and restriction.state))

    def is_usable(self, bridge: Bridge) -> bool:
        return self.is_open(bridge) and not bridge.offer.capacity.withheld

    def rooms_below(self, want: Want) -> list[Room]:
        """What each master last said that it would take, less what it has been proposed since."""
        masters = (bridge for bridge in self.genuine().values() if not bridge.is_flock and self.is_usable(bridge))
        asks = filter(None, (master.asks.get(want) for master in masters))
        return [replace(ask.room, count=max(0, ask.left)) for ask in asks if ask.room]

    def loads(self) -> Iterator[Load]:
        return (load for bridge in self.genuine().values() for load in bridge.offer.capacity.loads)

    def hear(self, offer: Offer, now: float, wall: datetime) -> None:
        if (bridge := self.online.get(offer.of.session)) is None:
            bridge = self.online[offer.of.session] = Bridge(offer, now, wall)
        elif version_of(offer) < version_of(bridge.offer):
            return
        else:
            self._queue.count_loads(bridge.offer.capacity, -1)
        if offer.of != bridge.offer.of:
            bridge.told = None
        bridge.offer, bridge.heard, bridge.last_seen = offer, now, wall
        self._queue.count_loads(offer.capacity, +1)
        rooms = {room.key: room for room in offer.capacity.rooms}
        for ask in bridge.asks.values():
            ask.room = rooms.get(ask.key) or (ask.room and replace(ask.room, count=0))
        bridge.roomy = [want for want, ask in bridge.asks.items() if ask.room and ask.room.count]
        for id in [id for id, each in self._shipments.items() if each.bridge is bridge and _is_seen(each)]:
            self._release(id)

    def withdraw(self, gone: Whereabouts) -> None:
        if (bridge := self.online.get(gone.session)) and bridge.offer.of.connection <= gone.connection:
            self._remove(bridge)

    def on_answer(self, answer: Answer) -> None:
        if (shipment := self._shipments.get(answer.proposal)) and shipment.last_sequence is None:
            self._queue.count_proposed(shipment.want, -shipment.jobs)
            shipment.last_sequence = answer.last_sequence or 0
            if _is_seen(shipment):
                self._release(answer.proposal)

    def on_gateway_lost(self, gateway: str) -> None:
        for bridge in [bridge for bridge in self.online.values() if bridge.offer.of.gateway == gateway]:
            self._remove(bridge)

    def on_tick(self, now: float) -> None:
        for bridge in [bridge for bridge in self.online.values() if now - bridge.heard > STALE_AFTER]:
            self._remove(bridge)
        for bridge in self.online.values():
            bridge.asks = {want: ask for want, ask in bridge.asks.items() if want.bit}
        self.last_seen = {name: when for name, when in self.last_seen.items() if name in self.flocks}

    def ship(self, id: str, bridge: Bridge, want: Want, jobs: int, now: float) -> None:
        ask, queue = bridge.asks[want], self._queue
        assert ask.room is not None
        cpus = min(jobs, ask.room.slots or jobs) * want.need.cpus
        self._shipments[id] = Shipment(bridge, want, ask, jobs, cpus, now)
        ask.unseen += jobs
        queue.count_proposed(want, jobs)
        queue.count_cpus(want.user, cpus)
        queue.order.take_turn(want, cpus)

    def next_expiry(self) -> float:
        return next(iter(self._shipments.values())).made + PROPOSAL_LIFETIME if self._shipments else math.inf

    def expire(self, now: float) -> None:
        while self._shipments and self.next_expiry() <= now:
            self._release(next(iter(self._shipments)))

    def _is_genuine(self, bridge: Bridge) -> bool:
        if (rules := self._fleet.rules) is None:
            return False
        if not bridge.is_flock:
            return bridge.name in rules.promoted
        flock = rules.flocks.get(bridge.name)
        return flock is not None and bridge.offer.of.session.startswith(flock.machine)

    def _release(self, id: str) -> None:
        shipment = self._shipments.pop(id)
        shipment.ask.unseen -= shipment.jobs
        self._queue.count_cpus(shipment.want.user, -shipment.cpus)
        if shipment.last_sequence is None:
            self._queue.count_proposed(shipment.want, -shipment.jobs)

    def _remove(self, bridge: Bridge) -> None:
        del self.online[bridge.offer.of.session]
        self.last_seen[bridge.name] = bridge.last_seen
        self._queue.count_loads(bridge.offer.capacity, -1)
        for id in [id for id, each in self._shipments.items() if each.bridge is bridge]:
            self._release(id)


def _is_seen(shipment: Shipment) -> bool:
    seen = shipment.bridge.offer.capacity.seen.get(shipment.want.user.partition, 0)
    return shipment.last_sequence is not None and shipment.last_sequence <= seen
