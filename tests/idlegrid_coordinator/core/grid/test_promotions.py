import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_model.errors import ConflictError
from idlegrid_model.identities import Enrol, Machine, RevokeMachine
from idlegrid_model.requests import DemoteWorker, GetRules, PromoteWorker
from idlegrid_model.tokens import Caller, Credential, Role
from tests.support.sim import START

ADMIN = Caller("admin", Role.ADMIN)


@pytest.fixture
def registry():
    registry = Registry(1, START, [])
    for name, parent in (("hub", None), ("branch", "hub"), ("twig", "branch")):
        registry.handle(PromoteWorker(ADMIN, name, parent=parent))
    return registry


def parents(rules):
    return {name: promotion.parent for name, promotion in rules.promoted.items()}


def test_a_demoted_masters_children_go_to_its_parent_and_all_outlives_a_reload(registry):
    registry.handle(DemoteWorker("branch"))
    registry.handle(DemoteWorker("branch"))
    latest = {record.key: record for record in registry.take_changes().records}
    reloaded = Registry(2, START, [record for record in latest.values() if record.live])
    assert parents(reloaded.handle(GetRules())) == {"hub": None, "twig": "hub"}


def test_promoting_again_changes_the_recruits_and_makes_no_loop(registry):
    rules = registry.handle(PromoteWorker(ADMIN, "hub", "Cpus > 1", parent="twig"))
    assert (rules.promoted["hub"].recruit, rules.promoted["hub"].parent) == ("Cpus > 1", None)


def test_a_parent_that_is_no_longer_promoted_is_none(registry):
    assert parents(registry.handle(PromoteWorker(ADMIN, "pc", parent="pc")))["pc"] is None


def test_the_tree_has_a_greatest_depth(registry):
    with pytest.raises(ConflictError, match="more than 3 deep"):
        registry.handle(PromoteWorker(ADMIN, "leaf", parent="twig"))
    assert "leaf" not in registry.handle(GetRules()).promoted


def test_a_master_that_is_revoked_is_demoted_too(registry):
    machine = Machine(id="1", name="hub", group=None, join_token="join", enrolled=START, certificate="")
    registry.handle(Enrol(machine, bytes(32), "0" * 64, Credential(ADMIN, "join"), ""))
    assert registry.handle(RevokeMachine(caller=ADMIN, name="hub")).revoked
    assert parents(registry.handle(GetRules())) == {"branch": None, "twig": "branch"}
