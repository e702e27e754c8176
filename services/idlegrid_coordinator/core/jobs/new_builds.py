"""A module's version has gained a build, which the applications that use it may then run too."""

from collections.abc import Iterator

from idlegrid_coordinator.core.jobs import retrying
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import routes
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import ModuleExtended, ModulesInUse
from idlegrid_model.modules import Module
from idlegrid_model.sharing import Audience, may_read
from idlegrid_model.tokens import Caller, Role


def extended_by(partition: Partition, module: Module) -> Iterator[tuple[Application, Module]]:
    """The applications that pinned this version before it had all these builds, and may still use it."""
    for application in partition.applications.values():
        for pinned in application.submission.modules.values() if application.sealing is None else ():
            same = (pinned.full_reference, pinned.created) == (module.full_reference, module.created)
            if (
                same
                and module.builds.keys() - pinned.builds.keys()
                and _is_still_open(application.owner, pinned, module)
            ):
                yield application, pinned


def on_module_extended(partition: Partition, message: ModuleExtended) -> None:
    for application, pinned in extended_by(partition, message.module):
        pinned.builds = message.module.builds | pinned.builds
        retrying.respecify(partition, application, application.steps.values())


def on_tick(partition: Partition) -> None:
    """In case a ModuleExtended was lost."""
    heads = partition.backlogs.heads()
    if in_use := {step.module.full_reference: len(step.module.builds) for step in heads if step.module}:
        partition.send(routes.partition(GRID_PARTITION), ModulesInUse(partition.number, in_use))


def _is_still_open(user: str, pinned: Module, module: Module) -> bool:
    """The user's groups are not known here, so any group that has been dropped since may have been theirs."""
    then, now = pinned.shared_with or Audience(), module.shared_with or Audience()
    return may_read(Caller(user, Role.USER), module.owner, now) or then.labels <= now.labels
