"""All of the API's endpoints, and the one that describes them."""

import pkgutil
from functools import cache
from importlib import import_module

import orjson
from aiohttp import web

import idlegrid_api.endpoints as package
from idlegrid_api.call import Call
from idlegrid_api.openapi import openapi_document
from idlegrid_api.routing import Endpoints

endpoints = Endpoints(
    endpoint
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    for endpoint in import_module(module.name).endpoints
)


@endpoints.add("GET", "/openapi.json")
async def describe_api(call: Call) -> web.Response:
    """Get this document."""
    return web.Response(body=_document(), content_type="application/json")


@cache
def _document() -> bytes:
    return orjson.dumps(openapi_document(endpoints))
