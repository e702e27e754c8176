"""Signed workflows: what a submitter signs, how that travels, and what a worker says of each result."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

from msgspec import DecodeError, Meta, Struct, json

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import Sha256
from idlegrid_model.formats import Format
from idlegrid_model.modules import Build
from idlegrid_model.spec import Workflow

FORMAT = Format("the signed document", current=1, oldest=1)

Certificates = Annotated[str, Meta(max_length=32_768, description="PEM: the signer's, then any intermediate ones")]
Signature = Annotated[bytes, Meta(max_length=2048)]
PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32, description="Ed25519")]


class SignatureError(InvalidError):
    """Something differs from what was signed, or the signer is not to be believed."""


class Document(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is signed. It is a file, so that a worker fetches it once however many jobs it is given."""

    format: int
    owner: str
    time: Annotated[datetime, Meta(tz=True)]
    workflow: Workflow
    modules: dict[str, dict[str, Build]] = {}
    """The builds that each step's `module` stands for, by platform."""


class NewSigned(Struct, forbid_unknown_fields=True):
    document: Annotated[Sha256, Meta(description="Upload it first, like the files that it names")]
    signature: Signature
    certificates: Certificates


class Signed(Struct):
    document: Annotated[bytes, Meta(description="JSON")]
    signature: bytes
    certificates: Certificates


class SignatureOf(Struct):
    signed: Annotated[Signed, Meta(description="Null if the application is not signed")] | None


class NewCertificate(Struct, forbid_unknown_fields=True):
    public_key: PublicKey


class Certificate(Struct):
    pem: str


class Authorities(Struct):
    """As PEM."""

    users: Annotated[str, Meta(description="The grid's own authority for signers, and then those that it trusts")]
    machines: str


def signed_by(fingerprints: Iterable[str]) -> dict[str, str]:
    """The attribute by which workers know the authorities above a job's signer."""
    return {"SignedBy": f'"{",".join(fingerprints)}"'}


def read_document(data: bytes) -> Document:
    try:
        document = json.decode(data, type=Document)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SignatureError(f"the signed document cannot be read: {error}") from None
    FORMAT.check(document.format)
    return document
