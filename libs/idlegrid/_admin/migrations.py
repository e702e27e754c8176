"""Following the migration of stored formats."""

import time

from idlegrid._network.connection import Connection
from idlegrid_model.operations import KeptStore, Migrations
from idlegrid_model.timing import TICK


class Migrating:
    def __init__(self, connection: Connection, stores: list[KeptStore]) -> None:
        self._connection = connection
        self._wanted = {(store.service, store.title) for store in stores}
        self._allowed_at = time.monotonic()

    def over(self) -> list[KeptStore] | None:
        """A store that is not listed is not done: its process may have died midway."""
        method = "GET"
        if time.monotonic() - self._allowed_at > TICK:
            # The permission may have been lost, or its process restarted.
            method, self._allowed_at = "POST", time.monotonic()
        stores = self._connection.call(method, "/migrations", Migrations).stores
        done = [store for store in stores if (store.service, store.title) in self._wanted and not store.pending]
        return done if len(done) == len(self._wanted) else None

    def lag(self) -> str:
        return "the migration has not ended, and goes on; the service's log and `idlegrid migrate` show how it stands"
