"""Signs a workflow: with the user's own certificate, or with a new key that the grid certifies and nobody keeps."""

import hashlib
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_der_private_key, load_pem_private_key, pkcs12

from idlegrid._files.transfers import Content, upload
from idlegrid._network.connection import Connection
from idlegrid._submission.prepare import Submission
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.modules import Module
from idlegrid_model.signatures import FORMAT, Certificate, Document, NewCertificate, NewSigned
from idlegrid_model.views import GridInfo
from idlegrid_security.certificates import as_pem, as_saved, read_certificates, sign
from idlegrid_workflows.drafting import encode

_CERTIFICATE, _KEY, _PASSWORD = "IDLEGRID_CERTIFICATE", "IDLEGRID_CERTIFICATE_KEY", "IDLEGRID_CERTIFICATE_PASSWORD"


def signed(connection: Connection, submission: Submission) -> Submission:
    """Its document is in the warehouse when this returns."""
    key, certificates = _own_credentials() or _certified_key(connection)
    workflow = submission.workflow
    references = sorted({step.module for _, step in workflow.walk() if step.module is not None})
    document = Document(
        format=FORMAT.current,
        owner=connection.get("/info", GridInfo).user,
        time=datetime.now(UTC),
        workflow=workflow,
        modules={each: connection.get("/signing/module", Module, module=each).builds for each in references},
    )
    data = encode(document)
    sha256 = hashlib.sha256(data).hexdigest()
    with tempfile.TemporaryDirectory(prefix="idlegrid-") as folder:
        (path := Path(folder, "document")).write_bytes(data)
        upload(connection, {sha256: Content(path, len(data))})
    body = encode(NewSigned(sha256, sign(key, "workflow", data), certificates))
    return submission._replace(route="/signing/applications", body=body)


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InvalidError(f"cannot read {os.fspath(path)}: {error.strerror}") from None


def read_authorities(given: str) -> str:
    """As PEM, from that or from a file's path."""
    return as_pem(read_certificates(given.encode() if "-----BEGIN" in given else read_file(given)))


def _certified_key(connection: Connection) -> tuple[PrivateKeyTypes, str]:
    key = Ed25519PrivateKey.generate()
    request = NewCertificate(key.public_key().public_bytes_raw())
    return key, connection.call("POST", "/signing/certificates", Certificate, request).pem


def _own_credentials() -> tuple[PrivateKeyTypes, str] | None:
    path, key_path, password = (os.environ.get(name) or None for name in (_CERTIFICATE, _KEY, _PASSWORD))
    if path is None:
        if key_path is not None:
            raise InvalidError(f"{_KEY} is set, but not {_CERTIFICATE}")
        return None
    secret = None if password is None else os.fsencode(password)
    with naming(f"{_CERTIFICATE} is {path}: "):
        data = read_file(path)
        if key_path is None and b"-----BEGIN" not in as_saved(data):
            return _from_bundle(data, secret)
        certificates = read_certificates(data)
    with naming(f"{_KEY if key_path else _CERTIFICATE} is {key_path or path}: "):
        key = _private_key(as_saved(read_file(key_path) if key_path else data), secret)
        # Bundles list them in any order.
        certificates.sort(key=lambda each: each.public_key() != key.public_key())
        if certificates[0].public_key() != key.public_key():
            raise InvalidError("that is not the certificate's key")
    return key, as_pem(certificates)


def _from_bundle(data: bytes, password: bytes | None) -> tuple[PrivateKeyTypes, str]:
    try:
        key, own, others = pkcs12.load_key_and_certificates(data, password)
    except (ValueError, UnsupportedAlgorithm):
        raise InvalidError(f"it is neither PEM, nor PKCS #12 that opens with {_PASSWORD}") from None
    if key is None or own is None:
        raise InvalidError("it does not hold both a key and its certificate")
    return key, as_pem([own, *others])


def _private_key(data: bytes, password: bytes | None) -> PrivateKeyTypes:
    load = load_pem_private_key if b"-----BEGIN" in data else load_der_private_key
    for attempt in dict.fromkeys((password, None)):
        try:
            return load(data, attempt)
        except (TypeError, ValueError, UnsupportedAlgorithm):
            continue
    if b"ENCRYPTED" in data:
        raise InvalidError(f"its key is locked, and {_PASSWORD} does not open it")
    raise InvalidError(f"there is no private key in it; {_KEY} names a file that has it")
