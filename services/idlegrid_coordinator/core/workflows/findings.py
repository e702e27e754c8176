"""What steps leave for later ones: their outputs and results, which are in the history until a step wants them."""

import itertools
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from idlegrid_coordinator.core.state.history import PastAttempt, history_page
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.opening import Findings
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File, laid_over
from idlegrid_model.limits import MAX_CONSULTED_BYTES
from idlegrid_model.messages import Message
from idlegrid_model.states import Outcome, Verdict
from idlegrid_model.units import format_size
from idlegrid_model.views import Result

JobResult = dict[str, Any]

_path = attrgetter("path")


class Found(Message):
    """The shell's answer to a Lookup."""

    application: int
    findings: dict[str, Findings]


class Lookup:
    """Gathers some steps' findings from their application's history, which is given to it a few pages at a time."""

    def __init__(self, steps: list[StepRun]) -> None:
        self.application = steps[0].application
        spans = [range(history_page(step.numbers[0]), history_page(step.numbers[-1]) + 1) for step in steps]
        self.pages = sorted({page for span in spans for page in span})
        self._gatherings: dict[StepRun | None, _Gathering] = {step: _Gathering(step) for step in steps}

    def add(self, history: Iterable[PastAttempt]) -> None:
        """In the order of writing."""
        for past in history:
            if past.accepted and (gathering := self._gatherings.get(self.application.step_of(past.job))):
                gathering.add(past.job, past.attempt)

    def found(self) -> Found:
        return Found(self.application.id, {each.name: each.findings() for each in self._gatherings.values()})


class _Gathering:
    def __init__(self, step: StepRun) -> None:
        self.name = step.name
        self._succeeded = step.jobs.counts[Phase.SUCCEEDED]
        self._is_consulted = step.is_consulted
        self._room = MAX_CONSULTED_BYTES
        self._jobs: dict[int, tuple[list[File], JobResult]] = {}

    def add(self, job: int, result: Result) -> None:
        self._jobs.pop(job, None)
        if result.outcome is Outcome.SUCCEEDED:
            kept = (result.result or {}) if self._is_consulted and self._room >= 0 else {}
            self._room -= len(msgspec.json.encode(kept)) if kept else 0
            self._jobs[job] = (sorted(result.outputs, key=_path), kept)

    def findings(self) -> Findings:
        outputs = _by_path(files for files, _ in self._jobs.values())
        results = [self._jobs[job][1] for job in sorted(self._jobs)] if self._is_consulted else []
        return Findings(self._succeeded, outputs, results if self._room >= 0 else None)


def on_success(partition: Partition, step: StepRun, job: int, result: Result) -> None:
    """A step of one job needs no lookup, which keeps chains and loops quick."""
    if len(step.jobs) == 1 and (step.dependants or step.round.parent) and _has_any(step):
        gathering = _Gathering(step)
        gathering.add(job, result)
        keep(partition, step, gathering.findings())


def keep(partition: Partition, step: StepRun, findings: Findings | None) -> None:
    step.findings = findings
    partition.pending.findings[step] = None
    partition.touch(step)


def are_known(partition: Partition, steps: Iterable[StepRun], asker: StepRun) -> bool:
    """Of steps that have ended. If not, they are looked up, and the asker then has its turn again."""
    looking_up = asker.application.looking_up
    unknown = list(_unknown(steps))
    if unasked := [step for step in unknown if step not in looking_up]:
        partition.lookups.append(unasked)
    for step in unknown:
        looking_up.setdefault(step, {})[asker] = None
    return not unknown


def outputs_of(steps: Iterable[StepRun]) -> list[File]:
    """Two files may have one path, which whoever gets them must refuse."""
    return _by_path(outputs for step in steps if (outputs := _outputs(step)))


def outputs_so_far(rounds: list[Round]) -> list[File]:
    """Of a loop or a sub-workflow: for each path, those of the latest round that has any."""
    newest: dict[str, list[File]] = {}
    for round in reversed(rounds):
        for path, files in itertools.groupby(outputs_of(step for step in round.steps.values() if step.is_last), _path):
            newest.setdefault(path, list(files))
        if round.carried is not None:
            break
    earlier = (round.carried or []) if rounds else []
    return laid_over(earlier, [file for path in sorted(newest) for file in newest[path]])


def results_of(steps: Iterable[StepRun]) -> dict[str, JobResult | list[JobResult] | InvalidError]:
    """By name, of those that have succeeded. An error stands for those that are too large to be read."""
    return {step.key: _result(step) for step in steps if step.verdict is Verdict.SUCCEEDED}


def result_of_round(round: Round) -> JobResult:
    """The attributes of its last steps' results; and in a workflow, each step's result under its name."""
    by_step = results_of(round.steps.values())
    merged: JobResult = {}
    for key, result in by_step.items():
        if round.steps[key].is_last:
            if isinstance(result, InvalidError):
                raise result
            merged |= result if isinstance(result, dict) else _as_lists(result)
    return merged if round.repeats_one_step else merged | by_step


def _has_any(step: StepRun) -> bool:
    has_results = step.jobs.counts[Phase.SUCCEEDED] > 0 and step.node is None
    return has_results and (bool(step.spec.outputs) or step.is_consulted)


def _unknown(steps: Iterable[StepRun]) -> Iterator[StepRun]:
    for step in steps:
        if step.rounds:
            inner = step.rounds[-1].steps.values()
            yield from _unknown(each for each in inner if each.is_last or step.is_consulted)
        elif (step.findings.succeeded if step.findings else 0) != step.jobs.counts[Phase.SUCCEEDED] and _has_any(step):
            yield step


def _outputs(step: StepRun) -> list[File]:
    if step.rounds:
        return outputs_so_far(step.rounds)
    return step.findings.outputs if step.findings else []


def _result(step: StepRun) -> JobResult | list[JobResult] | InvalidError:
    if step.rounds:
        try:
            return result_of_round(step.rounds[-1])
        except InvalidError as error:
            return error
    if (results := step.findings.results if step.findings else []) is None:
        limit = format_size(MAX_CONSULTED_BYTES)
        return InvalidError(f"the results of step {step.name!r} pass the limit on what a condition reads, {limit}")
    return results if step.template.sweep else next(iter(results), {})


def _as_lists(results: list[JobResult]) -> JobResult:
    return {name: [result.get(name) for result in results] for name in dict.fromkeys(itertools.chain(*results))}


def _by_path(lists: Iterable[list[File]]) -> list[File]:
    """A single list is sorted already, and is shared by all the steps that get it."""
    every = list(lists)
    return every[0] if len(every) == 1 else sorted(itertools.chain(*every), key=_path)
