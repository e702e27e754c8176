"""The Python client of idlegrid. What `__all__` names is public; every other module may change.

Grid, Application, Job          the way in, and what it gives back
Admin                           the operator's calls, as `grid.admin`
GridExecutor                    Python functions on the grid, as `grid.executor()`
dry_run                         checks a workflow without a grid
graph, workflow_schema          a workflow's steps drawn, and the JSON Schema of its file
explain_condor, convert_condor  how a submit or DAG file is read, and the workflow file that does the same
Plan, plan_costs                a predicted schedule, and one for a table of costs
The rest are errors, and for annotations, the types of what calls return.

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
    from idlegrid._admin.flocks import Flocks
    from idlegrid._application import Application
    from idlegrid._costs import plan_costs
    from idlegrid._errors import CallFailedError, DeclinedError, FileConflictError
    from idlegrid._executor import GridExecutor
    from idlegrid._graphs import graph
    from idlegrid._grid import Grid
    from idlegrid._grid.reservations import Reservations
    from idlegrid._grid.sharing import SharedWithMe
    from idlegrid._grid.usage import Usage
    from idlegrid._htcondor.explaining import convert_condor, explain_condor
    from idlegrid._job import Job
    from idlegrid._plans import Plan
    from idlegrid._security.verification import Verification
    from idlegrid._submission import dry_run
    from idlegrid_model.audit import AuditEntry
    from idlegrid_model.errors import (
        ConflictError,
        ForbiddenError,
        GridError,
        InvalidError,
        NotFoundError,
        UnauthorizedError,
        UnavailableError,
    )
    from idlegrid_model.explanations import Explanation
    from idlegrid_model.figures import ActiveApplications, Activity, Failures, FleetSummary, Timeline
    from idlegrid_model.file_schema import workflow_schema
    from idlegrid_model.flocks import Flock, FlockStatus
    from idlegrid_model.hosted import Hosted, HostedWorkflow
    from idlegrid_model.identities import Machine
    from idlegrid_model.modules import Module
    from idlegrid_model.operations import Cleared, Diagnosis, KeptStore, Migrations, ParkedMessage, QueueStatus
    from idlegrid_model.plans import ApplicationEvent
    from idlegrid_model.policies import GroupStatus, UserStatus
    from idlegrid_model.prices import PriceList
    from idlegrid_model.quotas import Quota, QuotaStatus
    from idlegrid_model.reservations import Reservation
    from idlegrid_model.service_levels import ServiceLevel
    from idlegrid_model.shares import Shared
    from idlegrid_model.signatures import Authorities
    from idlegrid_model.states import ApplicationState, JobState, Reason
    from idlegrid_model.storage import WarehouseStatus
    from idlegrid_model.tokens import AddedUser, ConsoleLink, IssuedToken, TokenInfo
    from idlegrid_model.views import (
        ApplicationStatus,
        Attempt,
        CheckpointStatus,
        GridInfo,
        JobEvent,
        Retention,
        StepStatus,
        Votes,
        WorkerStatus,
    )
    from idlegrid_model.volunteers import IssuedVolunteerLink, VolunteerLink

__version__ = VERSION

__all__ = [
    "ActiveApplications",
    "Activity",
    "AddedUser",
    "Admin",
    "Application",
    "ApplicationEvent",
    "ApplicationState",
    "ApplicationStatus",
    "Attempt",
    "AuditEntry",
    "Authorities",
    "CallFailedError",
    "CheckpointStatus",
    "Cleared",
    "ConflictError",
    "ConsoleLink",
    "DeclinedError",
    "Diagnosis",
    "Explanation",
    "Failures",
    "FileConflictError",
    "FleetSummary",
    "Flock",
    "FlockStatus",
    "Flocks",
    "ForbiddenError",
    "Grid",
    "GridError",
    "GridExecutor",
    "GridInfo",
    "GroupStatus",
    "Hosted",
    "HostedWorkflow",
    "InvalidError",
    "IssuedToken",
    "IssuedVolunteerLink",
    "Job",
    "JobEvent",
    "JobState",
    "KeptStore",
    "Machine",
    "Migrations",
    "Module",
    "NotFoundError",
    "ParkedMessage",
    "Plan",
    "PriceList",
    "QueueStatus",
    "Quota",
    "QuotaStatus",
    "Reason",
    "Reservation",
    "Reservations",
    "Retention",
    "ServiceLevel",
    "Shared",
    "SharedWithMe",
    "StepStatus",
    "Timeline",
    "TokenInfo",
    "UnauthorizedError",
    "UnavailableError",
    "Usage",
    "UserStatus",
    "Verification",
    "VolunteerLink",
    "Votes",
    "WarehouseStatus",
    "WorkerStatus",
    "convert_condor",
    "dry_run",
    "explain_condor",
    "graph",
    "plan_costs",
    "workflow_schema",
]

_HOMES = {
    "idlegrid._admin": ("Admin",),
    "idlegrid._admin.flocks": ("Flocks",),
    "idlegrid._application": ("Application",),
    "idlegrid._costs": ("plan_costs",),
    "idlegrid._errors": ("CallFailedError", "DeclinedError", "FileConflictError"),
    "idlegrid._executor": ("GridExecutor",),
    "idlegrid._graphs": ("graph",),
    "idlegrid._grid": ("Grid",),
    "idlegrid._grid.reservations": ("Reservations",),
    "idlegrid._grid.sharing": ("SharedWithMe",),
    "idlegrid._grid.usage": ("Usage",),
    "idlegrid._htcondor.explaining": ("convert_condor", "explain_condor"),
    "idlegrid._job": ("Job",),
    "idlegrid._plans": ("Plan",),
    "idlegrid._security.verification": ("Verification",),
    "idlegrid._submission": ("dry_run",),
    "idlegrid_model.audit": ("AuditEntry",),
    "idlegrid_model.errors": (
        "ConflictError",
        "ForbiddenError",
        "GridError",
        "InvalidError",
        "NotFoundError",
        "UnauthorizedError",
        "UnavailableError",
    ),
    "idlegrid_model.explanations": ("Explanation",),
    "idlegrid_model.figures": ("ActiveApplications", "Activity", "Failures", "FleetSummary", "Timeline"),
    "idlegrid_model.file_schema": ("workflow_schema",),
    "idlegrid_model.flocks": ("Flock", "FlockStatus"),
    "idlegrid_model.hosted": ("Hosted", "HostedWorkflow"),
    "idlegrid_model.identities": ("Machine",),
    "idlegrid_model.modules": ("Module",),
    "idlegrid_model.operations": ("Cleared", "Diagnosis", "KeptStore", "Migrations", "ParkedMessage", "QueueStatus"),
    "idlegrid_model.plans": ("ApplicationEvent",),
    "idlegrid_model.policies": ("GroupStatus", "UserStatus"),
    "idlegrid_model.prices": ("PriceList",),
    "idlegrid_model.quotas": ("Quota", "QuotaStatus"),
    "idlegrid_model.reservations": ("Reservation",),
    "idlegrid_model.service_levels": ("ServiceLevel",),
    "idlegrid_model.shares": ("Shared",),
    "idlegrid_model.signatures": ("Authorities",),
    "idlegrid_model.states": ("ApplicationState", "JobState", "Reason"),
    "idlegrid_model.storage": ("WarehouseStatus",),
    "idlegrid_model.tokens": ("AddedUser", "ConsoleLink", "IssuedToken", "TokenInfo"),
    "idlegrid_model.views": (
        "ApplicationStatus",
        "Attempt",
        "CheckpointStatus",
        "GridInfo",
        "JobEvent",
        "Retention",
        "StepStatus",
        "Votes",
        "WorkerStatus",
    ),
    "idlegrid_model.volunteers": ("IssuedVolunteerLink", "VolunteerLink"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Exports load on first use, so that the command line starts quickly."""
        if (home := next((module for module, names in _HOMES.items() if name in names), None)) is None:
            raise AttributeError(f"module 'idlegrid' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(home), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
