import itertools
from datetime import timedelta

import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_coordinator.core.grid.tokens import DERIVED_AT_ONCE, DERIVED_EVERY, MOST_DERIVED
from idlegrid_model.errors import (
    ConflictError,
    ForbiddenError,
    NotFoundError,
    RevokedError,
    TooManyRequestsError,
    UnauthorizedError,
)
from idlegrid_model.identities import (
    CheckTokens,
    DeriveToken,
    Enrol,
    GetCertificates,
    ListMachines,
    Machine,
    RemoveUser,
    RevokeMachine,
    TokensChanged,
)
from idlegrid_model.messages import Tick
from idlegrid_model.policies import GroupChange, UserChange
from idlegrid_model.requests import AddToken, ListTokens, RemoveGroup, RevokeToken, SetGroup, SetUser
from idlegrid_model.tokens import Caller, Credential, Role, TokenInfo, TokenKind
from tests.support.sim import START, USER

ADMIN, OTHER = Caller("admin", Role.ADMIN), Caller("other", Role.USER)
MANAGER = Caller("manager", Role.USER, administers=("lab",))


class Grid:
    """A registry that is loaded again after every message."""

    def __init__(self):
        self.now, self.events, self._records = START, [], {}

    def __call__(self, message):
        registry = Registry(1, self.now, [each for each in self._records.values() if each.live])
        answer = registry.handle(message)
        changes = registry.take_changes()
        self._records |= {each.key: each for each in changes.records}
        self.events += [each.message for each in changes.outgoing if isinstance(each.message, TokensChanged)]
        return answer

    def check(self, digest):
        return self(CheckTokens([digest]))[digest]

    def add(self, digest, user=USER.user, role=Role.USER, first=False, **fields):
        self(AddToken(digest, TokenInfo(id=f"id-{digest}", user=user, role=role, created=START, **fields), b"", first))

    def enrol(self, key, name="pc", digest=None, **sponsor):
        sponsor = Credential(Caller("admin", Role.WORKER), "join", **sponsor)
        machine = Machine(id=key, name=name, group=sponsor.group, join_token="join", enrolled=START, certificate=key)
        self(Enrol(machine, key.encode(), digest or key, sponsor, "192.0.2.1"))


@pytest.fixture
def grid():
    return Grid()


def test_a_token_works_until_its_user_revokes_it(grid):
    grid.add("a")
    assert grid.check("a").caller == USER
    with pytest.raises(NotFoundError):
        grid(RevokeToken(OTHER, "id-a"))
    grid(RevokeToken(USER, "a"))
    grid(Tick())
    assert grid.events == [TokensChanged(1, ["a"]), TokensChanged(1)]
    assert "does not know" in grid.check("a").message


def test_a_token_expires(grid):
    grid.add("a", expires=START + timedelta(seconds=90))
    assert grid.check("a").seconds_left == 90
    grid.now += timedelta(seconds=90)
    assert "expired" in grid.check("a").message


def test_a_change_of_groups_is_announced_for_the_tokens_that_it_concerns(grid):
    grid.add("a")
    grid.add("join", role=Role.WORKER)
    grid.add("b", user="other")
    grid(SetUser(USER.user, UserChange(groups=["physics"])))
    grid(SetUser(USER.user, UserChange(weight=2)))
    grid(SetGroup(ADMIN, "lab", GroupChange(administrators=[USER.user])))
    assert grid.check("a").caller == Caller(USER.user, Role.USER, ("physics",), ("lab",))
    assert grid.check("join").caller == Caller(USER.user, Role.WORKER)
    grid(RemoveGroup("lab"))
    assert grid.check("a").caller.administers == ()
    assert grid.events == [TokensChanged(number, ["a", "join"]) for number in (1, 2, 3)]


def test_a_user_is_added_once_and_loses_every_token_when_removed(grid):
    grid.add("a", first=True)
    grid.add("a", first=True)
    for name in (USER.user, USER.user.upper(), "admin"):
        with pytest.raises(ConflictError, match="exists"):
            grid.add("b", user=name, first=True)
    grid.add("join", role=Role.WORKER)
    grid.add("c", user="other")
    assert len(grid(RemoveUser(USER.user))) == 2
    assert [each.id for each in grid(ListTokens(ADMIN))] == ["id-c"]


def test_a_name_is_one_machines_until_that_is_revoked(grid):
    grid.enrol("first")
    grid.enrol("first")
    with pytest.raises(ConflictError, match="another machine has enrolled as 'pc'"):
        grid.enrol("second")
    grid.enrol("third", name="other")
    grid(RevokeMachine(ADMIN, "pc"))
    with pytest.raises(RevokedError):
        grid.enrol("first", digest="fresh")
    grid.enrol("second")
    verdicts = grid(CheckTokens(["first", "second", "third"]))
    assert verdicts["first"].of_machine and [verdicts[each].machine.name for each in ("second", "third")] == [
        "pc",
        "other",
    ]
    assert grid(GetCertificates(["first", "nobody"])) == {"first": "first"}


