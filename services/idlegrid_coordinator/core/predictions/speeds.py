"""How fast workers are: by what they say of themselves, and by how the same commands have run on each."""

import heapq
import math
from functools import cached_property
from statistics import median

from msgspec import Struct

from idlegrid_model.predictions import ASSUMED_RATE

WORKERS_REMEMBERED = 5000
WORKERS_TOLD = 500
_RECENT = 3600.0

# Among many workers, the typical one is looked for again only once this share of them has changed.
_SHARE_CHANGED = 0.05

# Of the logarithm of a correction: before any job, and what each job adds, since machines change.
_PRIOR_VARIANCE = 0.5**2
_DRIFT = 0.01**2
_LEAST_NOISE = 0.15**2
_OUTLIER_SIGMAS = 2.5
_WORTH_TELLING = 0.05


def least_usual(figures: dict[str, float], usual: float) -> dict[str, float]:
    """So that what the scheduler is told for each user does not grow with the grid. A figure keeps four digits."""
    told = heapq.nlargest(WORKERS_TOLD, figures, key=lambda worker: abs(math.log(figures[worker]) - math.log(usual)))
    return {worker: float(f"{figures[worker]:.4g}") for worker in told}


class Machine(Struct, array_like=True):
    mips: float | None = None
    rate: float | None = None


class Machines:
    """The workers that have been proposed to one partition, by name, the latest last."""

    def __init__(self, known: dict[str, Machine] | None = None) -> None:
        self.known = known or {}
        self.is_stored = True
        self.version = 0
        """Rises when any worker's Mips change."""

        self.recent_cpus = 0
        """Of the workers that were proposed within the last hour."""

        self._met: dict[str, tuple[float, int]] = {}
        self._typical_version = 0

    @cached_property
    def typical_mips(self) -> float | None:
        told = [each.mips for each in self.known.values() if each.mips]
        return median(told) if told else None

    @cached_property
    def usual_rate(self) -> float:
        return median([each.rate for each in self.known.values() if each.rate] or [ASSUMED_RATE])

    @cached_property
    def unusual_rates(self) -> dict[str, float]:
        return least_usual({worker: each.rate for worker, each in self.known.items() if each.rate}, self.usual_rate)

    def mips(self, worker: str) -> float:
        machine = self.known.get(worker)
        return (machine.mips if machine else None) or self.typical_mips or 1.0

    def rate(self, worker: str) -> float:
        machine = self.known.get(worker)
        return (machine.rate if machine else None) or self.usual_rate

    def cpus_of(self, worker: str) -> int:
        return self._met.get(worker, (0.0, 0))[1]

    def meet(self, worker: str, mips: float | None, cpus: int, now: float) -> None:
        self.recent_cpus += cpus - self._met.pop(worker, (now, 0))[1]
        self._met[worker] = (now, cpus)
        while now - self._met[oldest := next(iter(self._met))][0] > _RECENT:
            self.recent_cpus -= self._met.pop(oldest)[1]
        before = self.known.pop(worker, None) or Machine()
        self.known[worker] = before
        if before.mips != mips:
            before.mips = mips
            self.version += 1
            self.is_stored = False
            if self.version - self._typical_version >= _SHARE_CHANGED * len(self.known) or self.typical_mips is None:
                self._typical_version = self.version
                vars(self).pop("typical_mips", None)
        if len(self.known) > WORKERS_REMEMBERED:
            del self.known[next(iter(self.known))]

    def on_rate(self, worker: str, rate: float) -> None:
        if (machine := self.known.get(worker)) is not None and machine.rate != rate:
            machine.rate = rate
            vars(self).pop("usual_rate", None)
            vars(self).pop("unusual_rates", None)
            self.is_stored = False


class Belief(Struct, array_like=True):
    mean: float
    variance: float = _PRIOR_VARIANCE


class Corrections:
    """How much faster than its Mips each worker has been for one user: a Kalman filter on the logarithm."""

    def __init__(self, beliefs: dict[str, Belief] | None = None) -> None:
        self.beliefs = beliefs or {}
        self.is_stored = True
        self.moved = 0.0
        """How far all have moved, in total."""

        self._total = sum(each.mean for each in self.beliefs.values())

    @property
    def _middle(self) -> float:
        """Jobs tell only how workers compare, so it is the average one that is taken at its word."""
        return self._total / len(self.beliefs) if self.beliefs else 0.0

    def of(self, worker: str) -> float:
        belief = self.beliefs.get(worker)
        return 1.0 if belief is None else math.exp(belief.mean - self._middle)

    def has_moved_since(self, moved: float) -> bool:
        return self.moved - moved > _WORTH_TELLING * len(self.beliefs)

    def learn(self, worker: str, surprise: float, spread: float) -> None:
        """A job ran exp(surprise) times faster than expected, where such jobs vary by `spread`."""
        belief = self.beliefs.pop(worker, None)
        if belief is None:
            belief = Belief(self._middle)
            self._total += belief.mean
        self.beliefs[worker] = belief
        variance = belief.variance + max(spread**2, _LEAST_NOISE)
        limit = _OUTLIER_SIGMAS * math.sqrt(variance)
        gain = belief.variance / variance
        step = gain * max(-limit, min(limit, surprise))
        belief.mean += step
        belief.variance = (1 - gain) * belief.variance + _DRIFT
        self._total += step
        self.moved += abs(step)
        self.is_stored = False
        if len(self.beliefs) > WORKERS_REMEMBERED:
            self._total -= self.beliefs.pop(next(iter(self.beliefs))).mean
