"""What attempts wrote to standard output and error: inline, from a stored file, or from the live log."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import urljoin

from idlegrid._connection import Connection, route, with_query
from idlegrid._http import body_from, range_from
from idlegrid._retries import TRANSFER_PATIENCE
from idlegrid._transfers import READ_TIMEOUT, Signer, download
from idlegrid_model.errors import ForbiddenError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.files import Stream, StreamName
from idlegrid_model.views import Attempt, JobStatus

STREAMS: tuple[StreamName, ...] = ("stdout", "stderr")


class LogReader:
    """Reads the streams of some jobs, such as one page of them, whose long streams are then signed together."""

    def __init__(self, connection: Connection, jobs: Iterable[JobStatus]) -> None:
        self._connection = connection
        self._jobs = jobs

    def read(self, job: JobStatus, attempt: Attempt, name: StreamName, offset: int = 0) -> Iterator[bytes]:
        stream = stream_of(attempt, name)
        if stream is None:
            yield from self._read_live(job, attempt, name, offset)
        elif offset >= stream.size:
            return
        elif stream.sha256 is None:
            yield stream.data[offset:]
        else:
            yield from download(self._connection, self._signer, stream.sha256, f"the {name} of {job.id}", offset)

    @cached_property
    def _signer(self) -> Signer:
        streams = (stream_of(attempt, name) for job in self._jobs for attempt in job.attempts for name in STREAMS)
        return Signer(self._connection, "downloads", (stream.sha256 for stream in streams if stream and stream.sha256))

    def _read_live(self, job: JobStatus, attempt: Attempt, name: StreamName, offset: int) -> Iterator[bytes]:
        path = with_query(route("jobs", job.id, "logs"), stream=name, attempt=attempt.number)
        retries = self._connection.retries(TRANSFER_PATIENCE)
        while True:
            try:
                for chunk in self._request_live(path, offset):
                    offset += len(chunk)
                    retries.progressed()
                    yield chunk
                return
            except UnavailableError as error:
                retries.pause(error)

    def _request_live(self, path: str, offset: int) -> Iterator[bytes]:
        response = self._connection.send("GET", path, range_from(offset), stream=True)
        if response.status != 307:
            yield from body_from(response, self._connection.url, offset)
            return
        response.drain_conn()
        url = urljoin(self._connection.url, response.headers["Location"])
        try:
            response = self._connection.http.send("GET", url, range_from(offset), READ_TIMEOUT, stream=True)
            yield from body_from(response, url, offset)
        except NotFoundError:
            return  # The attempt has written nothing yet.
        except ForbiddenError as error:
            raise UnavailableError(f"the warehouse refused its own URL: {error}") from error


def stream_of(attempt: Attempt, name: StreamName) -> Stream | None:
    return attempt.stdout if name == "stdout" else attempt.stderr


def check_stream(name: str) -> None:
    if name not in STREAMS:
        raise InvalidError(f"a job's streams are 'stdout' and 'stderr', not {name!r}")


def choose_attempt(job: JobStatus, number: int | None) -> Attempt | None:
    if number is None:
        return job.deciding_attempt
    return next((attempt for attempt in job.attempts if attempt.number == number), None)
