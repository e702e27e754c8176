import pytest

from idlegrid_coordinator.core.grid.hosted import claims_of_hosted
from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_model.blueprints import Blueprint, Form
from idlegrid_model.errors import TooLargeError
from idlegrid_model.hosted import NewHosted
from idlegrid_model.ids import build_holder
from idlegrid_model.limits import MAX_HOSTED_BYTES, MAX_HOSTED_BYTES_PER_USER
from idlegrid_model.modules import Build, Module, NewBuild
from idlegrid_model.parameters import Parameter, ParameterType
from idlegrid_model.requests import AddBuild, AddHosted, GetHosted, RemoveHosted
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.storage import FindReleased
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import START, USER, file

ADMIN = Caller("admin", Role.ADMIN)
TOOL = Module("tool", "1", "maker", START, {"linux-x86_64": Build(file("tool", "tool"))})


def adding(script, caller=USER, name="screen", module=TOOL):
    workflow = Workflow(steps={"a": Step(shell=script, module="tool", inputs=[file("own", "own")])})
    form = Form(parameters={"p": Parameter(type=ParameterType.FILE, default=[file("default", "default")])})
    return AddHosted(caller, NewHosted(name=name, blueprint=Blueprint(workflow, form)), {"tool": module}, START)


def test_only_a_change_makes_a_new_version_and_a_newer_module_is_one():
    registry, newer = Registry(1, START, []), Module("tool", "2", "maker", START, TOOL.builds)
    requests = [adding("a"), adding("a"), adding("b"), adding("b", module=newer)]
    assert [registry.handle(each).version for each in requests] == list("1123")
    reloaded = Registry(1, START, registry.take_changes().records)
    assert reloaded.handle(GetHosted(USER, "screen@1")).blueprint == requests[0].new.blueprint
    assert reloaded.handle(GetHosted(ADMIN, f"{USER.user}/screen")).modules == {"tool": newer}


def test_an_administrator_can_remove_it_but_not_add_to_it():
    registry = Registry(1, START, [])
    registry.handle(adding("a"))
    assert registry.handle(adding("b", ADMIN)).full_reference == "admin/screen@1"
    assert len(registry.handle(RemoveHosted(ADMIN, f"{USER.user}/screen"))) == 1


def test_its_files_and_modules_are_held_for_as_long_as_it_is_there():
    registry, request = Registry(1, START, []), adding("a")
    claims = list(claims_of_hosted(request))
    assert {each.path: each.keeping.owner for each in claims} == {
        "own": USER.user,
        "default": USER.user,
        "tool": "maker",
    }
    [holder] = {each.keeping.holder for each in claims}
    question = FindReleased(
        dict.fromkeys([holder, build_holder(USER.user, file("tool", "tool").sha256)], START.timestamp())
    )
    assert registry.handle(question) == [], "a new database disowns nothing"
    registry.handle(request)
    registry.handle(
        AddBuild(USER, NewBuild(name="t", platform="linux-x86_64", build=TOOL.builds["linux-x86_64"]), START)
    )
    registry = Registry(1, START, registry.take_changes().records)
    assert registry.handle(question) == []
    registry.handle(RemoveHosted(USER, "screen"))
    assert registry.handle(question) == [holder]


def test_one_user_cannot_fill_the_coordinators_memory():
    registry, script = Registry(1, START, []), "x" * (MAX_HOSTED_BYTES - 2000)
    for number in range(MAX_HOSTED_BYTES_PER_USER // MAX_HOSTED_BYTES):
        registry.handle(adding(script, name=f"n{number}"))
    with pytest.raises(TooLargeError, match="remove versions"):
        registry.handle(adding(script))
    registry.handle(adding(script, ADMIN, "others"))
    registry.handle(RemoveHosted(USER, "n0"))
    registry.handle(adding(script))
