"""The summaries of a real grid, through the Python client."""

import asyncio
import os
import signal
from datetime import timedelta
from types import SimpleNamespace

import pytest

from idlegrid import Grid, InvalidError
from idlegrid_api.caches.shared_answers import SharedAnswers
from idlegrid_api.endpoints.figures import ActivityQuery, get_activity
from idlegrid_model import routes
from idlegrid_model.activity import PartitionActivity
from idlegrid_model.errors import UnavailableError
from idlegrid_model.ids import USER_PARTITIONS
from tests.support.grid import new_name
from tests.support.sim import USER
from tests.support.waiting import wait_until


@pytest.fixture
def admin(grid):
    with Grid(grid.url, grid.token) as client:
        yield client


def test_an_application_is_summed_up_and_shows_in_the_activity(admin):
    app = admin.submit(shell='echo "bad row {index}" >&2; exit $(({index} > 2))', array="1-5").wait(60)
    (cause,) = app.failures().causes
    assert (cause.count, cause.exit_code, cause.stderr, cause.examples[0]) == (3, 1, "bad row 3", f"{app.id}_2")
    assert sorted(each.outcome for each in app.timeline().attempts) == ["failed"] * 3 + ["succeeded"] * 2
    assert app.timeline(limit=4).truncated
    assert [job.index for job in app.jobs("failed", offset=1)] == [4, 5]
    app.delete()
    activity = admin.activity(timedelta(minutes=16))
    assert (activity.interval, len(activity.points), activity.silent_partitions) == (10, 97, 0)
    assert activity.failed >= 3 and admin.info().user in [user.name for user in activity.users]
    assert admin.fleet().online.cpus == sum(each.cpus for each in admin.workers(brief=True) if each.state != "offline")
    with pytest.raises(InvalidError, match="not a duration"):
        admin.activity("15")


def test_only_an_administrator_sees_other_users(grid, admin):
    admin.submit(["true"]).wait(60)
    with Grid(grid.url, admin.admin.add_user(new_name("ada")).token) as ada:
        own, other = (client.submit(["true"], cpus=4000) for client in (ada, admin))
        try:
            assert [each.id for each in ada.active_applications().applications] == [own.id]
            wait_until(
                lambda: [each.id for each in admin.active_applications(limit=2).applications] == [other.id, own.id]
            )
            activity = ada.activity("17m")
            assert ([user.name for user in activity.users], activity.queued >= 2) == ([None], True)
        finally:
            own.delete(), other.delete()


@pytest.mark.slow
def test_activity_shows_a_running_job_and_outlasts_its_coordinator(make_grid):
    grid = make_grid()
    with Grid(grid.url, grid.token) as client:
        client.submit(["true"], array="1-3").wait(60).delete()
        long = client.submit(["sleep", "600"], cpus=2)
        wait_until(lambda: client.activity().points[-2].cpus == 2, timeout=60)
        before = client.activity()
        assert (before.running, before.cpus, before.succeeded) == (1, 2, 3)
        os.kill(grid.pid("coordinator"), signal.SIGKILL)
        long.cancel()
        long.wait(60)
        wait_until(lambda: (now := client.activity()).running == now.silent_partitions == 0, timeout=60)
        (attempt,), after = next(long.jobs()).attempts, client.activity()
        assert (after.succeeded, after.total_cpu_seconds) == (3, pytest.approx(2 * attempt.seconds, abs=3))


async def test_callers_share_one_round_of_questions_and_hear_of_silent_partitions():
    asked, silent = [], {routes.partition(number) for number in range(USER_PARTITIONS)}

    async def ask(route, request, timeout):
        asked.append(route)
        await asyncio.sleep(0)
        if route in silent:
            raise UnavailableError("no answer")
        return PartitionActivity(work={}, waiting={}, users={}, total_cpu_seconds=1, queued=2, running=0, cpus=0)

    call = SimpleNamespace(
        caller=USER, grid=SimpleNamespace(bus=SimpleNamespace(ask=ask), shared_answers=SharedAnswers())
    )
    with pytest.raises(UnavailableError, match="coordinator is not answering"):
        await get_activity(call, ActivityQuery())
    asked, silent = [], {routes.partition(3)}
    impatient, *others = (asyncio.create_task(get_activity(call, ActivityQuery())) for _ in range(5))
    await asyncio.sleep(0)
    impatient.cancel()
    for activity in (*await asyncio.gather(*others), await get_activity(call, ActivityQuery("60m"))):
        assert (activity.silent_partitions, activity.queued) == (1, 30)
    assert len(asked) == USER_PARTITIONS
