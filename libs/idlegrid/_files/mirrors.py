"""Signed URLs, and one file's rounds of the warehouses that they lead to."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal

from idlegrid._network.connection import Connection, route, with_query
from idlegrid._network.retries import TRANSFER_PATIENCE, Retries
from idlegrid_model.errors import (
    ForbiddenError,
    GridError,
    InvalidError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)
from idlegrid_model.files import Hashes, SignedUrls
from idlegrid_model.limits import MAX_HASHES_PER_REQUEST
from idlegrid_model.mirrors import Tour

_LONGEST_SILENCE = 60.0


class WrongHashError(Exception):
    """What a warehouse sent or received is not the file."""


class Signer:
    """URLs for many hashes, asked for by the thousand and only when one of them is wanted."""

    def __init__(
        self,
        connection: Connection,
        kind: Literal["uploads", "downloads"],
        hashes: Iterable[str],
        application: str | None = None,
    ) -> None:
        """Another user's results can be had only through the `application` that made them."""
        self._path = with_query(route("files", kind), application=application)
        self.kind = kind
        self._connection = connection
        self._hashes = list(dict.fromkeys(hashes))
        self._batch_of = {sha256: at // MAX_HASHES_PER_REQUEST for at, sha256 in enumerate(self._hashes)}
        self._batches: dict[int, SignedUrls] = {}
        self._lock = threading.Lock()

    def urls(self, sha256: str) -> list[str]:
        """One at each warehouse. A file that need not be uploaded has none."""
        batch = self._batch_of[sha256]
        with self._lock:
            if batch not in self._batches:
                hashes = Hashes(self._hashes[batch * MAX_HASHES_PER_REQUEST : (batch + 1) * MAX_HASHES_PER_REQUEST])
                self._batches[batch] = self._connection.call("POST", self._path, SignedUrls, hashes)
            signed = self._batches[batch]
        return [signed.urls[sha256], *signed.mirrors.get(sha256, ())] if sha256 in signed.urls else []

    def forget(self, sha256: str) -> None:
        """Its URLs may have expired, or the warehouses changed."""
        with self._lock:
            self._batches.pop(self._batch_of[sha256], None)


class Rounds:
    """Gives URLs to be used under `trying`, until one has worked or none can. Raises when its patience has run out."""

    def __init__(self, connection: Connection, signer: Signer, sha256: str) -> None:
        self.tour = Tour(connection.contact.warehouses, _LONGEST_SILENCE)
        self.in_vain = False
        """Every warehouse lacks the file or has the wrong bytes."""

        self._signer = signer
        self._sha256 = sha256
        self._connection = connection
        self._errors: list[GridError] = []
        self._done = False

    def __iter__(self) -> Iterator[str]:
        while urls := self._signer.urls(self._sha256):
            self._errors.clear()
            for url in self.tour.begin_round(urls, time.monotonic()):
                yield url
                if self._done:
                    return
            if self.tour.hopeless:
                self.in_vain = True
                return
            if self._errors:
                self._pause()
        self.in_vain = self._signer.kind == "downloads"

    @contextmanager
    def trying(self, url: str) -> Iterator[None]:
        try:
            yield
        except TooLargeError as error:
            raise ForbiddenError(str(error)) from None  # A quota: the grid refuses, as it does at a submit.
        except InvalidError:
            raise  # The fault is on this side, and no other warehouse would help.
        except NotFoundError as error:
            self.tour.on_lacking(url, str(error))
        except WrongHashError:
            self.tour.on_wrong_hash(url)
        except ForbiddenError as error:
            self._errors.append(UnavailableError(f"the warehouse refused its own URL: {error}"))
        except GridError as error:
            self._errors.append(error)
            self.tour.on_failure(url, time.monotonic())
        else:
            self._done = True
            self.tour.on_success(url)

    def progressed(self) -> None:
        self._retries.progressed()

    @cached_property
    def _retries(self) -> Retries:
        """Made late, when the grid is known to have answered the request for URLs."""
        return self._connection.retries(TRANSFER_PATIENCE)

    def _pause(self) -> None:
        passing = [error for error in self._errors if isinstance(error, UnavailableError)]
        if not passing:
            raise self._errors[0]
        self._retries.pause(passing[0])
        self._signer.forget(self._sha256)
