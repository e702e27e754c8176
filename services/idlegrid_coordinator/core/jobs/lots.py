"""The first queued jobs of a shape, by the large files that they need, so that they can go where those are."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.affinity import LargeFiles, Lot

# How far into the queue to look. A step whose jobs all need the same files counts as one.
_WINDOW = 1000
_WIDEST_SPAN = 64 * _WINDOW
_LOTS_TOLD = 32


def lots_of(steps: Iterable[StepRun]) -> list[Lot]:
    counts: Counter[LargeFiles] = Counter()
    for step, position, files in _window(steps):
        if len(counts) == _LOTS_TOLD and files not in counts:
            break
        counts[files] += step.jobs.counts[Phase.QUEUED] if position is None else 1
    return [Lot(files, count) for files, count in counts.items()]


def jobs_in(steps: Iterable[StepRun], lots: Sequence[LargeFiles]) -> tuple[StepRun, Iterable[int]] | None:
    """The first step with jobs in the first of these lots that has any, and its jobs in all of them."""
    order = {files: at for at, files in enumerate(lots)}
    found = sorted((each for each in _window(steps) if each[2] in order), key=lambda each: order[each[2]])
    if not found:
        return None
    step = found[0][0]
    positions = [position for other, position, _ in found if other is step and position is not None]
    return step, positions or all_queued(step)


def all_queued(step: StepRun) -> Iterator[int]:
    """But for those that are bound to a platform. Each must have left the queue before the next is asked for."""
    if step.bound:
        yield from _unbound(step, len(step.jobs))
        return
    while (position := step.jobs.first_queued()) is not None:
        yield position


def bound_to(step: StepRun, platform: str) -> list[int]:
    alike = (position for position, kept in step.bound.items() if kept.checkpoint.platform == platform)
    return [position for position in alike if step.jobs.phase(position) is Phase.QUEUED]


def _unbound(step: StepRun, widest: int) -> Iterator[int]:
    first = step.jobs.first_queued() or 0
    queued = step.jobs.positions(step.jobs.everything[first : first + widest], (Phase.QUEUED,))
    return (position for position in queued if position not in step.bound)


def _window(steps: Iterable[StepRun]) -> Iterator[tuple[StepRun, int | None, LargeFiles]]:
    return itertools.islice(itertools.chain.from_iterable(map(_entries, steps)), _WINDOW)


def _entries(step: StepRun) -> Iterator[tuple[StepRun, int | None, LargeFiles]]:
    if not step.inputs.differ:
        yield step, None, step.inputs.shared
        return
    for position in _unbound(step, _WIDEST_SPAN):
        yield step, position, step.inputs.large_files_of(position)
