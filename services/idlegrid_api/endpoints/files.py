from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import Hashes, Sha256, SignedUrls
from idlegrid_model.grants import Grant
from idlegrid_model.ids import Target, parse_application_id
from idlegrid_model.shares import GetHolder
from idlegrid_runtime import signing

endpoints = Endpoints()


class FilesQuery(Struct, forbid_unknown_fields=True):
    application: (
        Annotated[str, Meta(description="For another user's results: the application that made them")] | None
    ) = None


@endpoints.add("POST", "/files/uploads", Access.PEOPLE)
async def begin_uploads(call: Call, body: Hashes) -> SignedUrls:
    """Get a URL to PUT each of the files that the caller does not have in the warehouse yet."""
    user = call.caller.user
    missing = await call.grid.warehouses.missing(user, body.hashes)
    return _signed(call, "write", missing, await call.grid.storage_quotas.check(user)) if missing else SignedUrls({})


@endpoints.add("POST", "/files/downloads", Access.READERS)
async def begin_downloads(call: Call, query: FilesQuery, body: Hashes) -> SignedUrls:
    """Get a URL to GET each file. It answers 404 unless the caller has that file, or that application has made it."""
    return _signed(call, "read", body.hashes, await _grant_to_read(call, query))


@endpoints.add("GET", "/files/{sha256}", Access.READERS, status=307, media_type="application/octet-stream")
async def download_file(call: Call, sha256: str, query: FilesQuery) -> web.Response:
    """Be redirected to one file's signed URL."""
    try:
        msgspec.convert(sha256, Sha256)
    except msgspec.ValidationError:
        raise InvalidError(f"{sha256!r} is not a SHA-256 hash, which is 64 small hexadecimal digits") from None
    address = await call.grid.warehouses.find("files", sha256, str(await _grant_to_read(call, query)))
    return web.Response(status=307, headers={"Location": call.absolute(address)})


async def _grant_to_read(call: Call, query: FilesQuery) -> Grant:
    """Not even an administrator reads by a hash alone, since the audit log could not say whose file that was."""
    if query.application is not None:
        target = Target(parse_application_id(query.application))
        if await call.owner_of(target.application) != call.caller.user:
            call.trail.subject = str(target)
            return Grant(results_of=await call.ask_about(target, GetHolder(call.caller, target)))
    return Grant(call.caller.user)


def _signed(call: Call, access: signing.Access, hashes: list[str], grant: Grant) -> SignedUrls:
    signed, owner = SignedUrls({}), str(grant)
    for sha256 in hashes:
        signed.urls[sha256], *mirrors = map(
            call.absolute, call.grid.warehouses.addresses(access, "files", sha256, owner)
        )
        if mirrors:
            signed.mirrors[sha256] = mirrors
    return signed
