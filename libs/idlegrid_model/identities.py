"""Enrolled machines, what a token proves, and the messages about both."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.messages import Message
from idlegrid_model.requests import Request
from idlegrid_model.timing import TICK
from idlegrid_model.tokens import Caller, Credential, Denial, TokenInfo

MAX_MACHINES = 200_000


class Machine(Struct, kw_only=True):
    """A worker's identity. It is kept after it is revoked, so that its results can still be verified."""

    id: str
    name: str
    group: Annotated[str, Meta(description="The group that its join token has bound it to")] | None = None
    join_token: Annotated[str, Meta(description="The id of the token that it enrolled with")]
    enrolled: datetime
    revoked: datetime | None = None
    certificate: Annotated[str, Meta(description="X.509, as PEM")]


class Enrol(Request[None]):
    machine: Machine
    public_key: bytes
    digest: str
    """Of the token that the machine has made for itself."""

    sponsor: Credential
    """What its join token proves."""

    address: str


class CheckTokens(Request[dict[str, Credential | Denial]]):
    """Answers, for each, with what it proves or with why it proves nothing."""

    digests: list[str]


class DeriveToken(Request[TokenInfo]):
    """Adds a ticket or a browser's token, which ends with its parent at the latest."""

    digest: str
    info: TokenInfo
    voucher: bytes
    source: str | None
    """The digest of the token that asks, which is spent if it is a ticket. None for the bootstrap token."""


class ListMachines(Request[list[Machine]]):
    caller: Caller
    name: str | None = None


class RevokeMachine(Request[Machine]):
    caller: Caller
    name: str


class GetCertificates(Request[dict[str, str]]):
    """Of those among these machines that exist."""

    machines: list[str]


class RemoveUser(Request[list[TokenInfo]]):
    """Answers with the tokens that are revoked."""

    name: str


class TokensChanged(Message):
    """Also sent on the tick, so that whoever has missed one sees the gap."""

    lifetime = TICK

    revision: int
    """Rises by one with each change."""

    digests: list[str] = []
    """Of the tokens that this revision has changed."""
