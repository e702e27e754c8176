"""The snapshot notices each kind of break, and takes no addition for one."""

from enum import StrEnum
from types import SimpleNamespace
from typing import Annotated

import click
import pytest
from msgspec import Meta, defstruct

from idlegrid_api.access import Access
from idlegrid_api.routing import Endpoint
from tests.compatibility import snapshots
from tests.compatibility.data_set import differences
from tests.compatibility.facts import broken
from tests.compatibility.surface import commands, python, rest, workflows
from tests.compatibility.surface.shapes import Records, records_in


def function(signature, name="wait"):
    names = {"__name__": __name__}
    exec(f"def {name}{signature}: ...", names)
    return python.facts(
        Records(set()), SimpleNamespace(__name__="pkg", __version__="1", __all__=[name], **{name: names[name]})
    )


def command(*parameters):
    return set(commands.command_facts("wait", click.Command("wait", params=list(parameters))))


def option(*names, **settings):
    return click.Option(names or ["--limit"], **settings)


def route(method="GET", path="/jobs", access=Access.PEOPLE, answer=(), options=None, internal=False, **parts):
    def list_jobs(): ...

    types = {part: defstruct(part.title(), fields) for part, fields in parts.items()}
    list_jobs.__annotations__ = types | {"return": defstruct("Answer", answer, **options or {})}
    records = Records(records_in(list(list_jobs.__annotations__.values())))
    facts = set(rest.facts(records, [Endpoint(method, path, access, list_jobs, internal=internal)]))
    return facts | records.given | records.taken | set(records.states())


def step(required=(), **keys):
    definition = {"type": "object", "properties": keys, "required": required, "anyOf": []}
    return workflows.facts({"$ref": "#/definitions/step", "definitions": {"step": definition}})


def states(names):
    return [("state", StrEnum("State", names))]


def up_to(most):
    return [("limit", Annotated[int, Meta(le=most)], 1)]


_WAIT = "(id, timeout=5, *, quiet=False) -> int"
_LIMIT = option(type=click.IntRange(1, 100), default=20)
_ID = [("id", str)]

# Each change is a break, and its reverse is none.
_NARROWINGS = {
    "an argument removed": (function(_WAIT), function("(id, timeout=5) -> int")),
    "an argument that loses its default": (function(_WAIT), function("(id, timeout=5, *, quiet) -> int")),
    "an argument made keyword-only": (function(_WAIT), function("(id, *, timeout=5, quiet=False) -> int")),
    "a result that may be None": (function(_WAIT), function(f"{_WAIT} | None")),
    "keywords no longer taken": (function("(**keys) -> int"), function("() -> int")),
    "an option removed": (command(_LIMIT), command()),
    "a short option removed": (command(option("-n", "--limit")), command(option())),
    "a range narrowed": (command(_LIMIT), command(option(type=click.IntRange(1, 99), default=20))),
    "a choice removed": (command(option(type=click.Choice("ab"))), command(option(type=click.Choice("a")))),
    "an option made required": (command(option()), command(option(required=True))),
    "one id for several": (
        command(click.Argument(["ids"], nargs=-1, required=True)),
        command(click.Argument(["ids"])),
    ),
    "a route made internal": (route(), route(internal=True)),
    "a field of an answer removed": (route(answer=_ID), route()),
    "a field that may be null": (route(answer=_ID), route(answer=[("id", str | None)])),
    "a field that may be left out": (
        route(answer=[("id", str, "")]),
        route(answer=[("id", str, "")], options={"omit_defaults": True}),
    ),
    "a state removed": (route(answer=states("idle busy")), route(answer=states("idle"))),
    "a query's parameter removed": (route(query=up_to(9)), route()),
    "a limit lowered": (route(body=up_to(9)), route(body=up_to(8))),
    "a body's field that takes less": (route(body=[("id", str | int)]), route(body=_ID)),
    "a step's key removed": (step(cpus={"type": "integer"}), step()),
    "a step's key that takes less": (step(cpus={"type": ["integer", "string"]}), step(cpus={"type": "integer"})),
    "a step's key made required": (step(cpus={}), step(["cpus"], cpus={})),
}
_CHANGES = {
    "a function renamed": (function(_WAIT), function(_WAIT, "await_end")),
    "a default changed": (function(_WAIT), function(_WAIT.replace("5", "6"))),
    "a new argument that is required": (function(_WAIT), function(_WAIT.replace("*,", "*, user,"))),
    "arguments swapped": (function("(a, b) -> int"), function("(b, a) -> int")),
    "a result of another type": (function(_WAIT), function(_WAIT.replace("int", "list[int]"))),
    "an option's default changed": (command(_LIMIT), command(option(type=click.IntRange(1, 100), default=21))),
    "a default where none was": (command(option()), command(option(default="all"))),
    "a flag that takes a value": (command(option(is_flag=True)), command(option())),
    "a new option that is required": (command(), command(option(required=True))),
    "a new word that is required": (command(), command(click.Argument(["id"]))),
    "a route moved": (route(), route(path="/tasks")),
    "another method": (route(), route("POST")),
    "a route closed to users": (route(), route(access=Access.ADMINS)),
    "a field of another type": (route(answer=_ID), route(answer=[("id", int)])),
    "a new field that is required": (route(body=_ID), route(body=[*_ID, ("name", str)])),
    "a new parameter that is required": (route(), route(query=_ID)),
    "a body where none was": (route(), route(body=_ID)),
    "a field's default changed": (route(body=[("n", int, 1)]), route(body=[("n", int, 2)])),
}


