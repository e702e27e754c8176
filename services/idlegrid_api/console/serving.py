"""Serves the console's files, under a policy that lets no other script run and nothing load from elsewhere."""

import base64
import gzip
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from idlegrid_api.call import as_reached_by
from idlegrid_model.addresses import CONSOLE_PATH
from idlegrid_runtime.directory import Directory

_FOLDER = Path(__file__).with_name("static")
_PAGE = "index.html"

# Not from `mimetypes`, which believes the machine's own tables.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}
_ORIGIN = re.compile(r"https?://[\w.-]+(:\d+)?", re.ASCII)


@dataclass
class _File:
    body: bytes
    media_type: str

    @cached_property
    def tag(self) -> str:
        """By content, so that all replicas agree."""
        return f'W/"{hashlib.sha256(self.body).hexdigest()[:32]}"'

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.body)


class Console:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._files = {
            path.relative_to(_FOLDER).as_posix(): _File(path.read_bytes(), _MEDIA_TYPES.get(path.suffix, "text/plain"))
            for path in _FOLDER.rglob("*")
            if path.is_file()
        }

    def routes(self) -> list[web.RouteDef]:
        entrances = [web.get(path, _redirect) for path in ("/", CONSOLE_PATH.rstrip("/"))]
        return [*entrances, web.get(CONSOLE_PATH + "{name:.*}", self._serve)]

    async def _serve(self, request: web.Request) -> web.Response:
        if (file := self._files.get(request.match_info["name"] or _PAGE)) is None:
            raise web.HTTPNotFound
        warehouses = (each.presence.public_url for each in self._directory.sightings("warehouse"))
        policy = security_policy(self._files[_PAGE].body, (as_reached_by(request, url) for url in warehouses))
        headers = {**_HEADERS, "Content-Security-Policy": policy, "ETag": file.tag}
        if file.tag in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
        body = file.body
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = file.compressed, "gzip"
        return web.Response(body=body, content_type=file.media_type, charset="utf-8", headers=headers)


def security_policy(page: bytes, warehouses: Iterable[str]) -> str:
    """Files go straight to and from the warehouses, which may have addresses of their own."""
    origins = {f"{parts.scheme}://{parts.netloc}" for parts in map(urlsplit, warehouses)}
    import_maps = re.findall(rb'<script type="importmap">(.*?)</script>', page, re.DOTALL)
    hashes = [f"'sha256-{base64.b64encode(hashlib.sha256(each).digest()).decode()}'" for each in import_maps]
    sources = {
        "default-src": ["'none'"],
        "script-src": ["'self'", *hashes],
        "style-src": ["'self'"],
        "img-src": ["'self'"],
        "connect-src": ["'self'", *sorted(filter(_ORIGIN.fullmatch, origins))],
        "base-uri": ["'none'"],
        "form-action": ["'none'"],
        "frame-ancestors": ["'none'"],
        "require-trusted-types-for": ["'script'"],
        "trusted-types": ["'none'"],
    }
    return "; ".join(" ".join([directive, *values]) for directive, values in sources.items())


async def _redirect(request: web.Request) -> web.Response:
    return web.Response(status=307, headers={"Location": CONSOLE_PATH})
