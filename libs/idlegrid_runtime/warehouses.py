"""What other services do with a warehouse: ask it, sign its URLs, and pass long messages through it."""

import asyncio
import hashlib
import io

import aiohttp

from idlegrid_model import routes
from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_model.requests import AnswerT, Request
from idlegrid_model.storage import DescribeWarehouse, FindMissing, Pin, WarehouseStatus
from idlegrid_runtime.bus import ANSWER_TIMEOUT, Bus
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.signing import GRID_OWNER, Access, Shelf, Signer

_PIN_TIMEOUT = 8.0
_PARCEL_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=3)


class Warehouses:
    def __init__(self, bus: Bus, directory: Directory, signer: Signer) -> None:
        self._bus = bus
        self._directory = directory
        self._signer = signer

    def addresses(self, access: Access, shelf: Shelf, name: str, owner: str = GRID_OWNER) -> list[str]:
        """For a client or a worker, to be passed through `resolve_address` and tried in order."""
        warehouse = self._directory.locate("warehouse")
        return [warehouse.public_url + self._signer.sign(access, warehouse.name, shelf, name, owner)]

    async def find(self, shelf: Shelf, name: str, owner: str = GRID_OWNER) -> str:
        """The one address to read it from, for a redirection."""
        return self.addresses("read", shelf, name, owner)[0]

    def check_replicas(self, replicas: int) -> None:
        """Refuses more copies than the grid has warehouses."""
        if replicas > (count := len({each.presence.name for each in self._directory.sightings("warehouse")})):
            raise InvalidError(f"replicas: {replicas} copies need as many warehouses, and the grid has {count}")

    async def missing(self, owner: str, hashes: list[str]) -> list[str]:
        """Those that the owner must upload."""
        return await self._ask(FindMissing(owner, hashes))

    async def pin(self, pin: Pin) -> list[str]:
        """Returns the hashes that certainly no warehouse has, once the others have their copies."""
        return await self._ask(pin, _PIN_TIMEOUT)

    async def describe(self) -> list[WarehouseStatus]:
        names = sorted({each.presence.name for each in self._directory.sightings("warehouse")})
        return await asyncio.gather(*map(self._describe, names))

    async def _describe(self, name: str) -> WarehouseStatus:
        try:
            return await self._bus.ask(routes.warehouse(name), DescribeWarehouse(), 3)
        except UnavailableError as error:
            return WarehouseStatus(name=name, answers=False, problem=str(error))

    async def _ask(self, request: Request[AnswerT], timeout: float = ANSWER_TIMEOUT) -> AnswerT:
        return await self._bus.ask(routes.warehouse(self._directory.locate("warehouse").name), request, timeout)

    async def deposit(self, body: bytes) -> str:
        sha256 = hashlib.sha256(body).hexdigest()
        await self._transfer("write", sha256, io.BytesIO(body))
        return sha256

    async def collect(self, receipt: str) -> bytes:
        body = await self._transfer("read", receipt)
        if hashlib.sha256(body).hexdigest() != receipt:
            raise UnavailableError("the warehouse returned a damaged message")
        return body

    async def _transfer(self, access: Access, sha256: str, body: io.BytesIO | None = None) -> bytes:
        warehouse = self._directory.locate("warehouse")
        url = warehouse.internal_url + self._signer.sign(access, warehouse.name, "files", sha256)
        method = "GET" if body is None else "PUT"
        try:
            async with aiohttp.request(method, url, data=body, timeout=_PARCEL_TIMEOUT) as response:
                if not response.ok:
                    raise UnavailableError(f"the warehouse refused a long message with status {response.status}")
                return await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text may hold the signed URL.
            raise UnavailableError(f"the grid's warehouse is not answering ({type(error).__name__})") from None
