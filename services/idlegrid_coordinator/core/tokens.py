"""The grid's tokens, by the hash of their secrets, and what each proves."""

from collections.abc import Callable

from idlegrid_coordinator.core.desk import Desk, Handlers
from idlegrid_coordinator.core.machines import Machines
from idlegrid_coordinator.core.policies import Policies
from idlegrid_model import routes
from idlegrid_model.errors import ConflictError, NotFoundError
from idlegrid_model.identities import CheckTokens, RemoveUser, TokensChanged
from idlegrid_model.requests import AddToken, ListTokens, RevokeToken
from idlegrid_model.tokens import ADMIN_USER, Caller, Credential, Denial, Role, TokenInfo


class Tokens:
    def __init__(self, desk: Desk, policies: Policies) -> None:
        self._desk = desk
        self._policies = policies
        self._tokens = desk.stored("token", TokenInfo)
        self._vouchers = desk.stored("voucher", bytes)
        self._revision = desk.stored("token-revision", int).get("", 0)
        self._machines = Machines(desk, self._announce)
        self._memberships = self._current_memberships()
        self.handlers: Handlers = {
            CheckTokens: lambda request: {digest: self._judge(digest) for digest in request.digests},
            AddToken: self._add_token,
            ListTokens: self._list_tokens,
            RevokeToken: self._revoke_token,
            RemoveUser: self._remove_user,
            **self._machines.handlers,
        }

    def on_tick(self) -> None:
        self._desk.send(routes.EVERYONE, TokensChanged(self._revision))

    def on_policies_changed(self) -> None:
        before, now = self._memberships, self._current_memberships()
        self._memberships = now
        moved = {user for user in before | now if before.get(user) != now.get(user)}
        if digests := self._digests(lambda info: info.user in moved):
            self._announce(digests)

    def _current_memberships(self) -> dict[str, tuple[tuple[str, ...], tuple[str, ...]]]:
        """For each user, the groups of users that they are in, and the groups of workers that they administer."""
        found = {name: (tuple(user.groups), tuple[str, ...]()) for name, user in self._policies.users.items()}
        for name, group in sorted(self._policies.groups.items()):
            for user in group.administrators:
                groups, administered = found.get(user, ((), ()))
                found[user] = groups, (*administered, name)
        return found

    def _judge(self, digest: str) -> Credential | Denial:
        if (info := self._tokens.get(digest)) is None:
            unknown = "this grid does not know that token; it may be revoked, or another grid's"
            return self._machines.judge(digest) or Denial(unknown)
        left = None if info.expires is None else (info.expires - self._desk.now).total_seconds()
        if left is not None and left <= 0:
            return Denial(f"that token expired at {info.expires:%Y-%m-%d %H:%M} UTC; ask an administrator for another")
        memberships = ((), ()) if info.role is Role.WORKER else self._memberships.get(info.user, ((), ()))
        caller, voucher = Caller(info.user, info.role, *memberships), self._vouchers.get(digest, b"")
        return Credential(caller, info.id, left, group=info.group, replaces=info.replaces, voucher=voucher)

    def _add_token(self, request: AddToken) -> TokenInfo:
        if request.first and request.digest not in self._tokens and (user := self._namesake(request.info.user)):
            raise ConflictError(f"the user {user} exists; `idlegrid token create --user {user}` makes another token")
        self._tokens[request.digest] = request.info
        self._vouchers[request.digest] = request.voucher
        self._desk.store("token", request.digest, request.info)
        self._desk.store("voucher", request.digest, request.voucher)
        return request.info

    def _namesake(self, name: str) -> str | None:
        users = (ADMIN_USER, *(info.user for info in self._tokens.values() if info.role is not Role.WORKER))
        return next((user for user in users if user.lower() == name.lower()), None)

    def _list_tokens(self, request: ListTokens) -> list[TokenInfo]:
        visible = [info for info in self._tokens.values() if _may_manage(request.caller, info)]
        return sorted(visible, key=lambda info: info.created)

    def _revoke_token(self, request: RevokeToken) -> TokenInfo:
        id = self._tokens[request.id].id if request.id in self._tokens else request.id
        if digests := self._digests(lambda info: info.id == id and _may_manage(request.caller, info)):
            return self._revoke(digests)[0]
        raise NotFoundError(f"there is no token with the id {request.id!r}")

    def _remove_user(self, request: RemoveUser) -> list[TokenInfo]:
        if request.name == ADMIN_USER:
            raise ConflictError(f"{ADMIN_USER} cannot be removed, since the bootstrap token stands for that user")
        if digests := self._digests(lambda info: info.user == request.name):
            return self._revoke(digests)
        raise NotFoundError(f"no user {request.name!r} has a token")

    def _digests(self, is_wanted: Callable[[TokenInfo], bool]) -> list[str]:
        return [digest for digest, info in self._tokens.items() if is_wanted(info)]

    def _revoke(self, digests: list[str]) -> list[TokenInfo]:
        for digest in digests:
            self._desk.remove("token", digest)
            self._desk.remove("voucher", digest)
            self._vouchers.pop(digest, None)
        self._announce(digests)
        return [self._tokens.pop(digest) for digest in digests]

    def _announce(self, digests: list[str]) -> None:
        self._revision += 1
        self._desk.store("token-revision", "", self._revision)
        self._desk.send(routes.EVERYONE, TokensChanged(self._revision, digests))


def _may_manage(caller: Caller, token: TokenInfo) -> bool:
    return caller.may_manage(token.user) or token.group in caller.administers
