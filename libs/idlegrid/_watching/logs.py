"""What attempts wrote to standard output and error: inline, from a stored file, or from the live log."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from idlegrid._files.mirrors import Signer
from idlegrid._files.transfers import damaged, download, read_timeout
from idlegrid._network.connection import Connection, route, with_query
from idlegrid._network.http import body_from, range_from
from idlegrid._network.retries import TRANSFER_PATIENCE
from idlegrid_model.errors import ForbiddenError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.files import Stream, StreamName
from idlegrid_model.ids import parse_target
from idlegrid_model.limits import MIB
from idlegrid_model.mirrors import FIRST_PATIENCE
from idlegrid_model.states import Outcome
from idlegrid_model.views import Attempt, JobStatus

if TYPE_CHECKING:
    from idlegrid._security.encryption import LogDecryption

STREAMS: tuple[StreamName, ...] = ("stdout", "stderr")

_HELD_UNTIL_VERIFIED = 16 * MIB
_LONGEST_SILENCE = 16.0


@dataclass
class Bookmark:
    """How far one attempt's stream has been read."""

    given: int = 0
    decryption: "LogDecryption | None" = None


class LogReader:
    """Reads the streams of some of an application's jobs, such as one page, whose long streams are signed together."""

    def __init__(self, connection: Connection, jobs: Sequence[JobStatus]) -> None:
        self._connection = connection
        self._jobs = jobs

    def read(self, job: JobStatus, attempt: Attempt, name: StreamName, mark: Bookmark | None = None) -> Iterator[bytes]:
        """From the bookmark, which it moves on."""
        mark, stream = mark or Bookmark(), stream_of(attempt, name)
        if job.encrypted:
            chunks = self._decrypt(job, attempt, name, mark)
        elif stream is None:
            chunks = self._read_live(job, attempt, name, mark.given)
        else:
            chunks = self._read_kept(stream, _title(job, name), mark.given)
        for chunk in chunks:
            mark.given += len(chunk)
            yield chunk

    def _decrypt(self, job: JobStatus, attempt: Attempt, name: StreamName, mark: Bookmark) -> Iterator[bytes]:
        from idlegrid._security.encryption import LogDecryption, cipher_of

        title = _title(job, name)
        if mark.decryption is None:
            mark.decryption = LogDecryption(cipher_of(self._connection, parse_target(job.id).application), title)
        if (stream := stream_of(attempt, name)) is None:
            read_from = partial(self._read_live, job, attempt, name)
            return mark.decryption.of_live(read_from, partial(self._is_kept_by_now, job, attempt, name))
        # A runner that died, or ran out of disk, leaves only its live log.
        may_be_cut = attempt.outcome is not Outcome.SUCCEEDED
        chunks = self._read_kept(stream, title, 0)
        return mark.decryption.of_kept(stream.size, chunks, mark.given, may_be_cut=may_be_cut)

    def _is_kept_by_now(self, job: JobStatus, attempt: Attempt, name: StreamName) -> bool:
        return any(stream_of(each, name) for each in choose_attempts(self._connection.job(job.id), attempt.number))

    def _read_kept(self, stream: Stream, title: str, offset: int) -> Iterator[bytes]:
        if offset >= stream.size:
            return
        if stream.sha256 is None:
            yield stream.data[offset:]
        else:
            yield from _vetted(download(self._connection, self._signer, stream.sha256, title, offset), title)

    @cached_property
    def _signer(self) -> Signer:
        streams = (stream_of(attempt, name) for job in self._jobs for attempt in job.attempts for name in STREAMS)
        hashes = (stream.sha256 for stream in streams if stream and stream.sha256)
        return Signer(self._connection, "downloads", hashes, str(parse_target(self._jobs[0].id).application))

    def _read_live(self, job: JobStatus, attempt: Attempt, name: StreamName, offset: int) -> Iterator[bytes]:
        path = with_query(route("jobs", job.id, "logs"), stream=name, attempt=attempt.number)
        retries = self._connection.retries(TRANSFER_PATIENCE)
        patience = FIRST_PATIENCE
        while True:
            try:
                for chunk in self._request_live(path, offset, patience):
                    offset += len(chunk)
                    retries.progressed()
                    yield chunk
                return
            except UnavailableError as error:
                # The grid is asked again each time, and leads to another warehouse once it knows of the fault.
                retries.pause(error)
                patience = min(2 * patience, _LONGEST_SILENCE)
            except NotFoundError:
                return  # The attempt has written nothing yet, or its job has been deleted.

    def _request_live(self, path: str, offset: int, patience: float) -> Iterator[bytes]:
        response = self._connection.send("GET", path, range_from(offset), stream=True, repeatable=True)
        if response.status != 307:
            yield from body_from(response, self._connection.url, offset)
            return
        response.drain_conn()
        url = urljoin(self._connection.url, response.headers["Location"])
        try:
            response = self._connection.http.send("GET", url, range_from(offset), read_timeout(patience), stream=True)
            yield from body_from(response, url, offset)
        except ForbiddenError as error:
            raise UnavailableError(f"the warehouse refused its own URL: {error}") from error


def _title(job: JobStatus, name: StreamName) -> str:
    return f"the {name} of {job.id}"


def _vetted(chunks: Iterable[bytes | None], title: str) -> Iterator[bytes]:
    """What is given out cannot be taken back, so only a stream short enough to hold can come from a second copy."""
    held: list[bytes] = []
    size = 0
    for chunk in chunks:
        if chunk is not None:
            held.append(chunk)
            size += len(chunk)
        elif size > _HELD_UNTIL_VERIFIED:
            raise damaged(title)
        else:
            held, size = [], 0
        if size > _HELD_UNTIL_VERIFIED:
            yield from held
            held = []
    yield from held


def stream_of(attempt: Attempt, name: StreamName) -> Stream | None:
    return attempt.stdout if name == "stdout" else attempt.stderr


def check_stream(name: str) -> None:
    if name not in STREAMS:
        raise InvalidError(f"a job's streams are 'stdout' and 'stderr', not {name!r}")


def choose_attempts(job: JobStatus, number: int | None) -> list[Attempt]:
    return job.logged_attempts if number is None else [each for each in job.attempts if each.number == number]
