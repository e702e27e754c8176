"""Reading the audit log."""

from collections.abc import Iterator

from idlegrid._arguments import Time, past_moment
from idlegrid._network.connection import Connection
from idlegrid_model.audit import MAX_ENTRIES_PER_PAGE, AuditEntry, AuditPage


def read_entries(
    connection: Connection, since: Time | None, until: Time | None, **filters: str | None
) -> Iterator[AuditEntry]:
    query: dict[str, object] = {**filters, "since": past_moment("since", since), "until": past_moment("until", until)}
    while True:
        page = connection.get("/audit", AuditPage, wait=0, limit=MAX_ENTRIES_PER_PAGE, **query)
        yield from page.entries
        if page.next_cursor is None:
            return
        query["cursor"] = page.next_cursor
