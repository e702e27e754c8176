"""The grid's workers, and what it is doing as a whole."""

from typing import TYPE_CHECKING

from idlegrid._arguments import Duration, seconds_in
from idlegrid._network.connection import Connection, named_route, with_query
from idlegrid_model.explanations import Explanation
from idlegrid_model.views import WorkerStatus

if TYPE_CHECKING:
    from idlegrid_model.figures import ActiveApplications, Activity, FleetSummary


class Overview:
    """A part of Grid."""

    _connection: Connection

    def workers(
        self,
        constraint: str | None = None,
        *,
        state: str | None = None,
        group: str | None = None,
        name: str | None = None,
        search: str | None = None,
        order: str | None = None,
        offset: int | None = None,
        limit: int | None = None,
        brief: bool = False,
    ) -> list[WorkerStatus]:
        """All, or those that pass the filters. `constraint` is a ClassAd expression; `brief` omits their ads."""
        filters = {"state": state, "group": group, "name": name, "search": search, "offset": offset}
        path = with_query(
            "/workers", constraint=constraint, **filters, order=order, limit=limit, brief="true" if brief else None
        )
        if constraint is None:
            return self._connection.get(path, list[WorkerStatus])
        from idlegrid._constraints import Constraint

        checked = Constraint(constraint)
        found = self._connection.get(path, list[WorkerStatus])
        if not found and not any(filters.values()):
            checked.explain_no_workers(self.workers())
        return found

    def why_worker(self, name: str) -> Explanation:
        """Why it has nothing to do."""
        return self._connection.get(named_route("worker", name, "why"), Explanation)

    def fleet(self) -> "FleetSummary":
        """How many workers, CPUs and running jobs there are in each state."""
        from idlegrid_model.figures import FleetSummary

        return self._connection.get("/fleet", FleetSummary)

    def activity(self, period: Duration = "1h") -> "Activity":
        """What the whole grid has queued, run and finished in the last `period`, over time and by user."""
        from idlegrid_model.figures import Activity

        text = period if isinstance(period, str) else f"{seconds_in(period):f}s"
        return self._connection.get("/activity", Activity, period=text)

    def active_applications(self, *, limit: int = 100) -> "ActiveApplications":
        """The newest of the caller's, or for an administrator of everyone's, and how many there are."""
        from idlegrid_model.figures import ActiveApplications

        return self._connection.get("/active/applications", ActiveApplications, limit=limit)
