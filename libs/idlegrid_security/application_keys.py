"""The key of an encrypted application, which is derived whenever it is needed, and stored nowhere."""

from idlegrid_security.master_key import MasterKey


def application_key(master_key: MasterKey, owner: str, key_id: str) -> bytes:
    """The owner is part of it, so that naming another's key id in a workflow gets nobody that key."""
    return master_key.derive_for_cipher("application", owner, key_id)
