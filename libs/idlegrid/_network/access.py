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
from idlegrid_model.tokens import Token, looks_like_token, parse_token, pasted_token
from idlegrid_runtime.trust import CA_VARIABLE, PIN_VARIABLE, PLAIN_VARIABLE, Trust, is_on

_DEFAULT_PORTS = {"http": 80, "https": 443}

WORKERS_TOKEN = "that is a worker's token, which cannot submit work; it is for `idlegrid worker start`"


def find_access(url: str | None, token: str | None, ca_file: str | None = None, plain_http: bool = False) -> Access:
    home = default_home()
    login = None if url and token else _read_login(home)
    found = choose_access(url, token, os.environ, [access for access in (login, read_access(home)) if access])
    return found._replace(ca_file=ca_file or found.ca_file, plain_http=plain_http or found.plain_http)


def choose_access(url: str | None, token: str | None, variables: Mapping[str, str], known: Sequence[Access]) -> Access:
    """Arguments come first, then the variables, then the `known` grids in their order, for TLS as well."""
    url = url or variables.get("IDLEGRID_URL")
    if not url and (given := token or variables.get("IDLEGRID_TOKEN")):
        url = pasted_token(given).url
    if not url and not known:
        raise UnavailableError(
            "there is no grid to use: start one here with `idlegrid up` or --local,"
            " or choose one with `idlegrid login URL` or IDLEGRID_URL and IDLEGRID_TOKEN"
        )
    url = clean_url(url or known[0].url)
    same = next((access for access in known if clean_url(access.url) == url), Access(url, ""))
    token = token or token_from_variables(url, variables) or same.token
    if not token:
        raise UnauthorizedError(f"there is no token for {url}: run `idlegrid login {url}`, or set IDLEGRID_TOKEN")
    token = str(parsed := pasted_token(token))
    pin = variables.get(PIN_VARIABLE) or (same.token and parse_token(same.token).pin)
    if pin and not parsed.pin and url.startswith("https:"):
        token = str(Token(parsed.secret, parsed.url or url, pin))
    plain_http = is_on(PLAIN_VARIABLE, variables.get(PLAIN_VARIABLE)) or same.plain_http
    return Access(url, token, variables.get(CA_VARIABLE) or same.ca_file, plain_http)


def trust_in(access: Access) -> Trust:
    ca_file = access.ca_file and os.path.abspath(access.ca_file)
    return Trust(parse_token(access.token).pin, ca_file, access.plain_http).towards(access.url)


def token_from_variables(url: str, variables: Mapping[str, str]) -> str | None:
    """IDLEGRID_TOKEN, unless IDLEGRID_URL says that it is another grid's."""
    return variables.get("IDLEGRID_TOKEN") if clean_url(variables.get("IDLEGRID_URL") or url) == url else None


def clean_url(text: str) -> str:
    """One spelling for each grid's address, so that two can be compared."""
    if looks_like_token(text):
        raise InvalidError("that is a token, or part of one, where the grid's URL belongs")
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


def is_saved_login(url: str, token: str) -> bool:
    return (login := saved_login()) is not None and (login.url, login.token) == (url, token)


def forget_login() -> bool:
    """Whether there was one."""
    try:
        _login_file(default_home()).unlink()
    except FileNotFoundError:
        return False
    return True


def explain_refusal(error: GridError, access: Access) -> GridError:
    """Adds what only the client knows: which address and token it used, and why."""
    token = parse_token(access.token)
    # An unknown id is answered with the id. An unknown route is answered with the route.
    if isinstance(error, NotFoundError) and re.fullmatch(rf"[A-Z]+ \S*{API_PREFIX}/\S*: not found", str(error)):
        if token.url == access.url:
            return UnauthorizedError(WORKERS_TOKEN)
        return GridError(
            f"{access.url} is not the address of a grid's API, or not of this version's; it may be the one for"
            " workers. Use the `url` that `idlegrid info` shows on the grid's machine"
        )
    # Without a pin, only a worker's token carries an address.
    if isinstance(error, ForbiddenError) and token.url and not token.pin:
        return ForbiddenError(WORKERS_TOKEN)
    if isinstance(error, UnauthorizedError) and is_saved_login(access.url, access.token):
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
        url, token, ca_file = str(saved["url"]), str(saved["token"]), saved.get("ca_file")
        return Access(url, token, str(ca_file) if ca_file else None, saved.get("plain_http") is True)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, KeyError):
        # Falling back on the local grid would quietly send work to the wrong place.
        raise InvalidError(f"{path} is damaged: run `idlegrid login URL` again, or `idlegrid logout`") from None
