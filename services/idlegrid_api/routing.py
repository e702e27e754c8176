"""Endpoints are typed functions. Their annotations drive both the checking of requests and the OpenAPI document.

An endpoint takes a Call, its path's parameters as text, and optionally `query` and `body`.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from idlegrid_api.access import Access
from idlegrid_api.auditor import Trail
from idlegrid_api.call import Call, Grid
from idlegrid_api.gate import Gate, ThrottledError
from idlegrid_model.errors import InvalidError
from idlegrid_runtime.problems import problem

Function = Callable[..., Awaitable[Any]]
FunctionT = TypeVar("FunctionT", bound=Function)


@dataclass
class Endpoint:
    method: str
    path: str
    access: Access
    function: Function
    status: int = 200
    audited: bool = False
    """It goes into the audit log, as every change that takes an administrator does."""

    audits_body: bool = False
    """The entry has the request's body, which therefore can hold no secret."""

    internal: bool = False
    """Only parts of the same release call it, so it is outside the promise of compatibility."""

    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    """The optional request headers, each with its meaning."""

    choices: dict[str, list[str]] = field(default_factory=dict)
    """The path parameters that have few values."""

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @property
    def pattern(self) -> str:
        path = self.path
        for name, values in self.choices.items():
            path = path.replace(f"{{{name}}}", f"{{{name}:{'|'.join(values)}}}")
        return path

    def handler(self, grid: Grid, gate: Gate) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                caller = await gate.admit(request)
            except ThrottledError as error:
                return problem(error.status, str(error), {"Retry-After": str(error.retry_after)})
            named = dict(request.match_info)
            chosen = "_".join(named.pop(name) for name in self.choices)
            action = f"{self.function.__name__}:{chosen}" if chosen else self.function.__name__
            details = [request.query_string] if request.query_string else []
            trail = Trail(action, " ".join(named.values()), details=details, is_guarded=self.access.is_administrative)
            is_act = self.audited or (trail.is_guarded and self.method != "GET")
            async with grid.auditor.watching(caller, request, trail, is_act=is_act):
                self.access.check_role(caller)
                arguments = await self._arguments(request)
                if self.audits_body and arguments["body"] is not None:
                    trail.details.append(msgspec.json.encode(arguments["body"]).decode())
                answer = await self.function(Call(grid, caller, request, trail), **arguments)
            if isinstance(answer, web.StreamResponse):
                return answer
            return web.Response(status=self.status, body=msgspec.json.encode(answer), content_type=self.media_type)

        return handle

    async def _arguments(self, request: web.Request) -> dict[str, Any]:
        arguments: dict[str, Any] = dict(request.match_info)
        if "query" in self.types:
            try:
                arguments["query"] = msgspec.convert(dict(request.query), self.types["query"], strict=False)
            except msgspec.ValidationError as error:
                raise InvalidError(f"the query is wrong: {_in_words(error)}") from None
        if "body" in self.types:
            data = (await request.read()).removeprefix(b"\xef\xbb\xbf") or b"null"
            try:
                arguments["body"] = msgspec.json.decode(data, type=self.types["body"])
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InvalidError(f"the request's body is wrong: {error}") from None
        return arguments


def _in_words(error: msgspec.ValidationError) -> str:
    if found := re.search(r"datetime.* - at `\$\.(\w+)`", str(error)):
        return f"{found[1]} must be a time in RFC 3339, with its zone, such as 2030-01-31T14:00:00Z; write + as %2B"
    return str(error)


class Endpoints(list[Endpoint]):
    def add(self, method: str, path: str, access: Access, **options: Any) -> Callable[[FunctionT], FunctionT]:
        def register(function: FunctionT) -> FunctionT:
            self.append(Endpoint(method, path, access, function, **options))
            return function

        return register
