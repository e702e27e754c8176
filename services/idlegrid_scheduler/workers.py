"""One worker as the scheduler sees it: what it offers, less what has been promised since."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from operator import attrgetter

from idlegrid_model.ads import Party
from idlegrid_model.affinity import LargeFiles
from idlegrid_model.messages import Offer, Proposal
from idlegrid_model.protocol import Load
from idlegrid_model.shapes import Resources
from idlegrid_scheduler import gathering
from idlegrid_scheduler.reservations.promises import Promise, Stake
from idlegrid_scheduler.resources import NOTHING, beyond, plus
from idlegrid_scheduler.wants import Want

PROPOSAL_LIFETIME = 5.0

version_of = attrgetter("of.connection", "capacity.version")
"""Of an offer. A later one has a higher."""


@dataclass(eq=False, slots=True)
class Worker:
    offer: Offer
    party: Party
    slot: int
    bit: int
    heard: float
    last_seen: datetime
    claims: dict[str, "Claim"] = field(default_factory=dict)
    last_served: Want | None = None
    """What it was last given, until a standing proposal has been made for more."""

    held_for: Want | None = None
    held_need: Resources = field(default_factory=Resources)
    """All that the job needs here, which for an MPI job is that of several ranks."""

    held_since: int = 0
    """The holder's ticket."""

    stakes: tuple[Stake, ...] = ()
    idle: Resources = field(default_factory=Resources)
    free: Resources = field(default_factory=Resources)
    """What is idle, and is not kept for a reservation."""

    room: Resources = field(default_factory=Resources)
    """What is free, and is not needed for the job that it is held for."""

    spare_seconds: float = 0.0
    files: set[int] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.offer.ad.name

    @property
    def size(self) -> Resources:
        ad = self.offer.ad
        return Resources(ad.cpus, ad.memory, ad.gpus, self.offer.capacity.disk)

    @property
    def awaited(self) -> Resources:
        """By reservations' jobs."""
        return reduce(plus, (stake.awaited for stake in self.stakes), NOTHING)

    @property
    def takes_jobs_ahead(self) -> bool:
        """They would keep its CPUs from ever gathering, and would take those that a reservation's jobs leave."""
        if self.stakes:
            return False
        return self.spare_seconds > 0 and (self.held_for is None or self.free.gpus < self.held_need.gpus)

    def recount(self) -> None:
        capacity = self.offer.capacity
        cpus, memory, gpus, disk = capacity.free_cpus, capacity.free_memory, capacity.free_gpus, capacity.free_disk
        self.spare_seconds = capacity.spare_seconds
        for claim in self.claims.values():
            jobs, need = claim.proposal.slots, claim.want.need
            cpus -= jobs * need.cpus
            memory -= jobs * need.memory
            gpus -= jobs * need.gpus
            disk -= jobs * need.disk + sum(claim.inputs.values())
            self.spare_seconds -= claim.proposal.spare_seconds
        self.idle = self.free = self.room = Resources(max(0, cpus), max(0, memory), max(0, gpus), max(0, disk))
        for stake in self.stakes:
            self.free = self.room = beyond(self.free, stake.kept)
        if self.held_for is not None:
            self.room = gathering.unneeded(self.free, self.loads(), self.held_need)

    def slack(self, but: Promise | None = None) -> Resources:
        """What is kept for reservations' next jobs."""
        return reduce(plus, (stake.slack for stake in self.stakes if stake.promise is not but), NOTHING)

    def idle_for(self, promise: Promise) -> Resources:
        return beyond(self.idle, self.slack(but=promise))

    def passing_loads(self) -> list[Load]:
        """Those whose room will be free when they end, which that of a reservation's job is not."""
        if not self.stakes:
            return self.loads()
        kept = {stake.promise.reserved.id for stake in self.stakes}
        return [load for load in self.loads() if load.reservation not in kept]

    def loads(self) -> list[Load]:
        loads = list(self.offer.capacity.loads)
        for claim in self.claims.values():
            shape = claim.want.shape
            left = gathering.duration(shape.timeout, claim.want.backlog.expected_seconds)
            reservation, application = claim.proposal.tariff.reservation, claim.want.backlog.oldest_application
            loads += [
                Load(shape.owner, *claim.want.need, 0.0, left, 0, reservation, shape.ranks, application, 0, shape.guest)
            ] * claim.proposal.slots
        return loads


@dataclass(eq=False, slots=True)
class Claim:
    """Counts a proposal against its worker until the worker's own figures include what came of it."""

    proposal: Proposal
    worker: Worker
    want: Want
    made: float
    lots: list[tuple[LargeFiles, int]] = field(default_factory=list)
    inputs: dict[int, int] = field(default_factory=dict)
    """The sizes of those lots' files, by key."""

    last_sequence: int | None = None
    fellows: Sequence["Claim"] = ()
    """Of an MPI job's first seat, those of the others."""
