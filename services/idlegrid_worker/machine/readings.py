"""Takes the probes' figures beside the event loop, and rounds them: the scheduler has work to do for each change."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

import structlog

from idlegrid_model.protocol import Attributes
from idlegrid_worker.folder import Folder
from idlegrid_worker.machine import probes

log = structlog.get_logger()

T = TypeVar("T")

_PATIENCE = 2.0
_DORMANCY = 2.0
_IDLE_STEPS = (86400, 3600, 60, 10)
_SIGNIFICANT_DISK_BITS = 5


class Readings(NamedTuple):
    attributes: Attributes
    disk: int | None
    """What the worker could use; None if that could not be measured."""


class Probe(Generic[T]):
    """In a thread of its own, so that one that hangs holds up nothing else."""

    def __init__(self, name: str, read: Callable[[], T | None], patience: float = _PATIENCE) -> None:
        """`read` returns None if there is nothing to read, and is then left alone for a while."""
        self.name = name
        self.value: T | None = None
        self.fault: str | None = None
        """Why there is no value, if there should be one."""

        self.taken_at = self._asked_at = -math.inf
        self._read = read
        self._patience = patience
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="probe")
        self._answer: asyncio.Future[T | None] | None = None

    def ask(self, now: float) -> asyncio.Future[T | None] | None:
        """None unless it is asked anew."""
        self.collect(now)
        has_nothing = self.value is None and self.fault is None and now < self._asked_at + _DORMANCY
        if self._answer is not None or has_nothing:
            return None
        self._answer, self._asked_at = asyncio.wrap_future(self._thread.submit(self._read)), now
        return self._answer

    def collect(self, now: float) -> None:
        if (answer := self._answer) is None:
            return
        if answer.done():
            self._answer = None
            if error := answer.exception():
                self._fail(str(error) or type(error).__name__)
            else:
                self.value, self.fault, self.taken_at = answer.result(), None, self._asked_at
        elif now >= self._asked_at + self._patience or self.taken_at == -math.inf:
            self._fail("it does not answer")

    def _fail(self, fault: str) -> None:
        if self.fault is None:
            log.warning("a reading cannot be taken", reading=self.name, cause=fault)
        self.value, self.fault = None, fault


async def consult(probes: Collection[Probe[Any]], wait: float) -> None:
    now = time.monotonic()
    if answers := [answer for probe in probes if (answer := probe.ask(now))]:
        await asyncio.wait(answers, timeout=wait)
    for probe in probes:
        probe.collect(time.monotonic())


class MachineProbes:
    def __init__(self, folder: Folder, cached_bytes: Callable[[], int], idle: Callable[[], float]) -> None:
        own = (folder.scratch, folder.spools)
        self._idle = idle
        self._load = Probe("LoadAvg", probes.load_average)
        self._disk = Probe("Disk", lambda: probes.usable_disk(folder.root, own) + cached_bytes())

    async def read(self) -> Readings:
        await consult((self._load, self._disk), _PATIENCE)
        return rounded(self._load.value, self._idle(), self._disk.value)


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
