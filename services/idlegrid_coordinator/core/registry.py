"""The grid-wide partition's decisions: tokens and modules."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from idlegrid_coordinator.core.changes import Changes, Record, encoded
from idlegrid_model import routes
from idlegrid_model.checks import suggestion
from idlegrid_model.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError, UnauthorizedError
from idlegrid_model.messages import Message, ModuleExtended, ModulesInUse, Outgoing, Tick, TokenRevoked
from idlegrid_model.modules import Module, NewBuild, parse_module_reference
from idlegrid_model.requests import (
    AddBuild,
    AddToken,
    CheckToken,
    ListModules,
    ListTokens,
    RemoveModule,
    ResolveModules,
    RevokeToken,
)
from idlegrid_model.tokens import Caller, TokenInfo


class Registry:
    def __init__(self, records: Iterable[Record]) -> None:
        self._tokens: dict[str, TokenInfo] = {}
        self._modules: dict[str, Module] = {}
        self._changes = Changes()
        for record in records:
            kind, _, name = record.key.partition("/")
            if kind == "token":
                self._tokens[name] = msgspec.json.decode(record.body, type=TokenInfo)
            else:
                self._modules[name] = msgspec.json.decode(record.body, type=Module)
        self._handlers: dict[type[Message], Callable[[Any], object]] = {
            CheckToken: self._check_token,
            AddToken: self._add_token,
            ListTokens: self._list_tokens,
            RevokeToken: self._revoke_token,
            AddBuild: self._add_build,
            ListModules: self._list_modules,
            ResolveModules: self._resolve_modules,
            RemoveModule: self._remove_module,
            ModulesInUse: self._tell_of_new_builds,
            Tick: lambda tick: None,
        }

    def handle(self, message: Message) -> object:
        return self._handlers[type(message)](message)

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def _check_token(self, request: CheckToken) -> Caller:
        info = self._tokens.get(request.digest)
        if info is None:
            raise UnauthorizedError("this grid does not know that token; it may be revoked, or another grid's")
        return Caller(info.user, info.role)

    def _add_token(self, request: AddToken) -> TokenInfo:
        self._tokens[request.digest] = request.info
        self._changes.records.append(Record(f"token/{request.digest}", encoded(request.info), live=True))
        return request.info

    def _list_tokens(self, request: ListTokens) -> list[TokenInfo]:
        visible = [info for info in self._tokens.values() if request.caller.may_manage(info.user)]
        return sorted(visible, key=lambda info: info.created)

    def _revoke_token(self, request: RevokeToken) -> TokenInfo:
        for digest, info in self._tokens.items():
            if info.id == request.id and request.caller.may_manage(info.user):
                self._changes.records.append(Record(f"token/{digest}"))
                self._changes.outgoing.append(Outgoing(routes.EVERYONE, TokenRevoked(digest)))
                return self._tokens.pop(digest)
        raise NotFoundError(f"there is no token with the id {request.id!r}")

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
        self._changes.records.append(Record(f"module/{module.reference}", encoded(module), live=True))
        if len(module.builds) > 1:
            self._changes.outgoing.append(Outgoing(routes.USER_PARTITIONS, ModuleExtended(module)))
        return module

    def _tell_of_new_builds(self, message: ModulesInUse) -> None:
        for reference, count in message.build_counts.items():
            if (module := self._modules.get(reference)) and len(module.builds) > count:
                self._changes.outgoing.append(Outgoing(routes.partition(message.partition), ModuleExtended(module)))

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
            self._changes.records.append(Record(f"module/{module.reference}"))
        return modules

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
