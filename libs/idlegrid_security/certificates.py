"""Who has signed something, by X.509: the signer's key, and the authorities above it."""

import codecs
import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509 import verification
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from idlegrid_model.signatures import Document, SignatureError, Signed, read_document
from idlegrid_security.keys import Purpose, to_be_signed

_SMALLEST_RSA_KEY = 2048
_UNREADABLE = (ValueError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)

# A campus's certificates for people are seldom made to the rules for web servers.
_POLICIES = {
    "ee_policy": verification.ExtensionPolicy.permit_all(),
    "ca_policy": verification.ExtensionPolicy.permit_all().require_present(
        x509.BasicConstraints, verification.Criticality.AGNOSTIC, None
    ),
}


class Signer(NamedTuple):
    certificate: x509.Certificate
    authorities: list[x509.Certificate]
    """From the one that issued it to the one that is trusted. Empty if none was asked for."""

    def has_signed(self, purpose: Purpose, data: bytes, signature: bytes) -> bool:
        key, message = self.certificate.public_key(), to_be_signed(purpose, data)
        try:
            if isinstance(key, ed25519.Ed25519PublicKey):
                key.verify(signature, message)
            elif isinstance(key, ec.EllipticCurvePublicKey):
                key.verify(signature, message, ec.ECDSA(hashes.SHA256()))
            elif isinstance(key, rsa.RSAPublicKey) and key.key_size >= _SMALLEST_RSA_KEY:
                key.verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
            else:
                raise SignatureError(f"a key must be Ed25519, ECDSA, or RSA of at least {_SMALLEST_RSA_KEY} bits")
        except InvalidSignature:
            return False
        return True

    def is_issued_by(self, authority: x509.Certificate) -> bool:
        """By the certificate's own word, which is enough to refuse it."""
        return self.certificate.issuer == authority.subject

    @property
    def fingerprints(self) -> list[str]:
        return list(map(fingerprint, self.authorities))

    @property
    def machine_name(self) -> str:
        return "".join(str(each.value) for each in self.certificate.subject if each.oid == NameOID.UNSTRUCTURED_NAME)

    @property
    def names(self) -> list[str]:
        """Its common names, user ids and e-mail addresses."""
        kinds = (NameOID.COMMON_NAME, NameOID.USER_ID, NameOID.EMAIL_ADDRESS)
        names = [str(each.value) for each in self.certificate.subject if each.oid in kinds]
        for extension in self.certificate.extensions:
            if isinstance(extension.value, x509.SubjectAlternativeName):
                names += extension.value.get_values_for_type(x509.RFC822Name)
        return names


def sign(key: PrivateKeyTypes, purpose: Purpose, data: bytes) -> bytes:
    message = to_be_signed(purpose, data)
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key.sign(message)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return key.sign(message, ec.ECDSA(hashes.SHA256()))
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(message, padding.PKCS1v15(), hashes.SHA256())
    raise SignatureError("a key must be Ed25519, ECDSA or RSA")


def as_saved(data: bytes) -> bytes:
    """PowerShell saves text as UTF-16."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16", "replace").encode() if is_wide else data.removeprefix(codecs.BOM_UTF8)


def read_certificates(data: bytes) -> list[x509.Certificate]:
    """PEM, or one in DER."""
    data = as_saved(data)
    try:
        is_pem = b"-----BEGIN" in data
        found = x509.load_pem_x509_certificates(data) if is_pem else [x509.load_der_x509_certificate(data)]
        for certificate in found:
            # Each is parsed only when it is first asked for.
            certificate.public_key(), certificate.extensions, certificate.subject, certificate.issuer
    except _UNREADABLE:
        raise SignatureError("there is no X.509 certificate in it that can be read") from None
    return found


def as_pem(certificates: Sequence[x509.Certificate]) -> str:
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in certificates)


def fingerprint(authority: x509.Certificate) -> str:
    """Of its key, so that it outlasts a renewal."""
    key = authority.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return hashlib.sha256(key).hexdigest()[:32]


def signer_of(certificates: str, trusted: Sequence[x509.Certificate] | None, at: datetime) -> Signer:
    """With None for `trusted`, the certificate is taken at its word."""
    own, *intermediates = read_certificates(certificates.encode())
    if trusted is None:
        return Signer(own, [])
    uses = (set(each.value) for each in own.extensions if isinstance(each.value, x509.ExtendedKeyUsage))
    if {ExtendedKeyUsageOID.SERVER_AUTH} in uses:
        raise SignatureError(f"the certificate of {own.subject.rfc4514_string()} is for a server, and not for signing")
    policy = verification.PolicyBuilder().store(verification.Store(list(trusted))).time(at)
    verifier = policy.extension_policies(**_POLICIES).build_client_verifier()
    try:
        chain = verifier.verify(own, intermediates).chain
        # A person's own certificate may be what is trusted.
        return Signer(own, chain[1:] or chain)
    except verification.VerificationError as error:
        whose = f"the certificate of {own.subject.rfc4514_string()}"
        if own.version is x509.Version.v1:
            raise SignatureError(f"{whose} is of X.509 version 1; have it issued with any extension") from None
        if not own.not_valid_before_utc <= at <= own.not_valid_after_utc:
            span = f"{own.not_valid_before_utc:%Y-%m-%d} to {own.not_valid_after_utc:%Y-%m-%d}"
            raise SignatureError(f"{whose} is valid only from {span}") from None
        is_known = own.issuer in (each.subject for each in (*trusted, *intermediates))
        cause = f" ({str(error).partition(' (encountered')[0]})" if is_known else ""
        raise SignatureError(
            f"{whose} is from {own.issuer.rfc4514_string()}, which leads to no valid authority that is trusted here"
            + cause
        ) from None


def open_signed(signed: Signed, trusted: Sequence[x509.Certificate] | None) -> tuple[Document, Signer]:
    """Raises InvalidError unless its owner has signed it, with a certificate that was good at the time."""
    document = read_document(signed.document)
    signer = signer_of(signed.certificates, trusted, document.time)
    if not signer.has_signed("workflow", signed.document, signed.signature):
        raise SignatureError("the signature does not match the signed document")
    if document.owner not in signer.names:
        names = ", ".join(signer.names) or "nobody"
        raise SignatureError(f"it is {document.owner}'s, but the certificate that signed it is for {names}")
    return document, signer
