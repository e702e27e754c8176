"""How much longer than predicted an application's jobs take in each group of workers, just now.

Predictions go by medians over a long past, so they are slow to show that a group has become slower.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import accumulate, islice
from statistics import fmean, median_low

from idlegrid_coordinator.core.levels.level import Level, Timed
from idlegrid_coordinator.core.predictions.predictor import OVERHEAD_SECONDS
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model.predictions import Basis
from idlegrid_model.states import Outcome

_KEPT = 48
_TAKEN_FROM_A_BATCH = 8
_RUNNING_EXAMINED = 128
_STEPS_RECALLED = 4
_FADING = 0.92

# The latest jobs mark a change if they all differ so much from all before them. One job alone must differ more.
_APART, _APART_ALONE = 1.25, 2.0
_LEAST, _MOST = 0.001, 1000.0

# In seconds: a job may have ended so long before that is heard, and differences so small say nothing of a worker.
_UNREPORTED, _NOISE = 0.3, 0.05


def note(application: Application, level: Level, ended: Sequence[PastAttempt]) -> None:
    for past in ended[-_TAKEN_FROM_A_BATCH:]:
        attempt, step = past.attempt, application.step_of(past.job)
        if step and attempt.outcome is Outcome.SUCCEEDED and not (attempt.resumed_from or past.reused_from):
            timed = Timed(step, step.position(past.job), attempt.worker, attempt.seconds + OVERHEAD_SECONDS)
            level.timed.setdefault(attempt.group, deque(maxlen=_KEPT)).append(timed)


def usual_seconds(partition: Partition, application: Application, level: Level) -> float | None:
    """Of its latest jobs, at speed 1."""
    latest = [each for group in level.timed.values() for each in group]
    speed = partition.predictor.speed
    return fmean(each.seconds * speed(application.owner, each.worker) for each in latest) if latest else None


def by_group(partition: Partition, application: Application, level: Level) -> list[tuple[str | None, float]]:
    running: defaultdict[str | None, list[float]] = defaultdict(list)
    for (job, _), assignment in islice(application.open_attempts.items(), _RUNNING_EXAMINED):
        if (started := assignment.started.get(job)) is not None:
            step, age = assignment.step, max(0.0, (partition.now.wall - started).total_seconds() - _UNREPORTED)
            running[assignment.tariff.group] += _ratios(
                partition, [Timed(step, step.position(job), assignment.to.worker, age)]
            )
    drags = _of_earlier_runs(partition, application) | dict(level.stored.drags)
    for group in (*level.timed, *running):
        ended = _ratios(partition, level.timed.get(group, ()))
        drags[group] = drag(ended, running.get(group, []), 1.0 if ended else drags.get(group, 1.0))
    return [(group, float(f"{each:.3g}")) for group, each in drags.items() if each != 1.0]


def drag(ended: Sequence[float], running: Sequence[float], before: float = 1.0) -> float:
    """From jobs' times over their predictions: of those that have ended, the latest last, and of the rest so far."""
    latest = _since_the_change(ended, is_one_enough=len(running) <= 1)
    mean = fmean(latest, [_FADING**age for age in reversed(range(len(latest)))]) if latest else before
    so_far = median_low(running) if running else 0.0
    return min(max(_LEAST, so_far if so_far > max(before, _APART * max(latest, default=1.0)) else mean), _MOST)


def _of_earlier_runs(partition: Partition, application: Application) -> dict[str | None, float]:
    """Speeds take many jobs to learn. Where all of a group's jobs were far off one way, the nearest of them counts."""
    ratios: defaultdict[str | None, list[float]] = defaultdict(list)
    for likeness in {step.likeness for step in islice(application.ordered, _STEPS_RECALLED)}:
        for sample, expected in partition.predictor.hindsight(application.owner, likeness):
            ratios[sample.group].append((sample.seconds + _NOISE) / (expected + _NOISE))
    slower = {group: min(each) for group, each in ratios.items() if min(each) > _APART}
    return slower | {group: max(each) for group, each in ratios.items() if max(each) * _APART < 1}


def _since_the_change(ratios: Sequence[float], *, is_one_enough: bool) -> Sequence[float]:
    highest, lowest = list(accumulate(ratios, max)), list(accumulate(ratios, min))
    for start in range(1, len(ratios) - (not is_one_enough)):
        apart, latest = _APART if len(ratios) - start > 1 else _APART_ALONE, ratios[start:]
        if min(latest) > apart * highest[start - 1] or max(latest) * apart < lowest[start - 1]:
            return _since_the_change(latest, is_one_enough=is_one_enough)
    return ratios


def _ratios(partition: Partition, jobs: Sequence[Timed]) -> list[float]:
    predictor, ratios = partition.predictor, []
    for step, position, worker, seconds in jobs:
        prediction = step.prediction(predictor, position)
        if prediction.basis is not Basis.ASSUMED:
            expected = prediction.seconds / predictor.speed(step.application.owner, worker)
            ratios.append((seconds + _NOISE) / (expected + _NOISE))
    return ratios
