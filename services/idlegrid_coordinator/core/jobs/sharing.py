"""Sharing applications. Each user or group that one is shared with has a record by which it can be listed."""

from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model.shares import ShareApplication, Shared


def on_share(partition: Partition, request: ShareApplication) -> Shared:
    application = partition.application(request.target.application, request.caller)
    before, after = application.shared_with, request.change.applied_to(application.shared_with)
    if after != before:
        application.shared_with = after
        partition.pending.applications[application] = None
        old, new, id = before.labels if before else set(), after.labels if after else set(), application.id
        for label in sorted(old ^ new):
            key, listing = f"share/{id}/{label}", listing_for(partition.number, label)
            record = Record(key, encoded(id), id, listing) if label in new else Record(key, application=id)
            partition.pending.records.append(record)
    return Shared(subject=str(application.id), owner=application.owner, shared_with=after)


def listing_for(partition: int, label: str) -> str:
    """No user has such a name."""
    return f"{partition}/{label}"
