"""Each limit is refused by its name."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

from idlegrid import InvalidError, dry_run
from idlegrid_model import limits
from tests.support.rest import Rest


def aliases(first, times, levels):
    rows = [f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * times)}]" for level in range(levels)]
    return "\n".join([f"a0: &a0 {first}", *rows])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('{"steps": ' + "[" * 60 + "]" * 60 + "}", "nesting depth"),
        ("[" * 100_000, "nesting depth"),
        ("steps: " + "[" * 60 + "]" * 60, "nesting depth"),
        ("".join(" " * level + "a:\n" for level in range(1000)), "nesting depth"),
        (aliases("x", 1, 60), "nesting depth"),
        (aliases("x", 9, 20), "alias expansion"),
        (aliases("x" * 2000, 10, 5), "alias expansion"),
        ("steps: {a: {shell: x, array: 0-10000000}}", "jobs per application"),
        ("steps: {a: {shell: x, outputs: " + "d/" * limits.MAX_PATH_DEPTH + "f}}", "path depth"),
        ("steps: {a: {shell: x, outputs: " + "f" * 4001 + "}}", "path length"),
    ],
    ids=lambda text: text[:20],
)
def test_a_workflow_file(write, text, name):
    with pytest.raises(InvalidError, match=f"limit on {name}"):
        dry_run(write("w.yaml", text))


def test_many_steps_may_share_a_list(write):
    steps = "".join(f"  s{number}: *base\n" for number in range(10))
    text = f"steps:\n  base: &base\n    replicas: 2\n    run: [{', '.join(['word'] * 50)}]\n{steps}"
    assert dry_run(write("w.yaml", text))["steps"]["s9"]["replicas"] == 2


def test_too_many_steps(grid):
    steps = {f"s{number}": {"run": ["true"]} for number in range(limits.MAX_STEPS_PER_APPLICATION + 1)}
    response = Rest(grid.url, grid.token).request("POST", "/applications", json={"steps": steps})
    assert (response.status, "limit on steps per application" in response.json()["detail"]) == (413, True)


@pytest.mark.parametrize("body", [b"[" * 100_000, b'{"steps": {"a": {"inputs": [{"x": ' + b"[" * 100_000], ids=len)
def test_a_deep_request(grid, body):
    response = Rest(grid.url, grid.token).request("POST", "/applications", body=body)
    assert (response.status, "limit on nesting depth" in response.json()["detail"]) == (413, True)


def test_a_large_request_is_refused_before_its_body_is_sent(grid):
    connection = http.client.HTTPConnection(urlsplit(grid.url).netloc, timeout=30)
    headers = {"Authorization": f"Bearer {grid.token}", "Content-Length": limits.MAX_REQUEST_BYTES + 1}
    connection.request("POST", "/api/v1/applications", headers=headers)
    response = connection.getresponse()
    detail = json.load(response)["detail"]
    connection.close()
    assert (response.status, "limit on request size is 128 MiB" in detail) == (413, True)


def test_more_replicas_than_warehouses(grid):
    assert grid.json("submit", "--dry-run", "--replicas", "3", "--", "true")["steps"]["main"]["replicas"] == 3
    refused = grid.cli("submit", "--replicas", "3", "--", "true", check=False)
    assert (refused.returncode, "3 copies" in refused.stderr) == (2, True)
