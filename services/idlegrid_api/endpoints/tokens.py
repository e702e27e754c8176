import secrets
from datetime import UTC, datetime

from msgspec.structs import asdict

from idlegrid_api.call import Call
from idlegrid_api.routing import ADMINS, Endpoints
from idlegrid_model.requests import AddToken, ListTokens, RevokeToken
from idlegrid_model.tokens import IssuedToken, NewToken, Role, Token, TokenInfo

endpoints = Endpoints()


@endpoints.add("POST", "/tokens", status=201, roles=ADMINS)
async def create_token(call: Call, body: NewToken) -> IssuedToken:
    """Create a token. It is shown only this once; a worker's carries the address to dial."""
    url = call.worker_url if body.role is Role.WORKER else call.absolute("") if call.grid.tls_pin else None
    token = Token(f"idlegrid-{secrets.token_hex(24)}", url, call.grid.tls_pin)
    info = TokenInfo(
        id=secrets.token_hex(6), user=body.user or call.caller.user, role=body.role, created=datetime.now(UTC)
    )
    await call.ask_registry(AddToken(token.digest, info))
    return IssuedToken(**asdict(info), token=str(token))


@endpoints.add("GET", "/tokens")
async def list_tokens(call: Call) -> list[TokenInfo]:
    """List the caller's tokens, or for an administrator, all."""
    return await call.ask_registry(ListTokens(call.caller))


@endpoints.add("DELETE", "/tokens/{id}")
async def revoke_token(call: Call, id: str) -> TokenInfo:
    """Revoke a token."""
    return await call.ask_registry(RevokeToken(call.caller, id))
