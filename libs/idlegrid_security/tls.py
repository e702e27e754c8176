"""A grid's private TLS authority, and the certificates that it gives servers. All are PEM, with P-256 keys.

An authority's *pin* is its public key, which is no longer than a digest of it would be, and its name follows from that
key. A name and a key are all that X.509 asks of a trust anchor, so whoever has the pin needs nothing from the network.
"""

import base64
import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from idlegrid_model.errors import InvalidError

AUTHORITY_LIFETIME = timedelta(days=20 * 365)
LIFETIME = timedelta(days=365)

# For machines whose clocks are behind.
_BACKDATED = timedelta(days=30)
_ALWAYS = (datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC))
_CURVE = ec.SECP256R1()


class Pair(NamedTuple):
    certificate: str
    key: str


def make_authority(now: datetime) -> Pair:
    key = ec.generate_private_key(_CURVE)
    return _pair(_authority(key.public_key(), now - _BACKDATED, now + AUTHORITY_LIFETIME).sign(key, SHA256()), key)


def issue(
    authority: Pair, names: Iterable[str], now: datetime, lifetime: timedelta = LIFETIME, *, dials: bool = False
) -> Pair:
    """For host names and IP addresses. A server that `dials` its peers, as in a cluster, may show it to them too."""
    signer = serialization.load_pem_private_key(authority.key.encode(), password=None)
    if not isinstance(signer, ec.EllipticCurvePrivateKey):
        raise InvalidError("that is not the key of an authority that idlegrid made")
    key = ec.generate_private_key(_CURVE)
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, *([ExtendedKeyUsageOID.CLIENT_AUTH] if dials else [])]
    draft = (
        _draft(_name("idlegrid server"), key.public_key(), signer.public_key(), now - _BACKDATED, now + lifetime)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(key_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(x509.SubjectAlternativeName(dict.fromkeys(map(_general_name, names))), critical=False)
    )
    return _pair(draft.sign(signer, SHA256()), key)


def needs_renewal(certificate: str, names: Iterable[str], now: datetime) -> bool:
    """Whether half of its life has passed, or it lacks one of the names."""
    loaded = x509.load_pem_x509_certificate(certificate.encode())
    start, end = loaded.not_valid_before_utc, loaded.not_valid_after_utc
    return not start <= now < start + (end - start) / 2 or not set(map(_general_name, names)) <= set(_names(loaded))


def names_and_end(certificate: str) -> tuple[list[str], datetime]:
    """The host names and addresses that anyone's certificate is good for, and until when."""
    loaded = x509.load_pem_x509_certificate(certificate.encode())
    names = [str(each.value).lower() for each in _names(loaded) if isinstance(each, x509.DNSName | x509.IPAddress)]
    return names, loaded.not_valid_after_utc


def pin_of(authority_certificate: str) -> str:
    """In URL-safe base64."""
    key = x509.load_pem_x509_certificate(authority_certificate.encode()).public_key()
    point = key.public_bytes(Encoding.X962, serialization.PublicFormat.CompressedPoint)
    return base64.urlsafe_b64encode(point).decode()


def trust_anchor(pin: str) -> str:
    """A certificate that stands for the pinned authority in a trust store, where nobody checks its own signature."""
    try:
        key = ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, base64.urlsafe_b64decode(pin))
    except ValueError:
        raise InvalidError("that is not the pin of a grid's authority; check that the token was copied whole") from None
    anchor = _authority(key, *_ALWAYS).sign(ec.generate_private_key(_CURVE), SHA256())
    return anchor.public_bytes(Encoding.PEM).decode()


def _authority(key: ec.EllipticCurvePublicKey, start: datetime, end: datetime) -> x509.CertificateBuilder:
    return (
        _draft(_authority_name(key), key, key, start, end)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(key_usage(signs_certificates=True), critical=True)
    )


def _draft(
    subject: x509.Name,
    key: ec.EllipticCurvePublicKey,
    issuer: ec.EllipticCurvePublicKey,
    start: datetime,
    end: datetime,
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(_authority_name(issuer))
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(end)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer), critical=False)
    )


def _authority_name(key: ec.EllipticCurvePublicKey) -> x509.Name:
    """Changing this would void every pin."""
    return _name(f"idlegrid authority {x509.SubjectKeyIdentifier.from_public_key(key).digest.hex()[:12]}")


def _name(common: str) -> x509.Name:
    organization = x509.NameAttribute(NameOID.ORGANIZATION_NAME, "idlegrid")
    return x509.Name([organization, x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    try:
        return list(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    except x509.ExtensionNotFound:
        return []


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.lower())


def key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        encipher_only=False,
        decipher_only=False,
    )


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    secret = key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Pair(certificate.public_bytes(Encoding.PEM).decode(), secret.decode())
