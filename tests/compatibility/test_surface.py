"""The first promise: what a program could use in a release, it can use now."""

import re

import click
import pytest

from idlegrid_api.catalog import endpoints
from idlegrid_api.openapi import openapi_document
from tests.compatibility import snapshots
from tests.compatibility.surface import present_facts
from tests.compatibility.surface.commands import all_commands
from tests.compatibility.surface.printed import PRINTS
from tests.compatibility.surface.rest import record_types
from tests.compatibility.surface.settings import ROOT, formats, variables_in_the_manual, variables_in_the_source

_PRINT_NO_RESULT = {"completion", "down", "logout", "serve", "worker start"}
_PRINT_BYTES = {"logs"}
_INTERNAL_VARIABLES = {"CALLS", "HAS_OWNER", "PERCENT", "PYTHON", "SEATBELT", "WASM"}


@pytest.fixture(scope="module")
def present():
    return present_facts()


def test_no_promise_is_broken(present):
    if found := snapshots.breaks(present):
        pytest.fail("\n".join(["This would break users' programs; see docs/compatibility.md.", *found]), pytrace=False)


def test_all_that_is_public_is_recorded(present):
    if new := [f"{topic}: {line}" for topic, facts in snapshots.unrecorded(present).items() for line in sorted(facts)]:
        hint = "These are new. If they are to be kept for ever, run `python -m tests.compatibility record-additions`."
        pytest.fail("\n".join([hint, *new]), pytrace=False)


def test_every_command_with_a_result_has_json_of_a_known_shape():
    runs = [
        (name.removeprefix("idlegrid "), any("--json" in each.opts for each in command.params))
        for name, command in all_commands()
        if not isinstance(command, click.Group) or command.invoke_without_command
    ]
    assert {name for name, has_json in runs if not has_json} == _PRINT_NO_RESULT | _PRINT_BYTES
    assert {name for name, has_json in runs if has_json} <= PRINTS.keys()


def test_no_variable_is_public_by_accident():
    listed = {name.removesuffix("_FILE") for _, name, _ in variables_in_the_manual()}
    assert {name.removesuffix("_FILE") for name in variables_in_the_source()} - _INTERNAL_VARIABLES == listed


def test_the_manual_has_every_stored_format_with_its_version():
    rows = re.findall(r"^\| ([^|]+?) \| (\d+) \|", (ROOT / "docs/compatibility.md").read_text(), re.MULTILINE)
    latest = dict(re.findall(r"(.*) opens in format (\d+)", "\n".join(formats())))
    listed = {name.lower(): int(version) for name, version in rows}
    # Of a database, the facts know only the first version.
    assert not [name for name, version in latest.items() if listed.get(name, 0) < int(version)]


def test_the_manual_and_the_openapi_document_agree_on_the_internal_routes():
    part = (ROOT / "docs/rest.md").read_text().partition("### Internal routes")[2].partition("###")[0]
    paths = openapi_document(endpoints)["paths"]
    marked = {path for path, methods in paths.items() if any("x-internal" in each for each in methods.values())}
    assert marked == {f"/api/v1{path}" for path in re.findall(r" (/[^`]+)`", part)}


def test_no_two_records_of_the_api_have_one_name():
    """The OpenAPI document and the snapshot would both take them for one."""
    names = [each.__name__ for each in record_types()]
    assert {name for name in names if names.count(name) > 1} == set()
