"""Why an MPI job has no set of workers, beyond what keeps any job from one."""

from idlegrid_model.states import Obstacle
from idlegrid_model.words import count, listing
from idlegrid_scheduler.mpi.reach import Apart, Probing, Seated
from idlegrid_scheduler.mpi.seating import Seating
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.why.verdicts import Verdict


class GangInquiry:
    def __init__(self, pool: Pool, want: Want, now: float) -> None:
        self._pool, self._want, self._ranks = pool, want, want.shape.ranks
        self._seating = Seating(pool, want, now)

    def too_few(self, workers: int) -> Verdict | None:
        """If they could not take its ranks even with nothing else to do, and all reaching each other."""
        seating, needs = self._seating, f"it needs room for {count(self._ranks, 'rank')} at once"
        if self.is_enough(workers):
            return None
        if (total := self._ranks_on(workers)) < self._ranks:
            room = f"all the workers that could run it have room for {count(total, 'rank')}"
            return Verdict(Obstacle.RANKS, f"{needs}, and {room}")
        if (most := max(map(self._ranks_on, seating.platforms(workers)))) < self._ranks:
            room = f"the workers of any one have room for {count(most, 'rank')} at most"
            return Verdict(Obstacle.RANKS, f"{needs} on one platform, and {room}")
        closed = workers & ~sum(seating.networks(workers))
        names = listing(sorted(worker.name for worker in self._pool.fleet.among(closed)))
        cause = f"{needs}, which takes several workers and so the network, and the policy of {names} does not allow it"
        return Verdict(Obstacle.NETWORK, cause)

    def is_enough(self, workers: int) -> bool:
        seating = self._seating
        if any(seating.most_on(worker) >= self._ranks for worker in self._pool.fleet.among(workers)):
            return True
        return any(self._ranks_on(network) >= self._ranks for network in seating.networks(workers))

    def apart(self, workers: int) -> Verdict | None:
        """Of workers that are enough."""
        answers = self._seating.if_empty(workers, probe=False)
        if any(isinstance(each, Seated) for each in answers):
            return None
        if probing := next((each for each in answers if isinstance(each, Probing)), None):
            # Nothing is probed before its first turn.
            return Verdict(Obstacle.GATHERING, probing.message) if self._want.gang_wait else None
        apart = min((each for each in answers if isinstance(each, Apart)), key=lambda each: each.too_few)
        return Verdict(Obstacle.RANKS if apart.too_few else Obstacle.UNREACHABLE, apart.message)

    def gathering(self) -> Verdict:
        want = self._want
        seats = want.seats()
        names = listing(worker.name for worker in seats)
        if missing := self._seating.outlook(seats).missing:
            progress = f"{self._ranks - missing:,} of its {count(self._ranks, 'rank')} have room so far"
            return Verdict(Obstacle.GATHERING, f"room is being held for it on {names}, as jobs there end; {progress}")
        return Verdict(Obstacle.GATHERING, f"it has room on {names}, which are being checked for reaching each other")

    def standing_aside(self) -> Verdict | None:
        if not (self._want.gang_wait and self._want.gang_wait.stands_aside):
            return None
        cause = "it needs most of the grid, and waits for very long jobs"
        return Verdict(Obstacle.BUSY, f"{cause}; other jobs use the rest meanwhile, and room will be held for it later")

    def _ranks_on(self, workers: int) -> int:
        return sum(map(self._seating.most_on, self._pool.fleet.among(workers)))
