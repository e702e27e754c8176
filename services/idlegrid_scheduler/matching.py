"""One round of matchmaking: first fill the free CPUs, then hand short jobs ahead."""

import math
from collections import defaultdict
from collections.abc import Iterable

from idlegrid_model import routes
from idlegrid_model.limits import MAX_JOBS_PER_ASSIGNMENT
from idlegrid_model.messages import Outgoing, Proposal, Proposals, Shape
from idlegrid_model.protocol import Ad
from idlegrid_scheduler.pool import Pool, Want, Worker


def suits(ad: Ad, shape: Shape) -> bool:
    """Whether the worker could ever run such a job."""
    return (
        shape.cpus <= ad.cpus
        and shape.memory <= ad.memory
        and (shape.platforms is None or ad.platform in shape.platforms)
        and (ad.has_bash or not shape.needs_bash)
        and ad.only_user in (None, shape.owner)
        and ad.name not in shape.shunned
    )


def schedule(pool: Pool, now: float) -> list[Outgoing]:
    pool.expire_reservations(now)
    round = _Round(pool, now)
    if pool.changed_workers or pool.changed_wants:
        round.run()
    pool.changed_workers.clear()
    pool.changed_wants.clear()
    by_partition: defaultdict[int, list[Proposal]] = defaultdict(list)
    for (want, _), proposal in round.proposals.items():
        by_partition[want.partition].append(proposal)
    return [Outgoing(routes.partition(number), Proposals(proposals)) for number, proposals in by_partition.items()]


class _Round:
    def __init__(self, pool: Pool, now: float) -> None:
        self.proposals: dict[tuple[Want, Worker], Proposal] = {}
        self._pool = pool
        self._now = now

    def run(self) -> None:
        pool = self._pool
        wants = sorted(pool.wants(), key=self._urgency)
        for want in wants:
            self._fill_free_cpus(want, pool.hungry if want in pool.changed_wants else pool.changed_workers)
        wants = [want for want in wants if want.unplaced > 0]
        if not wants:
            self._anticipate()
        elif any(want.backlog.is_short for want in wants):
            candidates = pool.changed_workers if pool.changed_wants.isdisjoint(wants) else pool.hungry
            self._hand_ahead(wants, [worker for worker in candidates if worker.spare_seconds > 0])

    def _urgency(self, want: Want) -> tuple[int, int, int]:
        """Owners take turns; priority and then age order one owner's jobs."""
        return self._pool.turns.get(want.shape.owner, 0), -want.shape.priority, want.backlog.oldest_application

    def _fill_free_cpus(self, want: Want, workers: Iterable[Worker]) -> None:
        shape = want.shape
        for worker in workers:
            if want.unplaced <= 0:
                return
            if suits(worker.offer.ad, shape) and (slots := min(want.unplaced, _slots(worker, shape))) > 0:
                self._propose(want, worker, slots).slots += slots

    def _anticipate(self) -> None:
        """In a chain or a loop, one job brings on another like it. Proposing ahead spares that one a round trip."""
        for worker in self._pool.changed_workers:
            if (want := worker.last_served) and (want, worker) not in self.proposals and _slots(worker, want.shape) > 0:
                proposal = self._new_proposal(want, worker)
                proposal.slots, proposal.count, proposal.standing = 1, 1, True
                self._pool.let_stand(proposal, worker, want, self._now)
                worker.last_served = None

    def _hand_ahead(self, wants: list[Want], workers: list[Worker]) -> None:
        for served, worker in enumerate(workers):
            for want in wants:
                if want.unplaced <= 0 or not suits(worker.offer.ad, want.shape):
                    continue
                cost = (want.backlog.expected_seconds or 0) * want.shape.cpus
                fitting = int(worker.spare_seconds / cost) if want.backlog.is_short else 0
                count = min(fitting, math.ceil(want.unplaced / (len(workers) - served)), MAX_JOBS_PER_ASSIGNMENT)
                if count > 0:
                    # Half a job more, so that the coordinator's own division cannot round it down.
                    self._propose(want, worker, count).spare_seconds += min(worker.spare_seconds, (count + 0.5) * cost)
                if want.unplaced > 0:
                    # Less urgent jobs would keep this worker's CPUs from ever coming free for these.
                    break

    def _propose(self, want: Want, worker: Worker, count: int) -> Proposal:
        if (proposal := self.proposals.get((want, worker))) is None:
            proposal = self._new_proposal(want, worker)
            self._pool.turns[want.shape.owner] = self._pool.proposals_made
            self._pool.reserve(proposal, worker, want, self._now)
        proposal.count += count
        want.proposed += count
        return proposal

    def _new_proposal(self, want: Want, worker: Worker) -> Proposal:
        pool, offer = self._pool, worker.offer
        pool.proposals_made += 1
        proposal = Proposal(f"{pool.name}.{pool.proposals_made}", want.shape, offer.of, offer.ad.platform, 0, 0.0, 0)
        self.proposals[want, worker] = proposal
        return proposal


def _slots(worker: Worker, shape: Shape) -> int:
    """How many such jobs could start on it at once."""
    by_cpus = worker.free_cpus // shape.cpus
    return min(by_cpus, worker.free_memory // shape.memory) if shape.memory else by_cpus
