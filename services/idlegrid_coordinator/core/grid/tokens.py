"""The grid's tokens, by the hash of their secrets, and what each proves."""

from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec.structs import replace

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_coordinator.core.grid.machines import Machines
from idlegrid_coordinator.core.grid.policies import Policies
from idlegrid_model import routes
from idlegrid_model.errors import ConflictError, NotFoundError, TooManyRequestsError, UnauthorizedError
from idlegrid_model.identities import CheckTokens, DeriveToken, RemoveUser, TokensChanged
from idlegrid_model.requests import AddToken, ListTokens, RevokeToken
from idlegrid_model.tokens import ADMIN_USER, Caller, Credential, Denial, Role, TokenInfo, TokenKind

# Any user may derive tokens, so these bound what one can put in the registry and the audit log.
MOST_DERIVED = 100
DERIVED_AT_ONCE = 50
DERIVED_EVERY = timedelta(minutes=1)


class Tokens:
    def __init__(self, desk: Desk, policies: Policies) -> None:
        self._desk = desk
        self._policies = policies
        self._tokens = desk.stored("token", TokenInfo)
        self._vouchers = desk.stored("voucher", bytes)
        self._revision = desk.stored("token-revision", int).get("", 0)
        self._machines = Machines(desk, self._announce)
        self._memberships = self._current_memberships()
        self._rested_at: dict[str, datetime] = {}
        self.handlers: Handlers = {
            CheckTokens: lambda request: {digest: self._judge(digest) for digest in request.digests},
            AddToken: self._add_token,
            DeriveToken: self._derive_token,
            ListTokens: self._list_tokens,
            RevokeToken: self._revoke_token,
            RemoveUser: self._remove_user,
            **self._machines.handlers,
        }

    def on_tick(self) -> None:
        if spent := self._digests(lambda info: info.parent is not None and self._has_expired(info)):
            self._revoke(spent)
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
        if self._has_expired(info):
            remedy = "sign in again" if info.parent else "ask an administrator for another"
            return Denial(f"that token expired at {info.expires:%Y-%m-%d %H:%M} UTC; {remedy}")
        left = None if info.expires is None else (info.expires - self._desk.now).total_seconds()
        memberships = ((), ()) if info.role is Role.WORKER else self._memberships.get(info.user, ((), ()))
        return Credential(
            Caller(info.user, info.role, *memberships, has_only_ticket=info.kind is TokenKind.TICKET),
            info.id,
            left,
            group=info.group,
            replaces=info.replaces,
            voucher=self._vouchers.get(digest, b""),
            kind=info.kind,
            parent=info.parent,
            separate_tabs=info.separate_tabs,
        )

    def _has_expired(self, info: TokenInfo) -> bool:
        return info.expires is not None and info.expires <= self._desk.now

    def _add_token(self, request: AddToken) -> TokenInfo:
        if request.first and request.digest not in self._tokens and (user := self._namesake(request.info.user)):
            raise ConflictError(f"the user {user} exists; `idlegrid token create --user {user}` makes another token")
        return self._store(request.digest, request.info, request.voucher)

    def _derive_token(self, request: DeriveToken) -> TokenInfo:
        if request.digest in self._tokens:
            return self._tokens[request.digest]
        # The api may have believed a cached answer, and two replicas may be given the same ticket.
        if request.source is not None and isinstance(verdict := self._judge(request.source), Denial):
            raise UnauthorizedError(verdict.message)
        info = request.info
        if info.role is not Role.ADMIN:
            self._pace(info.user)
        if request.source is not None and self._tokens[request.source].kind is TokenKind.TICKET:
            self._revoke([request.source])
        siblings = self._digests(lambda other: (other.parent, other.kind) == (info.parent, info.kind))
        if len(siblings) >= MOST_DERIVED:
            self._revoke([min(siblings, key=lambda digest: self._tokens[digest].created)])
        ends = [each.expires for each in self._tokens.values() if each.id == info.parent]
        expires = min(filter(None, [info.expires, *ends]), default=None)
        return self._store(request.digest, replace(info, expires=expires), request.voucher)

    def _pace(self, user: str) -> None:
        now = self._desk.now
        rested_at = max(now, self._rested_at.get(user, now)) + DERIVED_EVERY
        if rested_at - now > DERIVED_AT_ONCE * DERIVED_EVERY:
            raise TooManyRequestsError(f"{user} has signed in too often; try again in two minutes")
        self._rested_at[user] = rested_at

    def _store(self, digest: str, info: TokenInfo, voucher: bytes) -> TokenInfo:
        self._tokens[digest] = info
        self._vouchers[digest] = voucher
        self._desk.store("token", digest, info)
        self._desk.store("voucher", digest, voucher)
        return info

    def _namesake(self, name: str) -> str | None:
        users = (ADMIN_USER, *(info.user for info in self._tokens.values() if info.role is not Role.WORKER))
        return next((user for user in users if user.lower() == name.lower()), None)

    def _list_tokens(self, request: ListTokens) -> list[TokenInfo]:
        visible = [info for info in self._tokens.values() if _may_manage(request.caller, info)]
        return sorted(visible, key=lambda info: info.created)

    def _revoke_token(self, request: RevokeToken) -> TokenInfo:
        id = self._tokens[request.id].id if request.id in self._tokens else request.id
        if digests := self._digests(lambda info: info.id == id and _may_manage(request.caller, info)):
            return self._revoke(digests + self._digests(lambda info: info.parent == id))[0]
        raise NotFoundError(f"there is no token with the id {request.id!r}")

    def _remove_user(self, request: RemoveUser) -> list[TokenInfo]:
        if request.name == ADMIN_USER:
            raise ConflictError(f"{ADMIN_USER} cannot be removed, since the bootstrap token stands for that user")
        digests = self._digests(lambda info: info.user == request.name)
        return self._revoke(digests) if digests else []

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
