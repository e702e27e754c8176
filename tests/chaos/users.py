"""The grid's users, who repeat a request for as long as the grid is unavailable and take any other error amiss."""

import hashlib
import ssl
import threading

import msgspec
import urllib3

from idlegrid_model.views import JobPage

STUCK_AFTER = 240
"""Seconds without progress. Several grace periods may follow one another."""

_TIMEOUT = 12
_PAUSE = 0.3


class StoppedError(Exception):
    """The run is being given up."""


class User:
    def __init__(self, url, token, stopping: threading.Event, authority=None):
        self.url = url
        self.token = token
        self.repeats = 0
        self._stopping = stopping
        self._trust = authority and ssl.create_default_context(cafile=authority)

    def call(self, method, path, body=None, **headers):
        return self._insist(lambda: self._call(method, path, body, headers))

    def submit(self, application, logbook):
        sha256 = hashlib.sha256(application.secret).hexdigest()
        self._insist(lambda: self._upload(sha256, application.secret))
        workflow = application.workflow({"path": "secret", "sha256": sha256, "size": len(application.secret)}, logbook)
        return self.call("POST", "/applications", workflow, **{"Idempotency-Key": application.name})["id"]

    def jobs(self, application):
        query = ""
        while query is not None:
            page = msgspec.convert(self.call("GET", f"/applications/{application.id}/jobs{query}"), JobPage)
            yield from page.jobs
            query = page.next_cursor and f"?cursor={page.next_cursor}"

    def pause(self):
        """Before a request is repeated."""
        self.repeats += 1
        if self._stopping.wait(_PAUSE):
            raise StoppedError

    def _upload(self, sha256, content):
        offer = self._call("POST", "/files/uploads", {"hashes": [sha256]}, {})
        if offer is None or sha256 not in offer["urls"]:
            return offer
        urls = [offer["urls"][sha256], *offer.get("mirrors", {}).get(sha256, [])]
        return next((offer for url in urls if self._request("PUT", url, body=content)), None)

    def _call(self, method, path, body, headers):
        headers = headers | {"Authorization": f"Bearer {self.token}"}
        response = self._request(method, f"{self.url}/api/v1{path}", json=body, headers=headers)
        return response and response.json()

    def _insist(self, attempt):
        while (answer := attempt()) is None:
            self.pause()
        return answer

    def _request(self, method, url, **options):
        """None if it is worth repeating."""
        try:
            with urllib3.PoolManager(ssl_context=self._trust, retries=False, timeout=_TIMEOUT) as pool:
                response = pool.request(method, url, **options)
        except urllib3.exceptions.HTTPError:
            return None
        if response.status in (429, 503):
            return None
        assert response.status < 300, f"{method} {url.partition('?')[0]} answered {response.status}: {response.data}"
        return response
