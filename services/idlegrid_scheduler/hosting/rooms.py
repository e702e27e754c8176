"""What this grid would do with another's jobs. The answers reach strangers, so they name no user and no worker."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

from idlegrid_classad import BudgetSpentError
from idlegrid_model.ads import Condition
from idlegrid_model.bridges import MAX_SHAPES_ASKED, Room
from idlegrid_model.shapes import Resources, Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.words import count, shortened
from idlegrid_scheduler import choices
from idlegrid_scheduler.hosting import admission
from idlegrid_scheduler.mpi.seating import Seating
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.resources import beyond, slots, times
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

# For one query. Room that there is no time to count is found by the next, once this much has been taken.
_WORKERS_COUNTED = 5_000
_WORKERS_EXAMINED = 10_000

_SAMPLE = 32
_WANTS_KEPT = 2 * MAX_SHAPES_ASKED
_MOST_TOLD = 1_000_000

Below = Callable[[Want], list[Room]]
"""What each of this grid's masters last said that it would take."""

_Why = tuple[Obstacle, str]
_UNDECIDED = (Obstacle.STARTING, "the host is matching it with its workers")
_LACKS = {
    Obstacle.CPUS: "the CPUs",
    Obstacle.MEMORY: "the memory",
    Obstacle.GPUS: "the GPUs",
    Obstacle.DISK: "the disk",
    Obstacle.PLATFORM: "the platform",
}


def find_rooms(pool: Pool, shapes: list[tuple[int, Shape, int]], below: Below, now: float) -> list[Room]:
    """Nothing is claimed. As with `why`, the shapes stay matched for a while, since they will be asked about again."""
    queue = pool.queue
    wants = [queue.want(shape, now) if queue.can_want(shape) else None for _, shape, _ in shapes]
    pool.settle(now)
    survey = _Survey(pool, below, now)
    rooms = [survey.room(key, want, asked) for want, (key, _, asked) in zip(wants, shapes, strict=True)]
    for user in {want.user for want in wants if want}:
        queue.forget_idle(user, _WANTS_KEPT)
    pool.inquiries.forget_old(now)
    return rooms


