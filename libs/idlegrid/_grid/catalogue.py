"""Modules and hosted applications, and sharing them or an application."""

from typing import TYPE_CHECKING

from idlegrid._arguments import Names, StrPath, WorkflowSource
from idlegrid._files.transfers import upload, while_copying
from idlegrid._network.connection import Connection, route
from idlegrid_model.modules import Module, NewBuild, parse_module_reference, parse_new_reference

if TYPE_CHECKING:
    from idlegrid._grid.sharing import SharedWithMe
    from idlegrid_model.hosted import Hosted, HostedWorkflow
    from idlegrid_model.shares import Shared


class Catalogue:
    """A part of Grid."""

    _connection: Connection

    def modules(self) -> list[Module]:
        """Every version of those that the caller may use."""
        return self._connection.get("/modules", list[Module])

    def add_module(
        self,
        module: str,
        path: StrPath | None = None,
        *,
        platform: str | None = None,
        environment: StrPath | None = None,
        python: str | None = None,
    ) -> Module:
        """Adds a program, folder or archive, or the packages that `environment` lists, as a build for one platform."""
        from idlegrid._submission.modules import packed_build, platform_of_build

        name, version = parse_new_reference(module)
        platform = platform_of_build(path, platform)
        progress = self._connection.progress
        packed = packed_build(path, environment=environment, python=python, platform=platform, progress=progress)
        with packed as (build, contents):
            upload(self._connection, contents)
        request = NewBuild(name=name, version=version, platform=platform, build=build)
        return self._connection.call("POST", "/modules", Module, request, repeatable=False)

    def remove_module(self, module: str) -> list[Module]:
        """Removes NAME@VERSION, or every version of NAME."""
        parse_module_reference(module)
        return self._connection.call("DELETE", route("modules", module), list[Module], repeatable=False)

    def hosted_applications(self) -> "list[Hosted]":
        """Every version of those that the caller may run."""
        from idlegrid_model.hosted import Hosted

        return self._connection.get("/hosted", list[Hosted])

    def hosted_application(self, hosted: str) -> "HostedWorkflow":
        """NAME@VERSION, or the highest version of NAME."""
        from idlegrid_model.hosted import HostedWorkflow, parse_hosted_reference

        parse_hosted_reference(hosted)
        return self._connection.get(route("hosted", hosted), HostedWorkflow)

    def add_hosted(self, hosted: str, workflow: WorkflowSource, *, platform: str | None = None) -> "Hosted":
        """Adds a workflow, with the files that it names, to be run by name. The platform may be `any`."""
        from idlegrid._submission.hosted import prepare_hosted
        from idlegrid_model.hosted import Hosted

        new, contents = prepare_hosted(hosted, workflow, platform, progress=self._connection.progress)
        upload(self._connection, contents)
        return while_copying(self._connection, contents).call("POST", "/hosted", Hosted, new)

    def remove_hosted(self, hosted: str) -> "list[Hosted]":
        """Removes NAME@VERSION, or every version of NAME."""
        from idlegrid_model.hosted import Hosted, parse_hosted_reference

        parse_hosted_reference(hosted)
        return self._connection.call("DELETE", route("hosted", hosted), list[Hosted], repeatable=False)

    def share(
        self,
        application: str | int | None = None,
        *,
        module: str | None = None,
        hosted: str | None = None,
        users: Names = (),
        groups: Names = (),
        everyone: bool = False,
    ) -> "Shared":
        """Lets others read an application and fetch its results, use a module, or run a hosted application."""
        from idlegrid._grid.sharing import change, route_of

        return change(self._connection, "share", route_of(application, module, hosted), users, groups, everyone)

    def unshare(
        self,
        application: str | int | None = None,
        *,
        module: str | None = None,
        hosted: str | None = None,
        users: Names = (),
        groups: Names = (),
        everyone: bool = False,
    ) -> "Shared":
        """Stops sharing it with those named, or if none is named, with all."""
        from idlegrid._grid.sharing import change, route_of

        return change(self._connection, "unshare", route_of(application, module, hosted), users, groups, everyone)

    def shared_with_me(self) -> "SharedWithMe":
        """The applications, modules and hosted applications that others have shared with the caller."""
        from idlegrid._grid.sharing import shared_with_me

        return shared_with_me(self._connection)
