"""One run of a worker or a bridge, as its grid knows it. It lasts through any number of connections."""

import os
from typing import Protocol

import aiohttp

from idlegrid_model.addresses import resolve_address
from idlegrid_model.protocol import (
    PROTOCOL_VERSION,
    Ad,
    Assignment,
    Capacity,
    Hello,
    Inventory,
    ToWorker,
    Urls,
    Welcome,
)
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.link import Link
from idlegrid_worker.connection.passes import Passes
from idlegrid_worker.connection.urls import SignedUrls


class Listener(Protocol):
    def greeting(self) -> tuple[Capacity, Inventory]: ...

    def on_frame(self, frame: ToWorker) -> None: ...

    def on_disconnect(self) -> None: ...


class Session:
    def __init__(
        self, http: aiohttp.ClientSession, url: str, identity: Identity, ad: Ad, passes: Passes, listener: Listener
    ) -> None:
        self.link = Link(http, url, identity, self)
        self.urls = SignedUrls(self.link.send, self._resolve, passes)
        self._id = os.urandom(16).hex()
        self._ad = ad
        self._passes = passes
        self._listener = listener

    def hello(self, connection: int) -> Hello:
        capacity, inventory = self._listener.greeting()
        return Hello(
            protocol=PROTOCOL_VERSION,
            session=self._id,
            connection=connection,
            ad=self._ad,
            capacity=capacity,
            inventory=inventory,
        )

    def on_frame(self, frame: ToWorker) -> None:
        match frame:
            case Assignment():
                self._passes.note(frame)
            case Welcome():
                self.urls.on_welcome()
            case Urls():
                self.urls.on_urls(frame)
                return
        self._listener.on_frame(frame)

    def on_disconnect(self) -> None:
        self.urls.on_disconnect()
        self._listener.on_disconnect()

    def _resolve(self, address: str) -> str:
        return resolve_address(self.link.gateway_url, address)
