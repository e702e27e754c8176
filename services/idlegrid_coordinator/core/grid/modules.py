"""The grid's modules: their versions, and each version's builds."""

from collections.abc import Mapping

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_coordinator.core.grid.versions import Versions
from idlegrid_model import routes
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError
from idlegrid_model.ids import build_holder
from idlegrid_model.messages import ModuleExtended, ModulesInUse
from idlegrid_model.modules import Module
from idlegrid_model.requests import AddBuild, ListModules, RemoveModule, ResolveModules
from idlegrid_model.shares import ShareModule
from idlegrid_model.tokens import Caller


class Modules:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._modules = Versions(desk, "module", "module", Module)
        self.handlers: Handlers = {
            AddBuild: self._add_build,
            ListModules: lambda request: self._modules.seen_by(request.caller, only_shared=request.only_shared),
            ShareModule: lambda request: self._modules.share(request.caller, request.reference, request.change),
            ResolveModules: self._resolve_modules,
            RemoveModule: lambda request: self._modules.remove(request.caller, request.reference),
            ModulesInUse: self._tell_of_new_builds,
        }

    def may_use(self, caller: Caller, module: Module) -> bool:
        return self._modules.may_use(caller, module)

    def released(self, holders: Mapping[str, float]) -> list[str]:
        held = {build_holder(each.owner, build.file.sha256) for each in self._modules for build in each.builds.values()}
        return self._modules.released(holders, "build/", held)

    def _add_build(self, request: AddBuild) -> Module:
        new = request.new

        def fits(module: Module) -> bool:
            return module.builds.get(new.platform, new.build) == new.build

        version = self._modules.version_for(request.caller, new.name, new.version, fits)
        module = self._modules.get(f"{request.caller.user}/{new.name}@{version}") or Module(
            new.name, version, request.caller.user, request.at, {}
        )
        if not fits(module):
            raise ConflictError(
                f"{module.reference} has another build for {new.platform}, and a version never changes; add a new one"
            )
        module.builds[new.platform] = new.build
        self._modules.store(module, request.at)
        if len(module.builds) > 1:
            self._desk.send(routes.USER_PARTITIONS, ModuleExtended(self._modules.shown(module)))
        return self._modules.shown(module)

    def _tell_of_new_builds(self, message: ModulesInUse) -> None:
        for reference, count in message.build_counts.items():
            if (module := self._modules.get(reference)) and len(module.builds) > count:
                self._desk.send(routes.partition(message.partition), ModuleExtended(self._modules.shown(module)))

    def _resolve_modules(self, request: ResolveModules) -> dict[str, Module]:
        try:
            return {reference: self._modules.find(request.caller, reference)[-1] for reference in request.references}
        except NotFoundError as error:
            raise InvalidError(str(error)) from None
