"""The files in `static`, and how one is sent."""

import gzip
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aiohttp import web

_FOLDER = Path(__file__).with_name("static")

# Not from `mimetypes`, which believes the machine's own tables.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}


@dataclass
class StaticFile:
    body: bytes
    media_type: str

    @cached_property
    def tag(self) -> str:
        """By content, so that all replicas agree."""
        return f'W/"{hashlib.sha256(self.body).hexdigest()[:32]}"'

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.body)

    def answer(self, request: web.Request, own_headers: Mapping[str, str]) -> web.Response:
        headers = {**_HEADERS, **own_headers, "ETag": self.tag}
        if self.tag in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
        body = self.body
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = self.compressed, "gzip"
        return web.Response(body=body, content_type=self.media_type, charset="utf-8", headers=headers)


def read_files() -> dict[str, StaticFile]:
    return {
        path.relative_to(_FOLDER).as_posix(): StaticFile(path.read_bytes(), _MEDIA_TYPES.get(path.suffix, "text/plain"))
        for path in _FOLDER.rglob("*")
        if path.is_file()
    }
