import msgspec
from aiohttp import web

from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import Hashes, Sha256, SignedUrls
from idlegrid_model.requests import FindMissing
from idlegrid_model.tokens import Role
from idlegrid_runtime.signing import GRID_OWNER

endpoints = Endpoints()


@endpoints.add("POST", "/files/uploads")
async def begin_uploads(call: Call, body: Hashes) -> SignedUrls:
    """Get a URL to PUT each of the files that the caller does not have in the warehouse yet."""
    user = call.caller.user
    missing = await call.grid.warehouses.ask(FindMissing(user, body.hashes))
    address = call.grid.warehouses.address
    return SignedUrls({sha256: call.absolute(address("write", "files", sha256, user)) for sha256 in missing})


@endpoints.add("POST", "/files/downloads")
async def begin_downloads(call: Call, body: Hashes) -> SignedUrls:
    """Get a URL to GET each file. It answers 404 unless the caller has that file."""
    return SignedUrls({sha256: _download_url(call, sha256) for sha256 in body.hashes})


@endpoints.add("GET", "/files/{sha256}", status=307, media_type="application/octet-stream")
async def download_file(call: Call, sha256: str) -> web.Response:
    """Be redirected to one file's signed URL."""
    try:
        msgspec.convert(sha256, Sha256)
    except msgspec.ValidationError:
        raise InvalidError(f"{sha256!r} is not a SHA-256 hash, which is 64 small hexadecimal digits") from None
    return web.Response(status=307, headers={"Location": _download_url(call, sha256)})


def _download_url(call: Call, sha256: str) -> str:
    owner = GRID_OWNER if call.caller.role is Role.ADMIN else call.caller.user
    return call.absolute(call.grid.warehouses.address("read", "files", sha256, owner))
