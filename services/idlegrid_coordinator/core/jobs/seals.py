"""Signed applications. A signature is checked at the submit, and again whenever the application is loaded."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from msgspec import json
from msgspec.structs import replace

from idlegrid_model.checks import Feature, check_can_be
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.modules import Module
from idlegrid_model.signatures import SignatureError, Signed
from idlegrid_model.spec import Workflow
from idlegrid_security.certificates import open_signed

if TYPE_CHECKING:
    from cryptography import x509

    from idlegrid_coordinator.core.state.submission import Submission

DOCUMENT_PATH = "the signed document"

_WRONG_CLOCKS = timedelta(days=1)

Trusted = Sequence["x509.Certificate"]


class Sealing(NamedTuple):
    document: File
    authorities: list[str]
    """Their fingerprints."""

    fault: str | None = None
    """Why none of its jobs may run."""


def document_file(signed: Signed) -> File:
    return File(DOCUMENT_PATH, hashlib.sha256(signed.document).hexdigest(), len(signed.document))


def examine(submission: "Submission", trusted: Trusted) -> Sealing | None:
    if (signed := submission.signed) is None:
        return None
    try:
        document, signer = open_signed(signed, trusted)
        check_can_be(Feature.SIGN, document.workflow)
        if abs(document.time - submission.submitted) > _WRONG_CLOCKS:
            raise SignatureError(f"it was signed on {document.time:%Y-%m-%d}, which is not when it was submitted")
        if document.owner != submission.owner:
            raise SignatureError(f"it was signed for {document.owner}, not for {submission.owner}")
        if _without_limits(document.workflow) != _without_limits(submission.workflow):
            raise SignatureError("its workflow in the database is not the one that was signed")
        if document.modules != _builds(submission.modules):
            raise SignatureError("its modules do not have the builds that were signed")
    except InvalidError as error:
        return Sealing(document_file(signed), [], str(error))
    return Sealing(document_file(signed), signer.fingerprints)


def _without_limits(workflow: Workflow) -> bytes:
    """`retry` may change those. As JSON, since the order of a sweep's parameters matters."""

    def bare(each: Workflow) -> Workflow:
        steps = {
            key: replace(step, memory=None, disk=None, timeout=None, workflow=step.workflow and bare(step.workflow))
            for key, step in each.steps.items()
        }
        return replace(each, steps=steps)

    return json.encode(bare(workflow))


def _builds(modules: dict[str, Module]) -> dict[str, object]:
    return {reference: module.builds for reference, module in modules.items()}
