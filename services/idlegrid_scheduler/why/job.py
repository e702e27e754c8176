"""Why a queued job is not running, from the match table and the order that the rounds themselves use."""

import operator
from functools import reduce

from idlegrid_classad import BudgetSpentError, ClassAd
from idlegrid_model.ads import Condition
from idlegrid_model.explanations import Clause, Explanation, Refusal
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.volunteers import is_volunteer
from idlegrid_model.words import listing, shortened
from idlegrid_scheduler import volunteers
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.why import hints, refusals, reservations
from idlegrid_scheduler.why.bridges import with_bridges
from idlegrid_scheduler.why.gang import GangInquiry
from idlegrid_scheduler.why.verdicts import NEVER, Verdict
from idlegrid_scheduler.why.waiting import why_waiting

_REFUSALS_QUOTED = 2
_CLAUSES_HINTED = 4
_WORKERS_EXAMINED = 10_000
_FOR_WANT_OF_ROOM = (Obstacle.BUSY, Obstacle.FAIR_SHARE, Obstacle.PRIORITY, Obstacle.PREFERENCE, Obstacle.RESERVED)


def explain_shapes(pool: Pool, shapes: list[Shape], now: float, *, brief: bool = False) -> list[Explanation]:
    wants = _matched(pool, shapes, now)
    return [with_bridges(pool, *each) for each in zip(wants, _at_home(pool, wants, now, brief), strict=True)]


def why_no_worker(pool: Pool, shape: Shape, now: float, *, brief: bool = False) -> str:
    """For a plan, which counts on no bridge."""
    return _at_home(pool, _matched(pool, [shape], now), now, brief)[0].message


def _matched(pool: Pool, shapes: list[Shape], now: float) -> list[Want | None]:
    """One request may take only so long. The shapes that there is no time for are left undecided."""
    wants = [
        pool.queue.want(shape, now) if at == 0 or pool.queue.can_want(shape) else None
        for at, shape in enumerate(shapes)
    ]
    for promise in filter(None, map(pool.promises.named_by, shapes)):
        pool.queue.want(promise.shape, now)
    pool.settle(now)
    return wants


