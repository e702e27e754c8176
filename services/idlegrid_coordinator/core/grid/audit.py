"""The audit log. Its entries are records that are never loaded with the partition, and whose keys sort by time."""

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_model.audit import AddEntry, AuditEntry, LateEntry

PREFIX = "audit/"


def record(desk: Desk, entry: AuditEntry) -> None:
    """It is stored in the same write as the batch's other changes."""
    desk.changes.records.append(Record(PREFIX + entry.cursor, encoded(entry)))


def audit_handlers(desk: Desk) -> Handlers:
    return dict.fromkeys((AddEntry, LateEntry), lambda message: record(desk, message.entry))
