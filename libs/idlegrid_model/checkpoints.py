"""State that follows a job to its next attempt."""

from msgspec import Struct

from idlegrid_model.files import File

AUTO = "auto"
"""In the place of a path: the job's processes and its whole folder are saved, through CRIU."""

LEAST_EVERY = 0.1
DEFAULT_EVERY = 600.0
DEFAULT_EXIT_CODE = 85


class Saving(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a step's jobs save, and when."""

    paths: tuple[str, ...] = ()
    """Files or folders, with placeholders. With none, it is the process image."""

    every: float = DEFAULT_EVERY
    exit_code: int = DEFAULT_EXIT_CODE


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
