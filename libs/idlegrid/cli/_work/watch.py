"""What `status --watch` does: draw in place on a terminal, and elsewhere print a line for each change."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice

import msgspec

from idlegrid._application import Application
from idlegrid._grid import Grid
from idlegrid._watching.changes import changes_of_many, changes_of_one
from idlegrid.cli._output import print_json
from idlegrid.cli._screen import has_screen, screen
from idlegrid.cli._work.status_lines import change_line, list_lines, progress_line, status_lines
from idlegrid_model.views import ApplicationStatus, StepStatus

_REST_PER_SECOND_OF_WORK = 3
"""So that watching thousands of steps does not keep the coordinator from its work."""


def watch_one(application: Application, as_json: bool) -> ApplicationStatus:
    """Returns its last status."""
    changes = changes_of_one(application._connection, application.id)
    if as_json or not has_screen():
        return _print_changes(([status] for status in changes), as_json)[0]
    status, steps, revision = application._status, [], None
    with screen() as show:
        for status in changes:
            heard = time.monotonic()
            if status.revision != revision:
                steps, revision = application.steps(), status.revision
            show(partial(_picture_of_one, status, steps, heard))
            time.sleep(min(5.0, _REST_PER_SECOND_OF_WORK * (time.monotonic() - heard)))
    return status


def watch_many(grid: Grid, user: str | None, limit: int, as_json: bool) -> None:
    def listing() -> Iterator[ApplicationStatus]:
        return (application._status for application in islice(grid.applications(user), limit))

    caller = grid.info().user
    changes = changes_of_many(grid._connection, user or caller, listing)
    if as_json or not has_screen():
        _print_changes(changes, as_json)
        return
    heard: dict[str, tuple[ApplicationStatus, float]] = {}
    with screen() as show:
        for statuses in changes:
            now = time.monotonic()
            heard = {
                each.id: heard[each.id] if each.id in heard and heard[each.id][0] is each else (each, now)
                for each in statuses[:limit]
            }
            show(partial(_picture_of_many, heard))


def _picture_of_one(status: ApplicationStatus, steps: list[StepStatus], heard: float) -> list[str]:
    return [progress_line(status), *status_lines(_counted_down(status, heard), steps)]


def _picture_of_many(heard: dict[str, tuple[ApplicationStatus, float]]) -> Iterator[str]:
    return list_lines(_counted_down(*each) for each in heard.values())


def _counted_down(status: ApplicationStatus, heard: float) -> ApplicationStatus:
    """A long job gives no news."""
    left = (status.seconds_left or 0) - (time.monotonic() - heard)
    return msgspec.structs.replace(status, seconds_left=left if left > 0 else None)


def _print_changes(changes: Iterable[list[ApplicationStatus]], as_json: bool) -> list[ApplicationStatus]:
    statuses: list[ApplicationStatus] = []
    told: dict[str, object] = {}
    for statuses in changes:
        before, told = told, {each.id: (each.state, each.stalled, each.counts) for each in statuses}
        for each in reversed(statuses):
            if before.get(each.id) != told[each.id]:
                print_json(each) if as_json else print(change_line(each, datetime.now()))
        sys.stdout.flush()
    return statuses
