"""Functions of numbers."""

import math
from collections.abc import Callable
from random import random, randrange

from idlegrid_classad.functions.kinds import as_real, truncated
from idlegrid_classad.functions.registry import ALWAYS, builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.values import ERROR, Value, wrap

_NEARLY_ZERO = 1e-8


def _declare_rounding(to_whole: Callable[[float], int], *names: str) -> None:
    @builtin(*names)
    def rounded(value: Value) -> Value:
        if type(value) is int:
            return value
        real = as_real(value)
        return ERROR if real is None else truncated(to_whole(real) if math.isfinite(real) else real)


_declare_rounding(math.floor, "floor")
_declare_rounding(math.ceil, "ceiling", "ceil")
_declare_rounding(round, "round")


@builtin("pow")
def _pow(base: Value, exponent: Value) -> Value:
    x, y = as_real(base), as_real(exponent)
    if x is None or y is None:
        return ERROR
    power = _real_power(x, y)
    if type(base) is int and type(exponent) is int and exponent >= 0:
        return wrap(pow(base, exponent, 2**64)) if abs(power) < 2**63 else truncated(power)
    return power


def _real_power(base: float, exponent: float) -> float:
    """With C's infinities and NaN where Python raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("quantize")
def _quantize(meter: Meter, value: Value, steps: Value) -> Value:
    """The first of the steps that is large enough, or else a multiple of the last."""
    real = as_real(value)
    if real is None:
        return ERROR
    if not isinstance(steps, tuple):
        return _multiple(value, real, steps)
    meter.spend(2 * len(steps))
    for step in steps:
        size = as_real(step)
        if size is None or size >= real:
            return ERROR if size is None else step
    return _multiple(value, real, steps[-1]) if steps else value


def _multiple(value: Value, real: float, step: Value) -> Value:
    size = as_real(step)
    if size is None:
        return ERROR
    if abs(size) <= _NEARLY_ZERO:
        return value
    if type(value) is int and type(step) is int:
        return wrap(-(-value // step) * step)
    count = real / size
    return (math.copysign(math.ceil(count), count) if math.isfinite(count) else count) * size


@builtin("random", takes=({int, float},), dynamic_below=ALWAYS)
def _random(bound: int | float = 1.0) -> Value:
    if not bound > 0:
        return ERROR
    return randrange(bound) if isinstance(bound, int) else random() * bound
