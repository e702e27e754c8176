"""What is kept of ended attempts and of other events, and on which page of an application's history."""

from datetime import datetime

import msgspec
from msgspec import Struct

from idlegrid_model.states import EventKind
from idlegrid_model.views import Attempt

JOBS_PER_HISTORY_PAGE = 256
COMMON_PAGE = -(2**30)
"""Of the history: it has the parts that the fingerprints of a step's jobs have in common."""


class Turn(Struct, array_like=True):
    """An attempt was suspended, or continued."""

    time: datetime
    suspended: bool
    awaits_mount: bool = False


class Fingerprint(Struct, array_like=True):
    """What a job with `cache` was given."""

    key: str
    """The same for jobs that may share a result."""

    item: str
    """The same for one step and item in each submission of a workflow."""

    common: str
    """The label of the parts that it shares with its step's other jobs."""

    own: dict[str, str]
    folder: str
    """The `STEP/INDEX/` that some of its outputs are under."""

    @property
    def labels(self) -> tuple[str, str]:
        return self.key, self.item


class PastAttempt(Struct, omit_defaults=True):
    job: int
    attempt: Attempt
    accepted: bool = False
    turns: tuple[Turn, ...] = ()
    reused_from: str | None = None
    ran_because: str | None = None
    fingerprint: Fingerprint | None = None
    """Only for a result that may be reused."""

    poll: tuple[int, ...] = ()
    """If its vote ended a poll, the attempts that had voted."""

    undecided: bool = False
    is_final: bool = False
    """No answer in that poll had the quorum; and the job, having no more retries, failed of that."""


class Note(Struct, omit_defaults=True):
    """Something other than an attempt happened to an application's jobs: all, or those of a step, or some of those."""

    time: datetime
    event: EventKind
    step: str | None = None
    jobs: list[int] = []
    user: str | None = None
    message: str | None = None


decode_attempts = msgspec.json.Decoder(list[PastAttempt]).decode
decode_notes = msgspec.json.Decoder(list[Note]).decode


def history_page(job: int) -> int:
    return job // JOBS_PER_HISTORY_PAGE


def note_page(step_serial: int | None) -> int:
    return -1 if step_serial is None else -2 - history_page(step_serial)
