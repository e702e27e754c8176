"""Endpoints are typed functions. Their annotations drive both the checking of requests and the OpenAPI document.

An endpoint takes a Call, its path's parameters as text, and optionally `query` and `body`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from idlegrid_api.call import Call, Grid
from idlegrid_api.gate import Gate, ThrottledError
from idlegrid_model.errors import ForbiddenError, InvalidError
from idlegrid_model.tokens import Role
from idlegrid_runtime.problems import problem

ADMINS = frozenset({Role.ADMIN})
PEOPLE = frozenset({Role.ADMIN, Role.USER})

Function = Callable[..., Awaitable[Any]]
FunctionT = TypeVar("FunctionT", bound=Function)


@dataclass
class Endpoint:
    method: str
    path: str
    function: Function
    status: int = 200
    roles: frozenset[Role] = PEOPLE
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
            if caller.role not in self.roles:
                needed = " or ".join(sorted(self.roles))
                raise ForbiddenError(f"a token with the role {caller.role} may not do this; it takes {needed}")
            answer = await self.function(Call(grid, caller, request), **await self._arguments(request))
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
                raise InvalidError(f"the query is wrong: {error}") from None
        if "body" in self.types:
            data = (await request.read()).removeprefix(b"\xef\xbb\xbf") or b"null"
            try:
                arguments["body"] = msgspec.json.decode(data, type=self.types["body"])
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InvalidError(f"the request's body is wrong: {error}") from None
        return arguments


class Endpoints(list[Endpoint]):
    def add(self, method: str, path: str, **options: Any) -> Callable[[FunctionT], FunctionT]:
        def register(function: FunctionT) -> FunctionT:
            self.append(Endpoint(method, path, function, **options))
            return function

        return register
