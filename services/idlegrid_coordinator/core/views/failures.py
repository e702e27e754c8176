"""Failed and held jobs, grouped by cause. Of very many, a sample is taken from all over the application."""

import itertools
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import JOBS_PER_HISTORY_PAGE, history_page
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.views.job_views import cause_of_state, id_of
from idlegrid_model.figures import Failure, Failures
from idlegrid_model.files import Stream
from idlegrid_model.states import Outcome, Reason

_MOST_PAGES = 256
_MOST_JOBS = 2048
_MOST_CAUSES = 50
_MOST_STRATA = 50
"""Of each phase. The steps with the fewest jobs share one more."""

_MOST_WORDINGS = 10
_SHOWN = 5
_LINE_CHARACTERS = 300

_GOLDEN_RATIO = 0.6180339887
_NUMBER = re.compile(r"\d+")
_VARYING = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|[^\s/\\]*[/\\]\S*|[\w.-]*\d[\w.-]*""")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")

_Stratum = tuple[str, Phase]
"""Steps with like names, and one phase. It is known how many jobs each has."""


class _Attempt(Struct, gc=False):
    """Decoding passes over the rest, such as its outputs."""

    number: int
    worker: str
    outcome: Outcome | None = None
    reason: Reason | None = None
    exit_code: int | None = None
    signal: int | None = None
    message: str | None = None
    stderr: Stream | None = None


class _Past(Struct, gc=False):
    job: int
    attempt: _Attempt
    accepted: bool = False
    is_final: bool = False


_decode = msgspec.json.Decoder(list[_Past]).decode


class _Piece(NamedTuple):
    """A step's positions on one page of the history."""

    step: StepRun
    stratum: _Stratum
    span: range


@dataclass(slots=True)
class _Case:
    """One job that is examined."""

    id: str
    place: tuple[object, ...]
    step: str
    stratum: _Stratum
    weight: float
    """How many of the jobs on its page it stands for."""

    is_encrypted: bool
    reason: Reason | None
    message: str | None
    exit_code: int | None = None
    signal: int | None = None
    stderr: str | None = None
    worker: str | None = None
    wording: tuple[str, str] = ("", "")


_Jobs = list[tuple[StepRun, int]]


