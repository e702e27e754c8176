"""Files to and from the warehouse: streamed, resumed, and verified by hash."""

import hashlib
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from urllib3 import BaseHTTPResponse, Timeout

from idlegrid._connection import Connection, route
from idlegrid._http import CHUNK_BYTES, body_from, range_from, refusal
from idlegrid._progress import Advance, bytes_bar, in_parallel
from idlegrid._retries import TRANSFER_PATIENCE
from idlegrid_model.errors import ForbiddenError, GridError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.files import UPLOAD_LENGTH, UPLOAD_OFFSET, Hashes, SignedUrls
from idlegrid_model.limits import MAX_HASHES_PER_REQUEST

READ_TIMEOUT = Timeout(connect=5, read=60)

# Sending one chunk counts as connecting, and the answer comes only once the whole file is verified and on disk.
_PUT_TIMEOUT = Timeout(connect=120, read=600)


class Content(NamedTuple):
    """Where on this machine the bytes with some hash are."""

    path: Path
    size: int


class Signer:
    """URLs for many hashes, asked for by the thousand and only when one of them is wanted."""

    def __init__(self, connection: Connection, kind: Literal["uploads", "downloads"], hashes: Iterable[str]) -> None:
        self._connection = connection
        self._kind = kind
        self._hashes = list(dict.fromkeys(hashes))
        self._batch_of = {sha256: at // MAX_HASHES_PER_REQUEST for at, sha256 in enumerate(self._hashes)}
        self._batches: dict[int, dict[str, str]] = {}
        self._lock = threading.Lock()

    def url(self, sha256: str) -> str | None:
        batch = self._batch_of[sha256]
        with self._lock:
            if batch not in self._batches:
                hashes = Hashes(self._hashes[batch * MAX_HASHES_PER_REQUEST : (batch + 1) * MAX_HASHES_PER_REQUEST])
                self._batches[batch] = self._connection.call(
                    "POST", route("files", self._kind), SignedUrls, hashes
                ).urls
            return self._batches[batch].get(sha256)

    @contextmanager
    def renewing(self, sha256: str) -> Iterator[None]:
        """Turns the refusal of an expired URL into a passing error, after which `url` gives a new one."""
        try:
            yield
        except ForbiddenError as error:
            with self._lock:
                self._batches.pop(self._batch_of[sha256], None)
            raise UnavailableError(f"the warehouse refused its own URL: {error}") from error


def upload(connection: Connection, contents: Mapping[str, Content]) -> None:
    """Sends those of the contents, by hash, that the warehouse lacks."""
    if not contents:
        return
    signer = Signer(connection, "uploads", contents)
    lacking = [sha256 for sha256 in contents if signer.url(sha256)]

    def send(sha256: str, advance: Advance) -> None:
        _Upload(connection, signer, sha256, contents[sha256], advance).run()

    with bytes_bar(connection.progress, "uploading", sum(contents[sha256].size for sha256 in lacking)) as bar:
        in_parallel(send, lacking, bar)


class _Upload:
    def __init__(self, connection: Connection, signer: Signer, sha256: str, content: Content, advance: Advance) -> None:
        self._http = connection.http
        self._retries = connection.retries(TRANSFER_PATIENCE)
        self._signer = signer
        self._sha256 = sha256
        self._content = content
        self._advance = advance
        self._shown = 0
        self._stored = 0

    def run(self) -> None:
        while url := self._signer.url(self._sha256):
            try:
                with self._signer.renewing(self._sha256):
                    self._send(url)
                break
            except UnavailableError as error:
                self._show(self._stored)
                self._retries.pause(error)
        self._show(self._content.size)

    def _send(self, url: str) -> None:
        size = self._content.size
        offset = self._resume_at(url) if size > CHUNK_BYTES else 0
        if offset is None:
            return
        headers = {UPLOAD_OFFSET: str(offset), UPLOAD_LENGTH: str(size), "Content-Length": str(size - offset)}
        chunks = self._chunks(offset)
        response = self._http.send("PUT", url, headers, _PUT_TIMEOUT, chunks)
        if response.status == 400:
            raise self._changed()
        if response.status in (204, 409):
            raise UnavailableError(f"the warehouse does not yet have all of {self._content.path}")
        _require_success(response, url)

    def _resume_at(self, url: str) -> int | None:
        """None if the warehouse has the whole file by now."""
        response = self._http.send("HEAD", url, {}, READ_TIMEOUT)
        _require_success(response, url)
        if UPLOAD_LENGTH in response.headers:
            return None
        offset = int(response.headers.get(UPLOAD_OFFSET, 0))
        if offset > self._stored:
            self._stored = offset
            self._retries.progressed()
        return offset if offset <= self._content.size else 0

    def _chunks(self, offset: int) -> Iterator[bytes]:
        try:
            with self._content.path.open("rb", buffering=0) as file:
                file.seek(offset)
                while offset < self._content.size:
                    if not (chunk := file.read(min(CHUNK_BYTES, self._content.size - offset))):
                        raise self._changed()
                    yield chunk
                    offset += len(chunk)
                    self._show(offset)
        except OSError as error:
            # urllib3 would take this for a fault of the network.
            raise InvalidError(f"cannot read {self._content.path}: {error.strerror}") from error

    def _show(self, position: int) -> None:
        self._advance(position - self._shown)
        self._shown = position

    def _changed(self) -> InvalidError:
        return InvalidError(f"{self._content.path} changed while it was being sent; try again when it is complete")


def _require_success(response: BaseHTTPResponse, url: str) -> None:
    if response.status >= 300:
        raise refusal(response.status, response.data, url)


def download(connection: Connection, signer: Signer, sha256: str, name: str, offset: int = 0) -> Iterator[bytes]:
    """A file's bytes from `offset` on. One that is read from its start raises at the end if its hash is wrong."""
    digest = None if offset else hashlib.sha256()
    retries = connection.retries(TRANSFER_PATIENCE)
    while True:
        if (url := signer.url(sha256)) is None:
            raise NotFoundError(f"the warehouse does not have {name}")
        try:
            with signer.renewing(sha256):
                response = connection.http.send("GET", url, range_from(offset), READ_TIMEOUT, stream=True)
                for chunk in body_from(response, url, offset):
                    if digest is not None:
                        digest.update(chunk)
                    offset += len(chunk)
                    retries.progressed()
                    yield chunk
            break
        except NotFoundError:
            raise GridError(f"the warehouse no longer has {name}") from None
        except UnavailableError as error:
            retries.pause(error)
    if digest is not None and digest.hexdigest() != sha256:
        raise GridError(f"{name} arrived damaged: its hash is not the one that the job reported")
