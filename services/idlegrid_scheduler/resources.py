"""The arithmetic of CPUs, memory, GPUs and disk."""

from idlegrid_model.protocol import Load
from idlegrid_model.shapes import Resources, Shape

NOTHING = Resources()


def slots(room: Resources, need: Resources) -> int:
    """How many such jobs fit."""
    count = room.cpus // need.cpus
    if need.memory:
        count = min(count, room.memory // need.memory)
    if need.gpus:
        count = min(count, room.gpus // need.gpus)
    return min(count, room.disk // need.disk) if need.disk else count


def times(need: Resources, count: int) -> Resources:
    return Resources(count * need.cpus, count * need.memory, count * need.gpus, count * need.disk)


def plus(a: Resources, b: Resources | Load) -> Resources:
    return Resources(a.cpus + b.cpus, a.memory + b.memory, a.gpus + b.gpus, a.disk + b.disk)


def beyond(a: Resources, b: Resources | Load) -> Resources:
    """What `a` has more of than `b`."""
    return Resources(
        max(0, a.cpus - b.cpus), max(0, a.memory - b.memory), max(0, a.gpus - b.gpus), max(0, a.disk - b.disk)
    )


def cpus_of(shape: Shape) -> int:
    """Of one job, with all its ranks."""
    return shape.cpus * (shape.ranks or 1)