class FailureSurvey:
    """What is in memory is copied at once. The shell then brings the history of as many `pages` as it can afford."""

    def __init__(self, application: Application) -> None:
        self._failed, self._held = application.counts[Phase.FAILED], application.counts[Phase.HELD]
        self._sizes: Counter[_Stratum] = Counter()
        self._open: defaultdict[int, dict[int, _Case]] = defaultdict(dict)
        """By page and job, those that only the history can explain."""

        self._cases: list[_Case] = []
        chosen = dict(itertools.islice(_scattered(self._pieces_by_page(application)), _MOST_PAGES))
        for stratum, jobs, weight in _sample(chosen):
            for step, position in jobs:
                self._admit(step, position, _case(step, position, stratum, weight))
        self.pages = [page for page in chosen if page in self._open]

    def add(self, page: int, chunk: bytes) -> None:
        """Attempts that did not succeed. The newest chunk comes first."""
        cases = self._open[page]
        for past in reversed(_decode(chunk)) if cases else ():
            if (case := cases.get(past.job)) and (past.accepted or past.is_final or case.stratum[1] is Phase.HELD):
                _explain(case, past)
                self._close(cases.pop(past.job))

    def wants(self, pages: Iterable[int]) -> bool:
        return any(self._open[page] for page in pages)

    def exhaust(self, pages: Iterable[int]) -> None:
        """Their history has no more to say."""
        for page in pages:
            for case in self._open.pop(page).values():
                self._close(case)

    def conclude(self) -> Failures:
        seen: defaultdict[_Stratum, float] = defaultdict(float)
        alike: defaultdict[object, list[_Case]] = defaultdict(list)
        for case in sorted(self._cases, key=lambda case: case.place):
            seen[case.stratum] += case.weight
            steps = None if case.reason is Reason.HELD else case.stratum
            alike[steps, case.reason, case.exit_code, case.signal].append(case)
        scales = {stratum: self._sizes[stratum] / weight for stratum, weight in seen.items()}
        causes = [_cause(group, scales) for cases in alike.values() for group in _by_wording(cases)]
        return Failures(
            causes=sorted(causes, key=lambda cause: (cause.reason is Reason.HELD, -cause.count))[:_MOST_CAUSES],
            failed=self._failed,
            held=self._held,
            examined=len(self._cases),
            sampled=len(self._cases) < self._failed + self._held,
        )

    def _pieces_by_page(self, application: Application) -> dict[int, list[_Piece]]:
        pages: defaultdict[int, list[_Piece]] = defaultdict(list)
        for phase in (each for each in (Phase.FAILED, Phase.HELD) if application.counts[each]):
            for step, stratum in _stratified([each for each in application.ordered if each.jobs.counts[phase]], phase):
                self._sizes[stratum] += step.jobs.counts[phase]
                for page, span in _spans(step, phase):
                    pages[page].append(_Piece(step, stratum, span))
        return pages

    def _admit(self, step: StepRun, position: int, case: _Case) -> None:
        if case.reason is Reason.HELD or step.first_job is None or not step.jobs.tally(position, Tally.ATTEMPTS):
            self._close(case)
        elif step.application.is_deleted(job := step.first_job + position):
            case.message = "its attempts, logs and outputs were deleted"
            self._close(case)
        else:
            self._open[history_page(job)][job] = case

    def _close(self, case: _Case) -> None:
        case.wording = (gist(case.message), gist(case.stderr))
        self._cases.append(case)


def gist(text: str | None) -> str:
    """Without what varies from job to job: words with digits in them, paths, and what is quoted."""
    return _VARYING.sub("#", text[:_LINE_CHARACTERS]) if text else ""


def _stratified(steps: list[StepRun], phase: Phase) -> Iterator[tuple[StepRun, _Stratum]]:
    names = [_NUMBER.sub("0", step.shown_as.name) for step in steps]
    sizes: Counter[str] = Counter()
    for step, name in zip(steps, names, strict=True):
        sizes[name] += step.jobs.counts[phase]
    strata, rest = {name: (name, phase) for name, _ in sizes.most_common(_MOST_STRATA)}, ("", phase)
    return ((step, strata.get(name, rest)) for step, name in zip(steps, names, strict=True))


def _spans(step: StepRun, phase: Phase) -> Iterator[tuple[int, range]]:
    """Jobs that have no numbers yet are on page -1."""
    if step.first_job is None:
        yield -1, step.jobs.everything
        return
    stop = 0
    while (start := step.jobs.find(phase, stop)) is not None:
        page = history_page(step.first_job + start)
        stop = min(len(step.jobs), step.position((page + 1) * JOBS_PER_HISTORY_PAGE))
        yield page, range(start, stop)


def _scattered(pages: dict[int, list[_Piece]]) -> Iterator[tuple[int, list[_Piece]]]:
    """One for each stratum first, the failed before the held.

    However many are taken, they lie evenly among the rest.
    """
    numbers = list(pages)
    order = [numbers[at] for at in sorted(range(len(numbers)), key=lambda at: at * _GOLDEN_RATIO % 1)]
    firsts: dict[_Stratum, int] = {}
    for number in order:
        for piece in pages[number]:
            firsts.setdefault(piece.stratum, number)
    leading = [firsts[stratum] for stratum in sorted(firsts, key=lambda stratum: stratum[1] is Phase.HELD)]
    return ((number, pages[number]) for number in dict.fromkeys([*leading, *order]))


