"""All of the API's endpoints, and the documents that describe them and workflow files."""

import pkgutil
from functools import cache
from importlib import import_module

import orjson
from aiohttp import web

import idlegrid_api.endpoints as package
from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.openapi import openapi_document
from idlegrid_api.routing import Endpoints
from idlegrid_model.file_schema import workflow_schema

endpoints = Endpoints(
    endpoint
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    for endpoint in import_module(module.name).endpoints
)


@endpoints.add("GET", "/openapi.json", Access.PEOPLE)
async def describe_api(call: Call) -> web.Response:
    """Get this document."""
    return web.Response(body=_document(), content_type="application/json")


async def describe_workflow_files(_: web.Request) -> web.Response:
    """Editors send no token, and it tells nothing of this grid."""
    return web.Response(body=_workflow_schema(), content_type="application/json")


@cache
def _workflow_schema() -> bytes:
    return orjson.dumps(workflow_schema())


@cache
def _document() -> bytes:
    return orjson.dumps(openapi_document(endpoints))
