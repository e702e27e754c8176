"""Why a job that has workers to match is not running yet."""

from collections import Counter
from itertools import islice

from idlegrid_model.hours import next_opening
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_model.words import count, listing
from idlegrid_scheduler import choices
from idlegrid_scheduler.evictions.records import GUEST_PATIENCE
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.masters import absence_of
from idlegrid_scheduler.resources import slots
from idlegrid_scheduler.views.states import obstacle_on, restraint_on, state_of
from idlegrid_scheduler.wants import User, Want
from idlegrid_scheduler.why import reservations
from idlegrid_scheduler.why.gang import GangInquiry
from idlegrid_scheduler.why.verdicts import Verdict
from idlegrid_scheduler.workers import Worker

_WORKERS_ASKED = 16
_BELOW = "working for a master"
_STATE_WORDS: dict[str, str] = {WorkerState.OWNER: "reserved for the machine's owner"}


def why_waiting(pool: Pool, want: Want, now: float) -> Verdict:
    fleet, user, partners = pool.fleet, want.user, pool.queue.side.partners(want.slot)
    if verdict := reservations.not_started(pool, want, now):
        return verdict
    if not (usable := partners & fleet.usable):
        return _unavailable(fleet, partners)
    if (most := user.policy.max_running) is not None and user.jobs >= most:
        message = f"{user.name} is at the limit of {count(most, 'running job')} that an administrator has set"
        return Verdict(Obstacle.USER_LIMIT, message, never=not most)
    if verdict := reservations.being_cleared(pool, want):
        return verdict
    if want.shape.ranks and (verdict := _of_gang(pool, want, partners, now)):
        return verdict
    if want.holds:
        names = listing(worker.name for worker in want.holds)
        return Verdict(Obstacle.GATHERING, f"room is being held for it on {names}, as the jobs there end")
    if want.lane is None:
        return Verdict(Obstacle.BUSY, f"{count(usable.bit_count(), 'worker')} could run it")
    if (wait := pool.waits.get(want)) is not None:
        return Verdict(Obstacle.PLAN, wait.explanation(now))
    has_room = any(slots(each.room, want.need) for each in _sample(fleet, usable & fleet.with_cpus))
    if want.placeable <= 0 or (has_room and not want.shape.ranks):
        return Verdict(Obstacle.STARTING, "it is being sent to a worker")
    verdicts = [_turn_on(pool, want, worker) for worker in _sample(fleet, usable)]
    if want.shape.ranks:
        turn = next((each for each in verdicts if each.reason is not Obstacle.BUSY), verdicts[0])
        lack = f"there is not room for all its {count(want.shape.ranks, 'rank')} on {_names(fleet, usable)}"
        return Verdict(turn.reason, f"{lack}; {turn.message}")
    turn = next((each for each in verdicts if each.reason is Obstacle.BUSY), verdicts[0])
    return Verdict(turn.reason, f"there is no room on {_names(fleet, usable)}, which could run it; {turn.message}")


def _of_gang(pool: Pool, want: Want, partners: int, now: float) -> Verdict | None:
    inquiry, usable = GangInquiry(pool, want, now), partners & pool.fleet.usable
    if want.holds:
        return inquiry.gathering()
    if (lack := inquiry.too_few(usable)) is None:
        return inquiry.apart(usable) or inquiry.standing_aside()
    if usable == partners:
        return lack
    rest = _unavailable(pool.fleet, partners & ~usable, "other worker")
    return rest._replace(message=f"too few workers take jobs for its {want.shape.ranks:,} ranks; {rest.message}")


def _turn_on(pool: Pool, want: Want, worker: Worker) -> Verdict:
    if worker.free != worker.idle:
        return Verdict(Obstacle.RESERVED, f"what is free on {worker.name} is kept for a reservation's jobs")
    if worker.held_for is not None:
        held = f"what comes free on {worker.name} is being held for a larger job of {_whose(worker.held_for, want)}"
        advice = "; a short job with a --timeout may go first" * (want.shape.timeout is None)
        return Verdict(Obstacle.RESERVED, held + advice)
    suited = choices.not_waiting_for_a_gpu(pool, worker, choices.suited_to(pool, worker)) | want.bit
    first = choices.next_on(pool, worker, suited) or want
    if want.user.is_guest and not first.user.is_guest:
        return Verdict(Obstacle.PREFERENCE, "this grid's own jobs go before guests")
    if not choices.preferred_by(pool, worker, suited) & want.bit:
        group = pool.fleet.group_of(worker.offer)
        rule = f"its group puts {listing(group.preferred)} first" if group and group.preferred else "its Rank says so"
        return Verdict(Obstacle.PREFERENCE, f"{worker.name} prefers other jobs, of {_whose(first, want)}: {rule}")
    if first.user is not want.user:
        shares = f"{want.user.name} has {_share(want.user)}, and the other has {_share(first.user)}"
        return Verdict(Obstacle.FAIR_SHARE, f"by fair share the next room goes to another user: {shares}")
    if first.shape.priority > want.shape.priority:
        ahead = f"{count(first.backlog.count, 'job')} of priority {first.shape.priority}"
        return Verdict(Obstacle.PRIORITY, f"{want.user.name} has {ahead} to run first")
    queued = count(want.backlog.count, "such job")
    may_evict = worker in pool.evictions.guests.workers and not want.user.is_guest
    note = f"; guests there are evicted if that makes room, once it has waited {GUEST_PATIENCE:g} s" * may_evict
    return Verdict(Obstacle.BUSY, f"the next room goes to {want.user.name}, with {queued} queued{note}")


def _unavailable(fleet: Fleet, partners: int, kind: str = "worker") -> Verdict:
    states = {worker: state_of(fleet, worker) for worker in fleet.among(partners)}
    obstacles = {worker: obstacle_on(fleet, worker) for worker in states}
    tally = listing(
        f"{number:,} {'is' if number == 1 else 'are'} {_STATE_WORDS.get(state, state)}"
        for state, number in Counter(_BELOW if absence_of(each) else states[each] for each in states).items()
    )
    message = f"no {kind} that could run it ({_names(fleet, partners)}) takes jobs now: {tally}"
    if withheld := next((worker for worker, each in obstacles.items() if each is Obstacle.OWNER), None):
        return Verdict(Obstacle.OWNER, f"{message}; on {withheld.name}, {restraint_on(fleet, withheld)}")
    closed = {worker.offer.ad.group: worker for worker, each in obstacles.items() if each is Obstacle.HOURS}
    opening = [worker for worker in closed.values() if _will_open(fleet, worker)]
    if worker := next(iter(opening or closed.values()), None):
        never = not opening and set(obstacles.values()) == {Obstacle.HOURS}
        return Verdict(Obstacle.HOURS, f"it can run on {worker.name}, but {restraint_on(fleet, worker)}", never)
    return Verdict(Obstacle.UNAVAILABLE, message)


def _will_open(fleet: Fleet, worker: Worker) -> bool:
    group = fleet.group_of(worker.offer)
    return group is None or next_opening(group.hours, group.time_zone, fleet.wall) is not None


def _sample(fleet: Fleet, workers: int) -> list[Worker]:
    return list(islice(fleet.among(workers), _WORKERS_ASKED))


def _names(fleet: Fleet, workers: int) -> str:
    return listing(sorted(worker.name for worker in fleet.among(workers)))


def _whose(other: Want, want: Want) -> str:
    return f"{want.user.name}'s" if other.user is want.user else "another user's"


def _share(user: User) -> str:
    return f"{count(user.cpus, 'CPU')} (weight {user.policy.weight:g}, recent usage {user.usage:.2f})"
