"""Errors over HTTP, as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from idlegrid_model.errors import GridError
from idlegrid_model.views import Problem
from idlegrid_runtime.request_limits import within_limits

log = structlog.get_logger()

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> web.Response:
    # An error may quote a header or path whose bytes were not UTF-8.
    readable = detail.encode(errors="replace").decode()
    body = msgspec.json.encode(Problem(title=HTTPStatus(status).phrase, status=status, detail=readable))
    headers = {"Content-Type": "application/problem+json", **_HEADERS.get(status, {}), **(headers or {})}
    return web.Response(status=status, body=body, headers=headers)


@web.middleware
async def problem_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        async with within_limits(request):
            return await handler(request)
    except GridError as error:
        return problem(error.status, str(error))
    except web.HTTPError as error:
        stock_text = error.text == f"{error.status}: {error.reason}"
        detail = f"{request.method} {request.path}: {error.reason.lower()}" if stock_text else error.text or ""
        return problem(error.status, detail, {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None)
    except web.HTTPException:
        raise
    except ConnectionError:
        return problem(400, "the connection closed before the request was whole")
    except Exception:
        log.exception("request failed", method=request.method, path=request.path)
        return problem(500, "the grid failed to handle this; its log has the cause")
