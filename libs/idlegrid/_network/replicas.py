"""Gets a request past a frozen api replica, which takes connections on a shared port but never answers."""

import time
from collections.abc import Callable
from contextlib import suppress

from urllib3 import BaseHTTPResponse, Timeout

from idlegrid._network.http import Http, SilenceError
from idlegrid._network.retries import Contact

ANSWER_SECONDS = 20.0

_USUAL_SECONDS = 4.0
_PROBE_SECONDS = (1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 4.0)
_SLOW_FOR = 30.0


def send_to_live_replica(
    http: Http,
    url: str,
    contact: Contact,
    send: Callable[[float], BaseHTTPResponse],
    *,
    waits: bool,
    seconds_left: Callable[[], float],
) -> BaseHTTPResponse:
    """`send` makes a request that is safe to repeat, and allows so many seconds for its answer, beyond any wait."""
    if time.monotonic() < contact.slow_until:
        return send(ANSWER_SECONDS)
    # A second try finds the next replica behind a proxy, where a probe would only use up that replica's turn.
    for _ in range(1 if waits else 2):
        try:
            return send(_USUAL_SECONDS)
        except SilenceError:
            if not seconds_left():
                raise
    _connect_to_live_replica(http, url, seconds_left)
    asked = time.monotonic()
    response = send(ANSWER_SECONDS)
    if not waits and time.monotonic() - asked > _USUAL_SECONDS:
        # The grid is slow rather than frozen, and repeating requests would only make it slower.
        contact.slow_until = time.monotonic() + _SLOW_FOR
    return response


def _connect_to_live_replica(http: Http, url: str, seconds_left: Callable[[], float]) -> None:
    """A connection that stays silent is closed. One that answers goes back to the pool, and is the next to be used."""
    for seconds in _PROBE_SECONDS:
        with suppress(SilenceError):
            http.send("GET", f"{url}/healthz", {}, Timeout(connect=_USUAL_SECONDS, read=seconds))
            return
        if not seconds_left():
            break
    raise SilenceError(f"no answer from {url}: timed out")
