"""Changing an application's service level."""

from collections.abc import Mapping

from msgspec import UNSET

from idlegrid._connection import Connection, route
from idlegrid_model.errors import naming
from idlegrid_model.readers import LEVEL_READERS
from idlegrid_model.service_levels import Amendment
from idlegrid_model.views import ApplicationStatus


def amend(connection: Connection, id: str, changes: Mapping[str, object]) -> ApplicationStatus:
    amendment = Amendment()
    for key, value in changes.items():
        if value is not UNSET:
            with naming(f"{key}: "):
                setattr(amendment, key, None if value is None else LEVEL_READERS[key](value))
    return connection.call("PATCH", route("applications", id, "service-level"), ApplicationStatus, amendment)
