"""Whether the owner is there. What cannot be known counts as a machine in use.

A probe is a function that may raise or block. It returns None if there is nothing for it to look at.
"""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import psutil

from idlegrid_model.units import format_duration
from idlegrid_worker.machine.readings import Probe, consult
from idlegrid_worker.owner.policy import Needs
from idlegrid_worker.owner.rules import Observed
from idlegrid_worker.owner.senses.sight import IdleProbe, Sight, combined, desktops_of
from idlegrid_worker.owner.status import ProbeStatus

if sys.platform == "win32":
    from idlegrid_worker.owner.senses import windows as _system
elif sys.platform == "darwin":
    from idlegrid_worker.owner.senses import macos as _system
else:
    from idlegrid_worker.owner.senses import linux as _system

_PROMPTLY = 0.2
"""A slower answer is used at the next look, and holds up neither the others nor the owner's switch."""

_NOTHING_TO_SEE = "no idle probe has anything to look at; a machine that nobody sits at needs --policy dedicated"


class Instruments(NamedTuple):
    idle: Mapping[str, IdleProbe | None]
    """Each that this system has; None if it is off."""

    load: Callable[[], float] | None = None
    battery: Callable[[], bool | None] | None = None


def instruments(needs: Needs, probes: Collection[str], displays: Collection[str], panel_folder: str) -> Instruments:
    """A policy that does not mind the keyboard gets only the idle probes that cost next to nothing."""
    makers: dict[str, Callable[[], IdleProbe | None]]
    makers = {"sessions": lambda: _reports(panel_folder) if needs.keyboard else None}
    makers |= _system.idle_probes(needs.keyboard, displays)
    return Instruments(
        idle={name: make() if name in probes else None for name, make in makers.items()},
        load=_system.load_probe() if needs.load else None,
        battery=_system.battery_probe() if needs.battery else None,
    )


def session_idle() -> Callable[[], float]:
    """For a process inside a desktop session: a function that gives that session's idle time, or raises OSError."""
    probe = _system.session_probe()

    def read() -> float:
        if (sight := probe()) is None or sight.unseen:
            raise OSError(sight.unseen[0].trouble if sight else "this is not a desktop session")
        return sight.idle

    return read


class Senses:
    def __init__(self, tools: Instruments, *, minds_keyboard: bool, patience: float = 2.0) -> None:
        self._minds_keyboard = minds_keyboard
        self._idle = {name: Probe(name, read, patience) for name, read in tools.idle.items() if read}
        self._load = tools.load and Probe("load", tools.load, patience)
        self._battery = tools.battery and Probe("battery", tools.battery, patience)
        self._names = [*tools.idle, "load", "battery"]
        self._probes: list[Probe[Any]] = [each for each in (*self._idle.values(), self._load, self._battery) if each]
        self._patience = patience
        # Kept, since a terminal or a display that closes takes its idle time with it.
        self._last_input = time.monotonic() - max(0.0, time.time() - psutil.boot_time())
        self._blindness: str | None = None

    async def look_for_the_first_time(self) -> None:
        await self.look(self._patience)
        for _ in range(2 if self._load else 0):
            await asyncio.sleep(_PROMPTLY)
            await self.look()

    async def look(self, wait: float = _PROMPTLY) -> None:
        await consult(self._probes, wait)
        now = time.monotonic()
        sights = [_aged(each.value, now - each.taken_at) for each in self._idle.values() if each.value is not None]
        idle, unseen = combined(sights)
        # No probe will ever tell what was done in a desktop that none could see.
        self._last_input = now if unseen else max(self._last_input, now - idle)
        self._blindness = unseen if sights or not self._minds_keyboard else _NOTHING_TO_SEE

    def observed(self, now: float) -> Observed:
        load, battery = self._load, self._battery
        unknown_idle = _fault(self._idle.values()) or self._blindness
        return Observed(
            idle=0.0 if unknown_idle else max(0.0, now - self._last_input),
            load=0.0 if load is None else float(os.cpu_count() or 1) if load.value is None else load.value,
            on_battery=battery is not None and bool(battery.fault or battery.value),
            fault=(unknown_idle if self._minds_keyboard else None) or _fault(filter(None, (load, battery))),
        )

    def statuses(self) -> list[ProbeStatus]:
        probes = {probe.name: probe for probe in self._probes}
        return [_status(probes[name]) if name in probes else ProbeStatus(name, "off") for name in self._names]


def _aged(sight: Sight, seconds: float) -> Sight:
    unseen = tuple(each if each.idle is None else each._replace(idle=each.idle + seconds) for each in sight.unseen)
    return sight._replace(idle=sight.idle + seconds, unseen=unseen)


def _fault(probes: Iterable[Probe[Any]]) -> str | None:
    return next((f"the {probe.name} probe fails: {probe.fault}" for probe in probes if probe.fault), None)


def _status(probe: Probe[Any]) -> ProbeStatus:
    match probe.value:
        case None:
            return ProbeStatus(probe.name, "fails" if probe.fault else "absent", probe.fault or "")
        case Sight() as sight:
            blind = [each.trouble for each in sight.unseen if each.user is None]
            idle = [f"idle for {format_duration(int(sight.idle))}"] if sight.idle < float("inf") else []
            detail = "; ".join(filter(None, (*idle, sight.detail, *blind)))
            return ProbeStatus(probe.name, "fails" if blind and not sight.seen else "works", detail)
        case bool() as on_battery:
            return ProbeStatus(probe.name, "works", "on battery" if on_battery else "on mains power")
        case load:
            return ProbeStatus(probe.name, "works", f"the owner's programs use {load:.1f} CPUs")


def _reports(panel_folder: str) -> IdleProbe:
    from idlegrid_worker.input_reports import reported_idle, reporting_sessions

    def read() -> Sight | None:
        if (idle := reported_idle(panel_folder)) is None:
            return None
        seen = frozenset(map(desktops_of, (None, *reporting_sessions(panel_folder))))
        return Sight(idle, "as desktop sessions report it", seen)

    return read
