import msgspec
from aiohttp import web

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import Hashes, Sha256, SignedUrls
from idlegrid_model.tokens import Role
from idlegrid_runtime import signing
from idlegrid_runtime.signing import GRID_OWNER

endpoints = Endpoints()


@endpoints.add("POST", "/files/uploads", Access.PEOPLE)
async def begin_uploads(call: Call, body: Hashes) -> SignedUrls:
    """Get a URL to PUT each of the files that the caller does not have in the warehouse yet."""
    user = call.caller.user
    return _signed(call, "write", await call.grid.warehouses.missing(user, body.hashes), user)


@endpoints.add("POST", "/files/downloads", Access.PEOPLE)
async def begin_downloads(call: Call, body: Hashes) -> SignedUrls:
    """Get a URL to GET each file. It answers 404 unless the caller has that file."""
    return _signed(call, "read", body.hashes, _reader(call))


@endpoints.add("GET", "/files/{sha256}", Access.READERS, status=307, media_type="application/octet-stream")
async def download_file(call: Call, sha256: str) -> web.Response:
    """Be redirected to one file's signed URL."""
    try:
        msgspec.convert(sha256, Sha256)
    except msgspec.ValidationError:
        raise InvalidError(f"{sha256!r} is not a SHA-256 hash, which is 64 small hexadecimal digits") from None
    address = await call.grid.warehouses.find("files", sha256, _reader(call))
    return web.Response(status=307, headers={"Location": call.absolute(address)})


def _reader(call: Call) -> str:
    return GRID_OWNER if call.caller.role is Role.ADMIN else call.caller.user


def _signed(call: Call, access: signing.Access, hashes: list[str], owner: str) -> SignedUrls:
    signed = SignedUrls({})
    for sha256 in hashes:
        signed.urls[sha256], *mirrors = map(
            call.absolute, call.grid.warehouses.addresses(access, "files", sha256, owner)
        )
        if mirrors:
            signed.mirrors[sha256] = mirrors
    return signed
