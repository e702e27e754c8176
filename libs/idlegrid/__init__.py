"""The Python client of idlegrid. What `__all__` names is public; every other module may change.

Grid, Application, Job    the way in, and what it gives back
Admin                     the operator's calls, as `grid.admin`
GridExecutor              Python functions on the grid, as `grid.executor()`; it is in _executor
dry_run                   checks a workflow without a grid
graph, workflow_schema    a workflow's steps drawn, and the JSON Schema of its file
explain_condor, convert_condor
                          how a submit or DAG file is read, and the workflow file that does the same
Plan, plan_costs          a predicted schedule, and one for a table of costs

_submission               from keywords or a workflow file to what the grid is sent
_access, _http, _connection
                          which grid, how to reach it, and its REST routes
_transfers, _fetch        files to and from the warehouse, and into a folder
_returns, _submit_folder, _receipts, _places, _rescue
                          a shared folder's files, back to the submit folder and out again at a retry
_event_logs, _stories     HTCondor's event log
_logs, _following         what jobs wrote, and waiting for more
_constraints, _policies   filters on lists, and changes to users and groups
_signing, _verification   signed workflows, and checking their results
_reservations             CPUs booked ahead, as `grid.reservations`
_usage                    reports from the ledger
_charts                   plans and graphs, drawn
_doctor                   the checks that only a client can make
cli                       the `idlegrid` command
"""

from typing import TYPE_CHECKING

from idlegrid_model import VERSION

if TYPE_CHECKING:
    from idlegrid._admin import Admin
    from idlegrid._application import Application
    from idlegrid._condor import convert_condor, explain_condor
    from idlegrid._costs import plan_costs
    from idlegrid._errors import CallFailedError, DeclinedError, FileConflictError
    from idlegrid._executor import GridExecutor
    from idlegrid._graphs import graph
    from idlegrid._grid import Grid, dry_run
    from idlegrid._job import Job
    from idlegrid._plans import Plan
    from idlegrid_model.errors import (
        ConflictError,
        ForbiddenError,
        GridError,
        InvalidError,
        NotFoundError,
        UnauthorizedError,
        UnavailableError,
    )
    from idlegrid_model.file_schema import workflow_schema

__version__ = VERSION

__all__ = [
    "Admin",
    "Application",
    "CallFailedError",
    "ConflictError",
    "DeclinedError",
    "FileConflictError",
    "ForbiddenError",
    "Grid",
    "GridError",
    "GridExecutor",
    "InvalidError",
    "Job",
    "NotFoundError",
    "Plan",
    "UnauthorizedError",
    "UnavailableError",
    "convert_condor",
    "dry_run",
    "explain_condor",
    "graph",
    "plan_costs",
    "workflow_schema",
]

_HOMES = {
    "Admin": "idlegrid._admin",
    "Application": "idlegrid._application",
    "CallFailedError": "idlegrid._errors",
    "DeclinedError": "idlegrid._errors",
    "FileConflictError": "idlegrid._errors",
    "Grid": "idlegrid._grid",
    "GridExecutor": "idlegrid._executor",
    "Job": "idlegrid._job",
    "Plan": "idlegrid._plans",
    "convert_condor": "idlegrid._condor",
    "dry_run": "idlegrid._grid",
    "explain_condor": "idlegrid._condor",
    "graph": "idlegrid._graphs",
    "plan_costs": "idlegrid._costs",
    "workflow_schema": "idlegrid_model.file_schema",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Exports load on first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'idlegrid' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_HOMES.get(name, "idlegrid_model.errors")), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
