import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_model import routes
from idlegrid_model.errors import ForbiddenError, InvalidError, NotFoundError
from idlegrid_model.messages import Tick
from idlegrid_model.policies import GroupChange, GroupPolicy, UserChange, UserPolicy
from idlegrid_model.requests import DrainWorker, GetRules, RemoveGroup, SetGroup, SetUser
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import START

ADMIN, KEEPER = Caller("admin", Role.ADMIN), Caller("keeper", Role.USER)


@pytest.fixture
def registry():
    registry = Registry(1, START, [])
    registry.handle(SetGroup(ADMIN, "lab", GroupChange(administrators=["keeper"], disk="1G")))
    registry.handle(SetGroup(ADMIN, "office", GroupChange()))
    return registry


def test_a_change_keeps_what_it_leaves_out_and_all_outlives_a_reload(registry):
    registry.handle(SetUser("physics", UserChange(weight=2, max_running=5)))
    registry.handle(SetUser("physics", UserChange(max_running=None, groups=["staff", "staff"])))
    registry.handle(SetGroup(KEEPER, "lab", GroupChange(hours="weekends", time_zone="europe/berlin")))
    registry.handle(DrainWorker(ADMIN, "pc"))
    registry.handle(RemoveGroup("office"))
    latest = {record.key: record for record in registry.take_changes().records}
    rules = Registry(2, START, [record for record in latest.values() if record.live]).handle(GetRules())
    assert rules.users == {"physics": UserPolicy(weight=2, groups=["staff"])}
    lab = GroupPolicy(administrators=["keeper"], hours="weekends", time_zone="Europe/Berlin", disk=2**30)
    assert (rules.groups, list(rules.restricted)) == ({"lab": lab}, ["pc"])


def test_the_scheduler_hears_of_each_change_and_on_each_tick_but_not_of_a_question(registry):
    registry.take_changes()
    changed = registry.handle(SetUser("physics", UserChange(weight=2)))
    assert registry.handle(GetRules()) == changed
    sent = registry.take_changes().outgoing
    for message in (GetRules(), Tick()):
        registry.handle(message)
        sent += registry.take_changes().outgoing
    first, second = [each.message for each in sent if each.route == routes.SCHEDULER]
    assert first == changed
    assert second.version > first.version
    assert (second.users, second.groups) == (first.users, first.groups)


@pytest.mark.parametrize(
    ("asked", "error"),
    [
        (SetGroup(KEEPER, "office", GroupChange(hours="never")), ForbiddenError),
        (SetGroup(KEEPER, "new", GroupChange(administrators=["keeper"])), ForbiddenError),
        (SetGroup(KEEPER, "lab", GroupChange(administrators=["keeper", "friend"])), ForbiddenError),
        (SetGroup(KEEPER, "lab", GroupChange(hours="sometimes", disk="2G")), InvalidError),
        (SetGroup(KEEPER, "lab", GroupChange(hours="never", time_zone="Mars")), InvalidError),
        (SetGroup(ADMIN, "new", GroupChange(disk="0G")), InvalidError),
        (RemoveGroup("labs"), NotFoundError),
    ],
)
def test_a_refused_change_changes_nothing(registry, asked, error):
    before = registry.handle(GetRules())
    registry.take_changes()
    with pytest.raises(error):
        registry.handle(asked)
    assert registry.handle(GetRules()) == before
    assert not registry.take_changes().records
