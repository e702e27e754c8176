"""What reservations have been charged: those in the book, and those that have left it for the database."""

from collections.abc import Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from idlegrid_coordinator.core.booking.entries import Entry
from idlegrid_coordinator.core.booking.shelf import Shelf, charged_key
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.booking import GetCharges
from idlegrid_model.reservations import LONGEST, Charge

_READ_AT_ONCE = 1000
_DAWN = datetime.fromtimestamp(0, UTC)


def read_charges(
    journal: Journal, shelf: Shelf, request: GetCharges, now: datetime
) -> Coroutine[Any, Any, list[Charge]]:
    """Reads memory now, and the database when awaited. One that moves in between is in both, and counts once."""

    def charges_of(entries: list[Entry]) -> dict[str, Charge]:
        wanted = (entry for entry in entries if request.user in (None, entry.owner))
        return {each.id: charge for each in wanted if (charge := each.charge(now, request.since, request.until))}

    charges = charges_of(list(shelf.entries.values()))

    async def with_stored() -> list[Charge]:
        first = charged_key(min(max(request.since or _DAWN, _DAWN), now))
        last = max(min(request.until or now, now), _DAWN) + timedelta(seconds=LONGEST)
        before = charged_key(last)
        while records := await journal.read_between(first, before, _READ_AT_ONCE):
            charges.update(charges_of([msgspec.json.decode(record.body, type=Entry) for record in records]))
            before = records[-1].key
        return sorted(charges.values(), key=lambda charge: (charge.start, int(charge.reservation)))

    return with_stored()
