import itertools
from datetime import timedelta

import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError
from idlegrid_model.modules import Build, NewBuild
from idlegrid_model.requests import AddBuild, RemoveModule, ResolveModules
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import START, USER, file

OTHER = Caller("other", Role.USER)
seconds = itertools.count()


def add(registry, content, platform="linux-x86_64", version=None, caller=USER):
    new = NewBuild(name="tool", version=version, platform=platform, build=Build(file("tool", content)))
    return registry.handle(AddBuild(caller, new, START + timedelta(seconds=next(seconds)))).version


def test_without_a_version_a_build_joins_the_highest_or_starts_the_next():
    registry = Registry(1, START, [])
    assert [add(registry, "a"), add(registry, "a"), add(registry, "w", "windows-x86_64"), add(registry, "b")] == list(
        "1112"
    )
    reloaded = Registry(1, START, registry.take_changes().records)
    found = reloaded.handle(ResolveModules(USER, ["tool", "tool@1"]))
    assert (found["tool"].version, len(found["tool@1"].builds)) == ("2", 2)


def test_the_default_is_the_highest_version_not_the_last_added():
    registry = Registry(1, START, [])
    for version in ("2.9", "2.10", "2.10rc1", "1.9"):
        add(registry, version, version=version)
    assert registry.handle(ResolveModules(USER, ["tool"]))["tool"].version == "2.10"
    assert add(registry, "next") == "2.11"


def test_a_version_never_changes():
    registry = Registry(1, START, [])
    add(registry, "a", version="1.0")
    with pytest.raises(ConflictError, match="never changes"):
        add(registry, "b", version="1.0")


def test_a_module_belongs_to_whoever_made_it():
    registry = Registry(1, START, [])
    add(registry, "a")
    with pytest.raises(NotFoundError):
        registry.handle(RemoveModule(OTHER, f"{USER.user}/tool"))
    assert add(registry, "b", caller=OTHER) == "1"
    assert [each.owner for each in registry.handle(RemoveModule(OTHER, "tool"))] == [OTHER.user]
    assert len(registry.handle(RemoveModule(USER, "tool"))) == 1


@pytest.mark.parametrize(("reference", "hint"), [("tol", "did you mean 'tool'"), ("tool@9", "only 1")])
def test_an_unknown_module_is_refused_with_what_there_is(reference, hint):
    registry = Registry(1, START, [])
    add(registry, "a")
    with pytest.raises(InvalidError, match=hint):
        registry.handle(ResolveModules(USER, [reference]))
