"""What a partition keeps of one application's service level."""

import math
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_model.booking import Wish
from idlegrid_model.goals import Choice, Room, level_of
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.reservations import Reservation
from idlegrid_model.service_levels import Prospect, ServiceLevel
from idlegrid_model.shapes import Shape
from idlegrid_model.spec import Workflow

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.step_run import StepRun


class StoredLevel(Struct, omit_defaults=True):
    """The rest is stored with the application's status."""

    choice: Choice | None = None
    chosen: datetime | None = None
    typical_mips: float | None = None
    """What its estimates are for. The predictor's own figure drifts towards the workers that it is given."""

    drags: list[tuple[str | None, float]] = []
    told: dict[str, Prospect] = {}
    """Of the deadline and the budget, what the latest event said."""

    events: int = 0
    wishes: list[Wish] = []
    granted: dict[str, Reservation] = {}
    """By the keys of those wishes."""

    keys: int = 0


class Timed(NamedTuple):
    """A job that has succeeded."""

    step: "StepRun"
    position: int
    worker: str
    seconds: float


@dataclass(eq=False, slots=True)
class Level:
    """Its times are monotonic."""

    view: ServiceLevel | None
    """None once it has been lifted. It is replaced and never changed, since statuses share it."""

    stored: StoredLevel = field(default_factory=StoredLevel)
    is_stored: bool = False
    events: list[ApplicationEvent] = field(default_factory=list)
    shown: ServiceLevel | None = None
    """The view as watchers last heard it."""

    obstacle: str | None = None
    is_concluded: bool = False
    is_afresh: bool = True
    """The next choice owes nothing to the last."""

    is_unguided: bool = False
    """The planner has long been silent, so its jobs may go anywhere."""

    is_stuck: bool = False
    is_short: bool = False
    """Its budget lets no job start on the workers that were offered; and none has started since that was so."""

    is_due: bool = True
    due_at: float = math.inf
    answered: tuple[int, int] = (0, 0)
    """Appraisals up to this version are out of date."""

    unanswered_since: float | None = None
    scheduler: str | None = None
    is_deserted: bool = False
    is_stranded: bool = False
    """Both are by the latest appraisal, adopted or not."""

    unsure_until: float = -math.inf
    idle_since: float | None = None
    timed: dict[str | None, deque[Timed]] = field(default_factory=dict)
    """The latest, by their workers' groups."""

    haggling: dict[str, tuple[Room, int]] = field(default_factory=dict)
    """By key, what each wish that has yet to be answered is for, and how many went before it."""

    refused: dict[str | None, float] = field(default_factory=dict)
    """By group, until when no more is asked for there."""

    refusals: set[str] = field(default_factory=set)
    """Those that have been told."""

    @classmethod
    def of(cls, workflow: Workflow, submitted: datetime) -> Self | None:
        view = level_of(workflow, submitted)
        return None if view is None else cls(view)

    @property
    def is_chosen(self) -> bool:
        return self.view is not None and self.stored.choice is not None

    def shaped(self, shape: Shape, application: int, step: str) -> Shape:
        """Until the first choice no worker matches, so that no job slips to a dear one."""
        if self.view is None:
            return replace(shape, application=None, groups=None)
        choice = self.stored.choice
        groups = None if self.is_unguided else () if choice is None else choice.groups_for(step)
        return replace(shape, application=application, groups=groups)

    def estimate_scale(self, typical_mips: float | None) -> float:
        """From an estimate to the seconds on such a worker."""
        own = self.stored.typical_mips
        return own / typical_mips if own and typical_mips else 1.0

    def show(self, **changes: object) -> None:
        self.view = self.view and replace(self.view, **changes)
