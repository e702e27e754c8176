"""Waits a moment for the planner's word on a service level that has just been set. It never fails a request."""

import time
from contextlib import suppress

from idlegrid_api.call import Call
from idlegrid_model import routes
from idlegrid_model.errors import GridError
from idlegrid_model.ids import Target, partition_of_application
from idlegrid_model.requests import GetApplication
from idlegrid_model.views import ApplicationStatus

_PATIENCE = 5.0


async def with_verdict(call: Call, status: ApplicationStatus) -> ApplicationStatus:
    if not _is_pending(status):
        return status
    id, gives_up = int(status.id), time.monotonic() + _PATIENCE
    with call.grid.watchers.watch(status.id) as watch, suppress(GridError):
        # It may have come before anyone was watching.
        question = GetApplication(call.caller, Target(id))
        status = await call.grid.bus.ask(routes.partition(partition_of_application(id)), question, timeout=_PATIENCE)
        while _is_pending(status) and not watch.closed and (left := gives_up - time.monotonic()) > 0:
            status = max([status, *await watch.take(left)], key=lambda each: each.revision)
    return status


def warnings_about(status: ApplicationStatus) -> list[str]:
    level = status.service_level
    return [level.message] if level is not None and level.is_worrying else []


def _is_pending(status: ApplicationStatus) -> bool:
    return status.service_level is not None and status.service_level.pending
