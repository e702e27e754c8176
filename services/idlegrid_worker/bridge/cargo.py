"""The files that go with a visit, and those that come back from it."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Literal

from idlegrid_model.errors import GridError
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_HASHES_PER_REQUEST
from idlegrid_model.protocol import Assignment
from idlegrid_worker.bridge.copying import AT_ONCE, Copies, CopyError, LackingError, Side
from idlegrid_worker.bridge.host import Host, insist
from idlegrid_worker.bridge.visit import memo_of
from idlegrid_worker.connection.courier import Courier
from idlegrid_worker.connection.urls import SignedUrls
from idlegrid_worker.errors import JobError
from idlegrid_worker.tasks import for_each

_MOST_POSTS = 4
_MOST_ROUNDS = 12


class InputLostError(Exception):
    """The home does not have it."""

    def __init__(self, file: File, cause: str) -> None:
        super().__init__(cause)
        self.file = file


class Manifest:
    """Files whose URLs at the host are asked for together, as the first of them is needed."""

    def __init__(self, host: Host, purpose: Literal["uploads", "downloads"], files: Iterable[File]) -> None:
        self._host = host
        self._purpose = purpose
        self._unasked = dict.fromkeys(file.sha256 for file in files)
        self._urls: dict[str, list[str]] = {}
        self._turn = asyncio.Lock()

    def side(self, file: File) -> Side:
        return Side(self._host.courier, partial(self._sign, file.sha256), _MOST_ROUNDS)

    async def _sign(self, sha256: str) -> list[str]:
        """Each answer is used once, so a copy that fails is signed for afresh."""
        async with self._turn:
            if sha256 not in self._urls:
                self._unasked.pop(sha256, None)
                hashes = [sha256, *islice(self._unasked, self._most - 1)]
                signed = await self._ask(hashes)
                for each in hashes:
                    self._unasked.pop(each, None)
                    self._urls[each] = signed.get(each, [])
            return self._urls.pop(sha256)

    @property
    def _most(self) -> int:
        # An upload's answer says that the host lacks the file, which another visit may bring meanwhile.
        return AT_ONCE if self._purpose == "uploads" else MAX_HASHES_PER_REQUEST

    async def _ask(self, hashes: list[str]) -> dict[str, list[str]]:
        try:
            return await insist(lambda: self._host.sign(self._purpose, hashes))
        except GridError as error:
            raise CopyError(f"was refused: {error}") from None


class Cargo:
    def __init__(self, home: Courier, urls: SignedUrls, host: Host) -> None:
        self._outward, self._homeward = Copies(), Copies()
        self._home = home
        self._urls = urls
        self._host = host

    async def send(self, assignment: Assignment) -> None:
        """Until the host has the visit. Raises InputLostError, or GridError if it will not."""
        for _ in range(_MOST_POSTS):
            arrival = await insist(lambda: self._host.post(assignment, memo_of(assignment)))
            if not arrival.missing:
                return
            # The host gets no file but the assignment's own, whatever it asks for.
            missing = set(arrival.missing)
            files = list(_distinct(file for file in assignment.files() if file.sha256 in missing))
            manifest = Manifest(self._host, "uploads", files)
            await for_each(files, partial(self._take_out, assignment.owner, manifest), AT_ONCE)
        raise GridError("it keeps asking for files that it has been sent")

    def manifest(self, files: Iterable[File]) -> Manifest:
        return Manifest(self._host, "downloads", files)

    async def bring_home(self, owner: str, files: list[File], manifest: Manifest) -> None:
        """Raises CopyError, which names the file."""
        await for_each(list(_distinct(files)), partial(self._bring, owner, manifest), AT_ONCE)

    async def _take_out(self, owner: str, manifest: Manifest, file: File) -> None:
        source = Side(self._home, partial(self._urls.sign, owner, "downloads", file.sha256))
        try:
            await self._outward.copy(file.sha256, file, source, manifest.side(file))
        except LackingError as error:
            raise InputLostError(file, str(error)) from None
        except (CopyError, JobError) as error:
            raise GridError(_about(file, error)) from None

    async def _bring(self, owner: str, manifest: Manifest, file: File) -> None:
        target = Side(self._home, partial(self._urls.sign, owner, "uploads", file.sha256))
        try:
            await self._homeward.copy((owner, file.sha256, file.size), file, manifest.side(file), target)
        except (CopyError, JobError) as error:
            raise CopyError(_about(file, error)) from None


def _about(file: File, error: CopyError | JobError) -> str:
    return f"{file.path[:200]!r} {error}" if isinstance(error, CopyError) else str(error)


def _distinct(files: Iterable[File]) -> Iterator[File]:
    return iter({(file.sha256, file.size): file for file in files}.values())
