"""A predicted schedule, as the REST API gives it. Its times are seconds from now."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.service_levels import ServiceLevel


class PlannedJob(Struct, kw_only=True, omit_defaults=True):
    name: str
    step: str
    worker: str
    slot: Annotated[int, Meta(description="Which of the worker's CPUs, counted from 0")]
    start: float
    end: float
    jobs: Annotated[int, Meta(description="Above 1 for a run of a large sweep's jobs, of which this is the first")] = 1


class Plan(Struct, kw_only=True):
    makespan: float
    schedule: Annotated[list[PlannedJob], Meta(description="In the order of starting")]
    critical_path: Annotated[list[str], Meta(description="The names of the jobs that decide the finishing time")]
    assumptions: Annotated[list[str], Meta(description="About loops, branches and jobs that were never timed")] = []
    cost: Annotated[float, Meta(description="Of what is planned, at today's prices")] = 0.0
    service_level: Annotated[ServiceLevel, Meta(description="With a deadline or a budget")] | None = None


class CauseKind(StrEnum):
    """Why an application was planned again."""

    ASSUMPTION = "assumption"
    WORKERS = "workers"
    PREDICTION = "prediction"
    SETBACK = "setback"
    ACTION = "action"
    HORIZON = "horizon"
    RESTART = "restart"
    SERVICE_LEVEL = "service-level"


class Cause(Struct):
    kind: CauseKind
    message: Annotated[str, Meta(description="About the first of this kind")]
    count: Annotated[int, Meta(description="How many of this kind there were since the last plan")] = 1


class Causes(dict[CauseKind, Cause]):
    """A storm of one kind is one cause."""

    def add(self, cause: Cause) -> None:
        first = self.get(cause.kind)
        self[cause.kind] = cause if first is None else Cause(cause.kind, first.message, first.count + cause.count)


class Milestone(StrEnum):
    """What happens to an application as a whole."""

    SUBMITTED = "submitted"
    PLANNED = "planned"
    REPLANNED = "replanned"
    AMENDED = "amended"
    GROUPS_CHOSEN = "groups-chosen"
    DEADLINE_AT_RISK = "deadline-at-risk"
    DEADLINE_VIOLATED = "deadline-violated"
    DEADLINE_REACHABLE = "deadline-reachable"
    BUDGET_AT_RISK = "budget-at-risk"
    BUDGET_VIOLATED = "budget-violated"
    BUDGET_REACHABLE = "budget-reachable"
    RESERVED = "reserved"
    NOT_RESERVED = "not-reserved"
    HELD = "held"
    RELEASED = "released"
    RETRIED = "retried"
    DELETED = "deleted"
    CANCELLED = "cancelled"
    FAILED = "failed"
    SUCCEEDED = "succeeded"


class ApplicationEvent(Struct, kw_only=True):
    time: datetime
    event: Milestone
    user: Annotated[str, Meta(description="Who asked for it")] | None = None
    message: str | None = None
    plan: Annotated[int, Meta(description="For a plan, its number, counted from 1")] | None = None
    causes: list[Cause] = []
    assumptions: list[str] = []
    seconds_left: Annotated[float, Meta(description="By that plan")] | None = None
