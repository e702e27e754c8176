"""The messages that share things, and what the API tells of shares."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.ids import Target
from idlegrid_model.requests import Request
from idlegrid_model.sharing import Audience, narrowed, widened
from idlegrid_model.tokens import Caller
from idlegrid_model.views import ApplicationPage


class Verb(StrEnum):
    SHARE = "share"
    UNSHARE = "unshare"


class Shared(Struct, kw_only=True):
    subject: Annotated[str, Meta(description="An application's id, or OWNER/NAME")]
    owner: str
    shared_with: Annotated[Audience | None, Meta(description="Null for nobody")]


class Change(Struct):
    verb: Verb
    audience: Audience

    def applied_to(self, audience: Audience | None) -> Audience | None:
        return (widened if self.verb is Verb.SHARE else narrowed)(audience, self.audience)


# To a user's partition.


class ShareApplication(Request[Shared]):
    caller: Caller
    target: Target
    change: Change


class ListShared(Request[ApplicationPage]):
    """Those of this partition's applications that others have shared with the caller."""

    caller: Caller
    limit: int
    start: int | None = None


class GetHolder(Request[str]):
    """In whose name the application's files are pinned."""

    caller: Caller
    target: Target


# To the grid-wide partition.


class ShareModule(Request[Shared]):
    caller: Caller
    reference: str
    change: Change


class ShareHosted(Request[Shared]):
    caller: Caller
    reference: str
    change: Change
