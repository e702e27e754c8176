"""Which of the jobs that have no right to their room give it up: those in the way of a user with a smaller share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial, reduce

from idlegrid_model.protocol import Load
from idlegrid_scheduler import choices
from idlegrid_scheduler.evictions import victims
from idlegrid_scheduler.evictions.records import LoadsByWorker
from idlegrid_scheduler.mpi.reach import Seated
from idlegrid_scheduler.mpi.seating import Seating, Seats
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import NOTICE
from idlegrid_scheduler.resources import beyond, plus, slots, times
from idlegrid_scheduler.wants import User, Want
from idlegrid_scheduler.workers import Worker

_MOST_TRIES = 4096


class FairEvictions:
    """Plays through the turns that would follow the evictions."""

    def __init__(self, pool: Pool, overstayers: LoadsByWorker, now: float, claimants: int = -1) -> None:
        """Room is made only for the wants among `claimants`."""
        self._pool, self._now, self._staying, self._claimants = pool, now, overstayers, claimants
        self._hosts = sum(worker.bit for worker in overstayers)
        self._owners = {self._owner(load) for loads in overstayers.values() for load in loads}
        self._free = {worker: worker.free for worker in overstayers}
        self._going: defaultdict[Worker, list[Load]] = defaultdict(list)
        self._tries = 0
        self._started: Counter[User] = Counter()
        self._gained: Counter[User] = Counter()
        for worker in pool.fleet.among(pool.held if overstayers else 0):
            if worker.held_for:
                self._gained[worker.held_for.user] -= worker.held_need.cpus
        self._gangs: defaultdict[tuple[int, int], list[tuple[Worker, Load]]] = defaultdict(list)
        for worker, load in ((worker, load) for worker, loads in overstayers.items() for load in loads if load.ranks):
            self._gangs[load.application, load.job].append((worker, load))

    def victims(self) -> LoadsByWorker:
        queue = self._pool.queue
        wants = reduce(int.__or__, map(self._wants_for, self._staying), 0)
        turns = {user: self._turns(user, wants & user.bits) for user in queue.everyone() if wants & user.bits}
        while turns and self._tries < _MOST_TRIES:
            if not next(turns[user := min(turns, key=self._level)], False):
                del turns[user]
        return {
            worker: [load for load in loads if not self._ends_in_time(worker, load)]
            for worker, loads in self._going.items()
        }

    def _wants_for(self, worker: Worker) -> int:
        return choices.preferred_by(self._pool, worker, choices.suited_to(self._pool, worker) & self._claimants)

    def _owner(self, load: Load) -> User:
        return self._pool.queue.user_of(load.owner, load.guest)

    def _turns(self, user: User, wants: int) -> Iterator[bool]:
        """Each makes room for one of the user's jobs."""
        while self._is_behind(user) and (want := self._pool.queue.order.first(wants)):
            wants ^= want.bit
            if want.shape.spare or want in self._pool.waits:
                continue
            for _ in zip(range(want.placeable), self._jobs_of(want), strict=False):
                self._started[user] += 1
                yield True
                if self._started[user] >= user.room or not self._is_behind(user):
                    return

    def _jobs_of(self, want: Want) -> Iterator[None]:
        pool = self._pool
        workers = pool.queue.side.partners(want.slot) & pool.fleet.usable
        hosts = sum(each.bit for each in pool.fleet.among(workers & self._hosts) if self._wants_for(each) & want.bit)
        self._tries += (workers & self._hosts).bit_count() // 8
        for worker in sorted(pool.fleet.among(hosts), key=self._least_loss):
            while self._seat(want, {worker: want.shape.ranks or 1}):
                yield
        workers = hosts | workers & pool.fleet.with_cpus & ~self._hosts
        while want.shape.ranks and any(self._seat(want, each) for each in self._together(want, workers)):
            yield

    def _together(self, want: Want, workers: int) -> Iterator[Seats]:
        """Free room is used first."""
        seating = Seating(self._pool, want, self._now)
        for network in seating.networks(workers):
            free = {
                each: slots(self._free.setdefault(each, each.free), want.need)
                for each in self._pool.fleet.among(network)
            }
            most = {
                each: slots(reduce(plus, self._evictable(want, each), self._free[each]), want.need) for each in free
            }
            found = seating.find(
                (each, most[each]) for each in sorted(free, key=lambda each: -free[each]) if most[each]
            )
            if isinstance(found, Seated):
                seats = {place.worker: min(place.ranks, free[place.worker]) for place in found.places}
                for worker in seats:
                    seats[worker] += min(most[worker] - seats[worker], want.shape.ranks - sum(seats.values()))
                yield seats

    def _seat(self, want: Want, seats: Seats) -> bool:
        """False, with nothing changed, if there is no such room or its owners would have the next turn in it."""
        self._tries += 1
        if self._tries > _MOST_TRIES or (going := self._in_the_way(want, seats)) is None:
            return False
        losses: Counter[User] = Counter()
        for _, load in going:
            losses[self._owner(load)] += load.cpus
        if (level := self._level(want.user)) and any(level >= self._level(*each) for each in losses.items()):
            return False
        for worker, load in going:
            self._staying[worker].remove(load)
            self._going[worker].append(load)
            self._free[worker] = plus(self._free[worker], load)
        for worker, count in seats.items():
            self._free[worker] = beyond(self._free[worker], times(want.need, count))
        for owner in losses:
            self._pool.queue.order.put_behind(owner, want.user)
        self._gained.subtract(losses)
        self._gained[want.user] += sum(seats.values()) * want.need.cpus
        return True

    def _in_the_way(self, want: Want, seats: Seats) -> dict[tuple[Worker, Load], None] | None:
        """With an MPI job go its ranks on other workers."""
        going: dict[tuple[Worker, Load], None] = {}
        for worker, count in seats.items():
            lack = beyond(times(want.need, count), self._free[worker])
            if (chosen := victims.choose(self._evictable(want, worker), lack, partial(self._loss, worker))) is None:
                return None
            for load in chosen:
                going |= dict.fromkeys(self._gangs[load.application, load.job] if load.ranks else [(worker, load)])
        return going

    def _evictable(self, want: Want, worker: Worker) -> list[Load]:
        level = self._level(want.user)
        return [load for load in self._staying.get(worker, ()) if level < self._level(self._owner(load))]

    def _is_behind(self, user: User) -> bool:
        return self._tries < _MOST_TRIES and any(self._level(user) < self._level(each) for each in self._owners)

    def _level(self, user: User, less: int = 0) -> float:
        """The lower, the further below their share. Guests have none."""
        return math.inf if user.is_guest else (user.cpus + self._gained[user] - less) * user.cost

    def _least_loss(self, worker: Worker) -> tuple[float, str]:
        return min((self._loss(worker, load) for load in self._staying[worker]), default=0.0), worker.name

    def _loss(self, worker: Worker, load: Load) -> float:
        return 0.0 if self._ends_in_time(worker, load) else victims.work_of(load, self._now - worker.heard)

    def _ends_in_time(self, worker: Worker, load: Load) -> bool:
        return victims.ends_within(load, self._now - worker.heard, NOTICE)
