"""Passes over all that a warehouse has, which keep their place through failures and restarts."""

import time
from collections.abc import Awaitable, Callable

from idlegrid_warehouse.records.catalogue import Catalogue

Step = Callable[[str], Awaitable[str | None]]
"""Does the batch after a place, which is "" at first. Returns the place reached, or None if nothing was left."""


async def sweep(catalogue: Catalogue, note: str, every: float, step: Step, most: float = float("inf")) -> bool:
    """Takes up to `most` steps, if a pass is under way or due. Returns whether that has ended one."""
    began, place = await catalogue.note(note, (0, None))
    if place is None:
        if time.time() - began < every:
            return False
        began, place = time.time(), ""
    while place is not None and most > 0:
        place, most = await step(place), most - 1
        await catalogue.write_note(note, (began, place))
    return place is None
