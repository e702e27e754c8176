from functools import partial

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import InvalidError
from idlegrid_model.guests import screened
from idlegrid_model.requests import FindRooms
from idlegrid_model.visits import RoomQuery, Rooms
from idlegrid_runtime.blocking import without_blocking
from idlegrid_security.flock_keys import grid_id

endpoints = Endpoints()


@endpoints.add("POST", "/visits/rooms", Access.PEOPLE)
async def find_rooms(call: Call, body: RoomQuery) -> Rooms:
    """Ask how many of another grid's jobs could start here as the caller's guests, or why none could.

    Nothing is held for them. A shape that is wrong gets a room that says so, and the rest are answered.
    """
    if body.home == grid_id(call.grid.master_key):
        raise InvalidError("a grid cannot be its own guest")
    if len({key for key, _, _ in body.shapes}) < len(body.shapes):
        raise InvalidError("each shape needs a key of its own")
    size = call.http.content_length or 0
    shapes, answered = await without_blocking(size, partial(screened, body.shapes, call.caller))
    found = await call.ask_scheduler(FindRooms(shapes)) if shapes else []
    by_key = {room.key: room for room in (*answered, *found)}
    return Rooms([by_key[key] for key, _, _ in body.shapes])
