"""Files to and from the warehouses: streamed, resumed, and verified by hash."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from urllib3 import BaseHTTPResponse, Timeout

from idlegrid._display.progress import Advance, bytes_bar, in_parallel
from idlegrid._files.mirrors import Rounds, Signer, WrongHashError
from idlegrid._network.connection import Connection
from idlegrid._network.http import CHUNK_BYTES, body_from, range_from, refusal
from idlegrid._network.retries import REQUEST_PATIENCE
from idlegrid_model.errors import GridError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.files import UPLOAD_LENGTH, UPLOAD_OFFSET
from idlegrid_model.limits import MIB

_CONNECT_SECONDS = 5.0
_SLOWEST_COPYING = 5 * MIB
_SECONDS_PER_COPY = 0.05


class Content(NamedTuple):
    """Where on this machine the bytes with some hash are."""

    path: Path
    size: int
    through: Callable[[BinaryIO], BinaryIO] = lambda file: file
    """What turns the file's own bytes into those, if they differ."""


def upload(connection: Connection, contents: Mapping[str, Content]) -> None:
    """Sends those of the contents, by hash, that the grid lacks, each to any one warehouse."""
    if not contents:
        return
    signer = Signer(connection, "uploads", contents)
    lacking = [sha256 for sha256 in contents if signer.urls(sha256)]

    def send(sha256: str, advance: Advance) -> None:
        _Upload(connection, signer, sha256, contents[sha256], advance).run()

    with bytes_bar(connection.progress, "uploading", sum(contents[sha256].size for sha256 in lacking)) as bar:
        in_parallel(send, lacking, bar)


def while_copying(connection: Connection, contents: Mapping[str, Content]) -> Connection:
    """For a submit, which is answered "not now" until each of these files has its copies in other warehouses."""
    seconds = sum(content.size / _SLOWEST_COPYING + _SECONDS_PER_COPY for content in contents.values())
    return connection.patient(2 * REQUEST_PATIENCE + seconds) if contents and connection.until is None else connection


class _Upload:
    def __init__(self, connection: Connection, signer: Signer, sha256: str, content: Content, advance: Advance) -> None:
        self._http = connection.http
        self._rounds = Rounds(connection, signer, sha256)
        self._content = content
        self._advance = advance
        self._shown = 0
        self._stored = 0

    def run(self) -> None:
        for url in self._rounds:
            with self._rounds.trying(url):
                self._send(url)
        if self._rounds.in_vain:
            raise self._changed()
        self._show(self._content.size)

    def _send(self, url: str) -> None:
        size, tour = self._content.size, self._rounds.tour
        offset = self._resume_at(url) if size > CHUNK_BYTES else 0
        if offset is None:
            return
        self._show(offset)
        headers = {UPLOAD_OFFSET: str(offset), UPLOAD_LENGTH: str(size), "Content-Length": str(size - offset)}
        # To urllib3, sending a chunk counts as connecting.
        timeout = Timeout(connect=tour.patience_to_send(size), read=tour.patience_to_store(size))
        response = self._http.send("PUT", url, headers, timeout, self._chunks(offset))
        if response.status == 400:
            raise WrongHashError
        if response.status in (204, 409):
            raise UnavailableError(f"the warehouse does not yet have all of {self._content.path}")
        _require_success(response, url)

    def _resume_at(self, url: str) -> int | None:
        """How much that warehouse has. None if it has the whole file by now."""
        response = self._http.send("HEAD", url, {}, read_timeout(self._rounds.tour.patience))
        _require_success(response, url)
        if UPLOAD_LENGTH in response.headers:
            return None
        offset = int(response.headers.get(UPLOAD_OFFSET, 0))
        if offset > self._stored:
            self._stored = offset
            self._rounds.progressed()
        return offset if offset <= self._content.size else 0

    def _chunks(self, offset: int) -> Iterator[bytes]:
        try:
            with self._content.path.open("rb", buffering=0) as local, self._content.through(local) as file:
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
        error = refusal(response.status, response.data, url)
        # To an upload, 404 comes from something that is not that warehouse.
        raise GridError(str(error)) if isinstance(error, NotFoundError) else error


def read_timeout(patience: float) -> Timeout:
    return Timeout(connect=min(patience, _CONNECT_SECONDS), read=patience)


def download(connection: Connection, signer: Signer, sha256: str, name: str, offset: int = 0) -> Iterator[bytes | None]:
    """A file's bytes from `offset` on. One that is read from its start is checked against its hash at the end.

    None means that the bytes so far were wrong, and that those of another copy follow if there is one.
    """
    digest = None if offset else hashlib.sha256()
    rounds = Rounds(connection, signer, sha256)
    for url in rounds:
        with rounds.trying(url):
            timeout = read_timeout(rounds.tour.patience)
            response = connection.http.send("GET", url, range_from(offset), timeout, stream=True)
            for chunk in body_from(response, url, offset):
                if digest is not None:
                    digest.update(chunk)
                offset += len(chunk)
                rounds.tour.on_bytes(url)
                rounds.progressed()
                yield chunk
            if digest is not None and digest.hexdigest() != sha256:
                digest, offset = hashlib.sha256(), 0
                yield None
                raise WrongHashError
    if rounds.in_vain:
        raise damaged(name) if rounds.tour.saw_damage else GridError(f"the warehouse no longer has {name}")


def damaged(name: str) -> GridError:
    return GridError(f"{name} has been changed or damaged: its hash is not the one that the job reported")
