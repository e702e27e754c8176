"""Workers that their owners withhold, and jobs that need a container, the network or CRIU."""

import msgspec
import pytest

from idlegrid_model.ads import WORKER_ATTRIBUTES
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import check_attributes
from idlegrid_model.messages import Backlog
from idlegrid_model.policies import GroupPolicy
from idlegrid_model.protocol import Withheld
from idlegrid_model.shapes import shape_of
from idlegrid_model.spec import Step
from idlegrid_model.states import WorkerState
from idlegrid_scheduler.views.totals import count_cpus, count_workers, list_users
from idlegrid_scheduler.views.workers import list_workers
from idlegrid_scheduler.why.job import explain_shapes
from idlegrid_scheduler.why.worker import explain_worker
from tests.support.market import jobs, load
from tests.support.sim import PLATFORM, USER

TYPING = Withheld(WorkerState.OWNER, "its owner is typing")
PAUSED = Withheld(WorkerState.PAUSED, "its owner has paused it")


def step(submitter=PLATFORM, **keys):
    return Backlog(shape_of(USER.user, msgspec.convert(keys, Step), submitter, None), 9, None, 1)


@pytest.mark.parametrize("withheld", [TYPING, PAUSED])
def test_a_withheld_worker_gets_nothing_says_why_and_is_not_never(market, withheld):
    market.offer("pc", withheld=withheld)
    market.demand(queued := jobs(1))
    assert market.round() == []
    (shown,) = list_workers(market.pool)
    assert (shown.state, shown.message) == (withheld.state, withheld.message)
    assert count_workers(market.pool)[withheld.state] == 1
    for why in (market.why(queued), explain_worker(market.pool, "pc", USER, 0)):
        assert (why.reason, why.never, withheld.message in why.message) == ("owner", False, True)
    market.offer("pc")
    assert market.round() == [("pc", 1)]


def test_a_paused_worker_is_hope_enough_beside_a_group_that_never_opens(market):
    market.rules(groups={"shut": GroupPolicy(hours="never")})
    market.offer("lab", group="shut")
    assert market.why(jobs(1)).never
    market.offer("pc", withheld=PAUSED)
    assert not market.why(jobs(1)).never


def test_a_worker_that_is_withheld_is_held_for_no_job(market):
    market.offer("pc", loads=[load()])
    market.demand(jobs(1, cpus=2))
    market.round()
    assert market.worker("pc").held_for is not None
    market.offer("pc", loads=[load()], withheld=TYPING)
    market.round()
    assert market.worker("pc").held_for is None


def test_suspended_jobs_count_neither_as_busy_cpus_nor_against_their_users_share(market):
    for suspended, busy in ((False, 1), (True, 0), (False, 1)):
        market.offer("pc", cpus=4, free=0, loads=[load()], withheld=TYPING, suspended=suspended)
        assert count_cpus(market.pool) == {"busy": busy, "free": 0, "withheld": 4 - busy}
        assert list_users(market.pool)[0].cpus == busy


@pytest.mark.parametrize(
    ("keys", "takers"),
    [
        ({"image": "debian:12"}, {"podman", "apptainer"}),
        ({"image": "debian:12", "shell": "true", "submitter": "macos-aarch64"}, {"podman", "apptainer"}),
        ({"image": "./tool.sif"}, {"apptainer"}),
        ({"image": "/opt/rootfs"}, {"apptainer"}),
        ({"image": "oras://example.org/tool:1"}, {"apptainer"}),
        ({"network": True}, {"bare"}),
    ],
)
def test_jobs_go_only_to_workers_that_have_what_they_need(market, keys, takers):
    market.offer("bare", attributes={"AllowsNetwork": True})
    market.offer("podman", has_bash=False, attributes={"HasContainer": True, "AllowsNetwork": False})
    market.offer("apptainer", attributes={"HasContainer": True, "HasApptainer": True})
    market.offer("windows", platform="windows-x86_64", attributes={"HasContainer": True})
    market.demand(step(**keys))
    assert {name for name, _ in market.round()} == takers


@pytest.mark.parametrize(
    ("keys", "reason", "words"),
    [
        ({"image": "debian:12"}, "container", "needs Apptainer, Podman or Docker"),
        ({"image": "x.sif"}, "container", "a SIF file or a folder, which needs Apptainer"),
        ({"network": True}, "network", "a worker's policy must allow"),
    ],
)
def test_what_no_worker_has_is_said_plainly(market, keys, reason, words):
    market.offer("bare")
    why = market.why(step(**keys))
    assert (why.reason, why.never, words in why.message) == (reason, True, True)


@pytest.mark.parametrize(("rank", "chosen"), [(None, {"small", "big"}), ("Cpus", {"big"}), ("-Cpus", {"small"})])
def test_auto_prefers_criu_and_then_the_jobs_own_rank(market, rank, chosen):
    market.offer("tiny", cpus=1)
    market.offer("huge", cpus=64, attributes={"HasCriu": False})
    market.offer("small", attributes={"HasCriu": True})
    market.offer("big", cpus=8, attributes={"HasCriu": True})
    market.demand(jobs(1, prefers_criu=True, rank=rank))
    ((name, _),) = market.round()
    assert name in chosen


def test_auto_runs_without_criu_and_is_warned_of(market):
    market.offer("pc")
    (why,) = explain_shapes(market.pool, [step(checkpoint="auto").shape], 0, brief=True)
    assert (why.never, "has CRIU" in why.doubts[0]) == (False, True)
    market.demand(step(checkpoint="auto"))
    assert market.round() == [("pc", 2)]


def test_a_job_with_an_image_waits_for_its_platform_and_is_first_there(market):
    market.offer("other", cpus=1, attributes={"CheckpointPlatform": "b"})
    market.demand(bound := jobs(1, application=2, checkpoint_platform="a"))
    why = market.why(bound)
    assert (market.round(), why.reason, why.never, "10 minutes" in why.message) == ([], "checkpoint", False, True)
    market.leave("other")
    market.demand(jobs(100), bound)
    market.offer("alike", cpus=1, attributes={"CheckpointPlatform": "a"})
    market.round()
    assert [each.shape for each in market.proposals] == [bound.shape]


@pytest.mark.parametrize(
    "name", ["HasContainer", "hasapptainer", "AllowsNetwork", "Sandbox", "HasCriu", "CheckpointPlatform"]
)
def test_a_worker_cannot_claim_these_with_attr(name):
    with pytest.raises(InvalidError, match="the grid sets the attribute"):
        check_attributes({name: "true"}, WORKER_ATTRIBUTES)
