"""The REST API's routes, but for the internal ones."""

from aiohttp import web

from idlegrid_api.catalog import endpoints
from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.views import Problem
from tests.compatibility.facts import fact
from tests.compatibility.surface.shapes import records_in


def record_types():
    types = [each.types.get(part) for each in endpoints for part in ("body", "return")]
    return records_in([Problem, *(each for each in types if not _is_raw(each))])


def facts(records, of=endpoints):
    yield from records.describe("an error", "gives", Problem)
    for endpoint in (each for each in of if not each.internal):
        route, types = f"{endpoint.method} {API_PREFIX}{endpoint.path}", endpoint.types
        yield f"{route} operationId = {endpoint.function.__name__}"
        yield f"{route} x-access = {endpoint.access}"
        yield f"{route} status = {endpoint.status} {endpoint.media_type}"
        yield from (f"{route} reads the header {name}" for name in endpoint.headers)
        yield from (fact(f"{route} {{{name}}}", "takes", values) for name, values in endpoint.choices.items())
        yield from records.describe(f"{route} body", "takes", types.get("body"))
        if "query" in types:
            yield from records.describe_fields(f"{route} query ", "takes", types["query"])
        else:
            yield fact(f"{route} query", "requires", [])
        if not _is_raw(types["return"]):
            yield from records.describe(route, "gives", types["return"])


def _is_raw(answer):
    return isinstance(answer, type) and issubclass(answer, web.StreamResponse)
