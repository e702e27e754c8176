"""Waiting for the book of reservations while it has the workers counted, and the check of jobs that name one."""

import asyncio
import time
from typing import TypeVar

from idlegrid_api.call import Call
from idlegrid_model.booking import GetReservation
from idlegrid_model.checks.reservations import check_use
from idlegrid_model.requests import Request
from idlegrid_model.spec import Step, Workflow

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25


async def once_counted(call: Call, request: Request[T | None], patience: float) -> T | None:
    """The book's partition waits for nobody, so the waiting is done here."""
    pause, until = _FIRST_PAUSE, time.monotonic() + patience
    while (answer := await call.ask_registry(request)) is None and time.monotonic() < until:
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    return answer


async def check_reservations(call: Call, workflow: Workflow) -> None:
    largest: dict[str, Step] = {}
    _note_largest(workflow, None, largest)
    for id, step in largest.items():
        check_use(await call.ask_registry(GetReservation(call.caller, id)), call.caller.user, step)


def _note_largest(workflow: Workflow, inherited: str | None, largest: dict[str, Step]) -> None:
    for step in workflow.steps.values():
        id = step.reservation or inherited
        if step.workflow is not None:
            _note_largest(step.workflow, id, largest)
        elif id is not None:
            largest[id] = max(largest.get(id, step), step, key=lambda each: each.cpus * (each.mpi or 1))