def _sample(pages: dict[int, list[_Piece]]) -> Iterator[tuple[_Stratum, _Jobs, float]]:
    """The strata share one budget, and each one's pages its part. With how many jobs each that is taken stands for."""
    strata: defaultdict[_Stratum, defaultdict[int, _Jobs]] = defaultdict(lambda: defaultdict(list))
    for page, pieces in pages.items():
        for step, stratum, span in pieces:
            strata[stratum][page] += zip(itertools.repeat(step), step.jobs.positions(span, stratum[1:]))
    # Not every so many, which could keep time with the parameters of a sweep.
    chance = random.Random(0)
    budgets = _shares([sum(map(len, by_page.values())) for by_page in strata.values()], _MOST_JOBS)
    for (stratum, by_page), budget in zip(strata.items(), budgets, strict=True):
        lots = list(by_page.values())[:budget]
        for found, share in zip(lots, _shares(list(map(len, lots)), budget), strict=True):
            yield stratum, chance.sample(found, share), len(found) / share


def _shares(wants: list[int], budget: int) -> list[int]:
    """Equal ones, but what one does not want goes to the others."""
    shares = [0] * len(wants)
    for served, at in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[at] = min(wants[at], budget // (len(wants) - served))
        budget -= shares[at]
    return shares


def _case(step: StepRun, position: int, stratum: _Stratum, weight: float) -> _Case:
    cause, is_encrypted = cause_of_state(step, position, stratum[1]), step.template.key_id is not None
    return _Case(
        id_of(step, position), (step.place, position), step.shown_as.name, stratum, weight, is_encrypted, *cause
    )


def _explain(case: _Case, past: _Past) -> None:
    attempt = past.attempt
    if case.stratum[1] is Phase.HELD:
        case.worker = attempt.worker
    elif past.is_final:
        case.reason, case.message = Reason.NO_QUORUM, "too few machines agreed on its result"
    elif past.accepted and attempt.outcome is Outcome.FAILED:
        case.reason, case.message, case.worker = attempt.reason, attempt.message, attempt.worker
        # How a job dies once it is stopped for another reason, such as its timeout, is a matter of chance.
        case.exit_code = attempt.exit_code if attempt.reason is Reason.EXIT_CODE else None
        case.signal = attempt.signal if attempt.reason is Reason.SIGNAL else None
        case.stderr = None if case.is_encrypted or attempt.stderr is None else _last_line(attempt.stderr.data)


def _last_line(data: bytes) -> str | None:
    lines = _COLOUR.sub("", data.decode(errors="replace")).strip().splitlines()
    return lines[-1].strip()[:_LINE_CHARACTERS] if lines else None


def _by_wording(cases: list[_Case]) -> list[list[_Case]]:
    """The rarest wordings go together, since they may differ in words that `gist` cannot tell from the rest."""
    groups: defaultdict[tuple[str, str], list[_Case]] = defaultdict(list)
    for case in cases:
        groups[case.wording].append(case)
    ranked = sorted(groups.values(), key=len, reverse=True)
    if len(ranked) <= _MOST_WORDINGS:
        return ranked
    common = [group for group in ranked[:_MOST_WORDINGS] if len(group) > 1]
    return [*common, [case for group in ranked[len(common) :] for case in group]]


def _cause(cases: list[_Case], scales: dict[_Stratum, float]) -> Failure:
    first = cases[0]
    workers = Counter(case.worker for case in cases if case.worker is not None)
    return Failure(
        state=first.stratum[1].state,
        steps=list(dict.fromkeys(case.step for case in cases))[:_SHOWN],
        reason=first.reason,
        exit_code=first.exit_code,
        signal=first.signal,
        message=first.message,
        stderr=first.stderr if all(case.wording[1] == first.wording[1] for case in cases) else None,
        count=round(sum(scales[case.stratum] * case.weight for case in cases)),
        examples=[case.id for case in cases[:_SHOWN]],
        workers=dict(workers.most_common(_SHOWN)),
        worker_count=len(workers),
    )
