"""The grid's tokens, by the hash of their secrets."""

from idlegrid_coordinator.core.desk import Desk, Handlers
from idlegrid_model import routes
from idlegrid_model.errors import NotFoundError, UnauthorizedError
from idlegrid_model.messages import TokenRevoked
from idlegrid_model.requests import AddToken, CheckToken, ListTokens, RevokeToken
from idlegrid_model.tokens import Caller, TokenInfo


class Tokens:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._tokens = desk.stored("token", TokenInfo)
        self.handlers: Handlers = {
            CheckToken: self._check_token,
            AddToken: self._add_token,
            ListTokens: self._list_tokens,
            RevokeToken: self._revoke_token,
        }

    def _check_token(self, request: CheckToken) -> Caller:
        info = self._tokens.get(request.digest)
        if info is None:
            raise UnauthorizedError("this grid does not know that token; it may be revoked, or another grid's")
        return Caller(info.user, info.role)

    def _add_token(self, request: AddToken) -> TokenInfo:
        self._tokens[request.digest] = request.info
        self._desk.store("token", request.digest, request.info)
        return request.info

    def _list_tokens(self, request: ListTokens) -> list[TokenInfo]:
        visible = [info for info in self._tokens.values() if request.caller.may_manage(info.user)]
        return sorted(visible, key=lambda info: info.created)

    def _revoke_token(self, request: RevokeToken) -> TokenInfo:
        for digest, info in self._tokens.items():
            if info.id == request.id and request.caller.may_manage(info.user):
                self._desk.remove("token", digest)
                self._desk.send(routes.EVERYONE, TokenRevoked(digest))
                return self._tokens.pop(digest)
        raise NotFoundError(f"there is no token with the id {request.id!r}")
