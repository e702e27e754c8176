"""Who is at the other end of a socket: a machine with a token of its own, or one that enrols with a join token."""

from datetime import UTC, datetime

import msgspec

from idlegrid_model import routes
from idlegrid_model.errors import ForbiddenError
from idlegrid_model.identities import Enrol, Machine
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.protocol import Hello, Proof, ad_statement, machine_id
from idlegrid_model.tokens import Credential
from idlegrid_runtime.bus import Bus
from idlegrid_security.issuing import Issuer
from idlegrid_security.keys import has_signed


class _AsSent(msgspec.Struct):
    """A newer worker's ad may have fields that this release drops."""

    ad: msgspec.Raw


def checked_proof(greeting: bytes, hello: Hello, bearer: str) -> Proof:
    """`bearer` is the digest of the token that it dialled with. Raises ForbiddenError."""
    if (proof := hello.proof) is None:
        raise ForbiddenError("its ad is not signed; upgrade idlegrid on that machine")
    ad = bytes(msgspec.json.decode(greeting, type=_AsSent).ad)
    if not has_signed(proof.public_key, "ad", ad_statement(bearer, proof.digest, hello.session, ad), proof.signature):
        raise ForbiddenError("the signature on its ad is wrong")
    return proof


def vouch_for(hello: Hello, proof: Proof, credential: Credential) -> None:
    """Makes the Hello one that the other services can believe. Raises ForbiddenError."""
    if credential.machine is None or credential.machine.public_key != proof.public_key:
        raise ForbiddenError("its ad is not signed with the key that it enrolled")
    if hello.ad.name != credential.machine.name:
        raise ForbiddenError(f"it enrolled as {credential.machine.name!r}, and cannot go by another name")
    if hello.ad.bridge == "flock" and not credential.machine.is_flock:
        raise ForbiddenError("it enrolled as a machine, and only `idlegrid flock add` makes a flock")
    hello.ad.group = _group(hello, credential)
    # No machine can then speak for another's session.
    hello.session = credential.id + hello.session


def _group(hello: Hello, credential: Credential) -> str | None:
    if credential.group is not None and hello.ad.group not in (None, credential.group):
        raise ForbiddenError(f"its token is for the group {credential.group}; leave out --group")
    return credential.group or hello.ad.group


class Enrolment:
    def __init__(self, bus: Bus, issuer: Issuer) -> None:
        self._bus = bus
        self._issuer = issuer

    async def enrol(self, hello: Hello, proof: Proof, sponsor: Credential, address: str) -> None:
        """Doing it again changes nothing."""
        _group(hello, sponsor)
        id, name = machine_id(proof.public_key), hello.ad.name
        machine = Machine(
            id=id,
            name=name,
            group=sponsor.group,
            join_token=sponsor.id,
            enrolled=datetime.now(UTC),
            certificate=self._issuer.certify_machine(id, name, proof.public_key),
        )
        request = Enrol(machine, proof.public_key, proof.digest, sponsor, address)
        await self._bus.ask(routes.partition(GRID_PARTITION), request)
