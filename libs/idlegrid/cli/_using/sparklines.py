"""Figures as one line of text: sparklines and bars."""

import math
import sys
from collections.abc import Sequence
from itertools import pairwise

from idlegrid_model.figures import Activity

_BLOCKS = " ▁▂▃▄▅▆▇█"
_PLAIN = " ._-=+*%#"
_RATES = (("s", 1), ("min", 60), ("h", 3600))


def sparkline(values: Sequence[float], width: int, most: float | None = None) -> str:
    """From zero, which is blank, to the highest column or `most`. Anything above zero shows."""
    levels, columns = _levels(), resampled(values, width)
    top = most or max(columns, default=0) or 1
    return "".join(levels[math.ceil(min(1, each / top) * (len(levels) - 1))] for each in columns)


def bar(part: float, whole: float, width: int) -> str:
    """It is full only when the part is the whole, and empty only when it is nothing."""
    full, empty = ("█", "░") if _levels() is _BLOCKS else ("#", ".")
    filled = min(width, max(int(part > 0), int(width * part / whole))) if whole else 0
    return full * filled + empty * (width - filled)


def resampled(values: Sequence[float], width: int) -> list[float]:
    """Each column is the mean of the values that it covers."""
    edges = [len(values) * column // width for column in range(width + 1)] if values and width > 0 else []
    spans = (values[start : max(end, start + 1)] for start, end in pairwise(edges))
    return [sum(span) / len(span) for span in spans]


def trends(activity: Activity, width: int) -> list[tuple[str, str, str]]:
    """Of the queue, the running jobs and the throughput: a name, a sparkline and the figures in words."""
    # One job in the first moment of an interval is no burst.
    points = [point for point in activity.points if point.seconds >= activity.interval / 2]
    queued, running = [point.queued for point in points], [point.running for point in points]
    ended = resampled([(point.succeeded + point.failed) / point.seconds for point in points], width)

    def level(now: int, values: list[float]) -> str:
        return f"{now:,} now, peak {max(now, math.ceil(max(values, default=0))):,}"

    return [
        ("queued", sparkline(queued, width), level(activity.queued, queued)),
        ("running", sparkline(running, width), level(activity.running, running)),
        ("throughput", sparkline(ended, width), _rates(ended[-1] if ended else 0, max(ended, default=0))),
    ]


def figure(value: float) -> str:
    """With no more decimals than its size deserves."""
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 2 if value < 1 else 1):g}"


def _rates(last: float, peak: float) -> str:
    unit, seconds = next((rate for rate in _RATES if peak * rate[1] >= 10), _RATES[2 if peak else 1])
    return f"{figure(last * seconds)}/{unit} lately, peak {figure(peak * seconds)}"


def _levels() -> str:
    try:
        _BLOCKS.encode(sys.stdout.encoding)
    except UnicodeEncodeError:
        return _PLAIN
    return _BLOCKS
