"""The Python client of idlegrid. What `__all__` names is public; every other module may change.

Grid, Application, Job          the way in, and what it gives back
Admin                           the operator's calls, as `grid.admin`
GridExecutor                    Python functions on the grid, as `grid.executor()`
dry_run                         checks a workflow without a grid
graph, workflow_schema          a workflow's steps drawn, and the JSON Schema of its file
explain_condor, convert_condor  how a submit or DAG file is read, and the workflow file that does the same
Plan, plan_costs                a predicted schedule, and one for a table of costs

_grid, _application, _job       those classes
_submission                     from keywords or a workflow file to what the grid is sent
_network                        which grid, and requests to it
_files                          files to and from the warehouses, and into a folder
_watching                       waiting for jobs, and what they wrote
_display, _charts               text and pictures for people
_admin, _executor, _htcondor, _security, _mounts, _environments, _snakemake
                                one feature each
cli                             the `idlegrid` command
"""

from typing import TYPE_CHECKING

from idlegrid_model import VERSION

if TYPE_CHECKING:
    from idlegrid._admin import Admin
    from idlegrid._application import Application
    from idlegrid._costs import plan_costs
    from idlegrid._errors import CallFailedError, DeclinedError, FileConflictError
    from idlegrid._executor import GridExecutor
    from idlegrid._graphs import graph
    from idlegrid._grid import Grid
    from idlegrid._htcondor.explaining import convert_condor, explain_condor
    from idlegrid._job import Job
    from idlegrid._plans import Plan
    from idlegrid._submission import dry_run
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
    "convert_condor": "idlegrid._htcondor.explaining",
    "dry_run": "idlegrid._submission",
    "explain_condor": "idlegrid._htcondor.explaining",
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
