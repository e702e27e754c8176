"""Retries, holds and removals, as a step's `retries` and `policy`."""

from collections.abc import Collection

from msgspec.structs import replace

from idlegrid_classad import Expression, Scope, parse
from idlegrid_condor.language.quantities import plain_integer
from idlegrid_condor.language.settings import Settings
from idlegrid_condor.steps.resources import Request
from idlegrid_model.ads import JOB_ATTRIBUTES
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.limits import MAX_RETRIES
from idlegrid_model.words import listing

DEFAULT_RETRIES = 2
"""HTCondor's, for a file that says when to stop retrying but not how often to try."""

CAREER_ATTRIBUTES = (
    *("JobStatus", "QDate", "EnteredCurrentStatus"),
    *("JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"),
    *("NumJobStarts", "NumShadowStarts", "JobRunCount", "NumJobCompletions", "NumHolds"),
    *("ExitCode", "ExitStatus", "ExitSignal", "ExitBySignal"),
    *("RemoteWallClockTime", "RemoteUserCpu", "MemoryUsage", "ResidentSetSize", "DiskUsage"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode"),
    *("LastHoldReason", "LastHoldReasonCode", "LastHoldReasonSubCode"),
)
"""What the coordinator tells a policy of a job's past."""

_USAGE = ("RemoteUserCpu", "MemoryUsage", "ResidentSetSize", "DiskUsage")
_FORMULAS = tuple(key for key in JobPolicy.__struct_fields__ if key.startswith(("on_exit", "periodic")))
_READABLE = frozenset(name.lower() for name in (*CAREER_ATTRIBUTES, *JOB_ATTRIBUTES))


def policy_of(settings: Settings, own: Collection[str], memory: Request, disk: Request) -> tuple[int, JobPolicy | None]:
    """With the step's `retries`. `own` are the job's attributes."""
    readable = _READABLE | {name.lower() for name in own}
    formulas = {command: _formula(command, settings, readable) for command in _FORMULAS}
    for command, request in (("request_memory", memory), ("request_disk", disk)):
        if request.formula is not None:
            _warn_of_unreadable(command, parse(request.formula), settings, readable)
    success = settings.integer("success_exit_code", 0, 2**32 - 1)
    retries, until = settings.integer("max_retries", 0), _until(settings, readable)
    if retries is None and (until is not None or success is not None):
        retries = DEFAULT_RETRIES
    if retries is not None and (until or formulas["on_exit_remove"] or retries > MAX_RETRIES):
        spent = f"NumJobCompletions > {retries} || ExitCode =?= {success or 0}"
        retries, formulas["on_exit_remove"] = 0, _any_of(spent, until, formulas["on_exit_remove"])
    formulas["periodic_release"] = _any_of(memory.release, disk.release, formulas["periodic_release"])
    policy = JobPolicy(
        success_exit_code=success or 0,
        hold=settings.truth("hold"),
        request_memory=memory.formula,
        request_disk=disk.formula,
    )
    policy = replace(policy, **formulas)
    return retries or 0, None if policy == JobPolicy() else policy


def _formula(command: str, settings: Settings, readable: frozenset[str]) -> str | None:
    if (expression := settings.expression(command)) is None:
        return None
    _warn_of_unreadable(command, expression, settings, readable)
    named = {each.name for each in expression.references()}
    stale = [name for name in _USAGE if name.lower() in named]
    if stale and command in ("periodic_hold", "periodic_remove"):
        settings.warn(command, f"only runs that have ended count in {listing(stale)}; workers enforce a job's requests")
    return str(expression)


def _warn_of_unreadable(command: str, expression: Expression, settings: Settings, readable: frozenset[str]) -> None:
    references = expression.references()
    if unknown := sorted({each.name for each in references if each.name not in readable or each.scope is Scope.TARGET}):
        settings.warn(command, f"a job has no {listing(unknown, 'or')} here, so that is undefined")


def _until(settings: Settings, readable: frozenset[str]) -> str | None:
    code = plain_integer(settings.get("retry_until", ""))
    return _formula("retry_until", settings, readable) if code is None else f"ExitCode =?= {code}"


def _any_of(first: str | None, *others: str | None) -> str | None:
    """What is undefined counts as false, lest it make the whole undefined."""
    given = [text for text in (first, *others) if text is not None]
    if len(given) < 2:
        return next(iter(given), None)
    return " || ".join([f"({given[0]})", *(f"(({text}) ?: false)" for text in given[1:])])
