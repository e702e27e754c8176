import random
from contextlib import suppress

import pytest

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_coordinator.core.jobs import quotas
from idlegrid_coordinator.core.state.job_table import UNFINISHED
from idlegrid_model.errors import ForbiddenError
from idlegrid_model.ids import partition_of_user
from idlegrid_model.messages import Tick
from idlegrid_model.policies import UserChange
from idlegrid_model.quotas import GetQuota, QueueLimits, Quota, QuotaChange, SetDefaultQuota
from idlegrid_model.requests import SetUser
from idlegrid_model.routes import partition
from tests.support.dags import JOB, Dag
from tests.support.sim import START, USER, Sim, file, workflow


def limited(most):
    sim = Sim()
    sim.send(QueueLimits(most))
    return sim


def test_a_submit_is_refused_whole_and_the_limit_outlives_a_restart():
    sim = limited(5)
    sim.submit(a={"array": "1-4"})
    sim.restart()
    with pytest.raises(ForbiddenError, match=r"2 more jobs would pass the quota .* has 4 .* may have 5; wait"):
        sim.submit(a={"array": "1-2"})
    assert len(sim.partition.applications) == 1
    sim.finish()
    sim.submit(a={"array": "1-2"})


def test_a_repeated_submit_is_not_counted_again_and_a_users_own_limit_comes_first():
    sim = limited(1)
    assert sim.submit("key", a={}) == sim.submit("key", a={})
    sim.send(QueueLimits(1, {USER.user: None}))
    sim.submit(a={"array": "1-9"})


def test_a_retry_counts_what_it_brings_back():
    sim = limited(3)
    app = sim.submit(a={}, b={"needs": ["a"], "array": "1-2"})
    sim.finish("failed")
    other = sim.submit(a={})
    with pytest.raises(ForbiddenError, match="3 more jobs"):
        sim.act("retry", app)
    sim.act("cancel", other)
    assert sim.act("retry", app) == 3


def test_a_sweep_that_proves_too_large_fails_and_goes_on_from_there_with_more_room():
    sim = limited(3)
    app = sim.submit(split={"outputs": ["*"]}, each={"needs": ["split"], "each_file": "*"})
    sim.finish(outputs=[file(name) for name in "abcde"])
    sim.restart()
    split, each = sim.jobs(app)
    assert (split.state, each.reason, f"idlegrid retry {app}" in each.message) == ("succeeded", "over-quota", True)
    sim.send(QueueLimits(5))
    sim.act("retry", app)
    assert sim.states(app) == ["succeeded", *["queued"] * 5]


def test_a_lower_limit_spares_known_jobs_but_not_a_loops_next_iteration():
    sim = Sim()
    app = sim.submit(loop={"array": "1-3", "until": "false", "max_iterations": 2})
    sim.send(QueueLimits(2))
    for _ in range(3):
        sim.finish()
    assert sorted(job.reason or job.state for job in sim.jobs(app)) == ["over-quota", *["succeeded"] * 3]
    sim.send(QueueLimits(4))
    sim.act("retry", app)
    assert sim.states(app).count("queued") == 3


def test_a_sub_workflow_and_a_node_are_held_to_it_when_they_unfold():
    sim = limited(3)
    app = sim.submit(inner={"workflow": workflow(a={"array": "1-4"})})
    assert [job.reason for job in sim.jobs(app)] == ["over-quota"]
    dag = Dag(sim, "JOB A many.sub\n", {"many.sub": f"{JOB}queue 4\n"})
    assert [job.reason for job in dag.jobs().values()] == ["over-quota"]


@pytest.mark.parametrize("seed", range(10))
def test_the_count_is_always_that_of_the_jobs_and_within_the_limit(seed):
    sim, chance, apps = limited(12), random.Random(seed), []
    for _ in range(60):
        step = chance.choice(["submit", "submit", "finish", "finish", "cancel", "retry", "delete", "restart"])
        with suppress(ForbiddenError):
            if step == "submit":
                first = {"array": f"1-{chance.randint(1, 4)}"}
                apps.append(sim.submit(a=first, b={"needs": ["a"], "workflow": workflow(c=first)}))
            elif step == "finish" and sim.demand.backlogs:
                sim.finish(chance.choice(["succeeded", "succeeded", "failed"]))
            elif step == "restart":
                sim.restart()
            elif step == "delete" and apps:
                sim.delete(apps.pop(chance.randrange(len(apps))))
            elif step in ("cancel", "retry") and apps:
                sim.act(step, chance.choice(apps))
        counted = sum(each.counts.among(UNFINISHED) for each in sim.partition.applications.values())
        assert quotas.queued(sim.partition, USER.user) == counted <= 12


def test_users_follow_the_default_unless_they_have_their_own_and_partitions_hear_of_it():
    registry = Registry(1, START, [])

    def told():
        changes = registry.take_changes()
        own = partition(partition_of_user("ada"))
        return changes.records, [each.message for each in changes.outgoing if each.route == own]

    registry.handle(Tick())
    assert told()[1] == []
    registry.handle(SetDefaultQuota(QuotaChange(max_queued=10, max_stored="1K")))
    registry.handle(SetUser("ada", UserChange(max_queued=None)))
    records, messages = told()
    assert messages == [QueueLimits(10), QueueLimits(10, {"ada": None})]
    registry = Registry(2, START, records)
    assert registry.handle(GetQuota("ada")) == Quota(max_queued=None, max_stored=1024)
    registry.handle(SetUser("ada", UserChange(max_queued="default", max_stored="2K")))
    assert registry.handle(GetQuota("ada")) == Quota(max_queued=10, max_stored=2048)
    registry.handle(Tick())
    assert told()[1] == [QueueLimits(10)] * 2
