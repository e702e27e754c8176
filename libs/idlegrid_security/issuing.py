"""The grid's two authorities: one certifies its users' keys, and one its machines', so that no worker can sign a job.

Both come from the master key alone, so every replica makes the very same certificates for them.
"""

from datetime import UTC, datetime, timedelta
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID

from idlegrid_security.master_key import MasterKey
from idlegrid_security.tls import key_usage

USER_LIFETIME = timedelta(days=1)

_ALWAYS = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_WRONG_CLOCKS = timedelta(days=1)


class Issuer:
    def __init__(self, master_key: MasterKey, of: Literal["users", "machines"]) -> None:
        # The library that checks chains takes no Ed25519 authority. A byte less keeps the number within the curve.
        self._key = ec.derive_private_key(int.from_bytes(master_key.derive("authority", of)[1:]), ec.SECP256R1())
        public = self._key.public_key()
        self._name = _name(f"idlegrid {of} {public.public_numbers().x % 16**12:012x}")
        self.certificate = self._issue(self._name, public, *_ALWAYS, is_authority=True)
        """Like all that it issues, as PEM."""

    def certify_user(self, user: str, public_key: bytes, now: datetime) -> str:
        key = Ed25519PublicKey.from_public_bytes(public_key)
        return self._issue(_name(user), key, now - _WRONG_CLOCKS, now + USER_LIFETIME)

    def certify_machine(self, id: str, name: str, public_key: bytes) -> str:
        """It never expires: results are checked against it for as long as they are kept."""
        # A worker's name may be too long for a common name.
        subject = x509.Name([*_name(id), x509.NameAttribute(NameOID.UNSTRUCTURED_NAME, name)])
        return self._issue(subject, Ed25519PublicKey.from_public_bytes(public_key), *_ALWAYS)

    def _issue(
        self,
        subject: x509.Name,
        key: Ed25519PublicKey | ec.EllipticCurvePublicKey,
        start: datetime,
        end: datetime,
        *,
        is_authority: bool = False,
    ) -> str:
        serial = 1 if is_authority else x509.random_serial_number()
        certificate = (
            x509.CertificateBuilder(self._name, subject, key, serial, start, end)
            .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
            .add_extension(key_usage(signs_certificates=is_authority), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, SHA256(), ecdsa_deterministic=True)
        )
        return certificate.public_bytes(Encoding.PEM).decode()


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
