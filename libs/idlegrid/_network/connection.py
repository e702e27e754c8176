"""Authenticated, typed and retried requests to one grid's REST API."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from urllib3 import BaseHTTPResponse, Timeout

from idlegrid._errors import NotSentError
from idlegrid._network.access import explain_refusal, trust_in
from idlegrid._network.http import Http, refusal
from idlegrid._network.replicas import ANSWER_SECONDS, send_to_live_replica
from idlegrid._network.retries import REQUEST_PATIENCE, Contact, Retries
from idlegrid_local.home import Access
from idlegrid_model.addresses import API_PREFIX, TLS_AUTHORITY_PATH
from idlegrid_model.errors import GridError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.limits import MAX_JOBS_PER_PAGE
from idlegrid_model.views import ApplicationStatus, JobPage, JobStatus, StepStatus

if TYPE_CHECKING:
    from idlegrid._mounts.serving import Server

T = TypeVar("T")

_CONNECT_SECONDS = 3.0
_POLL_SECONDS = 0.5
_SLOWEST_BYTES_PER_SECOND = 50_000


@dataclass(frozen=True)
class Connection:
    url: str
    token: str = field(repr=False)
    progress: bool = False
    """Whether long work draws a bar."""

    until: float | None = None
    """Until when, by the monotonic clock, to reconnect. Without it, a request is retried only for a moment."""

    http: Http = field(default_factory=Http)
    contact: Contact = field(default_factory=Contact)
    explained: set[str] = field(default_factory=set)
    """The applications whose waiting the user has been warned of."""

    servers: dict[str, "Server"] = field(default_factory=dict)
    """Of mounted folders, by application."""

    @classmethod
    def to(cls, access: Access, progress: bool) -> Self:
        return cls(access.url, access.token, progress, http=Http(trust_in(access)))

    @property
    def access(self) -> Access:
        return Access(self.url, self.token, self.http.trust.ca_file, self.http.trust.plain_http)

    def patient(self, seconds: float | None = None) -> Self:
        """The same connection, reconnecting for this long or for ever."""
        return replace(self, until=math.inf if seconds is None else time.monotonic() + seconds)

    def impatient(self) -> Self:
        return replace(self, until=None)

    def close(self) -> None:
        while self.servers:
            self.servers.popitem()[1].close()
        self.http.close()

    def seconds_left(self) -> float:
        return math.inf if self.until is None else max(0.0, self.until - time.monotonic())

    def retries(self, patience: float = REQUEST_PATIENCE) -> Retries:
        return Retries(self.contact, patience, self.until)

    def poll(self, outcome: Callable[[], T | None], lag: Callable[[], str]) -> T:
        """Until there is an outcome. When the time is up, `lag` gives the TimeoutError's message."""
        while (found := outcome()) is None:
            if not self.seconds_left():
                raise TimeoutError(lag())
            time.sleep(min(_POLL_SECONDS, self.seconds_left()))
        return found

    def get(self, path: str, answer: type[T], *, wait: float = 0, **query: object) -> T:
        return self.call("GET", with_query(path, wait=f"{wait:.3f}" if wait else None, **query), answer, wait=wait)

    def get_once(self, path: str, answer: type[T], seconds: float) -> T:
        """With no second try, for someone to whom silence is an answer."""
        return self._decode(self.patient(seconds - _CONNECT_SECONDS).send("GET", path, {}), answer)

    def call(
        self,
        method: str,
        path: str,
        answer: type[T],
        body: object = None,
        *,
        repeatable: bool = True,
        headers: Mapping[str, str] | None = None,
        wait: float = 0,
    ) -> T:
        """A request that is not `repeatable` is sent again only if it certainly never arrived. Bytes go as they are."""
        content = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        retries = self.retries()
        started = time.monotonic()
        while True:
            try:
                response = self.send(method, path, headers or {}, content, wait=wait, repeatable=repeatable)
                return self._decode(response, answer)
            except UnavailableError as error:
                if not repeatable and not isinstance(error, NotSentError):
                    raise UnavailableError(f"{error}; the request may or may not have taken effect") from error
                # Someone who only looks has waited long enough for one slow failure. A change is worth another try.
                if method == "GET" and self.until is None and time.monotonic() - started > REQUEST_PATIENCE:
                    raise
                retries.pause(error)

    def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        content: bytes | None = None,
        *,
        wait: float = 0,
        stream: bool = False,
        repeatable: bool = False,
    ) -> BaseHTTPResponse:
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        if content is not None:
            headers["Content-Type"] = "application/json"
        # urllib3 applies the timeout for connecting to sending too.
        sending = len(content or b"") / _SLOWEST_BYTES_PER_SECOND

        def once(seconds: float) -> BaseHTTPResponse:
            answering = min(wait + seconds, self.seconds_left() + _CONNECT_SECONDS)
            timeout = Timeout(connect=_CONNECT_SECONDS + sending, read=answering + sending)
            return self.http.send(method, self.url + API_PREFIX + path, headers, timeout, content, stream=stream)

        if repeatable:
            response = send_to_live_replica(
                self.http, self.url, self.contact, once, waits=bool(wait), seconds_left=self.seconds_left
            )
        else:
            response = once(ANSWER_SECONDS)
        self.contact.answered = True
        return response

    def application(
        self, application: int | str, *, wait: float = 0, since: int | None = None, stalled: bool = False
    ) -> ApplicationStatus:
        path = route("applications", application)
        return self.get(path, ApplicationStatus, wait=wait, since=since, stalled="true" if stalled else None)

    def steps(self, application: int | str, within: str | None = None) -> list[StepStatus]:
        return self.get(route("applications", application, "steps"), list[StepStatus], step=within)

    def job(self, job: str) -> JobStatus:
        return self.get(route("jobs", job), JobStatus)

    def job_page(
        self,
        application: str,
        *,
        state: str | None = None,
        step: str | None = None,
        constraint: str | None = None,
        cursor: str | None = None,
        offset: int | None = None,
        limit: int = MAX_JOBS_PER_PAGE,
    ) -> JobPage:
        path, filters = route("applications", application, "jobs"), {"state": state, "step": step}
        return self.get(
            path, JobPage, wait=0, **filters, constraint=constraint, cursor=cursor, offset=offset, limit=limit
        )

    def job_pages(
        self,
        application: str,
        *,
        state: str | None = None,
        step: str | None = None,
        constraint: str | None = None,
        cursor: str | None = None,
        offset: int | None = None,
    ) -> Iterator[list[JobStatus]]:
        while True:
            page = self.job_page(
                application, state=state, step=step, constraint=constraint, cursor=cursor, offset=offset
            )
            yield page.jobs
            offset = None
            if (cursor := page.next_cursor) is None:
                return

    def tls_authority(self) -> str:
        timeout = Timeout(connect=_CONNECT_SECONDS, read=ANSWER_SECONDS)
        response = self.http.send("GET", self.url + TLS_AUTHORITY_PATH, {}, timeout)
        if response.status == 404:
            raise NotFoundError(
                f"the grid at {self.url} has no private TLS authority; `idlegrid up --listen` makes one"
            )
        if response.status != 200:
            raise refusal(response.status, response.data, self.url)
        return response.data.decode(errors="replace")

    def _decode(self, response: BaseHTTPResponse, answer: type[T]) -> T:
        if response.status >= 300:
            raise explain_refusal(refusal(response.status, response.data, self.url), self.access)
        try:
            return msgspec.json.decode(response.data, type=answer)
        except msgspec.DecodeError as error:
            raise GridError(
                f"the answer of {self.url} is not a grid's, or is from another version of idlegrid: {error}"
            ) from None


def route(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='', errors='replace')}" for part in parts)


def named_route(kind: str, name: str, *action: str) -> str:
    """A name that is empty or all dots would make the path of something else."""
    if not name.strip(". "):
        raise InvalidError(f"{name!r} is not a {kind}'s name")
    return route(f"{kind}s", name, *action)


def with_query(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path
