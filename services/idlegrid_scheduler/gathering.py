"""The arithmetic of holding a worker for a job that does not fit on it yet."""

import math
from collections.abc import Callable, Sequence

from idlegrid_model.protocol import Load
from idlegrid_model.shapes import Resources
from idlegrid_scheduler.resources import plus, slots


def duration(timeout: float | None, expected: float | None) -> float | None:
    return expected if timeout is None else timeout if expected is None else min(timeout, expected)


def unneeded(free: Resources, loads: Sequence[Load], need: Resources) -> Resources:
    """What others may take without delaying the job, whichever of the running jobs end first.

    The exception is a job that lacks GPUs. Those may be long in coming, so it gathers nothing else until it has them.
    """
    if free.gpus < need.gpus:
        return free._replace(gpus=0)
    sizes = [_size(load) for load in loads]
    returning = [max(0, needed - has) for needed, has in zip(need, free, strict=True)]
    lacking = [kind for kind, lack in enumerate(returning) if lack]
    if returning[0]:
        returning[0] = _least_sum([size.cpus for size in sizes], returning[0])
    for kind in lacking:
        # One of the jobs that have what is lacking must end, and gives back all else that it has.
        if holders := [size for size in sizes if size[kind]]:
            returning = [max(known, min(amounts)) for known, *amounts in zip(returning, *holders, strict=True)]
    return Resources(*(min(has, has + more - needed) for has, more, needed in zip(free, returning, need, strict=True)))


def earliest_start(free: Resources, loads: Sequence[Load], need: Resources) -> float:
    """In seconds from when the loads were reported. A job of unknown length may end at any moment."""
    return _start(free, loads, need, lambda load: load.left or 0.0)


def likely_start(free: Resources, loads: Sequence[Load], need: Resources, elapsed: float) -> float:
    """In seconds from now."""
    return _start(free, loads, need, lambda load: likely_left(load, elapsed))


def likely_left(load: Load, elapsed: float) -> float:
    """A job of unknown length is guessed to be half done, as is one that is overdue."""
    return load.left - elapsed if load.left is not None and load.left > elapsed else load.age + elapsed


def _start(free: Resources, loads: Sequence[Load], need: Resources, left: Callable[[Load], float]) -> float:
    seconds = 0.0
    for load in sorted(loads, key=left):
        if slots(free, need):
            break
        seconds = left(load)
        free = plus(free, load)
    return seconds if slots(free, need) else math.inf


def _size(load: Load) -> Resources:
    return Resources(load.cpus, load.memory, load.gpus, load.disk)


def _least_sum(sizes: Sequence[int], at_least: int) -> int:
    """The smallest total of some of the sizes that reaches `at_least`."""
    totals = 1
    for size in sizes:
        totals |= totals << size
    enough = totals >> at_least
    return at_least + max(0, (enough & -enough).bit_length() - 1)
