"""What the scheduler knows: the workers' offers, the partitions' demand, and what it has promised itself."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from idlegrid_classad.matching import MatchTable
from idlegrid_model.affinity import LargeFiles
from idlegrid_model.messages import Answer, Demand, Offer, Offers, Proposal, Rules, StepKey
from idlegrid_model.timing import STALE_AFTER
from idlegrid_scheduler.bridges.registry import Bridges
from idlegrid_scheduler.evictions.records import Evictions
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.hosting.inquiries import Inquiries
from idlegrid_scheduler.mpi.reach import Reach
from idlegrid_scheduler.plans.followed import FollowedPlan, Wait
from idlegrid_scheduler.queue import Queue
from idlegrid_scheduler.reservations.promises import Promises
from idlegrid_scheduler.resources import cpus_of, times
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import PROPOSAL_LIFETIME, Claim, Worker, version_of

# How long matching may go on between two looks at the inbox; a step is about a microsecond. A scheduler that starts
# gets enough to match everything at once, or else the first jobs to be matched would take the whole grid.
_STEPS_A_ROUND = 200_000
_STEPS_FOR_AN_ARRIVAL = 500


class Pool:
    """After each round no worker can take anything that is queued, so the next looks only at what has changed."""

    def __init__(self, name: str) -> None:
        """`name` sets this pool's proposals apart from those of an earlier scheduler."""
        self.name = name
        self.table = MatchTable()
        self.queue = Queue(self.table.jobs)
        self.fleet = Fleet(self.table.machines)
        self.held = 0
        """The workers that are gathering room for a job."""

        self.gathering = 0
        """The MPI wants that hold workers."""

        self.tickets = 0
        """The last that was given to a job that gathers."""

        self.bridges = Bridges(self.fleet, self.queue)
        self.reach = Reach()
        self.promises = Promises()
        self.inquiries = Inquiries()
        self.evictions = Evictions()
        self.plans: dict[int, FollowedPlan] = {}
        """By application."""

        self.waits: dict[Want, Wait] = {}
        """As of the last round, the wants whose jobs pass up free workers."""

        self.rules_heard = -math.inf
        self.alarm = math.inf
        """As of the last round, when the next has something to do."""

        self.proposals_made = 0
        self._claims: dict[str, Claim] = {}
        self._standing: dict[str, Claim] = {}
        """These count against their workers only once they are answered."""

    def on_demand(self, demand: Demand, now: float) -> None:
        for answer in demand.answers:
            self._on_answer(answer, now)
        self.queue.on_demand(demand, now)

    def on_offers(self, offers: Offers, now: float, wall: datetime) -> None:
        for offer in offers.offers:
            (self.bridges.hear if offer.ad.bridge else self._hear)(offer, now, wall)
        for gone in offers.withdrawn:
            self.bridges.withdraw(gone)
            if (leaver := self.fleet.online.get(gone.session)) and leaver.offer.of.connection <= gone.connection:
                self._remove(leaver)

    def on_rules(self, rules: Rules, now: float, wall: datetime) -> None:
        """They hold until others are heard. After a long silence any version will do, as after a restore."""
        known = self.fleet.rules
        if known is None or rules.version > known.version or now - self.rules_heard > STALE_AFTER:
            self.rules_heard = now
            self.queue.on_policies(rules.users)
            self.promises.hear(rules.reservations, now, wall)
            self._reconsider(self.fleet.set_rules(rules, wall))

    def on_gateway_lost(self, gateway: str) -> None:
        """Its workers will offer again if they come back. Until then, jobs sent their way would only be delayed."""
        for worker in [worker for worker in self.fleet.online.values() if worker.offer.of.gateway == gateway]:
            self._remove(worker)
        self.bridges.on_gateway_lost(gateway)

    def on_tick(self, now: float, wall: datetime) -> None:
        self._standing = {id: each for id, each in self._standing.items() if now - each.made < PROPOSAL_LIFETIME}
        for worker in [worker for worker in self.fleet.online.values() if now - worker.heard > STALE_AFTER]:
            self._remove(worker)
        self.fleet.forget_long_gone(now)
        self.queue.forget_silent(now)
        self._reconsider(self.fleet.keep_hours(wall))
        self.table.refresh()
        self.bridges.on_tick(now)

    @property
    def is_settled(self) -> bool:
        return self.table.is_settled and not self.queue.unread

    def settle(self, now: float) -> None:
        """Matches what is new or has changed, for a bounded time."""
        self.queue.read_on(now)
        if not self.table.is_settled:
            settled = self.table.settle(_STEPS_A_ROUND + _STEPS_FOR_AN_ARRIVAL * self.fleet.arrivals)
            self.fleet.arrivals = 0
            self.queue.changed |= settled.jobs
            self.fleet.changed |= settled.machines

    def new_proposal_id(self) -> str:
        self.proposals_made += 1
        return f"{self.name}.{self.proposals_made}"

    def claim(self, proposal: Proposal, worker: Worker, want: Want, now: float) -> Claim:
        """The proposal is empty, and `book` adds to it."""
        claim = Claim(proposal, worker, want, now)
        worker.claims[proposal.id] = self._claims[proposal.id] = claim
        return claim

    def book(self, claim: Claim, count: int, files: LargeFiles | None, spare_seconds: float = 0.0) -> None:
        """With `spare_seconds` the jobs are handed ahead; without, they start at once."""
        proposal, worker, want = claim.proposal, claim.worker, claim.want
        proposal.count += count
        proposal.spare_seconds += spare_seconds
        if not spare_seconds:
            proposal.slots += count
            self.queue.count_cpus(want.user, count * want.need.cpus)
        if files is not None:
            proposal.lots += [files] * (files not in proposal.lots)
            claim.lots.append((files, count))
            claim.inputs.update(files)
            want.proposed_by_lot[files] += count
            self.fleet.holders.update(worker)
        self.queue.count_proposed(want, count)
        self.fleet.recount(worker)

    def name_step(self, claim: Claim, step: StepKey) -> None:
        """One of the jobs that are booked is to be of this step."""
        claim.proposal.steps.append(step)
        claim.want.proposed_by_step[step] += 1

    def let_stand(self, proposal: Proposal, worker: Worker, want: Want, now: float) -> None:
        self._standing[proposal.id] = Claim(proposal, worker, want, now)

    def claim_seats(self, proposal: Proposal, workers: Sequence[Worker], want: Want, now: float) -> None:
        """Each seat of an MPI job counts its ranks against its worker, and the first counts the job."""
        claims = []
        for at, (seat, worker) in enumerate(zip(proposal.seats, workers, strict=True)):
            part = replace(proposal, slots=seat.ranks, tariff=seat.tariff, seats=[])
            claims.append(self.claim(replace(part, id=f"{part.id}/{at}", count=0) if at else part, worker, want, now))
            self.fleet.recount(worker)
        claims[0].fellows = claims[1:]
        self.queue.count_cpus(want.user, cpus_of(want.shape))
        self.queue.count_proposed(want, 1)

    def take_ticket(self) -> int:
        self.tickets += 1
        return self.tickets

    def hold(self, worker: Worker, want: Want, ticket: int, ranks: int = 1) -> None:
        worker.held_for, worker.held_need, worker.held_since = want, times(want.need, ranks), ticket
        want.holds.append(worker)
        want.user.holds += 1
        self.held |= worker.bit
        self.gathering |= want.bit & self.queue.gangs
        self.queue.count_cpus(want.user, worker.held_need.cpus)
        self.fleet.recount(worker)

    def let_go(self, worker: Worker) -> None:
        """An MPI job holds all the workers that it needs, or none."""
        if (want := worker.held_for) is None:
            return
        if want.shape.ranks:
            self.gathering &= ~want.bit
            self.queue.changed |= want.bit
        for held in list(want.holds) if want.shape.ranks else (worker,):
            held.held_for = None
            want.holds.remove(held)
            want.user.holds -= 1
            self.held ^= held.bit
            self.queue.count_cpus(want.user, -held.held_need.cpus)
            self.fleet.recount(held)
            self.fleet.changed |= held.bit

    def next_work(self, now: float) -> float:
        """When a round has something to do, even if no message comes."""
        if not self.is_settled:
            return now
        oldest = next(iter(self._claims.values()), None)
        expiry = oldest.made + PROPOSAL_LIFETIME if oldest else math.inf
        return min(self.alarm, expiry, self.bridges.next_expiry())

    def rest(self, now: float) -> None:
        """In place of a round."""
        self.alarm = math.inf
        self.waits.clear()
        self.expire_claims(now)
        self.settle(now)

    def expire_claims(self, now: float) -> None:
        self.bridges.expire(now)
        while (claim := next(iter(self._claims.values()), None)) and claim.made + PROPOSAL_LIFETIME <= now:
            self._release(claim)
            self._reconsider([claim.worker])

    def _hear(self, offer: Offer, now: float, wall: datetime) -> None:
        known = self.fleet.online.get(offer.of.session)
        if known is not None:
            if version_of(offer) < version_of(known.offer):
                return
            self.queue.count_loads(known.offer.capacity, -1)
        worker = known or self.fleet.join(offer, now, wall)
        self.queue.count_loads(offer.capacity, +1)
        self.fleet.hear(worker, offer, now, wall)
        self.evictions.hear(worker, is_new=known is None)
        self.reach.hear(worker)
        self._release_seen(worker)
        self._reconsider([worker])

    def _on_answer(self, answer: Answer, now: float) -> None:
        standing = self._standing.pop(answer.proposal, None)
        if standing and self.fleet.online.get(standing.proposal.to.session) is standing.worker:
            worker, want = standing.worker, self.queue.want(standing.want.shape, now)
            self.book(self.claim(replace(standing.proposal, slots=0, count=0), worker, want, now), 1, None)
        if (claim := self._claims.get(answer.proposal)) and claim.last_sequence is None:
            for each in (claim, *claim.fellows):
                if each.proposal.id in self._claims:
                    self._confirm(each, answer.last_sequence or 0)
        else:
            self.bridges.on_answer(answer)

    def _confirm(self, claim: Claim, sequence: int) -> None:
        self._unpropose(claim)
        claim.last_sequence = sequence
        if sequence:
            claim.worker.last_served = claim.want
        self._release_seen(claim.worker)
        self._reconsider([claim.worker])

    def _release_seen(self, worker: Worker) -> None:
        for claim in list(worker.claims.values()):
            seen = worker.offer.capacity.seen.get(claim.want.user.partition, 0)
            if claim.last_sequence is not None and claim.last_sequence <= seen:
                self._release(claim)

    def _release(self, claim: Claim) -> None:
        proposal, want = claim.proposal, claim.want
        del self._claims[proposal.id], claim.worker.claims[proposal.id]
        self.queue.count_cpus(want.user, -proposal.slots * want.need.cpus)
        if claim.last_sequence is None:
            self._unpropose(claim)

    def _unpropose(self, claim: Claim) -> None:
        want = claim.want
        self.queue.count_proposed(want, -claim.proposal.count)
        for files, count in claim.lots:
            want.proposed_by_lot[files] -= count
            if not want.proposed_by_lot[files]:
                del want.proposed_by_lot[files]
        if claim.proposal.steps:
            want.proposed_by_step -= Counter(claim.proposal.steps)

    def _reconsider(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            if not self.fleet.reconsider(worker):
                self.let_go(worker)

    def _remove(self, worker: Worker) -> None:
        self.let_go(worker)
        self.queue.count_loads(worker.offer.capacity, -1)
        # Its slot may go to another worker, so nothing must lead back to it.
        for claim in list(worker.claims.values()):
            self._release(claim)
        self.fleet.leave(worker)
