"""Takes the probes' figures beside the event loop, and rounds them: the scheduler has work to do for each change."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import structlog

from idlegrid_model.protocol import Attributes
from idlegrid_worker import probes
from idlegrid_worker.folder import Folder

log = structlog.get_logger()

_PATIENCE = 2.0
_IDLE_STEPS = (86400, 3600, 60, 10)
_SIGNIFICANT_DISK_BITS = 5


class Readings(NamedTuple):
    attributes: Attributes
    disk: int | None
    """What the worker could use; None if that could not be measured."""


class Probe:
    """In a thread of its own, so that one that hangs holds up nothing else."""

    def __init__(self, name: str, read: Callable[[], float], patience: float = _PATIENCE) -> None:
        self._name = name
        self._read = read
        self._patience = patience
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="probe")
        self._answer: asyncio.Future[float] | None = None
        self._failing = False

    async def take(self) -> float | None:
        """None if it fails, or has not answered in time."""
        if self._answer is None or self._answer.done():
            self._answer = asyncio.wrap_future(self._thread.submit(self._read))
        await asyncio.wait([self._answer], timeout=self._patience)
        fault = self._answer.exception() if self._answer.done() else "it does not answer"
        if fault is not None and not self._failing:
            log.warning("a reading cannot be taken", reading=self._name, cause=str(fault))
        self._failing = fault is not None
        return None if self._failing else self._answer.result()


class Gauges:
    def __init__(self, folder: Folder, cached_bytes: Callable[[], int]) -> None:
        own = (folder.scratch, folder.spools)
        self._probes = (
            Probe("LoadAvg", probes.load_average),
            Probe("KeyboardIdle", probes.keyboard_idle),
            Probe("Disk", lambda: probes.usable_disk(folder.root, own) + cached_bytes()),
        )

    async def read(self) -> Readings:
        return rounded(*await asyncio.gather(*(probe.take() for probe in self._probes)))


def rounded(load: float | None, idle: float | None, disk: float | None) -> Readings:
    load, idle = _rounded_load(load or 0.0), _rounded_idle(idle or 0.0)
    attributes: Attributes = {"LoadAvg": load, "TotalLoadAvg": load, "KeyboardIdle": idle}
    return Readings(attributes, None if disk is None else _rounded_disk(int(disk)))


def _rounded_load(load: float) -> float:
    return round(load, 1) if load < 1 else round(2 * load) / 2 if load < 4 else float(round(load))


def _rounded_idle(seconds: float) -> int:
    return next((int(seconds // step) * step for step in _IDLE_STEPS if seconds >= step), 0)


def _rounded_disk(size: int) -> int:
    dropped = max(0, size.bit_length() - _SIGNIFICANT_DISK_BITS)
    return size >> dropped << dropped
