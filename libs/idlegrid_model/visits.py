"""Jobs of another grid, as their host sees them. A *visit* is one assignment that a bridge has brought.

Each of its tasks is started once at most. However that attempt ends, the home is told, and decides what follows.
"""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.bridges import MAX_SHAPES_ASKED, Room
from idlegrid_model.files import Sha256
from idlegrid_model.ids import AssignmentId
from idlegrid_model.limits import MAX_JOBS_PER_ASSIGNMENT, MAX_WAIT_SECONDS, MIB
from idlegrid_model.protocol import Assignment, Progress
from idlegrid_model.shapes import Shape

MAX_VISITS_PER_ORDER = 1000

ABANDONED_AFTER = 3600.0
"""The visits of a bridge that has not been heard from for so many seconds are deleted."""

Home = Annotated[str, Meta(pattern=r"^[!-~]+$", max_length=100, description="The id of the bridge's own grid")]
BridgeName = Annotated[str, Meta(min_length=1, max_length=200, description="The bridge's name as a worker there")]
Jobs = Annotated[list[int], Meta(max_length=MAX_JOBS_PER_ASSIGNMENT, description="By their numbers at home")]


class RoomQuery(Struct, kw_only=True):
    home: Annotated[str, Meta(max_length=100, description="The id of the grid that asks")]
    shapes: Annotated[
        list[tuple[int, Shape, int]],
        Meta(max_length=MAX_SHAPES_ASKED, description="A key, a shape with `guest`, and a count; the first go first"),
    ]


class Rooms(Struct):
    rooms: list[Room]


class NewVisit(Struct, kw_only=True, omit_defaults=True):
    home: Home
    bridge: BridgeName
    assignment: Annotated[Assignment, Meta(description="As the bridge was sent it, with `shape` and without passes")]
    memo: Annotated[bytes, Meta(max_length=MIB, description="Whatever the bridge wants back after a restart")] = b""


class Arrival(Struct):
    id: Annotated[str, Meta(description="Of the application that it is here; null if files are missing")] | None
    missing: Annotated[list[Sha256], Meta(description="Upload these, and post it again")] = []


class Visit(Struct):
    id: str
    assignment: Assignment
    memo: bytes = b""


class VisitsQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    home: Home
    bridge: BridgeName
    cursor: Annotated[str, Meta(max_length=100)] | None = None


class VisitPage(Struct):
    visits: list[Visit]
    next_cursor: str | None = None


class NewsQuery(VisitsQuery, kw_only=True, forbid_unknown_fields=True):
    wait: Annotated[float, Meta(ge=0, description=f"Seconds to wait for news, {MAX_WAIT_SECONDS} at most")] = 0


class Lodging(Struct, array_like=True):
    """Where a guest runs, or ran."""

    worker: str
    job: Annotated[str, Meta(description="Its id here, by which its live logs are read")]
    attempt: int


class VisitNews(Struct):
    progress: Annotated[Progress, Meta(description="With the home's numbers, as a worker would report it")]
    lodgings: Annotated[dict[int, Lodging], Meta(description="By job, for those that have started or ended")] = {}


class News(Struct, kw_only=True):
    """How each job stands that has changed since the cursor. Without one, or with one that is too old, all do."""

    cursor: str
    visits: list[VisitNews] = []
    present: (
        Annotated[list[AssignmentId], Meta(description="All visits, if the news begins anew; any other is gone")] | None
    ) = None


class VisitOrders(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What comes of them is in the news. Visits and jobs that are unknown are passed over."""

    home: Home
    bridge: BridgeName
    withdraw: Annotated[
        list[tuple[AssignmentId, Jobs]],
        Meta(max_length=MAX_VISITS_PER_ORDER, description="Return those of these jobs that are on no worker"),
    ] = []
    stop: Annotated[
        list[tuple[AssignmentId, Jobs]],
        Meta(max_length=MAX_VISITS_PER_ORDER, description="End these as cancelled, or return them if not started"),
    ] = []
    delete: Annotated[
        list[AssignmentId], Meta(max_length=MAX_VISITS_PER_ORDER, description="Forget these, and end what they run")
    ] = []
