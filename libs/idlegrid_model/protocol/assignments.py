"""Jobs for a worker, and orders about those that it holds."""

from collections.abc import Iterator

from msgspec import Struct

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File
from idlegrid_model.gangs import Gang
from idlegrid_model.ids import AssignmentId, job_id
from idlegrid_model.modules import Build
from idlegrid_model.protocol.frames import Frame, Seconds
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.template import Template


class Task(Struct, omit_defaults=True):
    """What sets one job of an assignment apart."""

    job: int
    attempt: int
    index: int
    params: dict[str, str] = {}
    inputs: list[File] = []
    stdin: str | None = None
    """A path in the job's folder."""

    missing: list[str] = []
    """Inputs with placeholders that nothing was submitted for. Unless they are in the job's folder, it fails."""

    checkpoint: Checkpoint | None = None
    absent: list[str] = []
    """What it needs of the shared folder, and is not there. It fails without being started."""

    origin: tuple[int, int] | None = None
    """A guest's job and attempt in the grid that it was submitted to."""


class Origin(Struct, frozen=True):
    """Whose guests are in the grid that they were submitted to."""

    owner: str
    application: int
    way: tuple[tuple[str, str], ...]
    """Each grid that they have left, and their owner there. A host vouches only for the last, to its token's user."""


class Seal(Struct):
    """The submitter's signature."""

    document: File
    signature: bytes
    certificates: str
    step: list[str]
    """The keys that lead to the step, through its sub-workflows."""


class Assignment(Frame, kw_only=True):
    """Jobs of one step. A worker ignores one whose sequence is not above the highest seen from its partition."""

    id: AssignmentId
    application: int
    owner: str
    template: Template
    tasks: list[Task]
    inputs: list[File] = []
    unpack: list[File] = []
    module: Build | None = None
    expected_seconds: float | None = None
    """How long each job has taken so far, if that is known."""

    key: bytes | None = None
    """For the template's `key_id`. The gateway adds it, so that it is never in the broker."""

    gang: Gang | None = None
    """For an MPI job, which is then its only task."""

    reservation: str | None = None
    """The one in whose room its jobs run."""

    guest: Guest | None = None
    """Of its jobs' shape. The worker repeats it in their loads."""

    shape: Shape | None = None
    """Only for a bridge: that of these jobs, as Overflow has it."""

    origin: Origin | None = None
    seal: Seal | None = None
    passes: bytes = b""
    """The gateway adds them: see `passes`."""

    @property
    def tenant(self) -> str:
        """The same only for jobs of one user of one grid."""
        return self.owner if self.origin is None else repr((self.owner, self.origin.way))

    def files(self) -> Iterator[File]:
        yield from (*self.inputs, *self.unpack)
        yield from (self.module.file,) if self.module else ()
        yield from (self.seal.document,) if self.seal else ()
        for task in self.tasks:
            yield from task.inputs
            yield from task.checkpoint.files if task.checkpoint else ()

    def job_ids(self) -> list[str]:
        return [job_id(self.application, task.job) for task in self.tasks]


class Stop(Frame, kw_only=True):
    """End these jobs as `cancelled`, or return them if they have not started. Those that have ended are unaffected."""

    assignment: AssignmentId
    jobs: list[int]


class Gauge(Frame, kw_only=True):
    """Tell the standing of each of these jobs that has not ended."""

    assignment: AssignmentId
    jobs: list[int]


class Vacate(Frame, kw_only=True):
    """Evict these loads, since their room is reserved, and return the jobs that have not started."""

    loads: list[int]
    within: Seconds
    """They are to be gone by then, and may use the time to save themselves."""

    reservation: str
    """Empty if they are guests that make way for the grid's own jobs, or are stranded."""
