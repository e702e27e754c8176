"""What `top` shows, and the thread that keeps it fresh."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from idlegrid._grid import Grid
from idlegrid_model.errors import UnavailableError
from idlegrid_model.figures import ActiveApplications, Activity, FleetSummary
from idlegrid_model.policies import UserStatus
from idlegrid_model.units import parse_duration
from idlegrid_model.views import WorkerStatus

_MOST_ROWS = 50
_PATIENCE = 10.0

log = logging.getLogger("idlegrid")


class Snapshot(Struct, kw_only=True):
    url: str
    period: float
    fleet: FleetSummary
    activity: Activity
    users: list[UserStatus]
    active: ActiveApplications
    busiest_workers: list[WorkerStatus]


def take_snapshot(grid: Grid, period: str) -> Snapshot:
    return Snapshot(
        url=grid.url,
        period=parse_duration(period),
        activity=grid.activity(period),
        fleet=grid.fleet(),
        users=grid.admin.users(),
        active=grid.active_applications(limit=_MOST_ROWS),
        busiest_workers=[each for each in grid.workers(order="busiest", brief=True, limit=_MOST_ROWS) if each.running],
    )


class Snapshots:
    """The latest, taken apart from the drawing so that a silent grid holds up no key."""

    def __init__(self, grid: Grid, period: str) -> None:
        self._grid, self._period = grid, period
        self._snapshot = take_snapshot(grid, period)
        self._trouble: str | None = None
        self._failure: Exception | None = None

    def latest(self) -> tuple[Snapshot, str | None]:
        """With why it is out of date, if it is. Raises what no waiting would mend, such as a revoked token."""
        if self._failure:
            raise self._failure
        return self._snapshot, self._trouble

    @contextmanager
    def refreshing(self, seconds: float) -> Iterator[None]:
        over = threading.Event()
        log.addFilter(self._note_warning)
        threading.Thread(target=self._refresh, args=(seconds, over), daemon=True).start()
        try:
            yield
        finally:
            over.set()
            log.removeFilter(self._note_warning)

    def _refresh(self, seconds: float, over: threading.Event) -> None:
        while not self._failure and not over.wait(seconds):
            self._grid._connection = self._grid._connection.patient(_PATIENCE)
            try:
                self._snapshot, self._trouble = take_snapshot(self._grid, self._period), None
            except UnavailableError as error:
                self._trouble = f"reconnecting: {error}"
            except Exception as error:
                self._failure = error

    def _note_warning(self, record: logging.LogRecord) -> bool:
        """On standard error it would be drawn over."""
        self._trouble = record.getMessage()
        return False
