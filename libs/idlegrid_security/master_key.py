"""The one secret from which the grid's other keys are derived, so that none of them is in its database."""

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

KEY_BYTES = 32


class MasterKey:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    def derive(self, *purpose: str) -> bytes:
        """The same purpose always gives the same key, which tells nothing of any other."""
        return HKDF(SHA256(), KEY_BYTES, salt=None, info=ascii(purpose).encode()).derive(self._secret)

    def derive_for_cipher(self, *purpose: str) -> bytes:
        """AES-SIV takes two keys as one."""
        return self.derive(*purpose, "mac") + self.derive(*purpose, "cipher")
