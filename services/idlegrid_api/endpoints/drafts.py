from codecs import BOM_UTF8
from dataclasses import dataclass
from functools import partial
from typing import cast

import msgspec

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.drafts.readers import READERS
from idlegrid_api.routing import Endpoints
from idlegrid_model.drafts import Draft, Written
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_DRAFT_CONTENT_BYTES
from idlegrid_model.nesting import check_nesting
from idlegrid_model.requests import ResolveModules
from idlegrid_model.units import format_size
from idlegrid_runtime.blocking import without_blocking

endpoints = Endpoints()


@endpoints.add("POST", "/drafts", Access.PEOPLE)
async def draft_workflow(call: Call, body: Written) -> Draft:
    """Read a command or a workflow file as the CLI does, and get the workflow to submit.

    Nothing is stored or run. A mistake in what was written is an answer like any other, in `error`.
    """
    written = (await call.http.read()).removeprefix(BOM_UTF8)
    await _check(body, len(written))
    readers, asker = call.http.app[READERS], _Asker(call)
    try:
        async with readers.turn(call.caller.user, asker.has_gone):
            # It is encoded already, and goes out as it is.
            return cast(Draft, msgspec.Raw(await readers.read(written, asker)))
    except TooLargeError as refusal:
        return Draft(error=str(refusal))


async def _check(written: Written, size: int) -> None:
    if (written.command is None) == (written.file is None and written.text is None):
        raise InvalidError("give either `command`, or a workflow as `file` or `text`")
    if written.command is not None and (written.options or written.set):
        raise InvalidError("`options` and `set` are for a workflow; a command has all its keys in `command`")
    if "set" in written.options:
        raise InvalidError("`set` goes beside `options`, not in it")
    if sum(map(len, written.contents.values())) > MAX_DRAFT_CONTENT_BYTES:
        raise TooLargeError(f"the limit on `contents` is {format_size(MAX_DRAFT_CONTENT_BYTES)} in all")
    await without_blocking(size, partial(_check_nesting, written))


def _check_nesting(written: Written) -> None:
    check_nesting(msgspec.json.encode([written.command, written.options]), "the request's body")


@dataclass
class _Asker:
    call: Call

    def has_gone(self) -> bool:
        return (transport := self.call.http.transport) is None or transport.is_closing()

    async def fetch(self, file: File) -> bytes | None:
        warehouses, user = self.call.grid.warehouses, self.call.caller.user
        if await warehouses.missing(user, [file.sha256]):
            return None
        try:
            return await warehouses.read(user, file.sha256, file.size)
        except TooLargeError:
            raise InvalidError(f"{file.path} has more than the {file.size:,} bytes that it is listed with") from None

    async def check_modules(self, references: list[str]) -> None:
        await self.call.ask_registry(ResolveModules(self.call.caller, references))
