"""Every route in the served OpenAPI document, tried by everyone, against the rule that the document states for it."""

import re
from typing import NamedTuple
from urllib.parse import quote, urlencode

import pytest

from tests.idlegrid_api.access_cases import CASES
from tests.idlegrid_api.campus import WORKER, Thing, running_campus

WORKERS = ("joiner", "machine")
STRANGERS = ("other", "keeper", "neighbour")
PEOPLE = (*STRANGERS, "reader", "owner", "admin")

# For each rule: who is let in, and the statuses with which other people are turned away.
RULES = {
    "any-token": ((*WORKERS, *PEOPLE), ()),
    "people-and-tickets": (PEOPLE, ()),
    "people": (PEOPLE, ()),
    "readers": (("reader", "owner", "admin"), (404,)),
    "owner": (("owner", "admin"), (404,)),
    "group-administrators": (("keeper", "admin"), (403, 404)),
    "administrators": (("admin",), (403,)),
}


class Route(NamedTuple):
    name: str
    method: str
    path: str
    rule: str | None
    status: int


class Answer(NamedTuple):
    status: int
    text: str


@pytest.fixture(scope="module")
def campus(servers, tmp_path_factory):
    with running_campus(servers, tmp_path_factory.mktemp("grid")) as running:
        yield running


def routes_in(document):
    for path, operations in document["paths"].items():
        for method, each in operations.items():
            status = int(min(each["responses"]))
            yield Route(each["operationId"], method.upper(), path.removeprefix("/api/v1"), each.get("x-access"), status)


def send(person, route, case, *, absent=False):
    given = {key: each.absent if absent and isinstance(each, Thing) else each for key, each in case.parameters.items()}
    path = re.sub(r"\{(\w+)\}", lambda name: quote(given.pop(name[1]), safe=""), route.path)
    options = {"json": case.body, "redirect": False, "preload_content": False}
    response = person.request(route.method, f"{path}?{urlencode(given)}", **options)
    try:
        is_endless = response.headers.get("Content-Type") == "text/event-stream"
        return Answer(response.status, "" if is_endless else response.read().decode())
    finally:
        response.close()


def faults_of(campus, route):
    if route.rule not in RULES:
        yield "it states no rule"
    elif route.name not in CASES:
        yield "it has no line in access_cases.py"
    else:
        yield from refusals(campus, route)
        yield from admissions(campus, route)


def refusals(campus, route):
    admitted, statuses = RULES[route.rule]
    case = CASES[route.name](campus, campus.owner)
    things = [each for each in case.parameters.values() if isinstance(each, Thing)]
    if statuses == (404,) and not things:
        yield "its case names nothing of the owner's"
    expected = {"nobody": (401,)} | dict.fromkeys(WORKERS, (403,)) | dict.fromkeys(PEOPLE, statuses)
    if route.rule == "owner":
        # Whoever may read it knows that it exists.
        expected["reader"] = (403, 404)
    for who in (who for who in expected if who not in admitted):
        answer = send(getattr(campus, who), route, case)
        if answer.status not in expected[who]:
            yield f"{who} got {answer}"
        elif things and who in STRANGERS:
            nothing = send(getattr(campus, who), route, case, absent=True)
            if answer != (nothing.status, nothing.text.replace(things[0].absent_core, things[0].core)):
                yield f"{who} can tell that it exists: {answer}, and for what does not, {nothing}"


def admissions(campus, route):
    for who in RULES[route.rule][0]:
        person = getattr(campus, who)
        case = CASES[route.name](campus, person)
        answer = send(person, route, case)
        if answer.status != (case.status or route.status):
            yield f"{who} got {answer}"
        elif who in (*WORKERS, *STRANGERS) and campus.owner.name in answer.text:
            yield f"{who} was told of the owner: {answer}"


def test_every_route_keeps_the_rule_that_it_states(campus):
    routes = list(routes_in(campus.admin.json("GET", "/openapi.json")))
    faults = []
    for route in routes:
        faults += (f"{route.method} {route.path}: {fault}" for fault in faults_of(campus, route))
        if route.name == "drain_worker":
            campus.admin.client.admin.resume(WORKER)
    assert not faults, "\n".join(faults)
    assert sorted(route.name for route in routes) == sorted(CASES)
    refused = {entry.action for entry in campus.admin.client.admin.audit(outcome="refused", user=campus.other.name)}
    assert {route.name for route in routes if route.rule == "administrators"} <= refused


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"rule": None}, "it states no rule"),
        ({"name": "new"}, "it has no line in access_cases.py"),
        ({"rule": "owner"}, "reader got Answer(status=200"),
        ({"rule": "people"}, "other got Answer(status=404"),
    ],
)
def test_a_route_without_a_rule_or_a_case_or_that_breaks_its_rule_is_found(campus, change, fault):
    route = Route("get_application", "GET", "/applications/{id}", "readers", 200)
    assert next(faults_of(campus, route._replace(**change))).startswith(fault)
