"""Why a queued job is not running, from the match table and the order that the rounds themselves use."""

import operator
from collections import Counter
from functools import reduce
from itertools import islice

from idlegrid_classad import BudgetSpentError, ClassAd
from idlegrid_model.ads import Condition
from idlegrid_model.explanations import Clause, Explanation
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_model.words import count, listing
from idlegrid_scheduler import choices, hints, refusals, views
from idlegrid_scheduler.gathering import slots
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import User, Want
from idlegrid_scheduler.workers import Worker

_WORKERS_ASKED = 16
_REFUSALS_QUOTED = 2
_CLAUSES_HINTED = 4
_WORKERS_EXAMINED = 10_000

Verdict = tuple[Obstacle, str]


def explain_shapes(pool: Pool, shapes: list[Shape], now: float, *, brief: bool = False) -> list[Explanation]:
    """One request may take only so long. The shapes that there is no time for are left undecided."""
    wants = [
        pool.queue.want(shape, now) if at == 0 or pool.queue.can_want(shape) else None
        for at, shape in enumerate(shapes)
    ]
    pool.settle(now)
    if not pool.fleet.known:
        return [
            Explanation(reason=Obstacle.NO_WORKERS, message="no worker is connected; it starts when one joins")
        ] * len(wants)
    jobs = pool.queue.side
    decided = [want for want in wants if want and not jobs.is_pending(want.slot)]
    doubtful = [want for want in decided if not (brief and jobs.partners(want.slot))]
    affordable = doubtful[: max(1, _WORKERS_EXAMINED // len(pool.fleet.by_slot))]
    undecided = Explanation(reason=Obstacle.BUSY, message="it is being matched with the workers")
    return [_explain(pool, want, brief) if want in affordable and want else undecided for want in wants]


def _explain(pool: Pool, want: Want, brief: bool) -> Explanation:
    jobs = pool.queue.side
    try:
        if not jobs.is_too_costly(want.slot):
            return _Inquiry(pool, want).explanation(brief)
    except BudgetSpentError:
        pass
    message = "its requirements or rank take too long to evaluate against every worker; make them simpler"
    return Explanation(reason=Obstacle.TOO_COSTLY, message=message, never=True)


class _Inquiry:
    def __init__(self, pool: Pool, want: Want) -> None:
        self._pool, self._fleet, self._want = pool, pool.fleet, want
        jobs, known = pool.queue.side, pool.fleet.known
        self._passing = {each: jobs.passing(want.slot, each.expression, known) for each in want.party.conditions}
        self._wanted = self._passing_all(want.party.conditions)
        self._accepting = jobs.accepting(want.slot, known)
        self._partners = jobs.partners(want.slot)

    def explanation(self, brief: bool) -> Explanation:
        refusing = self._examine((self._wanted or self._fleet.known) & ~self._accepting)
        never = self._pool.table.is_settled and not (self._partners or self._may_match_later())
        reason, message = self._not_now() if self._partners else self._mismatch(refusing, never)
        hinted = [] if brief else [each for each, passing in self._passing.items() if not passing][:_CLAUSES_HINTED]
        return Explanation(
            reason=reason,
            message=message,
            never=never,
            workers=self._fleet.connected.bit_count(),
            clauses=[self._clause(each, each in hinted) for each in self._passing],
            refusals=refusals.by_worker(refusing),
        )

    def _clause(self, condition: Condition, hinted: bool) -> Clause:
        return Clause(
            expression=str(condition.expression),
            matching_workers=(self._passing[condition] & self._fleet.connected).bit_count(),
            hint=self._hint(condition, self._fleet.known) if hinted else None,
        )

    def _hint(self, condition: Condition, workers: int) -> str | None:
        ads: list[ClassAd] = [worker.party.ad for worker in self._fleet.among(workers)]
        if condition.obstacle is Obstacle.REQUIREMENTS:
            return hints.for_requirement(condition.expression, self._want.party.ad, ads)
        return hints.on_offer(condition.obstacle, self._want.shape, ads)

    def _mismatch(self, refusing: refusals.Refusing, never: bool) -> Verdict:
        verdict = "it can never run on this grid as it is" if never else "no worker matches it at the moment"
        if self._wanted:
            causes = "; ".join(
                f"{listing(each.names, of=each.count)}, for {each.expression} ({each.source})"
                for each in refusals.by_worker(refusing)[:_REFUSALS_QUOTED]
            )
            return Obstacle.REFUSED, f"{verdict}: every worker that would do refuses it: {causes or 'see its rules'}"
        for condition, passing in self._passing.items():
            if not passing:
                return condition.obstacle, f"{verdict}: {self._cause(condition, self._fleet.known)}"
        for condition in self._passing:
            if rest := self._passing_all(tuple(each for each in self._passing if each != condition)):
                others = f"of the {count(rest.bit_count(), 'worker')} that would otherwise do"
                return condition.obstacle, f"{verdict}: {others}, {self._cause(condition, rest, 'none')}"
        return Obstacle.REQUIREMENTS, f"{verdict}: each clause is met by some worker, but no worker meets them all"

    def _cause(self, condition: Condition, workers: int, nobody: str = "no worker") -> str:
        hint, unmet = self._hint(condition, workers), f"{nobody} meets {condition.expression}"
        if hint and condition.obstacle is not Obstacle.REQUIREMENTS:
            return hint if workers == self._fleet.known else f"none is enough: {hint}"
        return f"{unmet}: {hint}" if hint else unmet

    def _may_match_later(self) -> bool:
        """Whether some worker fails nothing but what changes by itself."""
        party, sample = self._want.party, next(self._fleet.among(self._fleet.connected or self._fleet.known))
        hopeful = self._passing_all(
            tuple(each for each in party.conditions if not refusals.may_pass_later(each, party, sample.party))
        )
        passing: dict[Condition, bool] = {}
        for (worker, _), failed in self._examine(hopeful & ~self._accepting).items():
            passing |= {
                each: refusals.may_pass_later(each, worker.party, party) for each in failed if each not in passing
            }
            if failed and all(passing[each] for each in failed):
                return True
        return bool(hopeful & self._accepting)

    def _not_now(self) -> Verdict:
        want, user = self._want, self._want.user
        usable = self._partners & self._fleet.usable
        if not usable:
            return self._unavailable()
        if user.policy.max_running is not None and user.jobs >= user.policy.max_running:
            limit = count(user.policy.max_running, "running job")
            return Obstacle.USER_LIMIT, f"{user.name} is at the limit of {limit} that an administrator has set"
        if want.holds:
            names = listing(worker.name for worker in want.holds)
            return Obstacle.GATHERING, f"room is being held for it on {names}, as the jobs there end"
        if want.lane is None:
            return Obstacle.BUSY, f"{count(usable.bit_count(), 'worker')} could run it"
        if want.placeable <= 0 or any(
            slots(each.room, want.need) for each in self._sample(usable & self._fleet.with_cpus)
        ):
            return Obstacle.STARTING, "it is being sent to a worker"
        verdicts = [self._turn_on(worker) for worker in self._sample(usable)]
        reason, turn = next((each for each in verdicts if each[0] is Obstacle.BUSY), verdicts[0])
        return reason, f"there is no room on {self._names(usable)}, which could run it; {turn}"

    def _turn_on(self, worker: Worker) -> Verdict:
        pool, want = self._pool, self._want
        if worker.held_for is not None:
            larger = f"a larger job of {worker.held_for.user.name}'s"
            return Obstacle.RESERVED, f"what comes free on {worker.name} is being held for {larger}"
        suited = choices.not_waiting_for_a_gpu(pool, worker, choices.suited_to(pool, worker)) | want.bit
        if not choices.preferred_by(pool, worker, suited) & want.bit:
            return Obstacle.PREFERENCE, f"{worker.name} prefers other queued jobs, by its Rank or its group's rules"
        first = choices.next_on(pool, worker, suited) or want
        if first.user is not want.user:
            shares = f"{_share(want.user)}, and {_share(first.user)}"
            return Obstacle.FAIR_SHARE, f"by fair share the next room goes to {first.user.name}: {shares}"
        if first.shape.priority > want.shape.priority:
            ahead = f"{count(first.backlog.count, 'job')} of priority {first.shape.priority}"
            return Obstacle.PRIORITY, f"{want.user.name} has {ahead} to run first"
        return (
            Obstacle.BUSY,
            f"the next room goes to {want.user.name}, with {count(want.backlog.count, 'such job')} queued",
        )

    def _unavailable(self) -> Verdict:
        workers = list(self._fleet.among(self._partners))
        states = {worker: views.state_of(self._fleet, worker) for worker in workers}
        if closed := next((worker for worker in workers if states[worker] is WorkerState.PAUSED), None):
            return Obstacle.HOURS, f"it can run on {closed.name}, but {views.restraint_on(self._fleet, closed)}"
        tally = listing(f"{number:,} {state}" for state, number in Counter(states.values()).items())
        return (
            Obstacle.UNAVAILABLE,
            f"only {self._names(self._partners)} could run it, and none takes jobs now: {tally}",
        )

    def _passing_all(self, conditions: tuple[Condition, ...]) -> int:
        return reduce(operator.and_, map(self._passing.__getitem__, conditions), self._fleet.known)

    def _examine(self, workers: int) -> refusals.Refusing:
        return refusals.examine((worker, self._want) for worker in self._fleet.among(workers))

    def _sample(self, workers: int) -> list[Worker]:
        return list(islice(self._fleet.among(workers), _WORKERS_ASKED))

    def _names(self, workers: int) -> str:
        return listing(sorted(worker.name for worker in self._fleet.among(workers)))


def _share(user: User) -> str:
    return f"{user.name} has {count(user.cpus, 'CPU')} (weight {user.policy.weight:g}, recent usage {user.usage:.2f})"
