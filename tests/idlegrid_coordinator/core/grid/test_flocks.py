import pytest
from msgspec.structs import replace

from idlegrid_coordinator.core.grid.flocks import WITHDRAWAL
from idlegrid_model.bridges import BridgeStatus
from idlegrid_model.errors import ConflictError, NotFoundError, TooLargeError
from idlegrid_model.flock_messages import AddFlock, KeptFlock, ListFlocks, RemoveFlock, TendFlocks
from idlegrid_model.flocks import MAX_FLOCKS, Flock
from idlegrid_model.identities import CheckTokens, Enrol, Machine, RevokeMachine
from idlegrid_model.messages import FlockRule
from idlegrid_model.requests import DrainWorker, GetRules
from idlegrid_model.timing import STALE_AFTER
from idlegrid_model.tokens import Caller, Credential, Role
from idlegrid_security.cipher import DecryptionError
from idlegrid_security.flock_keys import seal_token, unseal_token
from idlegrid_security.master_key import MasterKey
from tests.support.bookings import Office

ADMIN = Caller("admin", Role.ADMIN)


@pytest.fixture
def office():
    return Office()


def enrolment(office, name, id):
    machine = Machine(id=id, name=name, join_token="flock", enrolled=office.now, certificate="")
    return Enrol(machine, id.encode(), f"digest-{id}", Credential(Caller("admin", Role.WORKER), "flock"), "")


def add(office, name="away", id="m1", host="h", user="us", **more):
    flock = Flock(name=name, url="https://host", host=host, host_user=user, added=office.now, **more)
    kept = KeptFlock(flock=flock, sealed_token=id.encode(), nonce=id, machine=id)
    return office.handle(AddFlock(kept, enrolment(office, name, id)))


def is_let_in(office, id):
    return isinstance(office.handle(CheckTokens([f"digest-{id}"]))[f"digest-{id}"], Credential)


def standing(office):
    (flock,) = office.handle(ListFlocks())
    return flock.state, flock.message


def test_a_flock_is_stored_enrolled_and_told_to_the_scheduler(office):
    add(office, users=["ada"])
    assert office.rules.flocks == {"away": FlockRule("m1", "h", ["ada"])}
    office.reload()
    assert office.handle(GetRules()).flocks == office.rules.flocks
    assert is_let_in(office, "m1")


def test_adding_it_again_changes_the_token_and_keeps_the_bridge(office):
    add(office)
    add(office, id="m2", users=["ada"])
    (kept,) = office.handle(TendFlocks())
    assert (kept.machine, kept.sealed_token, kept.flock.users) == ("m1", b"m2", ["ada"])
    assert not is_let_in(office, "m2")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"host": "elsewhere"}, "for another grid"),
        ({"user": "them"}, "for another user"),
        ({"name": "twin"}, "leads to that grid already"),
        ({"name": "pc", "host": "elsewhere"}, "a machine has enrolled"),
    ],
)
def test_conflicts_change_nothing(office, other, cause):
    add(office)
    office.handle(enrolment(office, "pc", "pc"))
    before = dict(office.records)
    with pytest.raises(ConflictError, match=cause):
        add(office, id="m2", **other)
    assert office.records == before


def test_there_is_a_limit(office):
    for number in range(MAX_FLOCKS):
        add(office, f"f{number}", f"m{number}", host=str(number))
    with pytest.raises(TooLargeError):
        add(office, id="last")


@pytest.mark.parametrize("is_reported", [True, False])
def test_a_removed_flocks_bridge_is_let_in_until_it_has_withdrawn(office, is_reported):
    add(office)
    office.handle(RemoveFlock("away"))
    office.reload()
    office.wait(1, tick=True)
    assert (office.rules.flocks, office.handle(ListFlocks()), is_let_in(office, "m1")) == ({}, [], True)
    with pytest.raises(NotFoundError):
        office.handle(RemoveFlock("away"))
    if is_reported:
        office.handle(TendFlocks(withdrawn=["m1"]))
    else:
        office.wait(WITHDRAWAL.total_seconds(), tick=True)
    assert (office.handle(TendFlocks()), is_let_in(office, "m1")) == ([], False)


def test_a_name_can_be_used_again_at_once(office):
    add(office)
    office.handle(RemoveFlock("away"))
    add(office, id="m2", host="elsewhere")
    office.handle(TendFlocks(withdrawn=["m1", "m2"]))
    assert (is_let_in(office, "m1"), is_let_in(office, "m2")) == (False, True)


def test_the_list_says_why_it_takes_no_jobs(office):
    add(office)
    assert standing(office) == ("starting", None)
    office.handle(TendFlocks({"m1": BridgeStatus(state="working", running=2)}))
    assert standing(office) == ("busy", None)
    office.handle(DrainWorker(ADMIN, "away"))
    assert standing(office) == ("draining", "admin drained it")
    office.handle(TendFlocks({"m1": BridgeStatus(state="refused", message="the token has expired")}))
    assert standing(office) == ("broken", "the token has expired")
    office.wait(STALE_AFTER + 1)
    assert standing(office) == ("broken", "no worker gateway runs its bridge")
    office.handle(RevokeMachine(ADMIN, "away"))
    assert "revoked" in standing(office)[1]
    add(office, id="m2")
    assert is_let_in(office, "m2")


def test_a_sealed_token_opens_only_for_its_address_and_its_grid():
    key = MasterKey("one grid's secret")
    sealed = seal_token(key, "https://host", "idlegrid-secret")
    assert b"secret" not in sealed
    assert unseal_token(key, "https://host", sealed) == "idlegrid-secret"
    for other in ((key, "https://thief"), (MasterKey("another's"), "https://host")):
        with pytest.raises(DecryptionError):
            unseal_token(*other, sealed)


def test_only_a_flocks_own_machine_is_known_as_one_and_no_other_takes_its_name(office):
    add(office)
    joining = Credential(Caller("admin", Role.WORKER), "join", replaces=True)

    def join(name):
        request = enrolment(office, name, "pc")
        office.handle(replace(request, machine=replace(request.machine, join_token="join"), sponsor=joining))

    with pytest.raises(ConflictError, match="a flock's name"):
        join("away")
    join("pc")
    credentials = office.handle(CheckTokens(["digest-m1", "digest-pc"]))
    assert [each.machine.is_flock for each in credentials.values()] == [True, False]
