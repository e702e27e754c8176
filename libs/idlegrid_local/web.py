"""Asking the local grid's own processes, over HTTP."""

import msgspec
import urllib3

from idlegrid_local.home import Access
from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.errors import UnavailableError
from idlegrid_model.views import Problem


def request(
    method: str, url: str, headers: dict[str, str] | None = None, timeout: float = 5, body: bytes | None = None
) -> bytes:
    """Any failure raises UnavailableError."""
    try:
        with urllib3.PoolManager(retries=False, timeout=timeout) as pool:
            response = pool.request(method, url, headers=headers, body=body)
    except urllib3.exceptions.HTTPError:
        raise UnavailableError(f"{url} does not answer") from None
    if response.status != 200:
        raise UnavailableError(_detail(response.data) or f"{url} answers {response.status}")
    return response.data


def call_api(access: Access, method: str, path: str, timeout: float = 5, body: object = None) -> bytes:
    headers, url = {"Authorization": f"Bearer {access.token}"}, access.url + API_PREFIX + path
    if body is None:
        return request(method, url, headers, timeout)
    return request(method, url, headers | {"Content-Type": "application/json"}, timeout, msgspec.json.encode(body))


def _detail(problem: bytes) -> str | None:
    try:
        return msgspec.json.decode(problem, type=Problem).detail
    except msgspec.DecodeError:
        return None
