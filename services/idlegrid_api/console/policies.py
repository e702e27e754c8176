"""Each page's Content-Security-Policy: no other script may run, and nothing may load from elsewhere."""

import base64
import hashlib
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

_ORIGIN = re.compile(r"https?://[\w.-]+(:\d+)?", re.ASCII)
_FOR_EVERY_PAGE = {
    "default-src": ["'none'"],
    "base-uri": ["'none'"],
    "form-action": ["'none'"],
    "frame-ancestors": ["'none'"],
    "require-trusted-types-for": ["'script'"],
}


def console_policy(page: bytes, warehouses: Iterable[str]) -> str:
    """Files go straight to and from the warehouses, which may have addresses of their own."""
    import_maps = re.findall(rb'<script type="importmap">(.*?)</script>', page, re.DOTALL)
    hashes = [f"'sha256-{base64.b64encode(hashlib.sha256(each).digest()).decode()}'" for each in import_maps]
    return _policy(
        {
            "script-src": ["'self'", *hashes],
            "style-src": ["'self'"],
            "img-src": ["'self'"],
            "connect-src": ["'self'", *_origins(warehouses)],
            "trusted-types": ["'none'"],
        }
    )


def volunteers_policy(own: str, gateways: Iterable[str], warehouses: Iterable[str]) -> str:
    """`sandbox` gives the page an origin of its own, and so no way to the token that the console has stored."""
    # What 'self' is in a sandbox, and in its threads, differs by browser.
    here = ["'self'", *_origins([own])]
    sockets = [f"ws{origin.removeprefix('http')}" for origin in _origins(gateways)]
    return _policy(
        {
            "sandbox": ["allow-scripts"],
            "script-src": [*here, "'wasm-unsafe-eval'"],
            "worker-src": ["blob:", *here],
            "style-src": here,
            "img-src": here,
            "connect-src": ["'self'", *_origins([own, *warehouses]), *sockets],
            "trusted-types": ["threads"],
        }
    )


def _origins(urls: Iterable[str]) -> list[str]:
    return sorted(filter(_ORIGIN.fullmatch, {f"{parts.scheme}://{parts.netloc}" for parts in map(urlsplit, urls)}))


def _policy(sources: dict[str, list[str]]) -> str:
    return "; ".join(" ".join([directive, *values]) for directive, values in (_FOR_EVERY_PAGE | sources).items())
