"""What the scheduler needs to know of a job."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from idlegrid_model.checkpoints import AUTO
from idlegrid_model.files import File
from idlegrid_model.images import needs_apptainer
from idlegrid_model.limits import MIB
from idlegrid_model.modules import Module
from idlegrid_model.platforms import PROCESSORS
from idlegrid_model.spec import Step
from idlegrid_model.wasm import platforms_for

SPARE_PRIORITY = -1_000_001
"""Of a job's second attempt: below any that a user can give."""

_SIGNIFICANT_BITS = 5
ABOUT_PLATFORMS = re.compile("opsys|platform|arch", re.IGNORECASE)


class Resources(NamedTuple):
    cpus: int = 0
    memory: int = 0
    gpus: int = 0
    disk: int = 0


class Guest(Struct, frozen=True, omit_defaults=True):
    """Whose jobs they are in the grid that they were submitted to."""

    owner: str
    groups: tuple[str, ...] = ()
    flocked: bool = False
    """They have come through a flock's bridge, and not only down from a parent, so these are not the host's names."""

    hops: int = 1
    sponsor: str | None = None
    """If they flocked to a grid above this one: the user whose token let them in there. `groups` are that user's."""


class Shape(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Jobs of one shape are interchangeable to the scheduler."""

    owner: str
    priority: int = 0
    cpus: int = 1
    memory: int = 0
    gpus: int = 0
    disk: int = 0
    ranks: int = 0
    """Of an MPI job. Each needs the resources above, and all start together."""

    input_bytes: int = 0
    """Of the job that has most, rounded up so that steps of much the same size share a shape."""

    timeout: float | None = None
    platforms: tuple[str, ...] | None = None
    needs_bash: bool = False
    needs_container: bool = False
    needs_apptainer: bool = False
    needs_network: bool = False
    needs_fuse: bool = False
    prefers_criu: bool = False
    checkpoint_platform: str | None = None
    """Of the process images that they have, while they wait for a worker that can restore those."""

    requirements: str | None = None
    rank: str | None = None
    attr: tuple[tuple[str, str], ...] = ()
    shunned: tuple[str, ...] = ()
    """The workers that are suspected of failing such jobs, or that have an attempt of them already."""

    quorum: int = 1
    voters: tuple[str, ...] = ()
    """With a quorum, the workers that each of the jobs has had already."""

    reservation: str | None = None
    """The one that they name. They do not start before it does."""

    application: int | None = None
    """Only for one with a service level, whose jobs are placed and reserved for apart from others."""

    groups: tuple[str | None, ...] | None = None
    """The groups of workers that its service level has chosen, with None for those in no group."""

    volunteers: bool = False
    flocks: bool = True
    """They may go to another grid."""

    bridgeable: bool = True
    """False if they can run only on this grid's own workers, not even below a promoted one."""

    guest: Guest | None = None
    """If a bridge has brought them. `owner` is then the user whose token it has."""

    @property
    def spare(self) -> bool:
        """It is of further attempts of jobs that are running, which can be done without."""
        return self.priority == SPARE_PRIORITY

    @property
    def has_flocked(self) -> bool:
        """They are another grid's, and rank behind this one's own."""
        return self.guest is not None and self.guest.flocked

    @property
    def is_particular(self) -> bool:
        """Which of its jobs a worker gets does not depend on their files or on a plan."""
        return self.checkpoint_platform is not None or self.quorum > 1

    @property
    def resources(self) -> Resources:
        return Resources(self.cpus, self.memory, self.gpus, self.disk)

    @property
    def characters(self) -> int:
        """In its expressions."""
        return len(self.requirements or "") + len(self.rank or "") + sum(len(name + text) for name, text in self.attr)


def shape_of(
    owner: str,
    step: Step,
    platform: str | None,
    module: Module | None,
    inherited: Sequence[File] = (),
    matched: Sequence[File] = (),
) -> Shape:
    """`platform` is the submitter's. Of earlier outputs, all jobs get `inherited`, and each one of `matched`."""
    return Shape(
        owner=owner,
        priority=step.priority,
        cpus=step.cpus,
        memory=step.memory_bytes,
        gpus=step.gpus,
        disk=step.disk_bytes,
        ranks=step.mpi or 0,
        input_bytes=_rounded(_input_bytes(step, inherited, matched)),
        timeout=step.timeout_seconds,
        platforms=platforms_for(step, module) if module else _platforms(step, platform),
        needs_bash=step.shell is not None and step.image is None,
        needs_container=step.image is not None,
        needs_apptainer=step.image is not None and needs_apptainer(step.image),
        needs_network=step.network,
        needs_fuse=bool(step.mount),
        prefers_criu=AUTO in step.checkpoint_paths,
        requirements=step.requirements,
        rank=step.rank,
        attr=tuple(sorted(step.attr.items())),
        quorum=step.quorum_size,
        reservation=step.reservation,
        volunteers=step.volunteers,
        flocks=step.flock,
        bridgeable=not step.mount,
    )


def _platforms(step: Step, platform: str | None) -> tuple[str, ...] | None:
    """The submitter's, as far as an image or the requirements do not choose for themselves."""
    if step.image is not None:
        return None
    if platform is None or step.requirements is None or not ABOUT_PLATFORMS.search(step.requirements):
        return None if platform is None else (platform,)
    # Imported late: a client that only waits for jobs has no use for the language.
    from idlegrid_classad import parse

    named = {reference.name for reference in parse(step.requirements).references()}
    if any(name.startswith(("opsys", "platform")) for name in named):
        return None
    system = platform.partition("-")[0]
    return tuple(f"{system}-{processor}" for processor in PROCESSORS) if "arch" in named else (platform,)


def _input_bytes(step: Step, inherited: Sequence[File], matched: Sequence[File]) -> int:
    shared = sum(file.size for files in (step.inputs, step.unpack, inherited) for file in files)
    swept = step.each_file if isinstance(step.each_file, list) else matched
    chosen = sum(
        max((sum(file.size for file in files) for files in choices.values()), default=0)
        for choices in step.job_inputs.values()
    )
    return shared + chosen + max((file.size for file in swept), default=0)


def _rounded(size: int) -> int:
    if size < MIB:
        return 0
    unit = 1 << (size.bit_length() - _SIGNIFICANT_BITS)
    return -(-size // unit) * unit
