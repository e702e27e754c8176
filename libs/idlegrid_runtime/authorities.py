"""Whose certificates the grid takes on signed workflows."""

from cryptography import x509

from idlegrid_model.errors import naming
from idlegrid_runtime.service import Service
from idlegrid_security.certificates import read_certificates
from idlegrid_security.issuing import Issuer


def signing_authorities(service: Service) -> list[x509.Certificate]:
    """Its own, and then the operator's."""
    own = read_certificates(Issuer(service.master_key, "users").certificate.encode())
    if not (others := service.settings.get("SIGNING_AUTHORITIES")):
        return own
    with naming("IDLEGRID_SIGNING_AUTHORITIES, which is PEM itself unless its name ends in _FILE: "):
        return own + read_certificates(others.encode())
