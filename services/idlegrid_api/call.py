"""What an endpoint is given: who is calling, and the way to the rest of the grid."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiohttp import web
from cryptography import x509

from idlegrid_api.auditor import Auditor, Trail
from idlegrid_api.caches.owners import Owners
from idlegrid_api.caches.recent import Heard
from idlegrid_api.caches.shared_answers import SharedAnswers
from idlegrid_api.queues.broker import Broker
from idlegrid_api.submitting.foresight import Foresight
from idlegrid_api.submitting.storage_quotas import StorageQuotas
from idlegrid_api.watchers import Watchers
from idlegrid_model import routes
from idlegrid_model.addresses import resolve_address
from idlegrid_model.hosted import Hosted
from idlegrid_model.identities import RemoveUser
from idlegrid_model.ids import GRID_PARTITION, Target, partition_of_application, partition_of_user
from idlegrid_model.modules import Module
from idlegrid_model.requests import (
    AnswerT,
    GetApplication,
    RemoveGroup,
    Request,
    RevokeToken,
    SchedulerRequest,
    SetGroup,
    SetUser,
)
from idlegrid_model.sharing import Audience, includes
from idlegrid_model.tokens import Caller, Role
from idlegrid_model.views import ApplicationStatus
from idlegrid_runtime.auth import Authenticator
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.signing import Signer
from idlegrid_runtime.warehouses import Warehouses
from idlegrid_security.master_key import MasterKey

_CHANGES_OF_RIGHTS = (RevokeToken, RemoveUser, SetUser, SetGroup, RemoveGroup)


@dataclass(frozen=True, slots=True)
class Grid:
    auditor: Auditor
    owners: Owners
    storage_quotas: StorageQuotas
    bus: Bus
    directory: Directory
    warehouses: Warehouses
    watchers: Watchers
    foresight: Foresight
    broker: Broker
    signer: Signer
    authenticator: Authenticator
    master_key: MasterKey
    signing_authorities: list[x509.Certificate]
    tls_pin: str | None
    """Of the private authority that the grid's TLS certificates come from."""

    tls_ca_file: str | None = None
    shared_answers: SharedAnswers = field(default_factory=SharedAnswers)


@dataclass(frozen=True, slots=True)
class Call:
    grid: Grid
    caller: Caller
    http: web.Request
    trail: Trail

    def concerns(self, owner: str) -> None:
        """The request is about something of this user's, which is audited if an administrator is at another's."""
        if self.caller.role is Role.ADMIN and owner != self.caller.user:
            self.trail.owner = owner

    def concerns_unless_shared(self, owner: str, shared_with: Audience | None) -> None:
        if not includes(shared_with, self.caller):
            self.concerns(owner)

    async def shows(self, things: Iterable[ApplicationStatus | Module | Hosted]) -> None:
        """They are about to be listed, which is audited if it takes an administrator to see any of them."""
        caller = self.caller
        others = (each for each in things if each.owner != caller.user and not includes(each.shared_with, caller))
        if caller.role is Role.ADMIN and next(others, None) is not None:
            await self.grid.auditor.note_survey(caller, self.http, self.trail)

    async def owner_of(self, application: int) -> str:
        """It does not follow that the caller may see it."""
        if (owner := self.grid.owners.get(application)) is None:
            route = routes.partition(partition_of_application(application))
            owner = (await self.grid.bus.ask(route, GetApplication(self.caller, Target(application)))).owner
            self.grid.owners.note(application, owner)
        return owner

    async def ask_about(self, target: Target, request: Request[AnswerT]) -> AnswerT:
        if self.caller.role is Role.ADMIN:
            self.concerns(await self.owner_of(target.application))
        return await self.grid.bus.ask(routes.partition(partition_of_application(target.application)), request)

    async def ask_own_partition(self, request: Request[AnswerT]) -> AnswerT:
        return await self.grid.bus.ask(routes.partition(partition_of_user(self.caller.user)), request)

    async def ask_registry(self, request: Request[AnswerT]) -> AnswerT:
        answer = await self.grid.bus.ask(routes.partition(GRID_PARTITION), request)
        if isinstance(request, _CHANGES_OF_RIGHTS):
            self.grid.authenticator.doubt_all()
        return answer

    async def ask_scheduler(self, request: SchedulerRequest[AnswerT]) -> AnswerT:
        return await self.grid.bus.ask(routes.SCHEDULER, request)

    def recall(self, application: int) -> Heard | None:
        if heard := self.grid.watchers.recent.recall(application, self.caller, time.monotonic()):
            self.concerns(heard.status.owner)
        return heard

    def absolute(self, address: str) -> str:
        return as_reached_by(self.http, address)

    @property
    def worker_url(self) -> str:
        return self.absolute(self.grid.directory.locate("worker-gateway").public_url)


def as_reached_by(request: web.Request, address: str) -> str:
    """By the host and scheme that the caller used, in front of any proxy."""
    secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
    return resolve_address(f"{'https' if secure else 'http'}://{request.host}", address)
