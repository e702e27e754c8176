"""All of the API's endpoints, and the one that describes them."""

from functools import cache

import orjson
from aiohttp import web

from idlegrid_api.call import Call
from idlegrid_api.endpoints import applications, files, grid, jobs, modules, tokens
from idlegrid_api.openapi import openapi_document
from idlegrid_api.routing import Endpoints

endpoints = Endpoints(
    endpoint for module in (grid, applications, jobs, files, modules, tokens) for endpoint in module.endpoints
)


@endpoints.add("GET", "/openapi.json")
async def describe_api(call: Call) -> web.Response:
    """Get this document."""
    return web.Response(body=_document(), content_type="application/json")


@cache
def _document() -> bytes:
    return orjson.dumps(openapi_document(endpoints))
