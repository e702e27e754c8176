"""What a browser needs of a warehouse: leave to use its URLs from the console's page, and a name for a download."""

import re
from urllib.parse import quote

from aiohttp import web

from idlegrid_model.addresses import WAREHOUSE_PREFIX
from idlegrid_model.files import UPLOAD_LENGTH, UPLOAD_OFFSET

# Any page may, since a signed URL is all the proof there is: no cookie or token comes with it.
_FOR_ANY_PAGE = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": f"Content-Range, {UPLOAD_OFFSET}, {UPLOAD_LENGTH}",
    "Content-Security-Policy": "default-src 'none'; sandbox",
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, HEAD, PUT",
    "Access-Control-Allow-Headers": f"Content-Type, Range, {UPLOAD_OFFSET}, {UPLOAD_LENGTH}",
    "Access-Control-Max-Age": "900",
}
_LONGEST_NAME = 200


def welcome_browsers(application: web.Application) -> None:
    application.router.add_route("OPTIONS", WAREHOUSE_PREFIX + "/{warehouse}/{shelf:files|logs}/{name}", _preflight)
    application.on_response_prepare.append(_add_headers)


def attachment(name: str) -> str:
    """A Content-Disposition for the last part of that path."""
    base = re.split(r"[/\\]", name)[-1][-_LONGEST_NAME:]
    return f"attachment; filename*=UTF-8''{quote(base, safe='', errors='replace')}" if base else "attachment"


async def _preflight(request: web.Request) -> web.Response:
    return web.Response(status=204, headers=_PREFLIGHT)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    if request.path.startswith(WAREHOUSE_PREFIX):
        response.headers.update(_FOR_ANY_PAGE)
        if "Content-Disposition" in response.headers and "name" in request.query:
            response.headers["Content-Disposition"] = attachment(request.query["name"])
