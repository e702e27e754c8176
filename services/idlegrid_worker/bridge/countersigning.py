"""The home knows none of the host's machines, so the bridge checks their attestations and signs them as itself."""

import asyncio
from datetime import UTC, datetime

from idlegrid_model.attestations import result_statement
from idlegrid_model.errors import GridError
from idlegrid_model.protocol import Ended
from idlegrid_model.signatures import SignatureError
from idlegrid_model.views import Attestation
from idlegrid_security.certificates import Signer, read_certificates, signer_of
from idlegrid_worker.bridge.host import Host, insist
from idlegrid_worker.connection.identity import Identity

_MACHINES_KEPT = 10_000


class Countersigner:
    def __init__(self, host: Host, identity: Identity) -> None:
        self._host = host
        self._identity = identity
        self._signers: dict[str, Signer] = {}
        self._turn = asyncio.Lock()

    async def countersign(self, attestation: Attestation, ended: Ended) -> Attestation:
        """Raises SignatureError."""
        signer = self._signers.get(attestation.machine) or await self._find(attestation.machine)
        if not signer.has_signed("result", result_statement(attestation.given, ended), attestation.signature):
            raise SignatureError("it is not the one that its worker signed")
        return self._identity.attest(attestation.given, ended)

    async def _find(self, machine: str) -> Signer:
        async with self._turn:
            if machine not in self._signers:
                if len(self._signers) >= _MACHINES_KEPT:
                    self._signers.clear()
                self._signers[machine] = await self._fetch(machine)
            return self._signers[machine]

    async def _fetch(self, machine: str) -> Signer:
        try:
            authority = await insist(self._host.machine_authority)
            certificate = await insist(lambda: self._host.certificate(machine))
            return signer_of(certificate, read_certificates(authority.encode()), datetime.now(UTC))
        except GridError as error:
            raise SignatureError(f"the other grid does not vouch for the machine that signed it: {error}") from None