@pytest.mark.parametrize("change", [*_NARROWINGS, *_CHANGES])
def test_a_break_is_noticed(change):
    before, after = (_NARROWINGS | _CHANGES)[change]
    assert broken(before, after)


@pytest.mark.parametrize("change", _NARROWINGS)
def test_its_reverse_is_only_an_addition(change):
    after, before = _NARROWINGS[change]
    assert not broken(before, after)
    assert after - before


def test_recording_only_adds_and_leaves_a_release_as_it_is(tmp_path):
    first, more = {"commands": command(_LIMIT)}, {"commands": command(_LIMIT, option("--user"))}
    snapshots.write_release(first, "1.0", tmp_path)
    released = (tmp_path / "1.0/commands.txt").read_text()
    assert snapshots.unrecorded(more, tmp_path) == {"commands": {"wait --user takes text = null"}}
    assert not snapshots.breaks(more, tmp_path)
    snapshots.record_additions(more, tmp_path)
    assert not snapshots.unrecorded(more, tmp_path)
    for less in (first, {"commands": command(option("--user"))}, {}):
        with pytest.raises(snapshots.SnapshotError, match="now: gone"):
            snapshots.record_additions(less, tmp_path)
    assert (tmp_path / "1.0/commands.txt").read_text() == released


def test_a_release_keeps_the_promises_of_those_before_it(tmp_path):
    first, less = {"commands": command(_LIMIT)}, {"commands": command()}
    snapshots.write_release(first, "1.0", tmp_path)
    with pytest.raises(snapshots.SnapshotError, match="has its snapshot"):
        snapshots.write_release(less, "1.0", tmp_path)
    with pytest.raises(snapshots.SnapshotError, match=r"1.0/commands.txt: wait --limit"):
        snapshots.write_release(less, "1.1", tmp_path, replace=True)
    snapshots.record_additions(more := {"commands": command(_LIMIT, option("--user"))}, tmp_path)
    snapshots.write_release(more, "1.1", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.0", "1.1"]


def test_stored_data_may_only_gain_keys():
    then = {"jobs": [{"id": "1_0", "code": 0}]}
    assert not [*differences(then, {"jobs": [{"id": "1_0", "code": 0, "new": 1}], "total": 1})]
    for jobs in ([], [{"id": "1_0"}], [{"id": "1_0", "code": None}], then["jobs"] * 2, None):
        assert [*differences(then, {"jobs": jobs})]
