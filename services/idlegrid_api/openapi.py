"""The OpenAPI document, generated from the endpoints' types."""

import inspect
import re
from collections.abc import Sequence
from typing import Any, get_args

import msgspec
from aiohttp import web

from idlegrid_api.routing import Endpoint
from idlegrid_model import VERSION
from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.views import Problem

Json = dict[str, Any]

_INTERNAL = "Internal: it is for the grid's own parts, and may change or go in any release."


class _Schemas:
    def __init__(self) -> None:
        self.components: Json = {}

    def of(self, kind: Any) -> Json:
        (schema,), components = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        self.components |= components
        return schema

    def inlined(self, kind: type) -> Json:
        self.of(kind)
        schema: Json = self.components.pop(kind.__name__)
        return schema


def openapi_document(endpoints: Sequence[Endpoint]) -> Json:
    schemas = _Schemas()
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        paths.setdefault(API_PREFIX + endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "idlegrid", "version": VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint, schemas: _Schemas) -> Json:
    summary, _, description = (inspect.getdoc(endpoint.function) or "").partition("\n\n")
    answer = endpoint.types["return"]
    is_raw = isinstance(answer, type) and issubclass(answer, web.StreamResponse)
    operation: Json = {
        "operationId": endpoint.function.__name__,
        "summary": summary,
        "description": f"{description}\n\n{endpoint.access.meaning}".strip(),
        "x-access": endpoint.access,
        "parameters": _parameters(endpoint, schemas),
        "responses": {
            str(endpoint.status): _response("Done", endpoint.media_type, {} if is_raw else schemas.of(answer)),
            "default": _response("What went wrong", "application/problem+json", schemas.of(Problem)),
        },
    }
    if endpoint.internal:
        operation |= {"x-internal": True, "description": f"{_INTERNAL}\n\n{operation['description']}"}
    if body := endpoint.types.get("body"):
        content = {"application/json": {"schema": schemas.of(body)}}
        operation["requestBody"] = {"required": type(None) not in get_args(body), "content": content}
    return operation


def _parameters(endpoint: Endpoint, schemas: _Schemas) -> list[Json]:
    parameters: list[Json] = []
    for name in re.findall(r"\{(\w+)\}", endpoint.path):
        choices = {"enum": endpoint.choices[name]} if name in endpoint.choices else {}
        parameters.append({"name": name, "in": "path", "required": True, "schema": {"type": "string", **choices}})
    for name, meaning in endpoint.headers.items():
        parameters.append({"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}})
    if query := endpoint.types.get("query"):
        properties = schemas.inlined(query)["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in properties.items()]
    return parameters


def _response(description: str, media_type: str, schema: Json) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}
