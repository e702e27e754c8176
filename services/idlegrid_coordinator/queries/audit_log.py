"""Reading the audit log."""

import msgspec

from idlegrid_coordinator.core.grid import audit
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.audit import MAX_ENTRIES_PER_PAGE, AuditEntry, AuditPage, AuditQuery, cursor_at


async def list_entries(journal: Journal, query: AuditQuery) -> AuditPage:
    """One request looks at one page's worth of entries, however few of them match."""
    first = cursor_at(query.since) if query.since else ""
    before = min(query.cursor or "~", cursor_at(query.until) if query.until else "~")
    records = await journal.read_between(audit.PREFIX + first, audit.PREFIX + before, MAX_ENTRIES_PER_PAGE + 1)
    entries = [msgspec.json.decode(record.body, type=AuditEntry) for record in records]
    found = list(filter(query.matches, entries))
    if len(found) > query.limit:
        return AuditPage(found[: query.limit], found[query.limit - 1].cursor)
    return AuditPage(found, entries[-1].cursor if len(entries) > MAX_ENTRIES_PER_PAGE else None)
