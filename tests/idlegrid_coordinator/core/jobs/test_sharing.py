import pytest
from msgspec.structs import replace

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_model.blueprints import Blueprint, Form
from idlegrid_model.errors import ForbiddenError, InvalidError, NotFoundError
from idlegrid_model.hosted import NewHosted
from idlegrid_model.ids import Target
from idlegrid_model.messages import ModuleExtended
from idlegrid_model.modules import Build, Module, NewBuild
from idlegrid_model.requests import AddBuild, AddHosted, GetHosted, ListModules, RemoveModule, ResolveModules
from idlegrid_model.shares import Change, ShareApplication, ShareHosted, ShareModule, Verb
from idlegrid_model.sharing import Audience
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import PLATFORM, START, USER, Sim, file, workflow

ADA, BOB, ADMIN = Caller("ada", Role.USER), Caller("bob", Role.USER, ("lab",)), Caller("admin", Role.ADMIN)
EVERYONE, LAB = Change(Verb.SHARE, Audience(everyone=True)), Change(Verb.SHARE, Audience(groups=("lab",)))
NOBODY = Change(Verb.UNSHARE, Audience())


@pytest.fixture
def registry():
    return Registry(1, START, [])


def add(registry, caller, change=None):
    build = NewBuild(name="tool", platform=PLATFORM, build=Build(file("tool", caller.user)))
    module = registry.handle(AddBuild(caller, build, START))
    if change:
        registry.handle(ShareModule(caller, "tool", change))
    return module


def owner_of(registry, caller, reference):
    try:
        return registry.handle(ResolveModules(caller, [reference]))[reference].owner
    except InvalidError as error:
        return str(error)


def test_a_module_that_is_not_shared_changes_no_answer(registry):
    references = ["tool", "tol", "ada/tool", "ada/tool@1", "ada/tool@9", "ada/tol"]
    before = [owner_of(registry, BOB, each) for each in references]
    add(registry, ADA)
    assert [owner_of(registry, BOB, each) for each in references] == before
    assert registry.handle(ListModules(BOB)) == []


def test_a_bare_name_is_ones_own_or_an_administrators_and_never_another_users(registry):
    add(registry, ADA, EVERYONE)
    assert owner_of(registry, BOB, "tool") == "there is no module 'tool'; name it with its owner, as in ada/tool"
    add(registry, ADMIN, LAB)
    registry = Registry(2, START, registry.take_changes().records)
    assert (owner_of(registry, BOB, "tool"), owner_of(registry, BOB, "ada/tool")) == ("admin", "ada")
    with pytest.raises(ForbiddenError):
        registry.handle(RemoveModule(BOB, "tool"))
    add(registry, BOB)
    assert owner_of(registry, BOB, "tool") == "bob"


def test_a_name_that_is_removed_and_added_again_is_not_shared(registry):
    add(registry, ADA, EVERYONE)
    registry.handle(RemoveModule(ADA, "tool"))
    assert add(registry, ADA).shared_with is None


def test_hosting_does_not_pass_on_a_third_users_module(registry):
    tool = add(registry, ADA, LAB)
    new = NewHosted(name="screen", blueprint=Blueprint(workflow(a={"module": "ada/tool"}), Form()))
    registry.handle(AddHosted(BOB, new, {"ada/tool": tool}, START))
    registry.handle(ShareHosted(BOB, "screen", EVERYONE))
    assert registry.handle(GetHosted(BOB, "screen", to_run=True)).modules == {"ada/tool": tool}
    assert registry.handle(GetHosted(Caller("dan", Role.USER), "bob/screen")).modules == {}
    assert registry.handle(GetHosted(ADA, "bob/screen")).modules == {"ada/tool": tool}
    registry.handle(ShareModule(ADA, "tool", NOBODY))
    for caller in (BOB, USER):
        with pytest.raises(ForbiddenError, match="ada/tool, which is not shared with you"):
            registry.handle(GetHosted(caller, "bob/screen", to_run=True))
        assert registry.handle(GetHosted(caller, "bob/screen")).modules == {}


@pytest.mark.parametrize(
    ("changes", "builds"),
    [({}, 2), ({"shared_with": None}, 1), ({"owner": "bob"}, 1)],
    ids=["same", "unshared", "another's"],
)
def test_a_pinned_version_gets_a_new_platform_only_from_its_owner_and_while_it_is_shared(changes, builds):
    sim, pinned = Sim(), Module("tool", "1", "ada", START, {PLATFORM: Build(file("tool"))}, LAB.audience)
    app = sim.submit(modules={"ada/tool": pinned}, a={"module": "ada/tool"})
    sim.send(ModuleExtended(replace(pinned, builds={"windows-x86_64": Build(file("tool.exe"))}, **changes)))
    assert len(sim.partition.applications[app].submission.modules["ada/tool"].builds) == builds


def test_an_application_stays_shared_across_a_restart_and_only_to_be_read():
    sim = Sim()
    app = sim.submit(a={})
    sim.send(ShareApplication(USER, Target(app), LAB))
    sim.restart()
    assert sim.partition.readable(app, BOB).id == app
    with pytest.raises(ForbiddenError):
        sim.send(ShareApplication(BOB, Target(app), EVERYONE))
    sim.send(ShareApplication(USER, Target(app), Change(Verb.UNSHARE, LAB.audience)))
    with pytest.raises(NotFoundError):
        sim.partition.readable(app, BOB)
    assert not [key for key in sim.records if key.startswith("share/")]
