"""What the owner's policy says at one moment."""

from enum import Enum, auto
from typing import NamedTuple

from idlegrid_model.protocol import Withheld
from idlegrid_worker.jobs import Interruption


class Jobs(Enum):
    """What becomes of those that have started."""

    RUN = auto()
    SUSPEND = auto()


class Stance(NamedTuple):
    withheld: Withheld | None = None
    """While this is set, the worker takes no jobs."""

    jobs: Jobs = Jobs.RUN
    eviction: Interruption | None = None
    """If this is set, every job must leave."""
