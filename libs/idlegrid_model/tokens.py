"""Tokens: a secret, and perhaps the address to dial and the authority to expect there."""

import base64
import binascii
import hashlib
import re
import secrets
from datetime import datetime
from enum import StrEnum
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from idlegrid_model.errors import UnauthorizedError
from idlegrid_model.spec import Duration

ADMIN_USER = "admin"

UserName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]*$", max_length=64)]


class Role(StrEnum):
    ADMIN = "admin"
    USER = "user"
    WORKER = "worker"


class TokenKind(StrEnum):
    STANDARD = "standard"
    TICKET = "ticket"
    """It signs one browser in to the console, and is good for nothing else."""

    BROWSER = "browser"
    VOLUNTEERS = "volunteers"
    """Of a volunteer link. It lets tabs in at a gateway, and is good for nothing else."""


class Caller(Struct, frozen=True):
    """Whom a token stands for."""

    user: str
    role: Role
    groups: tuple[str, ...] = ()
    """The groups of users that they belong to."""

    administers: tuple[str, ...] = ()
    """The groups of workers whose administrator they are."""

    has_only_ticket: bool = False

    def may_manage(self, owner: str) -> bool:
        return self.role is Role.ADMIN or self.user == owner


class NewToken(Struct, forbid_unknown_fields=True):
    role: Role
    user: Annotated[UserName, Meta(description="By default, the caller")] | None = None
    expires: Annotated[Duration, Meta(description="How long it lasts; by default, until it is revoked")] | None = None
    group: Annotated[str, Meta(description="For a join token: the group that its machines are bound to")] | None = None
    replaces: Annotated[bool, Meta(description="For a join token: its machines may take enrolled ones' names")] = False


class NewUser(Struct, forbid_unknown_fields=True):
    name: UserName
    admin: bool = False
    expires: Annotated[Duration, Meta(description="How long their first token lasts")] | None = None


class TokenInfo(Struct, kw_only=True):
    id: str
    user: str
    role: Role
    created: datetime
    expires: datetime | None = None
    group: str | None = None
    replaces: bool = False
    kind: TokenKind = TokenKind.STANDARD
    parent: Annotated[str, Meta(description="The id of the token that it was made with, and ends with")] | None = None
    separate_tabs: Annotated[bool, Meta(description="For a volunteer link: each tab is a machine of its own")] = False


class IssuedToken(TokenInfo, kw_only=True):
    token: str


class AddedUser(IssuedToken, kw_only=True):
    """A user, with their first token."""

    name: str


class ConsoleLink(Struct, kw_only=True):
    url: Annotated[str, Meta(description="It has a ticket, which signs one browser in")]
    expires: datetime


class NewConsoleLink(Struct, forbid_unknown_fields=True):
    at: Annotated[str, Meta(description="The id of an application or a job to open at")] | None = None


class Session(Struct, kw_only=True):
    """Whom a token stands for, and which token it is."""

    user: str
    role: Role
    administers: Annotated[list[str], Meta(description="The groups of workers whose administrator they are")]
    token_id: str
    kind: TokenKind


class MachineKey(Struct, frozen=True):
    name: str
    public_key: bytes
    is_flock: bool = False


class Credential(Struct, tag=True):
    """What a token proves."""

    caller: Caller
    id: str
    """The token's, or the machine's."""

    seconds_left: float | None = None
    group: str | None = None
    replaces: bool = False
    machine: MachineKey | None = None
    """A worker's token without this is a join token."""

    voucher: bytes = b""
    """Of any other token: it shows that the api made it, and not someone who could write to the database."""

    kind: TokenKind = TokenKind.STANDARD
    parent: str | None = None
    separate_tabs: bool = False


class Denial(Struct, tag=True):
    """Why a token proves nothing."""

    message: str
    of_machine: bool = False
    """It is a revoked machine's."""


class Token(NamedTuple):
    secret: str
    url: str | None = None
    pin: str | None = None
    """The public key of the grid's private TLS authority, in URL-safe base64. It comes only with a URL."""

    def __str__(self) -> str:
        if self.url is None:
            return self.secret
        address = base64.urlsafe_b64encode(self.url.encode()).decode().rstrip("=")
        return ".".join(filter(None, (self.secret, address, self.pin)))

    @property
    def digest(self) -> str:
        """What the grid stores in place of the secret."""
        return hashlib.sha256(self.secret.encode()).hexdigest()


def new_secret() -> str:
    return f"idlegrid-{secrets.token_hex(24)}"


def parse_token(text: str) -> Token:
    match = re.fullmatch(r"([!-\-/-~]+)(?:\.([\w-]+)(?:\.([\w-]+))?)?", text.strip(), re.ASCII)
    try:
        if match is not None:
            return Token(match[1], base64.urlsafe_b64decode(match[2] + "==").decode() if match[2] else None, match[3])
    except (binascii.Error, UnicodeDecodeError):
        pass
    raise UnauthorizedError("that is not an idlegrid token; check that it was copied whole")


def pasted_token(text: str) -> Token:
    """Without the quotes or the line breaks that mail and terminals add."""
    text = text.strip().removeprefix("\ufeff").strip("\"'")
    return parse_token(re.sub(r"\s*\n\s*", "", text) if text.count("idlegrid-") == 1 else text)


def looks_like_token(text: str) -> bool:
    """Or like most of one. Such a text is not repeated in an error."""
    return "://" not in text and re.search(r"[0-9a-f]{32}|\.aHR0c", text) is not None
