"""How a submit file was read, job by job."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from idlegrid_condor.language import marks
from idlegrid_condor.language.settings import Settings
from idlegrid_condor.steps.jobs import Job, base_name
from idlegrid_condor.steps.traits import Traits
from idlegrid_model.gangs import Ending
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.limits import KIB, MIB


class ExplainedJob(Struct, kw_only=True, omit_defaults=True):
    """Paths are as they were typed, so relative to `initialdir`."""

    process: int
    executable: str
    """Its base name."""

    arguments: list[str]
    environment: dict[str, str]
    stdin: str | None
    stdout: str | None
    stderr: str | None
    log: str | None
    inputs: list[str]
    outputs: list[str] | None
    """None for all new or changed files."""

    cpus: int
    memory_mb: int | None
    disk_kb: int | None
    gpus: int
    initialdir: str
    command: list[str]
    """What the worker runs."""

    machine_count: int | None = None
    """In the parallel universe. The resources are then for each node, and texts may have `$(Node)`."""

    mpi_ends: Ending | None = None
    remaps: dict[str, str] = {}
    image: str | None = None
    requirements: str | None = None
    rank: str | None = None
    attributes: dict[str, str] = {}
    priority: int = 0
    timeout: float | None = None
    retries: int = 0
    policy: JobPolicy | None = None
    checkpoint: list[str] = []


class Explanation(NamedTuple):
    jobs: Iterator[ExplainedJob]
    count: int  # type: ignore[assignment]
    warnings: list[str]


def explained(process: int, job: Job, traits: Traits, settings: Settings) -> ExplainedJob:
    step = traits.step
    shown = ExplainedJob(
        process=process,
        executable=base_name(job.executable, settings),
        arguments=job.arguments,
        environment=step.env | job.environment,
        stdin=job.stdin,
        stdout=job.stdout,
        stderr=job.stderr,
        log=job.log,
        inputs=[*job.inputs, *traits.image_files],
        outputs=job.outputs,
        cpus=step.cpus,
        memory_mb=step.memory_bytes // MIB or None,
        disk_kb=step.disk_bytes // KIB or None,
        gpus=step.gpus,
        initialdir=posixpath.normpath(job.initialdir),
        command=job.run,
        machine_count=step.mpi,
        mpi_ends=step.mpi_ends if step.mpi else None,
        remaps=job.remaps,
        image=step.image,
        requirements=step.requirements,
        rank=step.rank,
        attributes=step.attr,
        priority=step.priority,
        timeout=step.timeout_seconds,
        retries=step.retries,
        policy=step.policy,
        checkpoint=job.checkpoint,
    )
    if not step.mpi:
        return shown
    return msgspec.json.decode(marks.shown(msgspec.json.encode(shown).decode()), type=ExplainedJob)
