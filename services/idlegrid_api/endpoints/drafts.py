from functools import partial

import msgspec

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.drafts.readers import READERS
from idlegrid_api.routing import Endpoints
from idlegrid_api.submitting import REFUSALS
from idlegrid_model.drafts import Draft, Written
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_DRAFT_CONTENT_BYTES
from idlegrid_model.nesting import check_nesting
from idlegrid_model.requests import ResolveModules
from idlegrid_model.spec import Workflow
from idlegrid_model.units import format_size
from idlegrid_runtime.blocking import without_blocking

endpoints = Endpoints()


@endpoints.add("POST", "/drafts", Access.PEOPLE)
async def draft_workflow(call: Call, body: Written) -> Draft:
    """Read a command or a workflow file as the CLI does, and get the workflow to submit.

    Nothing is stored or run. A mistake in what was written is an answer like any other, in `error`.
    """
    await _check(body, len(await call.http.read()))
    draft = Draft()
    try:
        async with (readers := call.http.app[READERS]).turn(call.caller.user):
            draft = await readers.read(body)
            while draft.unread and await _fetch(call, draft.unread, body.contents):
                draft = await readers.read(body)
        if draft.workflow is not None:
            await _check_modules(call, draft.workflow)
    except REFUSALS as refusal:
        return Draft(error=str(refusal), description=draft.description, parameters=draft.parameters)
    return draft


async def _check(written: Written, size: int) -> None:
    if (written.command is None) == (written.file is None and written.text is None):
        raise InvalidError("give either `command`, or a workflow as `file` or `text`")
    if written.command is not None and (written.options or written.set):
        raise InvalidError("`options` and `set` are for a workflow; a command has all its keys in `command`")
    if "set" in written.options:
        raise InvalidError("`set` goes beside `options`, not in it")
    await without_blocking(size, partial(_check_nesting, written))


def _check_nesting(written: Written) -> None:
    check_nesting(msgspec.json.encode([written.command, written.options]), "the request's body")


async def _fetch(call: Call, file: File, contents: dict[str, bytes]) -> bool:
    """Whether the caller has uploaded it."""
    room = MAX_DRAFT_CONTENT_BYTES - sum(map(len, contents.values()))
    if file.size > room:
        raise TooLargeError(
            f"{file.path} must be read, and the limit on the files that are read for a workflow is"
            f" {format_size(MAX_DRAFT_CONTENT_BYTES)} in all; submit it with `idlegrid submit`"
        )
    if await call.grid.warehouses.missing(call.caller.user, [file.sha256]):
        return False
    contents[file.sha256] = await call.grid.warehouses.read(call.caller.user, file.sha256, room)
    return True


async def _check_modules(call: Call, workflow: Workflow) -> None:
    if references := sorted({step.module for _, step in workflow.walk() if step.module is not None}):
        await call.ask_registry(ResolveModules(call.caller, references))
