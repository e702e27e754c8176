"""What other services do with the warehouses: ask them, sign their URLs, and pass long messages through them."""

import asyncio
import hashlib
import io
import math
import ssl
import time

import aiohttp

from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError, TooLargeError, UnavailableError
from idlegrid_model.storage import (
    DescribeWarehouse,
    FindMissing,
    Forget,
    Locate,
    MeasureLog,
    Pin,
    Repair,
    TopUp,
    WarehouseStatus,
)
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.contacts import Contacts
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.placement import Placement, ranked
from idlegrid_runtime.signing import GRID_OWNER, Access, Shelf, Signer
from idlegrid_runtime.trust import Trust

# No round of a pin begins later than this, so that whoever submits hears why it has to wait.
_PIN_PATIENCE = 6.0
_PARCEL_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=3, sock_read=10)


class Warehouses:
    def __init__(self, bus: Bus, directory: Directory, signer: Signer, trust: Trust | None = None) -> None:
        self.contacts = Contacts(bus, directory)
        self._tls = (trust or Trust()).live_context()
        self._signer = signer

    def addresses(self, access: Access, shelf: Shelf, name: str, owner: str = GRID_OWNER) -> list[str]:
        """For a client or a worker, to be passed through `resolve_address` and tried in order."""
        places = dict.fromkeys((each.public_url, each.name) for each in self.contacts.in_order(name))
        return [url + self._signer.sign(access, warehouse, shelf, name, owner) for url, warehouse in places]

    async def find(self, shelf: Shelf, name: str, owner: str = GRID_OWNER) -> str:
        """The one address to read it from, for a redirection."""
        processes = self.contacts.in_order(name)
        chosen = processes[0]
        if len(self.contacts.known()) > 1:
            best = await (self._longest_log(name) if shelf == "logs" else self._holder(name, owner))
            chosen = next((each for each in processes if each.name == best), chosen)
        return chosen.public_url + self._signer.sign("read", chosen.name, shelf, name, owner)

    async def check_replicas(self, replicas: int) -> None:
        """Refuses more copies than the grid has warehouses. One that is down may be known only to the others."""
        names = self.contacts.known()
        if replicas > len(names):
            answers = await self.contacts.ask_around(DescribeWarehouse())
            names.update(peer.name for answer in answers.values() for peer in answer.peers if not peer.gone)
        if replicas > (count := len(names)):
            raise InvalidError(f"replicas: {replicas} copies need as many warehouses, and the grid has {count}")

    async def missing(self, owner: str, hashes: list[str]) -> list[str]:
        """Those that the owner must upload, since no warehouse that answers has them."""
        answers = await self.contacts.ask_around(FindMissing(owner, hashes))
        nowhere = set(hashes).intersection(*answers.values())
        return [sha256 for sha256 in hashes if sha256 in nowhere]

    async def certainly_lack(self, owner: str, sha256: str) -> bool:
        """For a refusal. Raises UnavailableError while one that does not answer may have the file."""
        if not await self.missing(owner, [sha256]):
            return False
        names = {each.name for each in await self.describe()}
        answers = await self.contacts.ask_each(dict.fromkeys(names, FindMissing(owner, [sha256])))
        if not all(answers.values()):
            return False
        if away := ", ".join(sorted(names - answers.keys())):
            raise UnavailableError(f"the grid's warehouse is not answering ({away}); try again shortly")
        return True

    async def pin(self, pin: Pin) -> list[str]:
        """Returns the hashes that certainly no warehouse has, once the others have their copies."""
        if not (known := self.contacts.known()):
            raise UnavailableError("the grid has no warehouse yet; try again shortly")
        placement = Placement(pin, self.contacts.sound(), known)
        deadline = time.monotonic() + _PIN_PATIENCE
        while time.monotonic() < deadline and (requests := placement.next_requests()):
            answers = await self.contacts.ask_each(requests)
            for name, request in requests.items():
                placement.hear(name, request, answers.get(name))
        missing = placement.missing()
        await asyncio.gather(*(self.contacts.ask(name, TopUp(hashes)) for name, hashes in placement.short().items()))
        return missing

    async def describe(self) -> list[WarehouseStatus]:
        """One that has died is listed until it is forgotten; one that was stopped, until it counts as gone."""
        known = self.contacts.known()
        answers = await self.contacts.ask_each(dict.fromkeys(self.contacts.present(), DescribeWarehouse()))
        peers = [peer for answer in answers.values() for peer in answer.peers]
        stopped = self.contacts.stopped() | {peer.name for peer in peers if peer.stopped}
        retired = {peer.name for peer in peers if peer.stopped and peer.gone}
        names = (known.union(peer.name for peer in peers) - retired).union(answers)
        return [answers[name].status if name in answers else _silent(name, name in stopped) for name in sorted(names)]

    async def begin_repair(self, without: str = "") -> None:
        if without and without not in self.contacts.known():
            raise NotFoundError(f"the grid has no warehouse {without!r}")
        if without and not self.contacts.sound() - {without}:
            raise ConflictError(f"no other warehouse answers that could take the files of {without}")
        ordered = await self.contacts.ask_around(Repair(without))
        if without in self.contacts.present() - ordered.keys():
            # Its status would show the verdict of an earlier repair.
            raise UnavailableError(f"the warehouse {without} cannot hand over its files now; try again shortly")

    async def forget(self, name: str) -> None:
        status = next((each for each in await self.describe() if each.name == name), None)
        if status is None:
            raise NotFoundError(f"the grid has no warehouse {name!r}")
        if status.answers:
            raise ConflictError(f"the warehouse {name} still answers; stop it first")
        await self.contacts.ask_around(Forget(name))

    async def deposit(self, body: bytes) -> str:
        sha256 = hashlib.sha256(body).hexdigest()
        await self._transfer_anywhere(sha256, body)
        return sha256

    async def collect(self, receipt: str) -> bytes:
        return await self._transfer_anywhere(receipt, None)

    async def read(self, owner: str, sha256: str, at_most: int) -> bytes:
        """One of a user's files. Raises TooLargeError as soon as it has more bytes than that."""
        return await self._transfer_anywhere(sha256, None, owner, at_most)

    async def _longest_log(self, name: str) -> str:
        """A worker that had to turn to another warehouse has begun the log again there."""
        lengths = await self.contacts.ask_around(MeasureLog(name))
        return max(ranked(name, lengths), key=lengths.__getitem__)

    async def _holder(self, sha256: str, owner: str) -> str:
        answers = await self.contacts.ask_around(Locate(owner, sha256))
        return min(ranked(sha256, answers), key=lambda name: (answers[name].missing, answers[name].pending))

    async def _transfer_anywhere(
        self, sha256: str, body: bytes | None, owner: str = GRID_OWNER, at_most: float = math.inf
    ) -> bytes:
        failures = []
        for warehouse in self.contacts.in_order(sha256):
            path = self._signer.sign("read" if body is None else "write", warehouse.name, "files", sha256, owner)
            try:
                return await _transfer(warehouse.internal_url + path, sha256, body, at_most, self._tls)
            except UnavailableError as error:
                failures.append(error)
        raise failures[0]


def _silent(name: str, stopped: bool) -> WarehouseStatus:
    problem = "it was stopped" if stopped else "it is not answering"
    return WarehouseStatus(name=name, answers=False, stopped=stopped, problem=problem)


async def _transfer(url: str, sha256: str, body: bytes | None, at_most: float, tls: ssl.SSLContext) -> bytes:
    method, data = ("GET", None) if body is None else ("PUT", io.BytesIO(body))
    try:
        async with aiohttp.request(method, url, data=data, timeout=_PARCEL_TIMEOUT, ssl=tls) as response:
            if not response.ok:
                raise UnavailableError(f"the warehouse refused a transfer with status {response.status}")
            received = bytearray()
            async for piece in response.content.iter_any():
                received += piece
                if len(received) > at_most:
                    raise TooLargeError(f"the file has more than {at_most:,} bytes")
    except (aiohttp.ClientError, TimeoutError) as error:
        # The error's own text may hold the signed URL.
        raise UnavailableError(f"the grid's warehouse is not answering ({type(error).__name__})") from None
    if body is None and hashlib.sha256(received).hexdigest() != sha256:
        raise UnavailableError("the warehouse returned a damaged message")
    return bytes(received)
