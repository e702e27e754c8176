import pytest
from msgspec.structs import replace

from idlegrid_api.caches.recent import Recent
from idlegrid_api.endpoints.applications import WaitQuery
from idlegrid_model.messages import ApplicationsChanged
from idlegrid_model.states import ApplicationState
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import USER, Sim


@pytest.fixture
def status():
    sim = Sim()
    return sim.status(sim.submit(main={}))


def test_only_the_newest_status_is_recalled_briefly_and_by_its_owner(status):
    recent, id = Recent(), int(status.id)
    recent.note(status, None, now=0)
    recent.note(replace(status, revision=status.revision - 1), None, now=0)
    assert recent.recall(id, USER, now=1).status == status
    assert recent.recall(id, Caller("other", Role.USER), now=1) is None
    assert recent.recall(id, USER, now=31) is None


@pytest.mark.parametrize(
    ("changes", "query", "trusted"),
    [
        ({"state": ApplicationState.SUCCEEDED}, WaitQuery(), True),
        ({}, WaitQuery(wait=5), True),
        ({}, WaitQuery(), False),
        ({"state": ApplicationState.FAILED}, WaitQuery(wait=5), False),
        ({"stalled": True}, WaitQuery(wait=5, stalled=True), False),
    ],
)
def test_a_recalled_status_is_never_the_answer_unless_nothing_can_change_it(status, changes, query, trusted):
    assert query.can_begin_from(replace(status, **changes)) is trusted


@pytest.mark.parametrize(
    ("steps", "outcomes", "carried"),
    [
        ({"main": {}}, ["succeeded"], True),
        ({"main": {}}, ["failed"], False),
        ({"main": {"shell": "#" * 10_000}}, ["succeeded"], False),
        ({"main": {"retries": 1}}, ["failed", "succeeded"], False),
        ({"main": {"array": "1-2"}}, ["succeeded", "succeeded"], False),
    ],
)
def test_an_event_carries_the_only_job_just_when_it_is_final_and_whole(steps, outcomes, carried):
    sim = Sim()
    app = sim.submit(**steps)
    for outcome in outcomes:
        sim.finish(outcome)
    assert sim.take(ApplicationsChanged)[-1].only_jobs == ({str(app): sim.jobs(app)[0]} if carried else {})
