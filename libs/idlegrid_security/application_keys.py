"""The key of an encrypted application, which is derived whenever it is needed, and stored nowhere."""

from idlegrid_security.master_key import MasterKey


def application_key(master_key: MasterKey, owner: str, key_id: str) -> bytes:
    """The owner is part of it, so that naming another's key id in a workflow gets nobody that key."""
    return b"".join(master_key.derive("application", owner, key_id, half) for half in ("mac", "cipher"))
