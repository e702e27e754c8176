"""Jobs of another grid, as their host sees them. A *visit* is one assignment that a bridge has brought."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.bridges import MAX_SHAPES_ASKED, Room
from idlegrid_model.protocol import Assignment
from idlegrid_model.shapes import Shape


class RoomQuery(Struct, kw_only=True):
    home: Annotated[str, Meta(max_length=100, description="The id of the grid that asks")]
    shapes: Annotated[
        list[tuple[int, Shape, int]],
        Meta(max_length=MAX_SHAPES_ASKED, description="A key, a shape with `guest`, and a count; the first go first"),
    ]


class Rooms(Struct):
    rooms: list[Room]


class NewVisit(Struct, kw_only=True):
    home: Annotated[str, Meta(max_length=100, description="The id of the grid that it comes from")]
    assignment: Annotated[Assignment, Meta(description="As the bridge was sent it, with `shape` and without passes")]
