"""What each command prints with --json. test_printed.py holds the commands to this table."""

from datetime import datetime
from types import SimpleNamespace
from typing import Any, NotRequired, TypedDict

from msgspec.structs import fields

from idlegrid import Plan
from idlegrid._grid.sharing import SharedWithMe
from idlegrid._security.verification import Verification
from idlegrid.cli._using.top.snapshots import Snapshot
from idlegrid_condor.explanations import ExplainedJob
from idlegrid_model.operations import Diagnosis
from idlegrid_worker.cli.reports import _FOR_OUR_OWN_USE
from idlegrid_worker.owner.status import Setup, Status
from tests.compatibility.surface.rest import record_types

_rest = SimpleNamespace(**{each.__name__: each for each in record_types()})


def _object(**keys):
    return TypedDict("Object", keys)


_OwnersView = _object(
    **{each.name: NotRequired[each.type] for each in fields(Setup) if each.name not in _FOR_OUR_OWN_USE},
    **{each.name: each.type for each in fields(Status) if each.name not in _FOR_OUR_OWN_USE},
)
_Backup = _object(folder=str, started=datetime, version=str, files=int, bytes=int)
_Explained = _object(
    count=NotRequired[int],
    jobs=NotRequired[list[ExplainedJob]],
    nodes=NotRequired[list[str]],
    edges=NotRequired[list[tuple[str, str]]],
    categories=NotRequired[dict[str, int]],
    details=NotRequired[list[dict[str, Any]]],
    warnings=list[str],
)
_InstallingStep = _object(action=str, **dict.fromkeys(("source", "path", "mode", "command", "text"), NotRequired[Any]))

_COMMANDS = {
    "submit": _rest.Submitted,
    "run, attach, status, wait, amend": _rest.ApplicationStatus,
    "run --dry-run, submit --dry-run": _rest.Workflow,
    "status with no APP": list[_rest.ApplicationStatus],
    "plan": Plan,
    "graph": _object(format=str, text=str),
    "jobs": list[_rest.JobStatus],
    "why": _rest.Explanation,
    "events": list[_rest.ApplicationEvent],
    "events of a job": list[_rest.JobEvent],
    "failures": _rest.Failures,
    "timeline": _rest.Timeline,
    "fetch, restart": list[str],
    "verify": Verification,
    "cancel, hold, release, retry": _rest.ActionResult,
    "delete": list[_rest.Deletion],
    "share, unshare": _rest.Shared,
    "shared": SharedWithMe,
    "reservation request, reservation confirm, reservation cancel, reservation show": _rest.Reservation,
    "reservation request that is declined": _rest.Declined,
    "reservation list": list[_rest.Reservation],
    "module add": _rest.Module,
    "module list, module remove": list[_rest.Module],
    "hosted add": _rest.Hosted,
    "hosted list, hosted remove": list[_rest.Hosted],
    "hosted show": _rest.HostedWorkflow,
    "schema, condor convert, servers rabbitmq": dict[str, Any],
    "condor convert --to": _object(file=str),
    "condor explain": _Explained,
    "classad eval": _object(type=str, value=NotRequired[Any], message=NotRequired[str]),
    "login, info, up": _rest.GridInfo,
    "console": _rest.ConsoleLink,
    "tls-authority": _object(certificate=str),
    "quota": _rest.QuotaStatus,
    "usage": _rest.UsageReport,
    "prices": _rest.PriceList,
    "top": Snapshot,
    "activity": _rest.Activity,
    "workers, workers show, workers drain, workers resume, workers promote, workers demote": list[_rest.WorkerStatus],
    "signers": _rest.Authorities,
    "token create": _rest.IssuedToken,
    "token list, user remove": list[_rest.TokenInfo],
    "token revoke": _rest.TokenInfo,
    "doctor": Diagnosis,
    "queues list": list[_rest.QueueStatus],
    "queues peek": list[_rest.ParkedMessage],
    "queues replay, queues purge": _rest.Cleared,
    "warehouses, warehouses repair, warehouses forget": list[_rest.WarehouseStatus],
    "user add": _rest.AddedUser,
    "user list, flock guests": list[_rest.UserStatus],
    "user set, flock allow, flock deny": _rest.UserStatus,
    "user defaults": _rest.Quota,
    "machine list": list[_rest.Machine],
    "machine revoke": _rest.Machine,
    "volunteers link": _rest.IssuedVolunteerLink,
    "volunteers list": list[_rest.VolunteerLink],
    "volunteers revoke": _rest.VolunteerLink,
    "group list, group remove": list[_rest.GroupStatus],
    "group set": _rest.GroupStatus,
    "flock add": _rest.FlockStatus,
    "flock list": list[_rest.FlockStatus],
    "flock remove": _rest.Flock,
    "audit": list[_rest.AuditEntry],
    "retention": _rest.Retention,
    "migrate": _rest.Migrations,
    "ps": list[_object(name=str, service=str, pid=int, restarts=int, url=str | None, log=str)],
    "scale": dict[str, int],
    "backup, restore": _Backup,
    "servers certificates": _object(authority=str, rabbitmq=str, mongodb=str),
    "servers mongodb": list[dict[str, Any]],
    "worker status, worker pause, worker resume": list[_OwnersView],
    "worker status --dir, worker pause --dir, worker resume --dir": _OwnersView,
    "worker install, worker uninstall": _object(folder=str, steps=list[_InstallingStep]),
}
PRINTS = {command: type for commands, type in _COMMANDS.items() for command in commands.split(", ")}


def facts(records):
    for command, type in PRINTS.items():
        yield from records.describe(f"{command} --json", "gives", type)
