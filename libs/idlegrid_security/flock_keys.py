"""A grid's id, and the secrets of its flocks. Whoever has only the database learns none, and can redirect none."""

from typing import NamedTuple

from idlegrid_security.cipher import Cipher
from idlegrid_security.master_key import MasterKey

_ID_BYTES = 12
_TOKEN_BYTES = 24


class BridgeIdentity(NamedTuple):
    seed: bytes
    token: str


def grid_id(master_key: MasterKey) -> str:
    return master_key.derive("grid id")[:_ID_BYTES].hex()


def bridge_identity(master_key: MasterKey, nonce: str) -> BridgeIdentity:
    token = master_key.derive("bridge", nonce, "token")[:_TOKEN_BYTES]
    return BridgeIdentity(master_key.derive("bridge", nonce, "seed"), f"idlegrid-{token.hex()}")


def seal_token(master_key: MasterKey, url: str, token: str) -> bytes:
    return b"".join(_cipher(master_key, url).encrypt([token.encode()]))


def unseal_token(master_key: MasterKey, url: str, sealed: bytes) -> str:
    """Raises DecryptionError unless it was sealed for this address."""
    return b"".join(_cipher(master_key, url).decrypt([sealed])).decode()


def _cipher(master_key: MasterKey, url: str) -> Cipher:
    return Cipher(master_key.derive_for_cipher("flock", url))
