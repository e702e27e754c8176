"""How a quantity depends on the size of a job's inputs. It goes by medians, so a few wild jobs change little."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

Point = tuple[float, float]
"""A size, and the quantity, which is above zero."""

_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826
_OUTLIER_SIGMAS = 3.5
_CAUTIOUS_SIGMAS = 2.0

# What is believed of the spread before any job is seen, and how many jobs that belief is worth.
_PRIOR_SPREAD = 0.25
_PRIOR_WEIGHT = 1

# The smallest sizes that are told apart, and the share of the error that a dependence may leave and be believed.
_LEAST_SIZE = 16.0
_LEAST_SIZE_RATIO = 1.2
_ERROR_LEFT = 0.8
_STEEPEST_POWER = 3.0
_ALL_PAIRS_UP_TO = 12


class Curve(NamedTuple):
    """base + factor * size ** power"""

    base: float
    factor: float = 0.0
    power: float = 1.0

    def at(self, size: float) -> float:
        return self.base + self.factor * math.pow(max(size, _LEAST_SIZE), self.power)


class Fit(NamedTuple):
    curve: Curve
    """Half of the jobs lie above it."""

    spread: float
    """The standard deviation of their logarithms about it."""

    mean: float
    high: float
    """The mean, and what few exceed, as multiples of the curve."""

    usual_size: float
    largest_size: float

    def expected(self, size: float | None) -> float:
        return self.mean * self.curve.at(self.usual_size if size is None else size)

    def cautious(self, size: float | None) -> float:
        """Beyond the sizes that were seen, it grows at least in proportion."""
        size = self.usual_size if size is None else size
        beyond = self.curve.at(self.largest_size) * size / self.largest_size if size > self.largest_size else 0.0
        return self.high * max(self.curve.at(size), beyond)


def fit(points: Sequence[Point]) -> Fit:
    points = sorted((max(size, _LEAST_SIZE), value) for size, value in points)
    curve = Curve(median(value for _, value in points))
    if points[-1][0] >= _LEAST_SIZE_RATIO * points[0][0]:
        best = min(_dependences(points), key=lambda each: _error(each, points), default=curve)
        curve = best if _error(best, points) < _ERROR_LEFT * _error(curve, points) else curve
    deviations = sorted(_deviations(curve, points))
    seen = _SIGMAS_PER_MEDIAN_DEVIATION * median(map(abs, deviations))
    free = max(0, len(points) - (2 if curve.factor else 1))
    spread = math.sqrt((free * seen**2 + _PRIOR_WEIGHT * _PRIOR_SPREAD**2) / (free + _PRIOR_WEIGHT))
    # What a tenth of the jobs do is no outlier, however far it is from the rest.
    tenth = len(points) // 10 + (2 < len(points) < 10)
    ceiling = max(_OUTLIER_SIGMAS * spread, deviations[-1 - tenth])
    return Fit(
        curve,
        spread,
        mean=fmean(math.exp(min(each, ceiling)) for each in deviations),
        high=math.exp(max(_CAUTIOUS_SIGMAS * spread, min(deviations[-1 - len(points) // 20], ceiling))),
        usual_size=points[len(points) // 2][0],
        largest_size=points[-1][0],
    )


def _dependences(points: Sequence[Point]) -> Iterator[Curve]:
    """A straight line, for a start-up time and then so much a byte; and a power."""
    slope, base = _line(points)
    if slope > 0 and base >= 0:
        yield Curve(base, slope)
    elif slope > 0:
        yield Curve(0.0, median(value / size for size, value in points))
    logarithms = [(math.log(size), math.log(value)) for size, value in points]
    # Two points fit any power, and so are no reason to believe in one.
    if len(points) > 2 and (power := min(_line(logarithms)[0], _STEEPEST_POWER)) > 0:
        yield Curve(0.0, math.exp(median(y - power * x for x, y in logarithms)), power)


def _line(points: Sequence[Point]) -> tuple[float, float]:
    """Theil and Sen's slope and intercept. Of many points, only some distant pairs are compared."""
    count = len(points)
    gaps = range(1, count) if count <= _ALL_PAIRS_UP_TO else (count // 4, count // 2, 3 * count // 4, count - 1)
    pairs = (pair for gap in gaps for pair in zip(points, points[gap:], strict=False))
    slope = median((y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in pairs if x2 > x1)
    return slope, median(y - slope * x for x, y in points)


def _deviations(curve: Curve, points: Sequence[Point]) -> list[float]:
    return [math.log(value / curve.at(size)) for size, value in points]


def _error(curve: Curve, points: Sequence[Point]) -> float:
    """The worst tenth are left out."""
    errors = sorted(map(abs, _deviations(curve, points)))
    return fmean(errors[: len(errors) - len(errors) // 10])
