"""Bytes from other warehouses, by signed HTTP."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property, partial

import aiohttp
from yarl import URL

from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.files import OWN_COPY_ONLY
from idlegrid_model.limits import MIB
from idlegrid_runtime.signing import GRID_OWNER, Signer
from idlegrid_runtime.trust import Trust
from idlegrid_warehouse import metrics
from idlegrid_warehouse.replication.peers import Peers
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.streams import receive
from idlegrid_warehouse.tasks import SharedTasks
from idlegrid_warehouse.threads import in_thread

_AT_ONCE = 16
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=15)
_COPIER = "/copy"  # In place of an owner, and no user's name.
_LOOK_EVERY = 0.1


class Copies:
    def __init__(self, stock: Stock, peers: Peers, signer: Signer, trust: Trust) -> None:
        self._stock = stock
        self._peers = peers
        self._signer = signer
        self._trust = trust
        self._tasks = SharedTasks(_AT_ONCE)

    @cached_property
    def _http(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=0, ssl=self._trust.live_context())
        return aiohttp.ClientSession(timeout=_TIMEOUT, connector=connector, read_bufsize=MIB)

    async def close(self, _: object) -> None:
        await self._tasks.cancel()
        await self._http.close()

    async def bring(self, sources: Mapping[str, str], *, repair: bool = False) -> tuple[set[str], str]:
        """Copies what is not here, and waits a little. Returns what is still on its way, and why any copy failed."""
        async with self._stock.holding(sources) as (good, pending):
            lacking = sources.keys() - good.keys() - pending
        work = {sha256: partial(self._copy, sha256, sources[sha256], repair) for sha256 in lacking}
        under_way, failures = await self._tasks.attend(work)
        return under_way | pending, str(failures[0]) if failures else ""

    @asynccontextmanager
    async def read_elsewhere(
        self, sha256: str, owner: str, headers: Mapping[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises NotFoundError only if every warehouse that might have the file says that it does not."""
        unsure = self._peers.expected()
        for name in self._peers.sound():
            try:
                response = await self._get(name, sha256, owner, headers)
            except NotFoundError:
                unsure.discard(name)
            except UnavailableError:
                unsure.add(name)
            else:
                async with response:
                    yield response
                return
        if unsure:
            raise UnavailableError(f"the file may be in a warehouse that is not answering ({min(unsure)})")
        raise NotFoundError(f"the warehouse has no file {sha256}")

    async def _copy(self, sha256: str, source: str, repair: bool) -> None:
        folder = self._stock.folder
        while await in_thread(folder.uploads.is_receiving, _COPIER, sha256):
            # Another process of this warehouse is at it.
            await asyncio.sleep(_LOOK_EVERY)
        async with self._stock.holding([sha256]) as (good, _):
            if good:
                return
        try:
            await self._download(sha256, source, await in_thread(folder.uploads.received, _COPIER, sha256))
        except InvalidError:
            raise UnavailableError(f"the copy from the warehouse {source} arrived damaged") from None
        except (aiohttp.ClientError, ConnectionError, ConflictError) as error:
            raise UnavailableError(f"the copy from the warehouse {source} broke off ({type(error).__name__})") from None
        if repair:
            metrics.REPAIRS.inc()

    async def _download(self, sha256: str, source: str, received: int) -> None:
        # From a byte earlier, so that there is something left to ask for.
        offset = max(0, received - 1)
        async with await self._get(source, sha256, GRID_OWNER, {"Range": f"bytes={offset}-"} if offset else {}) as got:
            if got.status != 206:
                offset = 0
            length = None if got.content_length is None else offset + got.content_length
            async with self._stock.receiving(_COPIER, sha256, offset, length) as upload:
                await receive(got.content, upload, length)
                await self._stock.add(upload, owners=[])

    async def _get(self, name: str, sha256: str, owner: str, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        path = self._signer.sign("read", name, "files", sha256, owner)
        cause = "its address is unknown"
        for process in (each for each in self._peers.contacts.in_order(sha256) if each.name == name):
            try:
                url = URL(process.internal_url + path, encoded=True)
                response = await self._http.get(url, headers={**headers, OWN_COPY_ONLY: "1"}, allow_redirects=False)
            except (aiohttp.ClientError, TimeoutError) as error:
                # The error's own text may hold the signed URL.
                cause = type(error).__name__
                continue
            if response.status in (200, 206, 416):
                return response
            response.release()
            # A proxy whose warehouse is away may say 404 too, but not in a problem document.
            if response.status == 404 and "json" in response.content_type:
                raise NotFoundError(f"the warehouse {name} has no good copy of {sha256}")
            cause = f"HTTP {response.status}"
        raise UnavailableError(f"the warehouse {name} cannot be read at its IDLEGRID_INTERNAL_URL ({cause})")
