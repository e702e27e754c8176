"""Serves the console and the volunteers' page. Each has all that it needs under its own path."""

from aiohttp import web
from aiohttp.typedefs import Handler

from idlegrid_api.call import as_reached_by
from idlegrid_api.console.files import StaticFile, read_files
from idlegrid_api.console.policies import console_policy, volunteers_policy
from idlegrid_model.addresses import CONSOLE_PATH
from idlegrid_model.volunteers import VOLUNTEER_PAGE_PATH
from idlegrid_runtime.directory import Directory

_CONSOLE_PAGE = "index.html"
_VOLUNTEERS_PAGE = "volunteer/index.html"

# To a sandboxed page, even its own files are another origin's.
_FOR_A_SANDBOX = {"Access-Control-Allow-Origin": "*", "Content-Security-Policy": "default-src 'none'; sandbox"}


class Console:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._files = read_files()
        self._volunteers_page = self._files.pop(_VOLUNTEERS_PAGE)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", _redirect_to(CONSOLE_PATH)),
            *(web.get(path.rstrip("/"), _redirect_to(path)) for path in (CONSOLE_PATH, VOLUNTEER_PAGE_PATH)),
            web.get(CONSOLE_PATH + "{name:.*}", self._serve_console),
            web.get(VOLUNTEER_PAGE_PATH, self._serve_volunteers_page),
            web.get(VOLUNTEER_PAGE_PATH + "files/{name:.+}", self._serve_volunteers_file),
            web.get(VOLUNTEER_PAGE_PATH + "gateways", self._list_gateways),
        ]

    async def _serve_console(self, request: web.Request) -> web.Response:
        policy = console_policy(self._files[_CONSOLE_PAGE].body, self._addresses(request, "warehouse"))
        headers = {"Content-Security-Policy": policy, "Cross-Origin-Opener-Policy": "same-origin"}
        return self._named_by(request).answer(request, headers)

    async def _serve_volunteers_page(self, request: web.Request) -> web.Response:
        gateways, warehouses = self._addresses(request, "worker-gateway"), self._addresses(request, "warehouse")
        policy = volunteers_policy(as_reached_by(request, ""), gateways, warehouses)
        return self._volunteers_page.answer(request, {"Content-Security-Policy": policy})

    async def _serve_volunteers_file(self, request: web.Request) -> web.Response:
        return self._named_by(request).answer(request, _FOR_A_SANDBOX)

    async def _list_gateways(self, request: web.Request) -> web.Response:
        headers = {**_FOR_A_SANDBOX, "Cache-Control": "no-store"}
        return web.json_response(self._addresses(request, "worker-gateway"), headers=headers)

    def _named_by(self, request: web.Request) -> StaticFile:
        if (file := self._files.get(request.match_info["name"] or _CONSOLE_PAGE)) is None:
            raise web.HTTPNotFound
        return file

    def _addresses(self, request: web.Request, service: str) -> list[str]:
        sightings = self._directory.sightings(service)
        return list(dict.fromkeys(as_reached_by(request, each.presence.public_url) for each in sightings))


def _redirect_to(path: str) -> Handler:
    async def redirect(request: web.Request) -> web.Response:
        return web.Response(status=307, headers={"Location": path})

    return redirect
