"""What a step found when its turn came, and what it has left for others."""

from typing import Any

from msgspec import Struct

from idlegrid_model.files import File
from idlegrid_model.states import ApplicationState, Reason


class Fault(Struct):
    reason: Reason
    message: str


class Opening(Struct, omit_defaults=True):
    """What a step found when its turn came."""

    first_job: int | None = None
    """Set if its jobs were known only then."""

    fault: Fault | None = None
    """Why none of its jobs can run, or why its loop cannot go on."""

    outcome: ApplicationState | None = None
    """For a step that always runs, how the others ended."""

    is_satisfied: bool = False
    """Its loop has ended well."""


class Findings(Struct, omit_defaults=True):
    """What a step's jobs have left for other steps."""

    succeeded: int
    """How many had succeeded. A retry may add to them, and this is then out of date."""

    outputs: list[File] = []
    """By path."""

    results: list[dict[str, Any]] | None = []
    """In job order, if a condition may read them. None if they are too large."""
