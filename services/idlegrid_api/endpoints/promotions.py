from datetime import UTC, datetime

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.endpoints.workers import no_such_worker
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.expressions import check_expression
from idlegrid_model.identities import Enrol, Machine
from idlegrid_model.names import check_group_name
from idlegrid_model.promotions import ALLOWS_PROMOTION, NewPromotion, NewRecruit
from idlegrid_model.protocol import machine_id
from idlegrid_model.requests import DemoteWorker, GetRules, ListWorkers, PromoteWorker
from idlegrid_model.states import WorkerState
from idlegrid_model.tokens import Credential
from idlegrid_model.views import WorkersQuery, WorkerStatus
from idlegrid_model.volunteers import is_volunteer
from idlegrid_security.issuing import Issuer

endpoints = Endpoints()

_LONGEST_NAME = 200
_NO_JOIN_TOKEN = "none"


@endpoints.add("POST", "/workers/{name}/promote", Access.ADMINS, audits_body=True)
async def promote_worker(call: Call, name: str, body: NewPromotion | None) -> list[WorkerStatus]:
    """Make a worker the master of a grid of its own. Its `promotion` then tells how that goes.

    Doing it again changes whom it recruits, and has one that failed try again at once.
    """
    recruit = body.recruit if body else None
    if recruit is not None:
        check_expression(recruit, "recruit")
    by_name = WorkersQuery(name=name)
    if not (named := await call.ask_scheduler(ListWorkers(by_name))):
        raise await no_such_worker(call, name)
    _check_can_lead(named[-1])
    rules = await call.ask_registry(PromoteWorker(call.caller, name, recruit, named[-1].master))
    return await call.ask_scheduler(ListWorkers(by_name, as_of=rules))


@endpoints.add("POST", "/workers/{name}/demote", Access.ADMINS)
async def demote_worker(call: Call, name: str) -> list[WorkerStatus]:
    """End a promotion. The master's jobs go back to the queue at no cost to them, and its recruits to its parent."""
    by_name = WorkersQuery(name=name)
    named = await call.ask_scheduler(ListWorkers(by_name))
    if not named and name not in (await call.ask_registry(GetRules())).promoted:
        raise await no_such_worker(call, name)
    return await call.ask_scheduler(ListWorkers(by_name, as_of=await call.ask_registry(DemoteWorker(name))))


@endpoints.add("PUT", "/machines/{name}", Access.ADMINS, audits_body=True, internal=True)
async def admit_machine(call: Call, name: str, body: NewRecruit) -> Machine:
    """Enrol a recruit in a master's own grid, by the recruit's key.

    It takes the place of any machine of that name.
    """
    if not name.strip() or len(name) > _LONGEST_NAME or not name.isprintable():
        raise InvalidError(f"a machine's name is from 1 to {_LONGEST_NAME} printable characters")
    id, group = machine_id(body.public_key), body.group and check_group_name(body.group)
    certificate = Issuer(call.grid.master_key, "machines").certify_machine(id, name, body.public_key)
    now = datetime.now(UTC)
    machine = Machine(id=id, name=name, group=group, join_token=_NO_JOIN_TOKEN, enrolled=now, certificate=certificate)
    sponsor = Credential(call.caller, _NO_JOIN_TOKEN, replaces=True)
    await call.ask_registry(Enrol(machine, body.public_key, body.digest, sponsor, call.http.remote or ""))
    await call.ask_registry(PromoteWorker(call.caller, name) if body.promoted else DemoteWorker(name))
    return machine


def _check_can_lead(worker: WorkerStatus) -> None:
    if worker.bridge or is_volunteer(worker.name):
        kind = "a flock, which stands for another grid" if worker.bridge else "a volunteer's browser tab"
        raise ConflictError(f"{worker.name} is {kind}; only this grid's own machines can be promoted")
    if worker.attributes.get(ALLOWS_PROMOTION) is not True:
        raise ConflictError(
            f"{worker.name} does not allow promotion. Its owner can, with `promotion: yes` in its policy file, on Linux"
            " or macOS and unless it has --mpi-address none"
        )
    if worker.state is WorkerState.OFFLINE and worker.promotion is None:
        raise ConflictError(f"{worker.name} is offline; start it first")
    if worker.state is WorkerState.QUARANTINED:
        raise ConflictError(f"{worker.name} is in quarantine; `idlegrid workers resume` ends that")
