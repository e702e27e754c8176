"""Reads nodes' descriptions beside a partition's other work, with the contents of files from the warehouses."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from weakref import WeakValueDictionary

import structlog

from idlegrid_coordinator.core.htcondor import readings
from idlegrid_coordinator.core.htcondor.node_run import Unreadable
from idlegrid_coordinator.core.htcondor.readings import Description, Question, Read, Request
from idlegrid_coordinator.core.state.application import Application
from idlegrid_model.errors import InvalidError, TooLargeError, UnavailableError
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_DESCRIPTION_BYTES, MIB
from idlegrid_model.states import Reason
from idlegrid_model.storage import Pin
from idlegrid_model.transfers import OUTSIDE, SharedFolder
from idlegrid_model.units import format_size
from idlegrid_runtime.warehouses import Warehouses

log = structlog.get_logger()

_THREADS = 3
_CACHED_BYTES = 32 * MIB
_BYTES_PER_ENTRY = 400


class GridFolder:
    """An application's shared folder, as the readers want it. Like a disk, it may change between two calls."""

    def __init__(self, application: Application, content: Callable[[File], bytes]) -> None:
        self._tree, self._content = application.folder, content
        self._submitted = application.submission.workflow.folder or SharedFolder(root="/")

    @property
    def root(self) -> str:
        return self._submitted.root

    def read(self, path: str) -> bytes | None:
        if (file := self._tree.settled_file(path)) is None:
            return None
        if file.size > MAX_DESCRIPTION_BYTES:
            limit = format_size(MAX_DESCRIPTION_BYTES)
            raise TooLargeError(f"{path}: the limit on a file that describes a node is {limit}")
        return self._content(file) if file.size else b""

    def entries(self, path: str) -> Mapping[str, bool] | None:
        entries = self._tree.entries(path)
        if entries and not path:
            entries.pop(OUTSIDE, None)
        return entries

    def variable(self, name: str) -> str | None:
        return self._submitted.environment.get(name)

    def variable_names(self) -> list[str]:
        return list(self._submitted.environment)


class Reader:
    """One for all of a process's partitions."""

    def __init__(self, warehouses: Warehouses) -> None:
        self._warehouses = warehouses
        self._threads = asyncio.Semaphore(_THREADS)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """By owner, so that nobody has more than one of the threads."""

        self._cache: OrderedDict[tuple[str, str], bytes] = OrderedDict()
        """By owner and hash, so that knowing a hash does not get anyone another's file."""

        self._cached_bytes = 0

    async def read(self, request: Request) -> Read:
        """Raises UnavailableError while a warehouse is down, and can then be called again."""
        application, loop = request.application, asyncio.get_running_loop()

        def content(file: File) -> bytes:
            return asyncio.run_coroutine_threadsafe(self._content(application, file), loop).result()

        read, folder = Read(request.id, application.id), GridFolder(application, content)
        turn = self._turns.setdefault(application.owner, asyncio.Lock())
        for question in request.questions:
            # Those that were cancelled meanwhile must not wait for a warehouse that is gone for good.
            if application.steps[question.step].node in application.intake.asked:
                async with turn, self._threads:
                    read.add(question.step, await asyncio.to_thread(_answer, question, folder))
        return read

    async def _content(self, application: Application, file: File) -> bytes:
        key = (application.owner, file.sha256)
        if key in self._cache:
            self._cache.move_to_end(key)
            return self._cache[key]
        content = await self._download(application, file)
        if key not in self._cache:
            self._cache[key] = content
            self._cached_bytes += len(content) + _BYTES_PER_ENTRY
        while self._cached_bytes > _CACHED_BYTES:
            self._cached_bytes -= len(self._cache.popitem(last=False)[1]) + _BYTES_PER_ENTRY
        return content

    async def _download(self, application: Application, file: File) -> bytes:
        try:
            return await self._warehouses.read(application.owner, file.sha256, at_most=file.size)
        except TooLargeError:
            raise InvalidError(
                f"{file.path}: it is longer than the {file.size:,} bytes that it was said to be"
            ) from None
        except UnavailableError:
            # Only a pin tells a file that is lost from one whose warehouse is down.
            if await self._warehouses.pin(Pin(application.owner, application.holder, [file.sha256])):
                raise InvalidError(f"{file.path}: no warehouse has this file any more; retry with -i") from None
            raise


def _answer(question: Question, folder: GridFolder) -> Description | Unreadable:
    try:
        return readings.read(question, folder)
    except (UnavailableError, CancelledError):
        raise
    except Exception as error:
        # It would fail again each time, and keep the application's other nodes from being read.
        log.exception("node not read", step=question.step)
        return Unreadable(Reason.INPUT_INVALID, f"the grid failed to read its description ({type(error).__name__})")
