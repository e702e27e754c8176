"""Asks workers how they are. A worker writes its status only when it is asked, and so leaves an idle disk alone."""

import contextlib
import time
from collections.abc import Sequence

import msgspec
import psutil

from idlegrid_model.states import WorkerState
from idlegrid_worker.owner.panel import Panel
from idlegrid_worker.owner.policy import PRESETS, Needs
from idlegrid_worker.owner.status import ProbeStatus, Setup, Status

_PATIENCE = 5.0
_PAUSE = 0.02


def inquire(panels: Sequence[Panel], *, probing: bool) -> list[Status]:
    """With `probing`, the probes of a worker that is not running are tried from this process."""
    asked = [panel for panel in panels if _may_be_running(_last_status(panel)) and _ask(panel)]
    deadline = time.monotonic() + _PATIENCE
    while any(panel.asked for panel in asked) and time.monotonic() < deadline:
        time.sleep(_PAUSE)
    answers = {panel: _last_status(panel) for panel in asked if not panel.asked}
    return [answers.get(panel) or _silent(panel, probing) for panel in panels]


def probe_here(setup: Setup | None = None, panel_folder: str = "") -> list[ProbeStatus]:
    import asyncio

    import structlog

    from idlegrid_worker.owner.senses import Senses, instruments

    # A probe's failure is in its status.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    desktop = PRESETS["desktop"]
    if setup is None:
        tools = instruments(desktop.needs, desktop.probes, desktop.displays, panel_folder)
    else:
        tools = instruments(Needs(*setup.needs), setup.idle_probes, setup.displays, panel_folder)
    senses = Senses(tools, minds_keyboard=True)
    asyncio.run(senses.look_for_the_first_time())
    return senses.statuses()


def _ask(panel: Panel) -> bool:
    with contextlib.suppress(OSError):
        panel.ask()
    return panel.asked


def _last_status(panel: Panel) -> Status | None:
    try:
        return msgspec.json.decode(panel.read_status(), type=Status)
    except (OSError, msgspec.DecodeError):
        return None


def _may_be_running(status: Status | None) -> bool:
    return status is not None and status.pid is not None and psutil.pid_exists(status.pid)


def _silent(panel: Panel, probing: bool) -> Status:
    last, paused = _last_status(panel), panel.paused
    setup = last.setup if last else None
    silence = "it does not answer" if _may_be_running(last) else "it is not running"
    return Status(
        folder=panel.worker_folder,
        state=WorkerState.PAUSED if paused else WorkerState.OFFLINE,
        message=f"its owner has paused it, and {silence}" if paused else silence,
        paused=paused,
        probes=probe_here(setup, panel.folder) if probing else [],
        setup=setup,
    )
