from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_api.submitting.submit import HEADERS, submit_workflow
from idlegrid_model.errors import InvalidError, NotFoundError
from idlegrid_model.identities import GetCertificates
from idlegrid_model.ids import Target, parse_application_id
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.modules import Module
from idlegrid_model.requests import GetSignature, ResolveModules
from idlegrid_model.signatures import (
    Authorities,
    Certificate,
    NewCertificate,
    NewSigned,
    SignatureOf,
    Signed,
    read_document,
)
from idlegrid_model.views import Submitted
from idlegrid_runtime.blocking import without_blocking
from idlegrid_security.certificates import as_pem
from idlegrid_security.issuing import Issuer

endpoints = Endpoints()


class ModuleQuery(Struct, forbid_unknown_fields=True):
    module: Annotated[str, Meta(description="As a step names it")] = ""


@endpoints.add("GET", "/signing/authorities", Access.PEOPLE)
async def get_authorities(call: Call) -> Authorities:
    """Get the certificates that signers and machines are checked against."""
    return Authorities(as_pem(call.grid.signing_authorities), Issuer(call.grid.master_key, "machines").certificate)


@endpoints.add("POST", "/signing/certificates", Access.PEOPLE, status=201)
async def certify_key(call: Call, body: NewCertificate) -> Certificate:
    """Have the grid certify, for a day, that a key is the caller's."""
    issuer = Issuer(call.grid.master_key, "users")
    return Certificate(issuer.certify_user(call.caller.user, body.public_key, datetime.now(UTC)))


@endpoints.add("GET", "/signing/machines/{id}", Access.PEOPLE)
async def get_machine_certificate(call: Call, id: str) -> Certificate:
    """Get the certificate of the machine that a result's attestation names."""
    if id not in (found := await call.ask_registry(GetCertificates([id]))):
        raise NotFoundError(f"no machine has the id {id[:100]!r}")
    return Certificate(found[id])


@endpoints.add("GET", "/signing/module", Access.PEOPLE)
async def resolve_module(call: Call, query: ModuleQuery) -> Module:
    """Get the version that a step's `module` would be pinned to now, whose builds a signed document lists."""
    module = (await call.ask_registry(ResolveModules(call.caller, [query.module])))[query.module]
    call.trail.subject = module.full_reference
    call.concerns_unless_shared(module.owner, module.shared_with)
    return module


@endpoints.add("POST", "/signing/applications", Access.PEOPLE, status=201, headers=HEADERS)
async def submit_signed(call: Call, body: NewSigned) -> Submitted:
    """Submit the workflow that is in a signed document."""
    if await call.grid.warehouses.certainly_lack(call.caller.user, body.document):
        raise InvalidError("the signed document is not in the warehouse; upload it first")
    data = await call.grid.warehouses.read(call.caller.user, body.document, MAX_REQUEST_BYTES)
    document = await without_blocking(len(data), lambda: read_document(data))
    return await submit_workflow(
        call, document.workflow, asked=data, signed=Signed(data, body.signature, body.certificates)
    )


@endpoints.add("GET", "/applications/{id}/signature", Access.READERS)
async def get_signature(call: Call, id: str) -> SignatureOf:
    """Get an application's signed document, with its signature."""
    target = Target(parse_application_id(id))
    return SignatureOf(await call.ask_about(target, GetSignature(call.caller, target)))
