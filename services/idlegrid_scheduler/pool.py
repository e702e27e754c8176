"""What the scheduler knows: the workers' offers, the partitions' demand, and its own proposals in flight."""

import math
from dataclasses import dataclass, field
from datetime import datetime

from idlegrid_model.messages import Answer, Backlog, Demand, Offer, Offers, Proposal, Restriction, Rules, Shape
from idlegrid_model.timing import STALE_AFTER

PROPOSAL_LIFETIME = 5.0
_OFFLINE_LISTED_FOR = 24 * 3600


@dataclass(eq=False, slots=True)
class Want:
    """One partition's queued jobs of one shape."""

    partition: int
    backlog: Backlog
    proposed: int = 0
    """In proposals that have not been answered."""

    @property
    def shape(self) -> Shape:
        return self.backlog.shape

    @property
    def unplaced(self) -> int:
        return self.backlog.count - self.proposed


@dataclass(eq=False, slots=True)
class Worker:
    offer: Offer
    heard: float
    last_seen: datetime
    reservations: dict[str, "Reservation"] = field(default_factory=dict)
    last_served: Want | None = None
    """What it was last given, until a standing proposal has been made for more."""

    @property
    def free_cpus(self) -> int:
        taken = sum(each.proposal.slots * each.proposal.shape.cpus for each in self.reservations.values())
        return self.offer.capacity.free_cpus - taken

    @property
    def free_memory(self) -> int:
        taken = sum(each.proposal.slots * each.proposal.shape.memory for each in self.reservations.values())
        return self.offer.capacity.free_memory - taken

    @property
    def spare_seconds(self) -> float:
        return self.offer.capacity.spare_seconds - sum(
            each.proposal.spare_seconds for each in self.reservations.values()
        )


@dataclass(eq=False, slots=True)
class Reservation:
    """Counts a proposal against its worker until the worker's own figures include what came of it."""

    proposal: Proposal
    worker: Worker
    want: Want
    made: float
    last_sequence: int | None = None


@dataclass(slots=True)
class _PartitionDemand:
    version: tuple[int, int] = (0, 0)
    heard: float = 0.0
    wants: dict[Shape, Want] = field(default_factory=dict)


