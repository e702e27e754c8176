"""What the assignments of one MPI attempt have in common."""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING

from msgspec import Struct

from idlegrid_model.gangs import Gang, Member
from idlegrid_model.messages import Seat
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.views import HostedRanks

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.open_attempts import OpenAssignment

_SEVERAL_WORKERS = ""


class Breach(Struct):
    """How the first member to drop out did so. The leader may see only that it is gone, or is told to stop."""

    outcome: Outcome
    reason: Reason | None
    message: str
    stops: bool = True
    """False where the others are better left to end by themselves."""


@dataclass(eq=False, slots=True)
class Span:
    """The leader's assignment is the attempt's. The others are open only while it is, and have nothing in `started`."""

    secret: bytes
    seats: list[Seat]
    parts: dict[int, "OpenAssignment"] = field(default_factory=dict)
    """Those that are open, by their seats' places. The leader's is 0."""

    begun: set[int] = field(default_factory=set)
    """The members that have said that they started."""

    breach: Breach | None = None

    @property
    def is_stopping(self) -> bool:
        return self.breach is not None and self.breach.stops

    def join(self, member: int, assignment: "OpenAssignment") -> None:
        assignment.span, assignment.member = self, member
        self.parts[member] = assignment

    def gang(self, own: int) -> Gang:
        return Gang(self.secret, tuple(Member(seat.to.worker, seat.ranks, seat.endpoint) for seat in self.seats), own)


def timed_as(worker: str, seats: list[Seat]) -> str:
    """For the predictor: how long an attempt takes on several workers says little about any one of them."""
    return _SEVERAL_WORKERS if len(seats) > 1 else worker


def hosts_of(seats: list[Seat]) -> list[HostedRanks]:
    ends = accumulate(seat.ranks for seat in seats)
    return [HostedRanks(seat.to.worker, end - seat.ranks, seat.ranks) for seat, end in zip(seats, ends, strict=True)]
