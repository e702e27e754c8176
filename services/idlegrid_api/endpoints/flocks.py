import re
import secrets
from datetime import UTC, datetime

from msgspec.structs import replace

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.flock_hosts import host_token, host_url, meet_host, why_no_room
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import InvalidError
from idlegrid_model.flock_messages import AddFlock, KeptFlock, ListFlocks, RemoveFlock
from idlegrid_model.flocks import FLOCK_SPONSOR, Flock, FlockStatus, NewFlock
from idlegrid_model.identities import Enrol, Machine
from idlegrid_model.names import check_user_name
from idlegrid_model.protocol import machine_id
from idlegrid_model.tokens import Caller, Credential, Role, Token, looks_like_token
from idlegrid_runtime.trust import Trust
from idlegrid_security.flock_keys import bridge_identity, grid_id, seal_token
from idlegrid_security.issuing import Issuer
from idlegrid_security.keys import SigningKey

endpoints = Endpoints()


@endpoints.add("GET", "/flocks", Access.ADMINS)
async def list_flocks(call: Call) -> list[FlockStatus]:
    """List the other grids that this one's jobs may run in, and how the link to each stands."""
    return await call.ask_registry(ListFlocks())


@endpoints.add("PUT", "/flocks/{name}", Access.ADMINS)
async def add_flock(call: Call, name: str, body: NewFlock) -> FlockStatus:
    """Let jobs that cannot start here run in another grid. The address and the token are tried first.

    With a name that exists, it replaces that flock's address, token and users. The jobs that are there go on.
    The answer's `message` says so if no worker there would take a plain job.
    """
    _check_name(call, name)
    url, token, users = host_url(body.url), host_token(body.token), _users(body.users)
    call.trail.details += [url, f"for {','.join(users)}" if users else "for everyone"]
    master_key = call.grid.master_key
    trust, own_id = Trust(token.pin, call.grid.tls_ca_file, body.plain_http), grid_id(master_key)
    info = await meet_host(url, token, trust, own_id)
    doubt = await why_no_room(url, token, trust, own_id, users or [call.caller.user])
    now, nonce = datetime.now(UTC), secrets.token_hex(16)
    flock = Flock(
        name=name, url=url, host=info.id, host_user=info.user, users=users, plain_http=body.plain_http, added=now
    )
    enrolment = _enrolment(call, flock, nonce)
    sealed = seal_token(master_key, url, str(token))
    kept = KeptFlock(flock=flock, sealed_token=sealed, nonce=nonce, machine=enrolment.machine.id)
    added = await call.ask_registry(AddFlock(kept, enrolment))
    return replace(added, message=f"it would take no job now: {doubt}") if doubt else added


@endpoints.add("DELETE", "/flocks/{name}", Access.ADMINS)
async def remove_flock(call: Call, name: str) -> Flock:
    """Send no more jobs to that grid. Those that are there are evicted, and queued here again."""
    _check_name(call, name)
    return await call.ask_registry(RemoveFlock(name))


def _check_name(call: Call, name: str) -> None:
    if looks_like_token(name):
        call.trail.subject = ""
        raise InvalidError("that is a token, or part of one, where the flock's name belongs")
    # `why` would take a name that starts with a digit for a job.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,63}", name):
        raise InvalidError(
            f"{name[:100]!r} is not a flock's name: use a letter, then up to 63 letters, digits and _ . -"
        )


def _users(names: list[str] | None) -> list[str] | None:
    if names == []:
        raise InvalidError("name at least one user, or leave the users out to mean everyone")
    return names and sorted(set(map(check_user_name, names)))


def _enrolment(call: Call, flock: Flock, nonce: str) -> Enrol:
    identity = bridge_identity(call.grid.master_key, nonce)
    public_key = SigningKey(identity.seed).public
    id = machine_id(public_key)
    certificate = Issuer(call.grid.master_key, "machines").certify_machine(id, flock.name, public_key)
    machine = Machine(id=id, name=flock.name, join_token=FLOCK_SPONSOR, enrolled=flock.added, certificate=certificate)
    sponsor = Credential(Caller(call.caller.user, Role.WORKER), FLOCK_SPONSOR)
    return Enrol(machine, public_key, Token(identity.token).digest, sponsor, call.http.remote or "")
