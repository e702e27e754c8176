"""Applications' statuses, as they change."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import msgspec

from idlegrid._network.connection import Connection
from idlegrid._network.http import body_from
from idlegrid._watching.following import Watch
from idlegrid_model.errors import UnavailableError
from idlegrid_model.views import ApplicationStatus

_BETWEEN_LISTINGS = 30.0
"""No event tells of a deletion, or of what happened while the broker was away."""

Listing = Callable[[], Iterable[ApplicationStatus]]


def changes_of_one(connection: Connection, application: int | str) -> Iterator[ApplicationStatus]:
    """Now, and then every few seconds or sooner, until it has ended or only held jobs remain."""
    connection = connection.patient()
    watch = Watch(connection, connection.application(application))
    yield watch.status
    while not watch.over:
        watch.await_change()
        yield watch.status


def changes_of_many(connection: Connection, owner: str, listing: Listing) -> Iterator[list[ApplicationStatus]]:
    """Those of the `listing` and any others of the owner's that have changed since, newest first, for ever."""
    retries = connection.patient().retries()
    while True:
        try:
            for statuses in _while_connected(connection, owner, listing):
                retries.progressed()
                yield statuses
            raise UnavailableError(f"{connection.url} has closed its stream of events")
        except UnavailableError as error:
            retries.pause(error)


def _while_connected(connection: Connection, owner: str, listing: Listing) -> Iterator[list[ApplicationStatus]]:
    # The stream is opened first, so that nothing falls between the two.
    with closing(connection.send("GET", "/events", {}, stream=True)) as response:
        known, listed = {each.id: each for each in listing()}, time.monotonic()
        yield _newest_first(known)
        for news in read_events(body_from(response, connection.url, 0)):
            if time.monotonic() - listed > _BETWEEN_LISTINGS:
                known, listed = {each.id: each for each in listing()}, time.monotonic()
            for each in news:
                if each.owner == owner and each.revision >= known.get(each.id, each).revision:
                    known[each.id] = each
            yield _newest_first(known)


def read_events(chunks: Iterable[bytes]) -> Iterator[list[ApplicationStatus]]:
    """Those that each piece of a stream of server-sent events completes."""
    unfinished = b""
    for chunk in chunks:
        *events, unfinished = (unfinished + chunk).split(b"\n\n")
        ours = (event.partition(b"\ndata:")[2] for event in events if event.startswith(b"event: application\n"))
        yield [msgspec.json.decode(data, type=ApplicationStatus) for data in ours]


def _newest_first(known: dict[str, ApplicationStatus]) -> list[ApplicationStatus]:
    return sorted(known.values(), key=lambda each: -int(each.id))
