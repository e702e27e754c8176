"""The client's side of an encrypted application. Only those import this, since `cryptography` is slow to load."""

import hashlib
import io
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import BinaryIO, cast

from msgspec.structs import replace

from idlegrid._display.progress import Advance, bytes_bar, in_parallel
from idlegrid._files.transfers import Content
from idlegrid._network.connection import Connection, route
from idlegrid._network.http import CHUNK_BYTES
from idlegrid._submission.prepare import Submission
from idlegrid_model.errors import GridError, InvalidError
from idlegrid_model.files import File
from idlegrid_model.keys import ApplicationKey
from idlegrid_model.spec import Workflow
from idlegrid_security.cipher import Cipher, DecryptionError, encrypted_size
from idlegrid_workflows.drafting import encode

log = logging.getLogger("idlegrid")


def cipher_of(connection: Connection, application: int) -> Cipher:
    """Its key is asked for once, and kept only in memory."""
    keys = connection.contact.keys
    if application not in keys:
        keys[application] = connection.get(route("applications", application, "key"), ApplicationKey).key
    return Cipher(keys[application])


def with_new_key(connection: Connection, submission: Submission) -> Submission:
    """The same, as the grid is to have it."""
    if any(step.each_line or step.each_row for _, step in submission.workflow.walk()):
        log.warning("a sweep's lines and rows become placeholders, which like its command are not encrypted")
    key = connection.call("POST", "/keys", ApplicationKey)
    files = EncryptedFiles(Cipher(key.key), submission.contents, progress=connection.progress)
    workflow = replace(files.in_workflow(submission.workflow), key_id=key.id)
    return submission._replace(workflow=workflow, body=encode(workflow), contents=files.contents)


class EncryptedFiles:
    """Local files as a warehouse is to have them. They are encrypted again as they are sent, so no copy is made."""

    def __init__(self, cipher: Cipher, plain: Mapping[str, Content], *, progress: bool) -> None:
        self._cipher = cipher
        self._plain = plain
        self._hashes: dict[str, str] = {}
        if plain:
            with bytes_bar(progress, "encrypting", sum(content.size for content in plain.values())) as bar:
                in_parallel(self._hash, list(plain), bar)
        self.contents = {
            self._hashes[sha256]: Content(each.path, encrypted_size(each.size), partial(_encrypting, cipher))
            for sha256, each in plain.items()
        }

    def file(self, plain: File) -> File:
        return replace(plain, sha256=self._hashes[plain.sha256], size=encrypted_size(plain.size))

    def in_workflow(self, workflow: Workflow) -> Workflow:
        steps = {name: step.map_files(self.file) for name, step in workflow.steps.items()}
        for step in steps.values():
            step.workflow = step.workflow and self.in_workflow(step.workflow)
        return replace(workflow, steps=steps)

    def _hash(self, sha256: str, advance: Advance) -> None:
        path, plain = self._plain[sha256].path, hashlib.sha256()

        def read(file: BinaryIO) -> Iterator[bytes]:
            for chunk in _chunks(file):
                plain.update(chunk)
                advance(len(chunk))
                yield chunk

        try:
            with path.open("rb") as file:
                self._hashes[sha256] = _digest(self._cipher.encrypt(read(file)))
        except OSError as error:
            raise InvalidError(f"cannot read {str(path)!r}: {error.strerror}") from None
        if plain.hexdigest() != sha256:
            raise InvalidError(f"{str(path)!r} changed while it was being read; try again when it is complete")


class _Encrypting(io.RawIOBase):
    """A file as it is once encrypted. It only goes forward, since each record depends on all before it."""

    def __init__(self, cipher: Cipher, file: BinaryIO) -> None:
        self._records = cipher.encrypt(_chunks(file))
        self._held = b""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Once, before any read."""
        skipped = 0
        while skipped < offset and (chunk := self.read(offset - skipped)):
            skipped += len(chunk)
        return skipped

    def read(self, size: int = -1) -> bytes:
        held = self._held or next(self._records, b"")
        given, self._held = (held, b"") if size < 0 else (held[:size], held[size:])
        return given


def _encrypting(cipher: Cipher, file: BinaryIO) -> BinaryIO:
    return cast(BinaryIO, _Encrypting(cipher, file))


def is_same(cipher: Cipher, local: BinaryIO, size: int, stored: File) -> bool:
    """Whether a local file of this size is what the stored one was made from."""
    return encrypted_size(size) == stored.size and _digest(cipher.encrypt(_chunks(local))) == stored.sha256


def decrypted(
    cipher: Cipher, download: Iterable[bytes | None], title: str, *, may_be_cut: bool = False
) -> Iterator[bytes | None]:
    """As in the download, None takes back what came before. So damage counts only if the hash does not explain it."""
    decryptor, fault = cipher.decryptor(), None
    for chunk in download:
        if chunk is None:
            decryptor, fault = cipher.decryptor(), None
            yield None
        elif fault is None:
            try:
                yield decryptor.add(chunk)
            except DecryptionError as error:
                fault = error
    try:
        if fault is None and not may_be_cut:
            decryptor.finish()
    except DecryptionError as error:
        fault = error
    if fault is not None:
        raise _undecryptable(title, fault)


class LogDecryption:
    """Of one attempt's stream, from one look to the next: first its live log, and then what was kept."""

    def __init__(self, cipher: Cipher, title: str) -> None:
        self._cipher = cipher
        self._title = title
        self._live = cipher.decryptor()
        self._live_offset = 0

    def of_live(self, read_from: Callable[[int], Iterable[bytes]], is_kept: Callable[[], bool]) -> Iterator[bytes]:
        """Once a stream is kept the grid serves that instead, and its records are cut at other places."""
        for chunk in read_from(self._live_offset):
            self._live_offset += len(chunk)
            try:
                plain = self._live.add(chunk)
            except DecryptionError as error:
                if is_kept():
                    return
                raise _undecryptable(self._title, error) from None
            if plain:
                yield plain

    def of_kept(self, size: int, chunks: Iterable[bytes], given: int, *, may_be_cut: bool) -> Iterator[bytes]:
        """What follows the bytes that were `given`. A record can be verified only from the start."""
        if size in (0, encrypted_size(given)):
            return
        for plain in filter(None, decrypted(self._cipher, chunks, self._title, may_be_cut=may_be_cut)):
            if given < len(plain):
                yield plain[given:]
            given = max(0, given - len(plain))


def _undecryptable(title: str, error: DecryptionError) -> GridError:
    return GridError(f"{title} cannot be decrypted: {error}")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _digest(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
