"""The workers in sum, and a part of their list."""

import pytest

from idlegrid_model.figures import WorkerCount
from idlegrid_model.policies import GroupPolicy
from idlegrid_model.protocol import Withheld
from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkersQuery
from idlegrid_scheduler.views.totals import summarise
from idlegrid_scheduler.views.workers import list_workers
from tests.support.market import load
from tests.support.sim import PLATFORM


@pytest.fixture
def fleet(market):
    market.rules()
    market.offer("Lab-1", cpus=4, group="lab", loads=[load()])
    market.offer("lab-2", cpus=8, group="lab", loads=[load()] * 3)
    market.offer("idle")
    market.offer("desk", withheld=Withheld(WorkerState.OWNER, "its owner is typing"))
    market.offer("gone", loads=[load()], platform="windows-x86_64")
    market.leave("gone")
    return market.pool.fleet


def test_the_summary_counts_each_state(fleet):
    summary = summarise(fleet)
    assert summary.states == dict.fromkeys(WorkerState, WorkerCount()) | {
        "busy": WorkerCount(workers=2, cpus=12, busy_cpus=4, running=4),
        "idle": WorkerCount(workers=1, cpus=2),
        "owner": WorkerCount(workers=1, cpus=2),
        "offline": WorkerCount(workers=1, cpus=2),
    }
    assert (summary.online, summary.free_cpus) == (WorkerCount(workers=4, cpus=16, busy_cpus=4, running=4), 10)
    assert summary.platforms == {PLATFORM: 4, "windows-x86_64": 1}


def test_cpus_that_are_not_on_offer_are_not_therefore_busy(market):
    market.rules(groups={"shut": GroupPolicy(hours="never")})
    market.offer("pc", cpus=4, free=0, group="shut")
    assert summarise(market.pool.fleet).states["paused"] == WorkerCount(workers=1, cpus=4)


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({"state": WorkerState.OFFLINE}, ["gone"]),
        ({"group": "lab", "constraint": "Cpus > 4"}, ["lab-2"]),
        ({"search": "LAB"}, ["Lab-1", "lab-2"]),
        ({"name": "lab"}, []),
        ({"name": "desk"}, ["desk"]),
        ({"order": "busiest", "limit": 3}, ["lab-2", "Lab-1", "desk"]),
        ({"offset": 3, "limit": 1}, ["idle"]),
    ],
)
def test_a_list_is_filtered_and_cut(market, fleet, query, names):
    for brief in (False, True):
        listed = list_workers(market.pool, WorkersQuery(**query, brief=brief))
        assert [(each.name, not each.attributes) for each in listed] == [(name, brief) for name in names]
