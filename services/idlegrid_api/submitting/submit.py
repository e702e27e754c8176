"""How a workflow becomes an application, whether it was posted whole or is a hosted one with its arguments."""

import hashlib
import re
import secrets
import time
from datetime import UTC, datetime
from functools import partial

import msgspec
import structlog
from msgspec.structs import asdict, replace

from idlegrid_api.call import Call
from idlegrid_api.submitting.foresight import step_shapes
from idlegrid_api.submitting.reservations import check_reservations
from idlegrid_api.submitting.verdicts import warnings_about, with_verdict
from idlegrid_model.checks import check_workflow
from idlegrid_model.checks.modules import check_modules
from idlegrid_model.errors import ForbiddenError, GridError, InvalidError, NotFoundError, naming
from idlegrid_model.hosted import HostedWorkflow
from idlegrid_model.ids import idempotency_key
from idlegrid_model.modules import Module
from idlegrid_model.requests import FindSubmitted, ResolveModules, Submit
from idlegrid_model.signatures import Signed, signed_by
from idlegrid_model.spec import Workflow
from idlegrid_model.views import Submitted
from idlegrid_runtime.blocking import without_blocking
from idlegrid_security.certificates import signer_of

log = structlog.get_logger()

KEY_HEADER = "Idempotency-Key"
HEADERS = {KEY_HEADER: "The same key again gives the same application"}
REFUSALS = (ForbiddenError, InvalidError, NotFoundError)

# A character of an expression takes about as long to check as this many bytes of the rest of a workflow.
_EXPRESSION_COST = 50


async def submit_workflow(
    call: Call,
    workflow: Workflow,
    hosted: HostedWorkflow | None = None,
    asked: bytes = b"",
    signed: Signed | None = None,
) -> Submitted:
    """For a hosted application, what was `asked` tells a repeat from another request, whatever was added since."""
    key = key_of(call) or idempotency_key(time.time_ns(), secrets.token_hex(12))
    encoded = msgspec.json.encode(workflow)
    request = Submit(call.caller, key, _fingerprint(asked or encoded), workflow, {}, signed=signed)
    try:
        return await _submit(call, request, hosted, _cost(workflow, len(encoded)))
    except REFUSALS as refusal:
        return await repeat_or_refuse(call, asked or encoded, refusal)


async def repeat_or_refuse(call: Call, asked: bytes, refusal: GridError) -> Submitted:
    """A submit that was accepted gets the same answer again, though a quota or a sharing has changed since."""
    key = key_of(call)
    if key and (status := await call.ask_own_partition(FindSubmitted(call.caller, key, _fingerprint(asked)))):
        return Submitted(**asdict(status))
    raise refusal


def key_of(call: Call) -> str | None:
    key = call.http.headers.get(KEY_HEADER)
    if key is not None and not re.fullmatch(r"[ -~]{1,200}", key):
        raise InvalidError(f"{KEY_HEADER} must be 1 to 200 printable ASCII characters")
    return key


def _fingerprint(asked: bytes) -> str:
    return hashlib.sha256(asked).hexdigest()


async def _submit(call: Call, request: Submit, hosted: HostedWorkflow | None, cost: int) -> Submitted:
    workflow, signed = request.workflow, request.signed
    await call.grid.storage_quotas.check(call.caller.user)
    modules = await checked_modules(call, workflow, hosted.modules if hosted else None, cost)
    await check_reservations(call, workflow)
    lenders = {file.sha256: hosted.owner for file in hosted.blueprint.files()} if hosted else {}
    shapes = await without_blocking(cost, partial(step_shapes, call.caller.user, workflow, modules))
    if signed is not None:
        with naming("the signature is refused: "):
            signer = signer_of(signed.certificates, call.grid.signing_authorities, datetime.now(UTC))
        mark = tuple(signed_by(signer.fingerprints).items())
        shapes = {name: replace(shape, attr=shape.attr + mark) for name, shape in shapes.items()}
    question = call.grid.foresight.ask(shapes)
    status = await call.ask_own_partition(replace(request, modules=modules, lenders=lenders))
    log.info("application submitted", application=status.id, user=call.caller.user)
    call.grid.owners.note(int(status.id), status.owner)
    call.grid.watchers.recent.note(status, None, time.monotonic())
    status = await with_verdict(call, status)
    return Submitted(**asdict(status), warnings=await question.warnings(int(status.id)) + warnings_about(status))


async def checked_modules(
    call: Call, workflow: Workflow, pinned: dict[str, Module] | None = None, cost: int = 0
) -> dict[str, Module]:
    """Raises unless the workflow could be submitted."""
    cost = cost or _cost(workflow, len(msgspec.json.encode(workflow)))
    await without_blocking(cost, partial(check_workflow, workflow))
    if replicas := max(step.replicas or 0 for _, step in workflow.walk()):
        await call.grid.warehouses.check_replicas(replicas)
    check_modules(workflow, modules := await modules_of(call, workflow, pinned or {}))
    return modules


def _cost(workflow: Workflow, size: int) -> int:
    return size + _EXPRESSION_COST * sum(len(text) for _, step in workflow.walk() for text in step.expressions())


async def modules_of(call: Call, workflow: Workflow, pinned: dict[str, Module]) -> dict[str, Module]:
    references = sorted({step.module for _, step in workflow.walk() if step.module is not None} - pinned.keys())
    found = await call.ask_registry(ResolveModules(call.caller, references)) if references else {}
    for module in found.values():
        call.concerns_unless_shared(module.owner, module.shared_with)
    return pinned | found
