"""An encrypted job's files and streams: decrypted on their way into its folder, and encrypted on their way out.

Only a runner that gets such a job imports this, since it takes more than the standard library.
"""

import codecs
import io
import os
import tarfile
from collections.abc import Iterator
from functools import partial

from idlegrid_model.limits import MAX_LIVE_LOG_BYTES
from idlegrid_model.states import Reason
from idlegrid_security.cipher import RECORD_BYTES, Cipher, DecryptionError, encrypted_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.inputs.archives import unpack
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.files.scratch import Copier, Scratch
from idlegrid_worker.runner.files.streams import WHOLE, Capture
from idlegrid_worker.runner.messages import Layout

# These load modules when they are first used, and in the sandbox it would then be too late.
tarfile.is_tarfile(io.BytesIO(b"not in any of its formats"))
codecs.lookup("cp437")


class Encryption(Copier):
    is_plain = False

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(key)

    def capture(self, spool: str, name: str) -> Capture:
        return _EncryptedCapture(spool, name, self._cipher)

    def bring_in(self, source: str, path: str, mode: int, *, large: bool = False) -> None:
        self._decrypt(source, path, f"the input {path!r}")
        os.chmod(path, mode)

    def take_out(self, source: str, destination: str) -> None:
        with open(source, "rb") as plain, open(destination, "xb") as encrypted:
            encrypted.writelines(self._cipher.encrypt(_chunks(plain)))
        os.chmod(destination, 0o600)

    def size_outside(self, size: int) -> int:
        return encrypted_size(size)

    def unpack(self, layout: Layout, scratch: Scratch) -> None:
        """The last archive first, since a path belongs to the last that has it."""
        taken = {*layout["files"], *layout["links"]}
        archive, tree = f"{scratch.root}/archive", f"{scratch.root}/unpacked"
        for name, cached in reversed(layout.get("archives", [])):
            try:
                self._decrypt(scratch.reach(cached[0]), archive, f"the archive {name!r}")
                unpack(archive, tree, name)
                for path, entry in _walk(tree):
                    if entry.is_dir(follow_symlinks=False):
                        layout["folders"].append(path)
                    elif path not in taken:
                        taken.add(path)
                        if entry.is_symlink():
                            layout["links"][path] = os.readlink(entry.path).replace(os.sep, "/")
                        else:
                            scratch.move_in(entry.path, path)
            finally:
                remove_quietly(archive, tree)

    def _decrypt(self, source: str, path: str, title: str) -> None:
        with open(source, "rb") as encrypted, open(path, "xb") as plain:
            try:
                plain.writelines(self._cipher.decrypt(_chunks(encrypted)))
            except DecryptionError as error:
                raise JobError(Reason.INPUT_INVALID, f"{title} cannot be decrypted: {error}; submit it again") from None


class _EncryptedCapture(Capture):
    """The live log has a record for each write. So the stream that is kept, whose hash counts, is a second file."""

    is_plain = False

    def __init__(self, spool: str, name: str, cipher: Cipher) -> None:
        super().__init__(spool, name)
        self._cipher = cipher
        self._live, self._whole = cipher.encryptor(), cipher.encryptor()
        self._live_size = 0
        self._draft = f"{spool}/{name}.part"
        self._is_whole = False

    def complete(self) -> None:
        if self._size > self._most_inline:
            self._append(self._whole.finish())
            os.rename(self._draft, f"{self._spool}/{self._name}{WHOLE}")
            self._is_whole = True

    def finish(self) -> bytes | int:
        live = super().finish()
        if self._is_whole:
            return encrypted_size(self._size)
        if self._size > self._most_inline:
            return live if isinstance(live, int) else 0
        return b"".join(self._cipher.encrypt([self._head])) if self._head else b""

    def _write(self, data: bytes) -> None:
        if self._live_size < MAX_LIVE_LOG_BYTES:
            super()._write(records := self._live.add(data) + self._live.flush())
            self._live_size += len(records)
        if records := self._whole.add(data):
            self._append(records)

    def _append(self, records: bytes) -> None:
        with open(self._draft, "ab") as draft:
            draft.write(records)


def _chunks(file: io.BufferedReader) -> Iterator[bytes]:
    return iter(partial(file.read, RECORD_BYTES), b"")


def _walk(top: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{top}/{folder}") as scan:
            entries = list(scan)
        pending += [f"{folder}{entry.name}/" for entry in entries if entry.is_dir(follow_symlinks=False)]
        yield from ((folder + entry.name, entry) for entry in entries)
