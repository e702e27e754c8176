"""What a partition tells the scheduler, and how it keeps to the scheduler's proposals."""

import pytest

from idlegrid_coordinator.core.views import job_reasons
from idlegrid_model.affinity import Lot, large_files
from idlegrid_model.files import File
from idlegrid_model.ids import parse_target
from idlegrid_model.messages import Demand, Proposal, Proposals, Tick
from idlegrid_model.shapes import Shape, shape_of
from idlegrid_model.spec import Step
from idlegrid_model.timing import USAGE_HALF_LIFE
from tests.support.sim import PLATFORM, USER, A, file

SHARED, FIRST, SECOND = (File(name, file(name).sha256, 1 << 30) for name in ("shared", "first", "second"))


def test_only_what_has_changed_is_told_until_a_tick(sim):
    sim.submit(a={"cpus": 2}, b={"cpus": 3})
    sim.take(Demand)
    sim.submit(c={"cpus": 4})
    sim.send(Tick())
    told = [(each.whole, {backlog.shape.cpus for backlog in each.backlogs}) for each in sim.take(Demand)]
    assert told == [(False, {4}), (True, {2, 3, 4})]


def test_a_proposal_for_a_shape_that_is_gone_is_answered_with_that_news(sim):
    sim.send(Proposals([Proposal("late", Shape(USER.user), A, PLATFORM, 1, 0.0, 1)]))
    assert [(each.shape, each.count) for each in sim.take(Demand)[-1].backlogs] == [(Shape(USER.user), 0)]


def test_a_users_limit_counts_every_job_on_a_worker_also_after_a_restart(sim):
    sim.submit(a={"array": "1-9"})
    (first,) = sim.assign(slots=2, limit=3)
    sim.restart()
    assert [len(each.tasks) for each in sim.assign(slots=5, limit=3)] == [1]
    assert sim.assign(limit=3) == []
    sim.end(first)
    assert [len(each.tasks) for each in sim.assign(slots=5, limit=3)] == [2]


def test_usage_is_kept_and_fades(sim):
    sim.submit(a={"array": "1-2", "cpus": 4})
    sim.finish(seconds=USAGE_HALF_LIFE)
    assert sim.users[USER.user].usage == pytest.approx(2)
    sim.wait(USAGE_HALF_LIFE)
    sim.restart()
    assert sim.users[USER.user].usage == pytest.approx(1)


def test_jobs_are_told_and_taken_by_their_large_files(sim):
    choices = {"first": [FIRST], "second": [SECOND], "small": [file("small")]}
    param = {"n": ["1", "2"], "name": list(choices)}
    sim.submit(a={"inputs": [SHARED], "param": param, "job_inputs": {"{name}": choices}})
    sim.submit(b={"inputs": [SHARED, SECOND]})
    first, second, shared = large_files([SHARED, FIRST]), large_files([SHARED, SECOND]), large_files([SHARED])
    assert sim.demand.backlogs[0].lots == [Lot(first, 2), Lot(second, 3), Lot(shared, 2)]
    taken = sim.assign(slots=5, lots=[second])
    assert [[task.job for task in each.tasks] for each in taken] == [[1, 4], [0], [0, 2]]


@pytest.mark.parametrize(
    ("requirements", "on_windows", "on_arm"),
    [
        (None, False, False),
        ("Memory > 1", False, False),
        ('TARGET.Arch != "x"', False, True),
        ("OpSysMajorVer > 9", True, True),
    ],
)
def test_jobs_keep_to_the_submitters_platform_unless_they_choose(requirements, on_windows, on_arm):
    platforms = shape_of("user", Step(requirements=requirements), PLATFORM, None).platforms
    assert [platforms is None or each in platforms for each in ("windows-x86_64", "linux-aarch64")] == [
        on_windows,
        on_arm,
    ]


def test_a_job_that_is_not_queued_says_why_by_itself(sim):
    app = sim.submit(a={"array": "1-4"}, b={"needs": ["a"]})
    sim.finish()
    sim.run()
    sim.assign()

    def why(target):
        explanation, shape = job_reasons.explain(sim.partition.applications[app], parse_target(f"{app}{target}"))
        return shape or explanation.reason, explanation.subject.removeprefix(str(app)), explanation.message

    assert [why(f"_{job}")[0] for job in range(3)] == ["ended", "running", "starting"]
    assert why("")[:2] == (Shape(USER.user), "_3")
    assert why(":b") == ("dependency", "_4", "it waits for step 'a' (2 queued, 1 running, 1 succeeded)")
    sim.act("hold", f"{app}_3")
    assert why("")[:2] == ("held", "_3")
