"""The proposals of one round: at most one for each pair of a want and a worker."""

import math
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from idlegrid_model.messages import Outgoing, Proposal, Seat, StepKey
from idlegrid_model.predictions import mips_of
from idlegrid_model.prices import Tariff
from idlegrid_model.shapes import Resources
from idlegrid_model.timing import LOOKAHEAD
from idlegrid_scheduler import affinity
from idlegrid_scheduler.affinity import Choice
from idlegrid_scheduler.mpi.reach import Place
from idlegrid_scheduler.outgoing import to_partitions
from idlegrid_scheduler.plans.followed import Sent
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Promise
from idlegrid_scheduler.resources import cpus_of, slots
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Claim, Worker


class Proposer:
    def __init__(self, pool: Pool, now: float) -> None:
        self.pool = pool
        self.now = now
        self._claims: dict[tuple[Want, Worker, Promise | None], Claim] = {}
        self._by_partition: defaultdict[int, list[Proposal]] = defaultdict(list)

    def choose(self, want: Want, workers: int) -> Choice:
        if not want.backlog.lots:
            return Choice(want, workers)
        pool = self.pool
        return affinity.choose(want, workers, pool.fleet.holders, pool.queue.active, pool.queue.side)

    def propose(
        self,
        first: Want,
        choice: Choice,
        worker: Worker,
        most: int,
        each_ahead: float = 0.0,
        step: StepKey | None = None,
        promise: Promise | None = None,
    ) -> int:
        """`choice` was made for `first`. With `each_ahead`, the jobs are handed ahead, at so many CPU seconds each."""
        want = choice.want
        count = int(min(most, want.placeable, choice.jobs))
        if (claim := self._claims.get(key := (want, worker, promise))) is None:
            claim = self._claims[key] = self.pool.claim(self._new(want, worker, promise), worker, want, self.now)
        # Half a job more, so that the coordinator's own division cannot round it down.
        spare_seconds = min(worker.spare_seconds, (count + 0.5) * each_ahead) if each_ahead else 0.0
        if step is not None:
            self.pool.name_step(claim, step)
        elif want.backlog.steps:
            self._tell_plans(want, worker, count)
        self.pool.book(claim, count, choice.files, spare_seconds)
        self.pool.queue.order.take_turn(first, spare_seconds / LOOKAHEAD or count * want.need.cpus)
        first.passed_over = 0 if choice.is_first else first.passed_over + count
        return count

    def propose_step(self, first: Want, want: Want, step: StepKey, worker: Worker) -> None:
        """One job, in the turn of `first`. Affinity may only choose among the step's own."""
        choice = self.choose(want, worker.bit)
        is_usable = choice.want is want and choice.slots_in(worker.room, worker)
        self.propose(first, choice if is_usable else Choice(want, worker.bit), worker, 1, step=step)

    def start(self, want: Want, worker: Worker, room: Resources, *, fill: bool = False) -> bool:
        """Proposes one of its jobs, or all that fit. False if none does."""
        if ranks := want.shape.ranks:
            if fits := slots(room, want.need) >= ranks:
                self.seat(want, [Place(worker, ranks, None)])
            return fits
        choice = self.choose(want, worker.bit)
        if fitting := choice.slots_in(room, worker):
            self.propose(want, choice, worker, fitting if fill else 1)
        return fitting > 0

    def seat(self, want: Want, places: Sequence[Place], promise: Promise | None = None) -> None:
        """Proposes one MPI job."""
        pool, leader = self.pool, places[0].worker
        proposal = self._new(want, leader, promise)
        proposal.slots = proposal.count = 1
        proposal.seats = [
            Seat(each.worker.offer.of, each.ranks, each.endpoint, self._tariff(each.worker, promise)) for each in places
        ]
        if want.backlog.steps:
            self._tell_plans(want, leader, 1)
        pool.claim_seats(proposal, [each.worker for each in places], want, self.now)
        pool.queue.order.take_turn(want, cpus_of(want.shape))
        if want.holds:
            pool.let_go(want.holds[0])
        want.gang_wait = None

    def lend(self, want: Want, worker: Worker, seconds: float) -> bool:
        """Proposes one job for room that is held for another until then. False unless it fits, and ends in time."""
        if (want.shape.timeout or math.inf) <= seconds:
            return self.start(want, worker, worker.free)
        if want.shape.ranks:
            return False
        within = seconds * want.user.paces.speed(worker.name, mips_of(worker.offer.ad))
        first = Choice(want, worker.bit, next((lot.files for lot in want.backlog.lots), None))
        fetching = first.missing_on(worker) / want.user.paces.rate(worker.name)
        within *= 1 - fetching / seconds
        if (want.backlog.at_most or math.inf) > within or not first.slots_in(worker.free, worker):
            return False
        self.propose(want, first, worker, 1)
        self._claims[want, worker, None].proposal.within = within
        return True

    def anticipate(self, want: Want, worker: Worker) -> None:
        if (want, worker, None) not in self._claims:
            proposal = self._new(want, worker)
            proposal.slots, proposal.count, proposal.standing = 1, 1, True
            self.pool.let_stand(proposal, worker, want, self.now)

    def messages(self) -> list[Outgoing]:
        return to_partitions(self._by_partition)

    def _tell_plans(self, want: Want, worker: Worker, count: int) -> None:
        """Of jobs that go without their plans' help."""
        for (application, step), queued in want.unproposed_by_step():
            if (plan := self.pool.plans.get(application)) is not None:
                plan.note(Sent(step, worker.name, self.now), jobs=min(count, queued))
            if (count := count - queued) <= 0:
                return

    def _tariff(self, worker: Worker, promise: Promise | None) -> Tariff:
        tariff = self.pool.fleet.tariff_on(worker)
        if promise is None:
            return tariff
        return replace(tariff, reservation=promise.reserved.id, prepaid_seconds=promise.end - self.now)

    def _new(self, want: Want, worker: Worker, promise: Promise | None = None) -> Proposal:
        pool, offer = self.pool, worker.offer
        id, limit = pool.new_proposal_id(), want.user.policy.max_running
        proposal = Proposal(id, want.shape, offer.of, offer.ad.platform, 0, 0.0, 0, limit=limit)
        proposal.mips, proposal.cpus = mips_of(offer.ad), offer.ad.cpus
        proposal.tariff = self._tariff(worker, promise)
        self._by_partition[want.user.partition].append(proposal)
        return proposal
