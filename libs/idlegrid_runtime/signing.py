"""Signed, expiring URLs: how a service lets someone else read or write one thing in a warehouse."""

import hashlib
import hmac
import time
from collections.abc import Callable, Mapping
from typing import Literal
from urllib.parse import quote

from idlegrid_model.addresses import WAREHOUSE_PREFIX
from idlegrid_model.errors import ForbiddenError

URL_LIFETIME = 15 * 60

GRID_OWNER = ""
"""The owner in a URL that the grid vouches for itself. With it any file can be read."""

Access = Literal["read", "write"]
Shelf = Literal["files", "logs", "mounts"]


class Signer:
    def __init__(self, key: str, clock: Callable[[], float] = time.time) -> None:
        self._key = key.encode()
        self._clock = clock

    def sign(self, access: Access, warehouse: str, shelf: Shelf, name: str, owner: str = GRID_OWNER) -> str:
        """A path and its query."""
        path = f"{WAREHOUSE_PREFIX}/{warehouse}/{shelf}/{name}"
        expires = str(int(self._clock()) + URL_LIFETIME)
        signature = self._signature(access, path, owner, expires)
        return f"{path}?owner={quote(owner, safe='')}&expires={expires}&signature={signature}"

    def verify(self, access: Access, path: str, query: Mapping[str, str]) -> str:
        """The owner that the URL was signed for."""
        owner, expires, signature = (query.get(name, "") for name in ("owner", "expires", "signature"))
        if not signature.isascii() or not hmac.compare_digest(signature, self._signature(access, path, owner, expires)):
            raise ForbiddenError(f"this URL is not signed to {access} that; ask the grid's API for one that is")
        if int(expires) < self._clock():
            raise ForbiddenError("this URL has expired; ask the grid for a new one")
        return owner

    def _signature(self, *fields: str) -> str:
        return hmac.new(self._key, ascii(fields).encode(), hashlib.sha256).hexdigest()
