"""What a partition remembers of the plans that its applications follow. Only their events are stored."""

from dataclasses import dataclass, field

from idlegrid_model.plans import Causes

Version = tuple[int, int]

# So many plans may follow each other at once. After that each must be saved up for.
_BURST = 3


@dataclass(slots=True)
class Premises:
    """What an outline took for granted, by the names of the steps."""

    seconds: dict[str, float] = field(default_factory=dict)
    iterations: dict[str, int] = field(default_factory=dict)
    fan_outs: dict[str, int] = field(default_factory=dict)
    branches: set[str] = field(default_factory=set)
    is_cut: bool = False
    typical_mips: float | None = None
    """Of the worker that those seconds are for."""


@dataclass(slots=True)
class Watch:
    premises: Premises = field(default_factory=Premises)
    steps: int = 0
    """How many the premises had at first."""

    edition: Version = (0, 0)
    answered: Version = (0, 0)
    scheduler: str | None = None
    length: float = 0.0
    """The seconds that the latest plan had left."""

    causes: Causes = field(default_factory=Causes)
    told: Causes = field(default_factory=Causes)
    """Those that led to an outline, which has yet to be answered."""

    is_wanted: bool = False
    overdue: dict[tuple[int, int], float] = field(default_factory=dict)
    """By job and attempt, its age when it was last a cause."""

    paid_until: float = 0.0

    def may_plan(self, now: float, interval: float) -> bool:
        """If so, it is charged for."""
        if self.paid_until - now > (_BURST - 1) * interval:
            return False
        self.paid_until = max(self.paid_until, now) + interval
        return True
