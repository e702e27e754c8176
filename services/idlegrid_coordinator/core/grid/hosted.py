"""The grid's hosted applications."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_coordinator.core.grid.modules import Modules
from idlegrid_coordinator.core.grid.versions import Versions
from idlegrid_coordinator.core.jobs.pins import Claim, Keeping
from idlegrid_model.errors import ConflictError, ForbiddenError, TooLargeError
from idlegrid_model.hosted import KIND, Hosted, HostedWorkflow, digest_of
from idlegrid_model.ids import hosted_holder
from idlegrid_model.limits import MAX_HOSTED_BYTES_PER_USER
from idlegrid_model.requests import AddHosted, GetHosted, ListHosted, RemoveHosted
from idlegrid_model.shares import ShareHosted
from idlegrid_model.units import format_size


class HostedApplications:
    def __init__(self, desk: Desk, modules: Modules) -> None:
        self._modules = modules
        self._hosted = Versions(desk, "hosted", KIND, HostedWorkflow)
        self.handlers: Handlers = {
            AddHosted: self._add,
            ListHosted: self._list,
            GetHosted: self._get,
            ShareHosted: lambda request: self._hosted.share(request.caller, request.reference, request.change),
            RemoveHosted: self._remove,
        }

    def released(self, holders: Mapping[str, float]) -> list[str]:
        held = {hosted_holder(each.owner, each.digest) for each in self._hosted}
        return self._hosted.released(holders, "hosted/", held)

    def _list(self, request: ListHosted) -> list[Hosted]:
        return [each.summary() for each in self._hosted.seen_by(request.caller, only_shared=request.only_shared)]

    def _get(self, request: GetHosted) -> HostedWorkflow:
        """Its owner's modules come with it. A third user's are not its owner's to pass on."""
        hosted = self._hosted.find(request.caller, request.reference)[-1]
        usable = {}
        for name, module in hosted.modules.items():
            if module.owner == hosted.owner or self._modules.may_use(request.caller, module):
                usable[name] = module
            elif request.to_run:
                raise ForbiddenError(f"{hosted.reference} needs the module {name}, which is not shared with you")
        return replace(hosted, modules=usable)

    def _add(self, request: AddHosted) -> Hosted:
        new, user, digest = request.new, request.caller.user, digest_of(request.new, request.modules)
        version = self._hosted.version_for(request.caller, new.name, new.version, lambda each: each.digest == digest)
        if (there := self._hosted.get(f"{user}/{new.name}@{version}")) is not None:
            if there.digest != digest:
                raise ConflictError(
                    f"{there.reference} is another workflow, and a version never changes; add a new one"
                )
            return self._hosted.shown(there).summary()
        size = len(msgspec.json.encode(request))
        if size + sum(each.size for each in self._hosted if each.owner == user) > MAX_HOSTED_BYTES_PER_USER:
            raise TooLargeError(
                f"the limit on one user's hosted applications is {format_size(MAX_HOSTED_BYTES_PER_USER)};"
                " remove versions that are not needed any more"
            )
        hosted = HostedWorkflow(
            name=new.name,
            version=version,
            owner=user,
            created=request.at,
            description=new.description,
            platform=new.blueprint.workflow.platform,
            parameters=new.blueprint.form.parameters,
            blueprint=new.blueprint,
            modules={name: replace(module, shared_with=None) for name, module in request.modules.items()},
            digest=digest,
            size=size,
        )
        self._hosted.store(hosted, request.at)
        return self._hosted.shown(hosted).summary()

    def _remove(self, request: RemoveHosted) -> list[Hosted]:
        return [each.summary() for each in self._hosted.remove(request.caller, request.reference)]


def claims_of_hosted(request: AddHosted) -> Iterator[Claim]:
    """Its modules' builds too, so that it outlives them."""
    holder = hosted_holder(request.caller.user, digest_of(request.new, request.modules))
    owned = [(request.caller.user, file) for file in request.new.blueprint.files()]
    owned += [(module.owner, build.file) for module in request.modules.values() for build in module.builds.values()]
    return (Claim(Keeping(owner, holder), file.sha256, file.path) for owner, file in owned)