def test_a_machine_cannot_take_anothers_token_or_a_second_name(grid):
    grid.enrol("first")
    for attempt in ({"key": "second", "name": "other", "digest": "first"}, {"key": "first", "name": "other"}):
        with pytest.raises(ConflictError):
            grid.enrol(**attempt)


def test_a_machine_that_proves_its_key_may_change_its_token(grid):
    grid.enrol("first")
    grid.enrol("first", digest="fresh")
    assert [isinstance(each, Credential) for each in grid(CheckTokens(["first", "fresh"])).values()] == [False, True]
    assert grid.events == [TokensChanged(1, ["first"])]


def test_a_join_token_that_replaces_does_so_only_within_its_group(grid):
    grid.enrol("first", group="office")
    with pytest.raises(ConflictError):
        grid.enrol("second", group="lab", replaces=True)
    grid.enrol("second", group="office", replaces=True)
    assert {each.id: bool(each.revoked) for each in grid(ListMachines(ADMIN))} == {"first": True, "second": False}


def test_a_groups_administrator_manages_only_its_machines_and_join_tokens(grid):
    grid.enrol("first", name="ours", group="lab")
    grid.enrol("second", name="theirs")
    grid.add("lab", user="admin", role=Role.WORKER, group="lab")
    grid.add("any", user="admin", role=Role.WORKER)
    assert [each.name for each in grid(ListMachines(MANAGER))] == ["ours"]
    assert [each.id for each in grid(ListTokens(MANAGER))] == ["id-lab"]
    assert grid(ListMachines(USER)) == []
    with pytest.raises(ForbiddenError):
        grid(RevokeMachine(MANAGER, "theirs"))
    assert grid(RevokeMachine(MANAGER, "ours")).revoked == START


def derive(grid, digest, kind, source, parent="id-a", life=timedelta(days=30)):
    fields = {"user": USER.user, "role": Role.USER, "created": grid.now, "expires": grid.now + life}
    return grid(DeriveToken(digest, TokenInfo(id=f"id-{digest}", kind=kind, parent=parent, **fields), b"", source))


def test_a_ticket_is_spent_by_its_first_use_but_not_by_a_repeated_message(grid):
    grid.add("a")
    derive(grid, "ticket", TokenKind.TICKET, "a")
    assert grid.check("ticket").caller.has_only_ticket
    assert derive(grid, "first", TokenKind.BROWSER, "ticket") == derive(grid, "first", TokenKind.BROWSER, "ticket")
    with pytest.raises(UnauthorizedError):
        derive(grid, "second", TokenKind.BROWSER, "ticket")
    assert grid.check("first").caller == USER
    assert [each.id for each in grid(ListTokens(USER))] == ["id-a", "id-first"]


@pytest.mark.parametrize("ending", [RevokeToken(USER, "id-a"), RevokeToken(ADMIN, "a"), RemoveUser(USER.user)])
def test_what_was_derived_from_a_token_ends_with_it(grid, ending):
    grid.add("a")
    derive(grid, "ticket", TokenKind.TICKET, "a")
    derive(grid, "browser", TokenKind.BROWSER, "a")
    grid(ending)
    assert grid.events == [TokensChanged(1, ["a", "ticket", "browser"])]
    assert grid(ListTokens(ADMIN)) == []
    with pytest.raises(UnauthorizedError):
        derive(grid, "late", TokenKind.BROWSER, "a")


def test_a_browsers_token_expires_with_its_parent_and_is_then_dropped(grid):
    grid.add("a", expires=START + timedelta(hours=1))
    derive(grid, "ticket", TokenKind.TICKET, "a", life=timedelta(minutes=2))
    assert derive(grid, "browser", TokenKind.BROWSER, "ticket").expires == START + timedelta(hours=1)
    derive(grid, "unused", TokenKind.TICKET, "a", life=timedelta(minutes=2))
    grid.now += timedelta(minutes=2)
    with pytest.raises(UnauthorizedError, match="expired"):
        derive(grid, "late", TokenKind.BROWSER, "unused")
    grid.now += timedelta(hours=1)
    assert "sign in again" in grid.check("browser").message
    grid(Tick())
    assert [each.id for each in grid(ListTokens(USER))] == ["id-a"]


def test_a_token_keeps_only_its_newest_browsers(grid):
    grid.add("a")
    for number in range(MOST_DERIVED + 1):
        grid.now += timedelta(seconds=1)
        derive(grid, str(number), TokenKind.BROWSER, "a")
    assert {each.id for each in grid(ListTokens(USER))} == {"id-a", *(f"id-{n + 1}" for n in range(MOST_DERIVED))}


def test_a_users_signing_in_is_paced():
    registry, numbers = Registry(1, START, []), map(str, itertools.count())

    def sign_in(user="ada", role=Role.USER):
        info = TokenInfo(id=next(numbers), user=user, role=role, created=START, parent=user)
        registry.handle(DeriveToken(info.id, info, b"", None))

    for allowed in (DERIVED_AT_ONCE, 1, 1):
        for _ in range(allowed):
            sign_in()
        with pytest.raises(TooManyRequestsError):
            sign_in()
        sign_in("grace")
        registry.desk.now += DERIVED_EVERY
    for _ in range(2 * DERIVED_AT_ONCE):
        sign_in("admin", Role.ADMIN)
