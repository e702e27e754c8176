"""Gives a worker the key of an encrypted application with its jobs, so that the broker never carries one."""

from msgspec.structs import replace

from idlegrid_model.protocol import Assignment
from idlegrid_security.application_keys import application_key
from idlegrid_security.master_key import MasterKey


def with_key(assignment: Assignment, master_key: MasterKey) -> Assignment:
    """A copy, so that the message that it came in has none if it is parked."""
    if (key_id := assignment.template.key_id) is None:
        return assignment
    return replace(assignment, key=application_key(master_key, assignment.owner, key_id))
