"""Schemathesis makes requests from the served OpenAPI document, and none may get a server error."""

import hypothesis
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, strategies
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup

from tests.idlegrid_api.campus import GROUP, NOWHERE, new_build, new_hosted
from tests.support.grid import running_grid
from tests.support.rest import Rest

# It never ends, and takes nothing that could be varied.
ENDLESS = "stream_events"
# Each waits for a roll call, and takes nothing either. The test of access calls them.
WITHOUT_INPUT = ("list_migrations", "start_migrations", "check_health")
# It would dial whatever address is made up. It has tests of its own, which stay on this machine.
DIALS_OUT = "add_flock"
LEFT_OUT = {ENDLESS, DIALS_OUT, *WITHOUT_INPUT}


@pytest.fixture(scope="module")
def grid(servers, tmp_path_factory):
    """It has no worker, so that no command which is made up here is ever run."""
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0) as running:
        yield running


# By the start of a path and a parameter's name, so that requests get past the search for what they name.
REAL_VALUES = {
    ("applications", "id"): lambda rest: rest.submit(**NOWHERE, array="1-3"),
    ("jobs", "id"): lambda rest: f"{rest.submit(**NOWHERE, array='1-3')}_1",
    ("modules", "reference"): lambda rest: rest.json("POST", "/modules", new_build(rest))["name"],
    ("hosted", "reference"): lambda rest: rest.json("POST", "/hosted", new_hosted())["name"],
    ("groups", "name"): lambda rest: GROUP,
    ("queues", "name"): lambda rest: "parked",
}


def fuzz(grid, operation, examples, seed):
    rest, kind = Rest(grid.url, grid.token), operation.path.split("/")[3]
    real = {name: make(rest) for (start, name), make in REAL_VALUES.items() if start == kind}
    cases = strategies.one_of(*(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode))

    @hypothesis.seed(seed)
    @hypothesis.settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @hypothesis.given(cases, strategies.booleans())
    def attempt(case, names_something):
        for name in case.path_parameters if names_something else ():
            case.path_parameters[name] = real.get(name, case.path_parameters[name])
        if isinstance(case.query, dict) and "wait" in case.query:
            case.query["wait"] = "0.01"
        case.call_and_validate(headers=rest.headers, checks=[not_a_server_error], allow_redirects=False, timeout=60)

    try:
        attempt()
    finally:
        if kind in ("retention", "quota"):
            rest.json("PUT", "/retention", {"seconds": None})
            rest.json("PATCH", "/quota", {"max_queued": None, "max_stored": None})


@pytest.mark.parametrize("examples", [3, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])])
def test_no_request_gets_a_server_error(grid, examples):
    schema = schemathesis.openapi.from_dict(Rest(grid.url, grid.token).json("GET", "/openapi.json"))
    schema.config.update(base_url=grid.url)
    operations = {each.ok().definition.raw["operationId"]: each.ok() for each in schema.get_all_operations()}
    assert len(operations) > 60 and operations.keys() >= LEFT_OUT
    failures = []
    for name, operation in operations.items():
        try:
            if name not in LEFT_OUT:
                fuzz(grid, operation, examples, seed=examples)
        except FailureGroup as failure:
            failures.append(f"{operation.label}: {failure}")
    assert not failures, "\n".join(failures)
    assert Rest(grid.url, grid.token).json("GET", "/queues/parked/messages") == []
    assert [name for name in grid.pids() if "Traceback" in grid.log(name)] == []
