"""The limits on a REST request's body. A warehouse's uploads are streamed, and have none."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import MAX_REQUEST_BYTES, MIB
from idlegrid_model.nesting import check_nesting
from idlegrid_model.units import format_size

_TOO_LARGE = (
    f"the limit on request size is {format_size(MAX_REQUEST_BYTES)} ({MAX_REQUEST_BYTES:,} bytes);"
    " split the sweep, or pack its many files into an archive"
)
_EXAMINED_BYTES = MIB // 4


@asynccontextmanager
async def within_limits(request: web.Request) -> AsyncIterator[None]:
    """Refuses a body that says it is too large before any of it is read, and any other once it proves to be."""
    is_rest = request.path.startswith(API_PREFIX)
    if is_rest and (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise TooLargeError(_TOO_LARGE)
    try:
        yield
    except web.HTTPRequestEntityTooLarge:
        raise TooLargeError(_TOO_LARGE) from None
    except InvalidError:
        # No endpoint's types allow deep nesting, so a good request need not pay for this look.
        if is_rest and request.content.at_eof():
            check_nesting((await request.read())[:_EXAMINED_BYTES], "the request's body")
        raise
