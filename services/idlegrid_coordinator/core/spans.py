"""What the assignments of one MPI attempt have in common."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from idlegrid_model.gangs import Gang, Member
from idlegrid_model.messages import Seat

if TYPE_CHECKING:
    from idlegrid_coordinator.core.application import OpenAssignment


@dataclass(eq=False, slots=True)
class Span:
    """The leader's assignment is the attempt's. The others are open only while it is, and never count as started."""

    secret: bytes
    seats: list[Seat]
    parts: dict[int, "OpenAssignment"] = field(default_factory=dict)
    """Those that are open, by their seats' places. The leader's is 0."""

    def gang(self, own: int) -> Gang:
        return Gang(self.secret, tuple(Member(seat.to.worker, seat.ranks, seat.endpoint) for seat in self.seats), own)
