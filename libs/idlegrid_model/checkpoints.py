"""State that follows a job to its next attempt."""

from typing import Literal

from msgspec import Struct

from idlegrid_model.files import File, StreamName

AUTO = "auto"
"""In the place of a path: the job's processes and its whole folder are saved, through CRIU."""

TRANSCRIPTS: dict[StreamName, str] = {"stdout": ".idlegrid-stdout", "stderr": ".idlegrid-stderr"}
"""A stream that goes to the shared folder is saved under this name. A job that has resumed with one reports an output
of this name, with all that it has printed since its first start; that goes to the folder in place of the stream."""

Occasion = Literal["interval", "eviction", "exit"]

LEAST_EVERY = 0.1
DEFAULT_EVERY = 600.0
DEFAULT_EXIT_CODE = 85


class Saving(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a step's jobs save, and when."""

    paths: tuple[str, ...] = ()
    """Files or folders, with placeholders. With none, it is the process image."""

    every: float = DEFAULT_EVERY
    exit_code: int = DEFAULT_EXIT_CODE
    occasions: tuple[Occasion, ...] = ("interval", "eviction", "exit")
    """Those on which files are saved. A timeout counts as an eviction."""


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """A whole one, with all of its files in a warehouse. Of two, the later has the higher attempt and then number."""

    attempt: int
    number: int
    files: list[File]
    platform: str | None = None
    """Of a process image: the CheckpointPlatform of the worker that took it."""

    @property
    def order(self) -> tuple[int, int]:
        return self.attempt, self.number
