"""The format of encrypted files and logs, which docs/encryption.md describes. Runners import this.

It is a header, and then records of AES-SIV. Each is bound to the one before it, and the last says that it is. Nothing
is random: one key and one content give one hash, so machines can be compared, and an upload can be resumed.
"""

from collections.abc import Iterable, Iterator

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from idlegrid_model.errors import GridError

RECORD_BYTES = 65536
"""The most content that a record holds."""

_MAGIC = b"IGE1"
_KEY_CHECK_BYTES = 8
_HEADER_BYTES = len(_MAGIC) + _KEY_CHECK_BYTES
_LENGTH_BYTES = 4
_TAG_BYTES = 16
_MORE, _LAST = b"\0", b"\1"
_LEAST_RECORD = _TAG_BYTES + len(_LAST)

_DAMAGED = "it is damaged"


class DecryptionError(GridError):
    """Its text follows the name of what could not be decrypted."""


def encrypted_size(size: int) -> int:
    return _HEADER_BYTES + size + (_LENGTH_BYTES + _LEAST_RECORD) * (size // RECORD_BYTES + 1)


class Encryptor:
    """For one file or log. What its methods return, one after another, is that."""

    def __init__(self, siv: AESSIV, header: bytes) -> None:
        self._siv = siv
        self._unsent = self._previous = header
        self._held = b""

    def add(self, data: bytes) -> bytes:
        """Holds back what does not fill a record."""
        data = self._held + data
        whole = len(data) - len(data) % RECORD_BYTES
        self._held = data[whole:]
        return b"".join(self._record(_MORE + data[at : at + RECORD_BYTES]) for at in range(0, whole, RECORD_BYTES))

    def flush(self) -> bytes:
        """For a live log, whose bytes then depend on when it was written."""
        held, self._held = self._held, b""
        return self._record(_MORE + held) if held else b""

    def finish(self) -> bytes:
        return self._record(_LAST + self._held)

    def _record(self, plain: bytes) -> bytes:
        sealed = self._siv.encrypt(plain, [self._previous])
        header, self._unsent, self._previous = self._unsent, b"", sealed[:_TAG_BYTES]
        return header + len(sealed).to_bytes(_LENGTH_BYTES) + sealed


class Decryptor:
    """For one file or log. It gives out only what it has verified, and raises DecryptionError."""

    def __init__(self, siv: AESSIV, header: bytes) -> None:
        self._siv = siv
        self._header = header
        self._previous = b""
        self._held = bytearray()
        self._ended = False

    def add(self, data: bytes) -> bytes:
        self._held += data
        if not self._previous:
            if len(self._held) < _HEADER_BYTES:
                return b""
            self._take_header()
        return b"".join(self._records())

    def finish(self) -> None:
        if not self._ended:
            raise DecryptionError("it has been cut short" if self._previous else "it is not encrypted")

    def _take_header(self) -> None:
        if not self._held.startswith(_MAGIC[:-1]):
            raise DecryptionError("it is not encrypted")
        if not self._held.startswith(_MAGIC):
            raise DecryptionError("its format is unknown to this version of idlegrid")
        if not self._held.startswith(self._header):
            raise DecryptionError("it was encrypted with another key")
        self._previous = self._header
        del self._held[:_HEADER_BYTES]

    def _records(self) -> Iterator[bytes]:
        held = self._held
        while len(held) >= _LENGTH_BYTES and not self._ended:
            length = int.from_bytes(held[:_LENGTH_BYTES])
            if not 0 <= length - _LEAST_RECORD <= RECORD_BYTES:
                raise DecryptionError(_DAMAGED)
            if len(held) < (end := _LENGTH_BYTES + length):
                return
            sealed = bytes(held[_LENGTH_BYTES:end])
            del held[:end]
            try:
                plain = self._siv.decrypt(sealed, [self._previous])
            except InvalidTag:
                raise DecryptionError(_DAMAGED) from None
            self._previous, self._ended = sealed[:_TAG_BYTES], plain.startswith(_LAST)
            yield plain[len(_LAST) :]
        if self._ended and held:
            raise DecryptionError(_DAMAGED)


class Cipher:
    """Threads may share it."""

    def __init__(self, key: bytes) -> None:
        self._siv = AESSIV(key)
        self._header = _MAGIC + self._siv.encrypt(_MAGIC, None)[:_KEY_CHECK_BYTES]

    def encryptor(self) -> Encryptor:
        return Encryptor(self._siv, self._header)

    def decryptor(self) -> Decryptor:
        return Decryptor(self._siv, self._header)

    def encrypt(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        encryptor = self.encryptor()
        yield from filter(None, map(encryptor.add, chunks))
        yield encryptor.finish()

    def decrypt(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        decryptor = self.decryptor()
        yield from filter(None, map(decryptor.add, chunks))
        decryptor.finish()
