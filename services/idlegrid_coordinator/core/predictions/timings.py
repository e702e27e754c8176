"""The latest jobs of one command or program, and what can be said from them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct

from idlegrid_coordinator.core.predictions.fitting import Fit, fit

SAMPLES_KEPT = 48

# A fit is made again once there are this many more samples for each that it had, so its cost per job is small.
_GROWTH = 1 / 3
_PACE_TOLERANCE = 0.1


class Sample(Struct, array_like=True, frozen=True, gc=False):
    worker: str
    input_bytes: int
    seconds: float
    peak_memory: int
    output_bytes: int
    group: str | None = None


class Fits:
    """Each is made when it is first wanted."""

    def __init__(self, samples: Sequence[Sample], pace_of: Callable[[str], float]) -> None:
        self.samples = samples
        self.paces = {worker: pace_of(worker) for worker in {each.worker for each in samples}}

    def has_outlived(self, pace_of: Callable[[str], float]) -> bool:
        return not all(math.isclose(pace_of(each), pace, rel_tol=_PACE_TOLERANCE) for each, pace in self.paces.items())

    @cached_property
    def work(self) -> Fit:
        """Seconds, times the pace of the worker."""
        return fit([(each.input_bytes, each.seconds * self.paces[each.worker]) for each in self.samples])

    @cached_property
    def memory(self) -> Fit | None:
        points = [(each.input_bytes, each.peak_memory) for each in self.samples if each.peak_memory > 0]
        return fit(points) if points else None

    @cached_property
    def outputs(self) -> Fit | None:
        if not any(each.output_bytes for each in self.samples):
            return None
        return fit([(each.input_bytes, max(1, each.output_bytes)) for each in self.samples])


class Timings(Struct, omit_defaults=True, dict=True):
    samples: list[Sample] = []
    jobs: int = 0
    """All that were timed. Of those that ended together, only a few are among the samples."""

    of_late: float | None = None
    """How long its jobs take now, on whatever worker. It is quick to rise and slow to fall."""

    def __post_init__(self) -> None:
        self._fits: Fits | None = None
        self._unfitted = 0
        self._paces_version: object = None

    def add(self, samples: Sequence[Sample], jobs: int) -> None:
        self.samples += samples
        self.jobs += jobs
        self._unfitted += len(samples)
        if len(self.samples) > SAMPLES_KEPT * (1 + _GROWTH):
            self.samples = _thinned(self.samples)

    def fits(self, pace_of: Callable[[str], float], paces_version: object) -> Fits:
        """The version differs whenever any pace does."""
        fits = self._fits
        if (
            fits is None
            or self._unfitted > _GROWTH * len(fits.samples)
            or (paces_version != self._paces_version and fits.has_outlived(pace_of))
        ):
            fits = self._fits = Fits(tuple(self.samples), pace_of)
            self._unfitted = 0
        self._paces_version = paces_version
        return fits


def _thinned(samples: list[Sample]) -> list[Sample]:
    """The oldest go from the commonest orders of size, so that a run of small inputs does not erase the large."""
    orders = [each.input_bytes.bit_length() for each in samples]
    counts, dropped = Counter(orders), Counter[int]()
    for _ in range(len(samples) - SAMPLES_KEPT):
        order = max(counts, key=counts.__getitem__)
        counts[order] -= 1
        dropped[order] += 1
    kept = []
    for order, sample in zip(orders, samples, strict=True):
        dropped[order] -= 1
        if dropped[order] < 0:
            kept.append(sample)
    return kept
