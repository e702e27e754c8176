"""Sharing applications, modules and hosted applications."""

from collections.abc import Iterator

from msgspec import Struct

from idlegrid._arguments import Names
from idlegrid._network.connection import Connection, route
from idlegrid_model.errors import InvalidError
from idlegrid_model.hosted import Hosted, parse_hosted_reference
from idlegrid_model.ids import parse_application_id
from idlegrid_model.modules import Module, parse_module_reference
from idlegrid_model.names import check_audience
from idlegrid_model.shares import Shared
from idlegrid_model.sharing import Audience
from idlegrid_model.views import ApplicationPage, ApplicationStatus


class SharedWithMe(Struct):
    """What other users have shared with the caller."""

    applications: list[ApplicationStatus]
    modules: list[Module]
    hosted: list[Hosted]


def route_of(application: str | int | None, module: str | None, hosted: str | None) -> str:
    match application, module, hosted:
        case (str() | int(), None, None):
            return route("applications", parse_application_id(str(application)))
        case (None, str(name), None):
            parse_module_reference(name)
            return route("modules", name)
        case (None, None, str(name)):
            parse_hosted_reference(name)
            return route("hosted", name)
    raise InvalidError("give one of an application's id, module=NAME and hosted=NAME")


def change(connection: Connection, verb: str, thing: str, users: Names, groups: Names, everyone: bool) -> Shared:
    audience = check_audience(Audience(users=_names(users), groups=_names(groups), everyone=everyone))
    return connection.call("POST", thing + route("sharing", verb), Shared, audience)


def shared_with_me(connection: Connection) -> SharedWithMe:
    return SharedWithMe(
        list(_applications(connection)),
        connection.get("/modules", list[Module], shared="true"),
        connection.get("/hosted", list[Hosted], shared="true"),
    )


def _applications(connection: Connection) -> Iterator[ApplicationStatus]:
    cursor = None
    while True:
        page = connection.get("/shared/applications", ApplicationPage, cursor=cursor, limit=1000)
        yield from page.applications
        if (cursor := page.next_cursor) is None:
            return


def _names(given: Names) -> tuple[str, ...]:
    """An empty one is kept, to be refused: with no names, an unshare is for all."""
    return tuple(name.strip() for text in ([given] if isinstance(given, str) else given) for name in text.split(","))