class Pool:
    """After each round no worker can take anything that is queued, so the next looks only at what has changed."""

    def __init__(self, name: str) -> None:
        """`name` sets this pool's proposals apart from those of an earlier scheduler."""
        self.name = name
        self.workers: dict[str, Worker] = {}
        self.offline: dict[str, Worker] = {}
        """By the worker's name."""

        self.hungry: dict[Worker, None] = {}
        self.changed_workers: dict[Worker, None] = {}
        self.changed_wants: set[Want] = set()
        self.turns: dict[str, int] = {}
        """The number of the last proposal for each owner."""

        self.restricted: dict[str, Restriction] = {}
        self.restrictions_heard = -math.inf
        self.proposals_made = 0
        self._restrictions_version = (0, 0)
        self._partitions: dict[int, _PartitionDemand] = {}
        self._reservations: dict[str, Reservation] = {}
        self._standing: dict[str, Reservation] = {}
        """These count against their workers only once they are answered."""

    def wants(self) -> list[Want]:
        return [want for demand in self._partitions.values() for want in demand.wants.values() if want.unplaced > 0]

    def on_demand(self, demand: Demand, now: float) -> None:
        known = self._partitions.setdefault(demand.partition, _PartitionDemand())
        before = {want: _openings(want) for want in known.wants.values()}
        for answer in demand.answers:
            self._on_answer(answer, now)
        if demand.version > known.version:
            known.version, known.heard = demand.version, now
            known.wants = {
                backlog.shape: known.wants.get(backlog.shape) or Want(demand.partition, backlog)
                for backlog in demand.backlogs
            }
            for backlog in demand.backlogs:
                known.wants[backlog.shape].backlog = backlog
        self.changed_wants.update(want for want in known.wants.values() if _openings(want) != before.get(want))

    def on_offers(self, offers: Offers, now: float, wall: datetime) -> None:
        for offer in offers.offers:
            worker = self.workers.setdefault(offer.of.session, Worker(offer, now, wall))
            known = worker.offer
            if (offer.of.connection, offer.capacity.version) < (known.of.connection, known.capacity.version):
                continue
            worker.offer, worker.heard, worker.last_seen = offer, now, wall
            self.offline.pop(offer.ad.name, None)
            self._release_seen(worker)
            self._reconsider(worker)
        for gone in offers.withdrawn:
            if (leaver := self.workers.get(gone.session)) and leaver.offer.of.connection <= gone.connection:
                self._remove(leaver)

    def on_restrictions(self, restrictions: Rules, now: float) -> None:
        """They hold until others are heard. After a long silence any version will do, as after a restore."""
        if restrictions.version > self._restrictions_version or now - self.restrictions_heard > STALE_AFTER:
            changed = self.restricted.keys() ^ restrictions.restricted.keys()
            self.restricted, self._restrictions_version = restrictions.restricted, restrictions.version
            self.restrictions_heard = now
            for worker in self.workers.values() if changed else ():
                if worker.offer.ad.name in changed:
                    self._reconsider(worker)

    def on_gateway_lost(self, gateway: str) -> None:
        """Its workers will offer again if they come back. Until then, jobs sent their way would only be delayed."""
        for worker in [worker for worker in self.workers.values() if worker.offer.of.gateway == gateway]:
            self._remove(worker)

    def reserve(self, proposal: Proposal, worker: Worker, want: Want, now: float) -> None:
        reservation = Reservation(proposal, worker, want, now)
        worker.reservations[proposal.id] = self._reservations[proposal.id] = reservation
        want.proposed += proposal.count

    def let_stand(self, proposal: Proposal, worker: Worker, want: Want, now: float) -> None:
        self._standing[proposal.id] = Reservation(proposal, worker, want, now)

    def next_expiry(self) -> float | None:
        oldest = next(iter(self._reservations.values()), None)
        return None if oldest is None else oldest.made + PROPOSAL_LIFETIME

    def expire_reservations(self, now: float) -> None:
        while (expiry := self.next_expiry()) is not None and expiry <= now:
            self._release(next(iter(self._reservations.values())))

    def forget_silent(self, now: float) -> None:
        self._standing = {id: each for id, each in self._standing.items() if now - each.made < PROPOSAL_LIFETIME}
        for worker in [worker for worker in self.workers.values() if now - worker.heard > STALE_AFTER]:
            self._remove(worker)
        self.offline = {name: each for name, each in self.offline.items() if now - each.heard < _OFFLINE_LISTED_FOR}
        self._partitions = {
            number: each for number, each in self._partitions.items() if now - each.heard <= STALE_AFTER
        }

    def _on_answer(self, answer: Answer, now: float) -> None:
        if standing := self._standing.pop(answer.proposal, None):
            self.reserve(standing.proposal, standing.worker, standing.want, now)
        if (reservation := self._reservations.get(answer.proposal)) and reservation.last_sequence is None:
            reservation.want.proposed -= reservation.proposal.count
            reservation.last_sequence = answer.last_sequence or 0
            if answer.last_sequence:
                reservation.worker.last_served = reservation.want
            self._release_seen(reservation.worker)
            self._reconsider(reservation.worker)

    def _release_seen(self, worker: Worker) -> None:
        for reservation in list(worker.reservations.values()):
            seen = worker.offer.capacity.seen.get(reservation.want.partition, 0)
            if reservation.last_sequence is not None and reservation.last_sequence <= seen:
                self._release(reservation)

    def _release(self, reservation: Reservation) -> None:
        id = reservation.proposal.id
        del self._reservations[id], reservation.worker.reservations[id]
        if reservation.last_sequence is None:
            reservation.want.proposed -= reservation.proposal.count
            self.changed_wants.add(reservation.want)
        self._reconsider(reservation.worker)

    def _reconsider(self, worker: Worker) -> None:
        online = self.workers.get(worker.offer.of.session) is worker
        may_work = not worker.offer.capacity.draining and worker.offer.ad.name not in self.restricted
        if online and may_work and (worker.free_cpus > 0 or worker.spare_seconds > 0):
            self.hungry[worker] = self.changed_workers[worker] = None
        else:
            self.hungry.pop(worker, None)
            self.changed_workers.pop(worker, None)

    def _remove(self, worker: Worker) -> None:
        del self.workers[worker.offer.of.session]
        self.offline[worker.offer.ad.name] = worker
        self._reconsider(worker)


def _openings(want: Want) -> tuple[bool, bool]:
    """What a worker that had to pass this want over might be waiting to change."""
    return want.unplaced > 0, want.backlog.is_short
