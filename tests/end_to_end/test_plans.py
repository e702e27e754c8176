"""Plans on a real grid, with workers that claim different speeds."""

import pytest

from idlegrid import ConflictError, Grid
from tests.support.grid import new_name
from tests.support.waiting import wait_until


def test_a_workflow_follows_its_plan_and_is_planned_again_when_an_assumption_fails(make_grid):
    grid = make_grid(workers=0)
    team = new_name("team")
    on_team = {"requirements": f'Team =?= "{team}"'}
    steps = {
        "first": {"shell": "echo '{\"score\": 1}' > result.json", "estimate": "1h", **on_team},
        "maybe": {"run": ["true"], "needs": ["first"], "when": "first.score > 2", "estimate": "1h", **on_team},
        "last": {"run": ["sleep", "600"], "needs": ["first", "maybe"], "estimate": "1h", **on_team},
    }
    with Grid(grid.url, grid.token) as client:
        with pytest.raises(ConflictError, match="step 'first' has no worker to be planned on"):
            client.plan({"steps": steps})
        for name, mips in (("slow", 100), ("fast", 1_000_000)):
            grid.start_worker(
                f"{team}-{name}", "--containers", "none", "--attr", f"Mips={mips}", "--attr", f'Team="{team}"'
            )
        wait_until(lambda: sum(each["name"].startswith(team) for each in grid.json("workers")) == 2, 60)
        assert client.plan({"steps": steps}).critical_path == ["first", "maybe", "last"]

        before = grid.metric("coordinator", "idlegrid_plans_total")
        application = client.submit_workflow({"steps": steps})
        try:
            wait_until(lambda: "'maybe' was skipped" in "".join(each.message or "" for each in application.events()))
            assert list(application.plan().schedule) == ["last"]
        finally:
            application.cancel()
        application.wait(60)
        assert next(application.jobs()).attempts[0].worker == f"{team}-fast"
    events = grid.json("events", application.id)
    assert (events[0]["event"], events[1]["event"], events[-1]["event"]) == ("submitted", "planned", "cancelled")
    assert "step 'maybe' was skipped, and was assumed to run" in grid.cli("events", application.id).stdout
    assert grid.metric("coordinator", "idlegrid_plans_total") > before
