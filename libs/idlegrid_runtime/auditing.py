"""How a service adds to the audit log, which the coordinator keeps."""

import msgspec
import structlog

from idlegrid_model import routes
from idlegrid_model.audit import AddEntry, AuditEntry, LateEntry
from idlegrid_model.errors import UnavailableError
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_runtime.bus import Bus

log = structlog.get_logger()

_REGISTRY = routes.partition(GRID_PARTITION)
# An operator must be able to act while no coordinator answers.
_PATIENCE = 2.0


async def try_to_record(bus: Bus, entry: AuditEntry) -> bool:
    """Returns whether it is in the database."""
    try:
        await bus.ask(_REGISTRY, AddEntry(entry), _PATIENCE)
    except UnavailableError:
        return False
    return True


async def record(bus: Bus, entry: AuditEntry) -> None:
    """Returns once it is in the database, or failing that with the broker, or failing that in the service's log."""
    if not await try_to_record(bus, entry):
        await record_later(bus, entry)


async def record_later(bus: Bus, entry: AuditEntry) -> None:
    try:
        await bus.send(_REGISTRY, LateEntry(entry))
    except UnavailableError:
        log.error("audit entry not stored", entry=msgspec.to_builtins(entry))
