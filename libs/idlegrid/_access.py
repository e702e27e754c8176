"""Which grid to use, and with which token. A token is only ever paired with the grid that it was given for."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from idlegrid_local.files import write_private
from idlegrid_local.home import Access, default_home, read_access
from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.errors import (
    ForbiddenError,
    GridError,
    InvalidError,
    NotFoundError,
    UnauthorizedError,
    UnavailableError,
)
from idlegrid_model.tokens import parse_token

_DEFAULT_PORTS = {"http": 80, "https": 443}

WORKERS_TOKEN = "that is a worker's token, which cannot submit work; it is for `idlegrid worker start`"


def find_access(url: str | None, token: str | None) -> Access:
    if url and token:
        return choose_access(url, token, {}, [])
    home = default_home()
    known = [access for access in (_read_login(home), read_access(home)) if access]
    return choose_access(url, token, os.environ, known)


def choose_access(url: str | None, token: str | None, variables: Mapping[str, str], known: Sequence[Access]) -> Access:
    """Arguments come first, then the variables, then the `known` grids in their order."""
    url = url or variables.get("IDLEGRID_URL")
    if not url and (given := token or variables.get("IDLEGRID_TOKEN")) and parse_token(given).url:
        # Only a worker's token carries an address, and it is not the API's.
        raise UnauthorizedError(WORKERS_TOKEN)
    if not url and not known:
        raise UnavailableError(
            "there is no grid to use: start one here with `idlegrid up` or --local,"
            " or choose one with `idlegrid login URL` or IDLEGRID_URL and IDLEGRID_TOKEN"
        )
    url = clean_url(url or known[0].url)
    token = token or token_from_variables(url, variables)
    token = token or next((access.token for access in known if clean_url(access.url) == url), None)
    if not token:
        raise UnauthorizedError(f"there is no token for {url}: run `idlegrid login {url}`, or set IDLEGRID_TOKEN")
    parse_token(token)
    return Access(url, token.strip())


def token_from_variables(url: str, variables: Mapping[str, str]) -> str | None:
    """IDLEGRID_TOKEN, unless IDLEGRID_URL says that it is another grid's."""
    return variables.get("IDLEGRID_TOKEN") if clean_url(variables.get("IDLEGRID_URL") or url) == url else None


def clean_url(text: str) -> str:
    """One spelling for each grid's address, so that two can be compared."""
    try:
        parts = urlsplit(text.strip())
        port = parts.port
    except ValueError as error:
        raise InvalidError(f"{text!r} is not a grid's URL: {error}") from None
    if parts.username is not None:
        raise InvalidError("a grid's URL has no user name or password; give the token by itself")
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.query or parts.fragment:
        raise InvalidError(
            f"{text!r} is not a grid's URL, which looks like https://grid.example.org or http://host:8080"
        )
    host = parts.netloc.lower().removesuffix(f":{port}" if port == _DEFAULT_PORTS[parts.scheme] else "")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix(API_PREFIX)}"


def save_login(access: Access) -> Path:
    return write_private(_login_file(default_home()), json.dumps(access._asdict()), durable=True)


def saved_login() -> Access | None:
    """For remarks about it, which a damaged file must not get in the way of."""
    try:
        return _read_login(default_home())
    except (InvalidError, OSError):
        return None


def forget_login() -> bool:
    """Whether there was one."""
    try:
        _login_file(default_home()).unlink()
    except FileNotFoundError:
        return False
    return True


def explain_refusal(error: GridError, access: Access) -> GridError:
    """Adds what only the client knows: which address and token it used, and why."""
    # An unknown id is answered with the id. An unknown route is answered with the route.
    if isinstance(error, NotFoundError) and re.fullmatch(rf"[A-Z]+ \S*{API_PREFIX}/\S*: not found", str(error)):
        return GridError(
            f"{access.url} is not the address of a grid's API, or not of this version's; it may be the one for"
            " workers. Use the `url` that `idlegrid info` shows on the grid's machine"
        )
    if isinstance(error, ForbiddenError) and parse_token(access.token).url:
        return ForbiddenError(WORKERS_TOKEN)
    if isinstance(error, UnauthorizedError) and saved_login() == access:
        return UnauthorizedError(
            f"{error}. The token came from {_login_file(default_home())}:"
            f" run `idlegrid login {access.url}` with a new one, or `idlegrid logout`"
        )
    return error


def _login_file(home: Path) -> Path:
    return home / "login.json"


def _read_login(home: Path) -> Access | None:
    path = _login_file(home)
    try:
        saved = json.loads(path.read_bytes())
        return Access(str(saved["url"]), str(saved["token"]))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, KeyError):
        # Falling back on the local grid would quietly send work to the wrong place.
        raise InvalidError(f"{path} is damaged: run `idlegrid login URL` again, or `idlegrid logout`") from None
