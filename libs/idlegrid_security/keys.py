"""The Ed25519 keys with which workers sign. It loads less of `cryptography` than `certificates` does."""

from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

Purpose = Literal["ad", "result", "workflow"]


def to_be_signed(purpose: Purpose, data: bytes) -> bytes:
    """So that a signature for one purpose never passes for another."""
    return b"idlegrid %b\n%b" % (purpose.encode(), data)


class SigningKey:
    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = self._key.public_key().public_bytes_raw()

    def sign(self, purpose: Purpose, data: bytes) -> bytes:
        return self._key.sign(to_be_signed(purpose, data))


def has_signed(public_key: bytes, purpose: Purpose, data: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, to_be_signed(purpose, data))
    except (InvalidSignature, ValueError):
        return False
    return True
