"""The grid's modules: their versions, and each version's builds."""

import re

from idlegrid_coordinator.core.desk import Desk, Handlers
from idlegrid_coordinator.core.pins import is_of_this_grid
from idlegrid_model import routes
from idlegrid_model.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from idlegrid_model.ids import build_holder
from idlegrid_model.messages import ModuleExtended, ModulesInUse
from idlegrid_model.modules import Module, NewBuild, parse_module_reference
from idlegrid_model.requests import AddBuild, ListModules, RemoveModule, ResolveModules
from idlegrid_model.storage import FindReleased
from idlegrid_model.words import suggestion


class Modules:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._modules = desk.stored("module", Module)
        self._since = desk.stored("since", float).get("modules")
        self.handlers: Handlers = {
            AddBuild: self._add_build,
            ListModules: self._list_modules,
            ResolveModules: self._resolve_modules,
            RemoveModule: self._remove_module,
            ModulesInUse: self._tell_of_new_builds,
            FindReleased: self._find_released,
        }

    def _add_build(self, request: AddBuild) -> Module:
        new = request.new
        versions = self._versions(new.name)
        # The builds' files are kept under the owner's name, so not even an administrator adds to another's module.
        if versions and versions[0].owner != request.caller.user:
            raise ForbiddenError(f"module {new.name!r} belongs to {versions[0].owner}; choose another name")
        version = new.version or _version_for(new, versions)
        module = self._modules.get(f"{new.name}@{version}") or Module(
            new.name, version, request.caller.user, request.at, {}
        )
        if module.builds.get(new.platform, new.build) != new.build:
            raise ConflictError(
                f"{module.reference} has another build for {new.platform}, and a version never changes; add a new one"
            )
        module.builds[new.platform] = new.build
        self._modules[module.reference] = module
        self._desk.store("module", module.reference, module)
        if self._since is None:
            self._since = request.at.timestamp()
            self._desk.store("since", "modules", self._since)
        if len(module.builds) > 1:
            self._desk.send(routes.USER_PARTITIONS, ModuleExtended(module))
        return module

    def _tell_of_new_builds(self, message: ModulesInUse) -> None:
        for reference, count in message.build_counts.items():
            if (module := self._modules.get(reference)) and len(module.builds) > count:
                self._desk.send(routes.partition(message.partition), ModuleExtended(module))

    def _list_modules(self, request: ListModules) -> list[Module]:
        return sorted(self._modules.values(), key=lambda module: (module.name, _version_order(module)))

    def _resolve_modules(self, request: ResolveModules) -> dict[str, Module]:
        try:
            return {reference: self._find(reference)[-1] for reference in request.references}
        except NotFoundError as error:
            raise InvalidError(str(error)) from None

    def _remove_module(self, request: RemoveModule) -> list[Module]:
        modules = self._find(request.reference)
        if not request.caller.may_manage(modules[0].owner):
            raise ForbiddenError(f"module {modules[0].name!r} belongs to {modules[0].owner}")
        for module in modules:
            del self._modules[module.reference]
            self._desk.remove("module", module.reference)
        return modules

    def _find_released(self, request: FindReleased) -> list[str]:
        held = {build_holder(build.file.sha256) for each in self._modules.values() for build in each.builds.values()}
        return [name for name, at in request.holders.items() if name not in held and is_of_this_grid(at, self._since)]

    def _versions(self, name: str) -> list[Module]:
        """Lowest first."""
        return sorted((module for module in self._modules.values() if module.name == name), key=_version_order)

    def _find(self, reference: str) -> list[Module]:
        name, version = parse_module_reference(reference)
        versions = self._versions(name)
        if not versions:
            names = {module.name for module in self._modules.values()}
            raise NotFoundError(f"there is no module {name!r}{suggestion(name, names)}")
        if found := [module for module in versions if version in (None, module.version)]:
            return found
        raise NotFoundError(f"module {name!r} has no version {version}, only {', '.join(m.version for m in versions)}")


def _version_order(module: Module) -> list[tuple[int, int, str]]:
    """Number by number, so that 1.10 follows 1.9. Letters come before the end, so that 2.0rc1 precedes 2.0."""
    parts = re.findall(r"(\d+)|([A-Za-z]+)", module.version)
    return [*((2, int(number), "") if number else (0, 0, letters) for number, letters in parts), (1, 0, module.version)]


def _version_for(new: NewBuild, versions: list[Module]) -> str:
    """The highest version if the build fits in it, or else that with its last number raised."""
    if not versions:
        return "1"
    highest = versions[-1]
    if highest.builds.get(new.platform, new.build) == new.build:
        return highest.version
    numbered = re.fullmatch(r"(.*?)(\d+)(\D*)", highest.version)
    return f"{numbered[1]}{int(numbered[2]) + 1}{numbered[3]}" if numbered else f"{highest.version}.1"
