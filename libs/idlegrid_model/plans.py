"""A predicted schedule, as the REST API gives it. Its times are seconds from now."""

from typing import Annotated

from msgspec import Meta, Struct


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
