"""Telling a warehouse which of its old pins nothing needs any more."""

from collections.abc import Coroutine
from typing import Any

import msgspec

from idlegrid_coordinator.core.jobs import pins
from idlegrid_coordinator.core.state.open_attempts import KeptCheckpoint
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.submission import Receipt
from idlegrid_coordinator.core.stored.forms import checkpoint_key, summary_key
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.ids import checkpoint_holder, checkpointed_job
from idlegrid_model.storage import FindDeleted, FindReleased


async def find_released(journal: Journal, request: FindReleased, since: float | None) -> list[str]:
    jobs = {holder: job for holder in request.holders if (job := checkpointed_job(holder))}
    receipts = await journal.read_records([holder for holder in request.holders if holder not in jobs])
    released = {each.key: msgspec.json.decode(each.body, type=Receipt).deleted for each in receipts}
    for record in await journal.read_records({checkpoint_key(*job) for job in jobs.values()}):
        number, kept = msgspec.json.decode(record.body, type=tuple[int, KeptCheckpoint])
        released[checkpoint_holder(record.application or 0, number, *kept.checkpoint.order)] = False
    return [
        holder
        for holder, pinned_at in request.holders.items()
        if released.get(holder, pins.is_of_this_grid(pinned_at, since))
    ]


def find_deleted(partition: Partition, journal: Journal, request: FindDeleted) -> Coroutine[Any, Any, list[int]]:
    ours = (id for id, at in request.applications.items() if pins.is_of_this_grid(at, partition.head.since))
    return _not_stored(journal, [id for id in ours if id not in partition.applications])


async def _not_stored(journal: Journal, applications: list[int]) -> list[int]:
    stored = {record.key for record in await journal.read_records(list(map(summary_key, applications)))}
    return [id for id in applications if summary_key(id) not in stored]