class _Survey:
    """Hands out the free room on paper."""

    def __init__(self, pool: Pool, below: Below, now: float) -> None:
        self._pool, self._below, self._now = pool, below, now
        self._left: dict[Worker, Resources] = {}
        self._with_cpus = pool.fleet.with_cpus
        self._jobs = 0
        self._to_count, self._to_examine = _WORKERS_COUNTED, _WORKERS_EXAMINED

    def room(self, key: int, want: Want | None, asked: int) -> Room:
        pool = self._pool
        if want is None or pool.fleet.rules is None or pool.queue.side.is_pending(want.slot):
            return _no_room(key, _UNDECIDED)
        if (cause := admission.refusal(want.shape, want.user.policy.guests)) is not None:
            return _no_room(key, (Obstacle.REFUSED, cause))
        workers = pool.queue.side.partners(want.slot) & pool.fleet.usable
        queued = max(0, want.unplaced)
        most = int(max(0, min(asked + queued, want.user.room - self._jobs)))
        room = self._on_own_workers(key, want, workers, most)
        pool.inquiries.note(want, max(0, most - max(room.count, queued)), self._now)
        _add_below(room, self._below(want), most)
        self._jobs += room.count
        room.count = min(max(0, room.count - queued), _MOST_TOLD)
        limit = want.user.policy.max_running
        room.slots = min(room.slots, _MOST_TOLD if limit is None else limit, _MOST_TOLD)
        if not room.count:
            room.obstacle, room.message = self._why_not(want, workers, room, is_at_limit=asked > 0 and not most)
        return room

    def _on_own_workers(self, key: int, want: Want, workers: int, most: int) -> Room:
        room = Room(key)
        sample = list(islice(self._pool.fleet.among(workers), _SAMPLE))
        if sizes := [(slots(each.size, _need_of(want)), each.offer.ad.platform) for each in sample]:
            room.slots = sum(size for size, _ in sizes) * workers.bit_count() // len(sizes)
            room.platform = max(sizes)[1]
        roomy = self._pool.fleet.rooms.at_least(_need_of(want), workers & self._with_cpus) if most else 0
        with suppress(BudgetSpentError):
            for alike in Seating(self._pool, want, self._now).platforms(roomy if self._to_count > 0 else 0):
                if taken := self._take(want, alike, most):
                    room.count, room.platform = taken, next(self._pool.fleet.among(alike)).offer.ad.platform
                    break
        room.slots = max(room.slots, room.count)
        return room

    def _take(self, want: Want, workers: int, most: int) -> int:
        need, taken = _need_of(want), 0
        for worker in islice(self._pool.fleet.among(workers), max(0, self._to_count)):
            self._to_count -= 1
            left = self._left.get(worker, worker.room)
            fitting = min(slots(left, need), most - taken)
            left = self._left[worker] = beyond(left, times(need, fitting))
            if not left.cpus:
                self._with_cpus &= ~worker.bit
            if (taken := taken + fitting) == most:
                break
        return taken

    def _why_not(self, want: Want, workers: int, room: Room, *, is_at_limit: bool) -> _Why:
        pool = self._pool
        if is_at_limit and (room.slots or want.user.policy.max_running == 0):
            limit = count(want.user.policy.max_running or 0, "job")
            return Obstacle.USER_LIMIT, f"the host runs at most {limit} at once for the token of {want.shape.owner}"
        if workers and not room.slots:
            return Obstacle.RANKS, f"no one worker of the host's could hold its {count(want.shape.ranks, 'rank')}"
        if not room.slots:
            told = (each for each in self._below(want) if not pool.fleet.connected)
            quoted = next(((each.obstacle, each.message) for each in told if each.obstacle and each.message), None)
            return quoted or self._mismatch(want)
        sample = islice(pool.fleet.among(workers if want.user.is_guest else 0), _SAMPLE)
        if any(choices.suited_to(pool, each) & ~pool.queue.flocked for each in sample):
            return Obstacle.PREFERENCE, "the host's own jobs are waiting for its workers, and come first"
        return Obstacle.BUSY, "the host's workers that could run it are busy"

    def _mismatch(self, want: Want) -> _Why:
        fleet, jobs = self._pool.fleet, self._pool.queue.side
        if not fleet.connected:
            return Obstacle.NO_WORKERS, "the host has no worker connected"
        if jobs.partners(want.slot):
            return Obstacle.UNAVAILABLE, "the host's workers that could run it take no jobs now"
        if not self._pool.table.is_settled:
            return _UNDECIDED
        with suppress(BudgetSpentError):
            if not jobs.is_too_costly(want.slot):
                return self._first_unmet(want)
        return Obstacle.TOO_COSTLY, "its requirements or rank take the host too long to evaluate"

    def _first_unmet(self, want: Want) -> _Why:
        """The policy's conditions come first, so the rest are judged by the workers that guests may use."""
        workers = self._pool.fleet.connected
        if self._to_examine <= 0:
            return Obstacle.REQUIREMENTS, "no worker of the host's matches it"
        self._to_examine -= max(workers.bit_count(), _WORKERS_EXAMINED // _SAMPLE)
        for condition in want.party.conditions:
            if not (workers := self._pool.queue.side.passing(want.slot, condition.expression, workers)):
                return condition.obstacle, _unmet(condition)
        return Obstacle.REFUSED, _refusal(want.shape, self._pool.fleet.among(workers))


def _refusal(shape: Shape, workers: Iterable[Worker]) -> str:
    if shape.guest is not None and shape.guest.flocked:
        user = shape.guest.sponsor or shape.owner
        if all(each.offer.ad.only_user not in (None, user) for each in workers):
            return (
                f"the host's workers that would do take only another user's jobs, and not those of {user}, as the ones"
                " that `idlegrid up` starts do; the host needs one from `idlegrid worker start` without --only-user"
            )
    return "the host's workers that would do refuse it, by their owners' or groups' rules"


def _add_below(room: Room, below: list[Room], most: int) -> None:
    """A master takes more than it can start at once."""
    for each in sorted(below, key=lambda each: (-each.count, -each.slots)):
        if not room.count and (each.count or not room.slots):
            room.platform = each.platform
        if each.platform == room.platform:
            room.count = min(most, room.count + min(each.count, each.slots))
        room.slots += each.slots


def _unmet(condition: Condition) -> str:
    if condition.source == admission.SOURCE:
        return "the host's policy lends guests none of the workers that are connected"
    if condition.meaning is not None:
        return f"{condition.meaning}, and the host lends it none"
    if condition.obstacle in _LACKS:
        return f"no worker that the host lends has {_LACKS[condition.obstacle]} that it needs"
    return f"no worker that the host lends meets {shortened(condition.expression)}"


def _need_of(want: Want) -> Resources:
    """An MPI job is promised only room on one worker."""
    return times(want.need, want.shape.ranks or 1)


def _no_room(key: int, why: _Why) -> Room:
    return Room(key, obstacle=why[0], message=why[1])
