"""What a worker tells of its jobs."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File, listing_bytes
from idlegrid_model.ids import AssignmentId, job_id
from idlegrid_model.protocol.frames import Count, Frame, Partition, Seconds
from idlegrid_model.views import Result


class Standing(Struct, frozen=True, omit_defaults=True):
    """An absolute snapshot of a running attempt, sent when it is suspended, continued, saved or gauged."""

    version: Count
    suspended: bool = False
    seconds: Seconds = 0.0
    cpu_seconds: Seconds = 0.0
    checkpoint: Checkpoint | None = None
    """The latest that this attempt has saved."""

    awaits_mount: bool = False
    """It is suspended because nobody serves a folder that it has mounted."""


class Started(Struct, array_like=True):
    job: Count
    attempt: Count
    ago: Seconds
    standing: Standing | None = None


class Ended(Result, kw_only=True, omit_defaults=True):
    """Sent only once its outputs and long streams are in a warehouse."""

    job: Count
    attempt: Count
    ago: Seconds
    """How long before this frame was sent the process ended."""

    checkpoint: Checkpoint | None = None
    """The latest that this attempt has saved, unless it succeeded."""

    rewritten: list[File] = []
    """For a job with the whole shared folder: the files that it has changed, as it was given them."""

    machine: Annotated[str, Meta(max_length=200)] | None = None
    """From a bridge: the worker that ran it, however far beyond."""

    def approximate_bytes(self) -> int:
        saved = listing_bytes(self.checkpoint.files) if self.checkpoint else 0
        return super().approximate_bytes() + saved + listing_bytes(self.rewritten)


class Progress(Struct, kw_only=True, omit_defaults=True):
    """News of one assignment's jobs."""

    assignment: AssignmentId
    application: Count
    started: list[Started] = []
    ended: list[Ended] = []
    returned: list[Count] = []
    """Jobs that never started here, and will not."""

    def jobs(self) -> list[int]:
        started, ended = [each.job for each in self.started], [each.job for each in self.ended]
        return list(dict.fromkeys(started + ended + self.returned))


class Report(Frame, kw_only=True):
    """News for one partition. The worker sends it again, in a new report, until one is acknowledged."""

    number: Count
    partition: Partition
    progress: list[Progress]
    fetch_rate: Annotated[float, Meta(gt=0, le=1e15)] | None = None
    """The bytes that it has fetched of late, over the seconds that this took."""

    def job_ids(self) -> list[str]:
        return [job_id(progress.application, job) for progress in self.progress for job in progress.jobs()]


class Acknowledgement(Frame, kw_only=True):
    """The report of this number is in the database."""

    report: int
