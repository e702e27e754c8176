import json

import pytest

from tests.support.rest import Rest

pytestmark = pytest.mark.slow


def test_the_rest_api(grid, read):
    page = read("docs/rest.md", grid.env)
    page.run_until("Idempotency-Key")
    page.stand_ins["17"] = json.loads(page.run("Idempotency-Key").stdout)["id"]
    assert json.loads(page.run("wait=30").stdout)["state"] == "succeeded"
    assert page.run("/logs").stdout == "hello\n"
    page.run_until("workflow.json")
    sweep = json.loads(page.run("workflow.json").stdout)["id"]
    assert Rest(grid.url, grid.token).wait(sweep)["counts"] == {"succeeded": 3}