def _at_home(pool: Pool, wants: list[Want | None], now: float, brief: bool) -> list[Explanation]:
    """By this grid's own workers."""
    if not pool.fleet.known:
        message = "no worker is connected; it starts when one joins"
        return [Explanation(reason=Obstacle.NO_WORKERS, message=message)] * len(wants)
    jobs = pool.queue.side
    decided = [want for want in wants if want and not jobs.is_pending(want.slot)]
    doubtful = [want for want in decided if not brief or _is_doubtful(pool, want)]
    doubtful.sort(key=lambda want: bool(jobs.partners(want.slot)))
    affordable = doubtful[: max(1, _WORKERS_EXAMINED // len(pool.fleet.by_slot))]
    undecided = Explanation(reason=Obstacle.BUSY, message="it is being matched with the workers")
    return [_explain(pool, want, now, brief) if want in affordable and want else undecided for want in wants]


def _is_doubtful(pool: Pool, want: Want) -> bool:
    has_workers = pool.queue.side.partners(want.slot) & pool.fleet.usable
    if want.shape.quorum > 1 and len(_names(pool.fleet, has_workers, want.shape.quorum)) < want.shape.quorum:
        return True
    if want.shape.ranks or want.shape.reservation:
        return True
    return bool(not has_workers or want.user.policy.max_running == 0 or want.shape.requirements or want.party.rank)


def _names(fleet: Fleet, workers: int, most: int) -> list[str]:
    """Two sessions of one name are one machine."""
    names: set[str] = set()
    for worker in fleet.among(workers):
        names.add(worker.name)
        if len(names) == most:
            break
    return sorted(names)


def _explain(pool: Pool, want: Want, now: float, brief: bool) -> Explanation:
    jobs = pool.queue.side
    try:
        if not jobs.is_too_costly(want.slot):
            return _Inquiry(pool, want).explanation(now, brief)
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

    def explanation(self, now: float, brief: bool) -> Explanation:
        refusers = 0 if brief and self._partners else (self._wanted or self._fleet.known) & ~self._accepting
        refused = refusals.by_worker(self._examine(refusers))
        reason, message, never = self._too_few_machines() or self._too_few_ranks(now) or self._verdict(refused, now)
        hinted = [] if brief else [each for each, passing in self._passing.items() if not passing][:_CLAUSES_HINTED]
        return Explanation(
            reason=reason,
            message=message,
            never=never and self._pool.table.is_settled,
            workers=self._fleet.connected.bit_count(),
            clauses=[self._clause(each, each in hinted) for each in self._passing],
            refusals=refused,
            doubts=self._doubts() + reservations.doubts(self._pool, self._want, now),
        )

    def _verdict(self, refused: list[Refusal], now: float) -> Verdict:
        verdict = why_waiting(self._pool, self._want, now) if self._partners else self._mismatch(refused)
        verdict = self._kept_from_room(verdict) or verdict
        if verdict.reason in _FOR_WANT_OF_ROOM and (note := reservations.no_help(self._pool, self._want, now)):
            verdict = verdict._replace(message=f"{note}; {verdict.message}")
        if not (shape := self._want.shape).voters:
            return verdict
        lack = f"its quorum of {shape.quorum} needs a machine other than {listing(shape.voters)}"
        return verdict._replace(message=f"{lack}; {verdict.message}")

    def _kept_from_room(self, verdict: Verdict) -> Verdict | None:
        """If it waits only because its service level has not chosen the workers that have room."""
        chosen = next((each for each in self._passing if each.obstacle is Obstacle.SERVICE_LEVEL), None)
        if chosen is None or not self._partners or verdict.reason not in _FOR_WANT_OF_ROOM:
            return None
        others = self._passing_all(tuple(each for each in self._passing if each != chosen)) & self._accepting
        if not self._fleet.rooms.at_least(self._want.need, others & ~self._partners & self._fleet.with_cpus):
            return None
        return Verdict(Obstacle.SERVICE_LEVEL, f"other workers have room, but {chosen.meaning}; {verdict.message}")

    def _too_few_machines(self) -> Verdict | None:
        """For its quorum. If no machine at all will do, there is a better reason."""
        if (shape := self._want.shape).quorum == 1:
            return None
        names = sorted({*shape.voters, *_names(self._fleet, self._partners, shape.quorum)})
        if not names or (self._partners and len(names) >= shape.quorum):
            return None
        if len(names) < shape.quorum:
            cause = f"its quorum needs {shape.quorum} different machines, and {self._only(names)}"
        else:
            cause = (
                f"{listing(names)} cannot make its quorum of {shape.quorum}, having disagreed, and no other can run it"
            )
        if any(map(is_volunteer, names)):
            cause += " (the tabs at one address are one machine, unless their link was made with --separate-tabs)"
        never = not self._may_match_later(self._fleet.known & ~self._partners)
        return Verdict(Obstacle.QUORUM, f"{cause}; it goes on when another worker joins", never)

    def _only(self, names: list[str]) -> str:
        if not (gone := sorted(set(names) - {worker.name for worker in self._fleet.online.values()})):
            return f"only {listing(names)} can run it"
        return f"only {listing(names)} could run it, but {listing(gone)} {'has' if len(gone) == 1 else 'have'} left"

    def _too_few_ranks(self, now: float) -> Verdict | None:
        if not (self._want.shape.ranks and self._partners):
            return None
        inquiry = GangInquiry(self._pool, self._want, now)
        if (lack := inquiry.too_few(self._partners)) is None:
            return None
        if self._may_match_later(self._fleet.known & ~self._partners):
            return lack
        return Verdict(lack.reason, f"{NEVER}: {lack.message}", never=True)

    def _clause(self, condition: Condition, hinted: bool) -> Clause:
        return Clause(
            expression=str(condition.expression),
            matching_workers=(self._passing[condition] & self._fleet.connected).bit_count(),
            hint=self._hint(condition, self._fleet.known) if hinted else None,
        )

    def _hint(self, condition: Condition, workers: int) -> str | None:
        if condition.obstacle is Obstacle.REQUIREMENTS:
            return hints.for_requirement(condition.expression, self._want.party.ad, self._ads(workers))
        hint = condition.meaning or hints.on_offer(condition.obstacle, self._want.shape, self._ads(workers))
        if condition.obstacle is Obstacle.DISK and (capped := self._capping_groups(workers)):
            return f"{hint}; it is capped in the group {listing(capped)}"
        return hint

    def _capping_groups(self, workers: int) -> list[str]:
        need = self._want.shape.disk + self._want.shape.input_bytes
        offers = (worker.offer for worker in self._fleet.among(workers))
        caps = {offer.ad.group: group.disk for offer in offers if (group := self._fleet.group_of(offer))}
        return sorted(name for name, cap in caps.items() if name and cap is not None and cap < need)

    def _doubts(self) -> list[str]:
        own = (each for each, passing in self._passing.items() if passing and each.obstacle is Obstacle.REQUIREMENTS)
        doubts = hints.doubts([each.expression for each in own], self._want.party.ad, self._ads(self._fleet.known))
        suitable = self._ads(self._partners) if self._want.shape.prefers_criu else []
        if suitable and not any(ad.constant("HasCriu") is True for ad in suitable):
            doubts.append("checkpoint: no worker that could run it has CRIU, so it starts over whenever it is moved")
        return doubts

    def _ads(self, workers: int) -> list[ClassAd]:
        return [worker.party.ad for worker in self._fleet.among(workers)]

    def _mismatch(self, refused: list[Refusal]) -> Verdict:
        if self._want.shape.groups == ():
            return Verdict(Obstacle.SERVICE_LEVEL, "the workers for its deadline or budget are being chosen")
        never = self._pool.table.is_settled and not self._may_match_later(self._fleet.known)
        verdict = NEVER if never else "no worker matches it at the moment"
        reason, cause = (Obstacle.REFUSED, self._refusal(refused)) if self._wanted else self._unmet()
        return Verdict(reason, f"{verdict}: {cause}", never)

    def _refusal(self, refused: list[Refusal]) -> str:
        causes = [
            f"{listing(each.names, of=each.count)}, for {shortened(each.expression)} ({each.source})"
            + (f": {each.hint}" if each.hint else "")
            for each in refused[:_REFUSALS_QUOTED]
        ]
        if costly := [
            each.name for each in self._fleet.among(self._wanted) if self._fleet.side.is_too_costly(each.slot)
        ]:
            causes.append(f"the Requirements or Rank of {listing(costly)} take too long to evaluate")
        return f"every worker that would do refuses it: {'; '.join(causes) or 'see its rules'}"

    def _unmet(self) -> tuple[Obstacle, str]:
        for condition, passing in self._passing.items():
            if not passing and self._want.shape.volunteers and volunteers.is_for_tabs(condition, self._want.party):
                return condition.obstacle, "it is only for volunteers, and no volunteer's tab is connected"
            if not passing:
                return condition.obstacle, self._cause(condition, self._fleet.known, "no worker meets")
        for condition in self._passing:
            if rest := self._passing_all(tuple(each for each in self._passing if each != condition)):
                names = listing(sorted(worker.name for worker in self._fleet.among(rest)))
                cause = self._cause(condition, rest, "no worker meets")
                return condition.obstacle, f"{cause} (counting only {names}, where its other needs are met)"
        return Obstacle.REQUIREMENTS, "each clause is met by some worker, but no worker meets them all"

    def _cause(self, condition: Condition, workers: int, failing: str) -> str:
        hint, unmet = self._hint(condition, workers), f"{failing} {shortened(condition.expression)}"
        if hint and condition.obstacle is not Obstacle.REQUIREMENTS:
            return hint
        return f"{unmet}: {hint}" if hint else unmet

    def _may_match_later(self, workers: int) -> bool:
        """Whether one of them fails nothing but what changes by itself."""
        party, sample = self._want.party, next(self._fleet.among(self._fleet.connected or self._fleet.known))
        hopeful = workers & self._passing_all(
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

    def _passing_all(self, conditions: tuple[Condition, ...]) -> int:
        return reduce(operator.and_, map(self._passing.__getitem__, conditions), self._fleet.known)

    def _examine(self, workers: int) -> refusals.Refusing:
        return refusals.examine((worker, self._want) for worker in self._fleet.among(workers))
