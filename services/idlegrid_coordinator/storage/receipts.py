"""Looking up idempotency keys. Clients make theirs in rising order, so a new one seldom needs the database."""

from collections.abc import Iterable

from idlegrid_coordinator.core.state.changes import Record
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.ids import application_holder


class Receipts:
    """For one tenure of a partition, in which every key is looked up here before its receipt is written."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._greatest: dict[str, str] = {}
        """For each user, a record's key that none of their receipts is above."""

    async def find(self, keys: Iterable[tuple[str, str]]) -> list[Record]:
        """Takes pairs of a user and a key."""
        doubtful = set()
        for user, key in sorted(set(keys)):
            if user not in self._greatest:
                self._greatest[user] = await self._journal.greatest_folded_key(application_holder(user, ""))
            if (holder := application_holder(user, key)) > self._greatest[user]:
                self._greatest[user] = holder
            else:
                doubtful.add(holder)
        return await self._journal.read_records(doubtful)
