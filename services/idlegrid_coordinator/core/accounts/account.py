"""What an application has cost, and how it stands with its budget."""

import bisect
import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.step_run import StepRun


class Stint(Struct, array_like=True, frozen=True, gc=False):
    """What an attempt is charged for. It ran for `seconds` between two times, which are in seconds since 1970."""

    start: float
    end: float
    seconds: float
    memory: float = 0.0
    """Of each rank."""

    measured_cpu_seconds: float = 0.0


Counted = Stint | float
"""What was charged for an attempt when it was written off. Bare seconds are not in the ledger."""


class Commitment(Struct, array_like=True, frozen=True):
    """A reservation that was made for the application."""

    start: float
    end: float
    price: float

    @property
    def rate(self) -> float:
        return self.price / max(self.end - self.start, 1e-3)

    def cost_by(self, time: float) -> float:
        return self.price if time >= self.end else self.rate * max(0.0, time - self.start)


class BudgetHold(Struct):
    time: datetime
    budget: float
    message: str
    shortfall: str = ""
    """If it began before the budget was reached: what the next job would have cost, in words."""

    rest: float | None = None
    """And what all that is left would have cost, by the planner."""

    spans: dict[str, list[tuple[int, int]]] = {}
    """By step, in order and apart, the positions that it holds. Jobs that are held for other causes outlast it."""

    def covers(self, step: str, position: int) -> bool:
        spans = self.spans.get(step, [])
        at = bisect.bisect_right(spans, position, key=lambda span: span[0])
        return at > 0 and position < spans[at - 1][1]

    def add(self, step: str, more: list[range]) -> None:
        merged: list[tuple[int, int]] = []
        for start, stop in sorted([*self.spans.get(step, ()), *((span.start, span.stop) for span in more)]):
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
            else:
                merged.append((start, stop))
        self.spans[step] = merged

    def remove(self, step: str, span: range) -> list[range]:
        """Returns the parts of the span that it had."""
        had = self.spans.pop(step, [])
        sides = (
            side for start, stop in had for side in ((start, min(stop, span.start)), (max(start, span.stop), stop))
        )
        if kept := [(start, stop) for start, stop in sides if start < stop]:
            self.spans[step] = kept
        return [part for start, stop in had if (part := range(max(start, span.start), min(stop, span.stop)))]


class StoredAccount(Struct, frozen=True, omit_defaults=True):
    cost: float = 0.0
    reserved_cost: float = 0.0
    reservations: dict[str, Commitment] = {}
    hold: BudgetHold | None = None


@dataclass(slots=True)
class Exposure:
    """What is not yet in the account, as last worked out and with the jobs that have been assigned since."""

    time: float
    cost: float
    attempts: int
    """The account's cost at that time, and how many attempts it is of."""

    accrued: float = 0.0
    """By running attempts and by reservations."""

    sure: float = 0.0
    """The part of that which is certain. An attempt is open from before its process starts until after it ends."""

    ahead: float = 0.0
    """What is left of both, by prediction."""

    rate: float = 0.0
    most_rate: float = 0.0
    """The cost of a second, and what that would be if all that is on workers ran."""


class Shortfall(NamedTuple):
    """A job was not started, since it would cost so much on a worker of that group."""

    cost: float
    group: str | None
    beside: tuple[float, int]
    """The account's cost then, and the number of open attempts. It stands until some attempt is closed."""


@dataclass(eq=False, slots=True)
class Account:
    budget: float | None = None
    cost: float = 0.0
    """Of its ended attempts."""

    reserved_cost: float = 0.0
    """Of its reservations, as of the last tick."""

    reservations: dict[str, Commitment] = field(default_factory=dict)
    hold: BudgetHold | None = None

    exposure: Exposure | None = None
    offers: dict["StepRun", Shortfall | None] = field(default_factory=dict)
    """What came of the present batch's proposals. None if any of them could be paid for."""

    unaffordable: dict["StepRun", Shortfall] = field(default_factory=dict)
    """These steps ask for no workers."""

    alarm: float = math.inf
    """When it is next to be looked at, between ticks."""

    gauge_due: float = -math.inf
    """When its workers may next be asked how long its jobs have run."""

    def stored(self) -> StoredAccount | None:
        is_used = self.cost or self.reservations or self.hold
        return StoredAccount(self.cost, self.reserved_cost, self.reservations, self.hold) if is_used else None

    def restore(self, stored: StoredAccount) -> None:
        self.cost, self.reserved_cost = stored.cost, stored.reserved_cost
        self.reservations, self.hold = dict(stored.reservations), stored.hold
