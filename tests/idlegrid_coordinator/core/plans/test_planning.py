"""What is planned, when it is planned again, and what the plans say; with a real scheduler."""

import itertools
import random
from collections import Counter

import msgspec
import pytest

from idlegrid_coordinator.core.plans import outlines, planning
from idlegrid_coordinator.core.state.job_table import UNFINISHED
from idlegrid_model.errors import ConflictError
from idlegrid_model.limits import MAX_MESSAGE_BYTES, MAX_PLANNED_PER_USER, MAX_PLANNING_EVENTS
from idlegrid_model.outlines import Outlined, OutlineWorkflow, Planned
from idlegrid_model.plans import Cause, CauseKind
from tests.idlegrid_coordinator.core.workflows.test_random_workflows import disturb, random_steps
from tests.support.sim import USER, Sim, file, workflow
from tests.support.workshop import Workshop, brief_searches, job  # noqa: F401


@pytest.fixture
def shop():
    shop = Workshop()
    shop.add("a")
    shop.add("b")
    return shop


def chain(length, step):
    return {f"s{at}": step() | {"needs": [f"s{at - 1}"] * bool(at)} for at in range(length)}


def outlined(shop):
    return [each for each in shop.to_scheduler if isinstance(each, Outlined) and each.outline.parts]


def plans(shop, application):
    return [event for event in shop.own_events(application) if event.plan]


def causes(shop, application):
    return [(cause.kind, cause.message) for event in plans(shop, application) for cause in event.causes]


def times(plan):
    return {each.name: (round(each.start, 3), round(each.end, 3)) for each in plan.schedule}


@pytest.mark.parametrize(
    "steps",
    [
        {"lone": job(100, 100)},
        {"flat": job(30, 30, array="1-20")},
        chain(30, lambda: job(0.6)),
        chain(30, lambda: job(0.6, 0.6)),
    ],
    ids=["lone job", "flat sweep", "short chain", "short chain with estimates"],
)
def test_what_has_nothing_to_gain_is_not_planned(shop, steps):
    shop.run_to_end(shop.submit(**steps))
    assert not outlined(shop)
    assert not any(backlog.steps for each in shop.to_scheduler for backlog in each.backlogs)


def test_what_was_never_timed_is_planned_once_a_job_proves_long(shop):
    application = shop.submit(**chain(3, lambda: job(60)))
    shop.run_for(5)
    assert not plans(shop, application)
    shop.run_for(6)
    assert plans(shop, application)[0].assumptions == [
        "jobs with no timings or estimate take 60 s: 's0', 's1' and 's2'"
    ]


def test_a_plan_says_where_it_goes_by_similar_commands(shop):
    shop.run_to_end(shop.submit(earlier=job(2, run=["nap", "0"], array="1-3")))
    plan = shop.plan(same=job(2, run=["nap", "0"]), other=job(2, run=["nap", "3"]))
    assert plan.assumptions == ["jobs that were never timed take as long as similar commands: 'other'"]


def test_good_predictions_need_one_plan_which_offers_its_end(shop):
    application = shop.submit(**chain(5, lambda: job(20, 17)))
    shop.run_for(1)
    assert shop.partition.applications[application].planned_end == pytest.approx(shop.began + 85, abs=0.2)
    shop.run_to_end(application)
    assert [event.event for event in shop.own_events(application)] == ["submitted", "planned", "succeeded"]


def test_an_estimate_keeps_its_meaning_though_only_the_fastest_worker_gets_jobs(shop):
    shop.add("fast", 4)
    application = shop.submit(**chain(3, lambda: job(40, 40)))
    shop.run_for(5)
    assert shop.plan_of(application).makespan == pytest.approx(25, abs=0.1)


def test_only_so_many_of_a_users_applications_are_planned_at_once(shop):
    applications = [shop.submit(**chain(2, lambda: job(3, 3))) for _ in range(MAX_PLANNED_PER_USER + 2)]
    shop.run_for(1)
    assert len(shop.pool.plans) == MAX_PLANNED_PER_USER
    shop.run_to_end(applications[-1])
    assert plans(shop, applications[-1])


def test_a_skipped_branch_is_a_cause(shop):
    shop.outcome_of = lambda run: {"result": {"score": 1}}
    maybe = job(50, 50, needs=["check"], when="check.score > 2")
    application = shop.submit(check=job(5, 5), maybe=maybe, last=job(5, 5, needs=["check", "maybe"]))
    shop.run_to_end(application)
    first, second = plans(shop, application)
    assert first.assumptions == ["every condition holds, so that no step is skipped: 'maybe'"]
    assert (second.event, second.message) == ("replanned", "step 'maybe' was skipped, and was assumed to run")
    assert (round(first.seconds_left), round(second.seconds_left), second.assumptions) == (60, 5, [])


@pytest.mark.parametrize(
    ("iterations", "expected"),
    [
        (3, []),
        (2, ["loop 'loop' ended after 2 iterations, and was assumed to have 3"]),
        (6, ["loop 'loop' has begun 4 iterations, and was assumed to have 3"]),
    ],
)
def test_a_loop_of_another_length_is_a_cause(shop, iterations, expected):
    shop.outcome_of = lambda run: {"result": {"done": run.step == f"loop.{iterations}"}}
    application = shop.submit(loop=job(5, 5, until="done"), last=job(5, 5, needs=["loop"]))
    shop.run_to_end(application)
    assert plans(shop, application)[0].assumptions == ["loop 'loop' ends after 3 iterations"]
    assert causes(shop, application) == [("assumption", message) for message in expected]


@pytest.mark.parametrize(
    ("until", "iterations", "is_assumed"),
    [
        ("iteration == 2", 2, False),
        ("{iteration} > 6", 7, False),
        ("iteration >= 70", 70, False),
        ("iteration % 4 == 0", 4, False),
        ("score < 1 || iteration == 2", 2, True),
        ("score < 1 || iteration == 50", 3, True),
        ("score < 1 && iteration > 1", 3, True),
        ("score =?= undefined", 3, True),
        ("iteration == 500", 3, True),
        ("iteration * 2 >= 90", 3, True),
    ],
)
def test_a_loop_that_counts_its_iterations_is_planned_for_so_many(shop, until, iterations, is_assumed):
    plan = shop.plan(loop=job(5, 5, until=until, max_iterations=100))
    assert plan.makespan == pytest.approx(5 * iterations)
    assert bool(plan.assumptions) == is_assumed


def test_a_fan_out_of_another_width_is_a_cause_and_the_next_is_taken_to_be_alike(shop):
    shop.outcome_of = lambda run: {"outputs": [file(f"part{at}") for at in range(3)] if "split" in run.step else []}
    inner = workflow(split=job(5, 5, outputs=["part*"]), work=job(5, 5, needs=["split"], each_file="part*"))
    application = shop.submit(loop={"workflow": inner, "until": "iteration == 3"})
    shop.run_to_end(application)
    first, second = plans(shop, application)
    assert "step 'loop.work' finds 8 files to sweep over" in first.assumptions
    assert second.message == "step 'loop.1.work' has 3 jobs, and was assumed to have 8"
    assert "step 'loop.work' finds 3 files to sweep over" in second.assumptions


def test_a_usable_worker_that_comes_or_goes_is_a_cause(shop):
    application = shop.submit(wide=job(50, 50, array="1-9"), last=job(5, 5, needs=["wide"]))
    shop.run_for(1)
    shop.add("useless", only_user="another")
    shop.run_for(1)
    shop.remove("useless")
    shop.run_for(1)
    assert not causes(shop, application)
    shop.add("c")
    shop.run_for(1)
    shop.remove("a")
    shop.run_for(1)
    assert causes(shop, application)[0] == ("workers", "worker c has come")
    assert {("workers", "worker a has gone"), ("setback", "an attempt of wide[1] on a ended as lost")} <= {
        (kind, message.replace("wide[2]", "wide[1]")) for kind, message in causes(shop, application)
    }


def test_an_application_with_no_worker_is_planned_when_one_comes():
    shop = Workshop()
    application = shop.submit(**chain(2, lambda: job(5, 5)))
    shop.run_for(1)
    shop.add("a")
    shop.run_for(1)
    assert [(event.event, event.message) for event in plans(shop, application)] == [("planned", "worker a has come")]


def test_a_job_that_ends_far_from_its_prediction_is_a_cause(shop):
    application = shop.submit(quick=job(2, 30), last=job(5, 5, needs=["quick"]))
    shop.run_to_end(application)
    assert causes(shop, application) == [("prediction", "quick took 2.0 s on a, and was predicted to take 30.0 s")]


def test_a_job_that_overruns_is_a_cause_while_it_runs_each_time_that_its_age_doubles(shop):
    application = shop.submit(late=job(1000, 4), last=job(5, 5, needs=["late"]))
    shop.run_for(100)
    message = "late has run for {:.1f} s on a, and was predicted to take 4.0 s"
    assert causes(shop, application) == [("prediction", message.format(age)) for age in (10, 30, 70)]


def test_falling_behind_is_a_cause_and_a_contested_plan_offers_no_end(shop):
    application = shop.submit(wide=job(5, 5, array="1-20"), last=job(5, 5, needs=["wide"]))
    shop.run_for(1)
    shop.submit(urgent=job(5, array="1-100", priority=1))
    shop.run_for(31)
    assert causes(shop, application) == [("prediction", "it is 15 s behind its plan")]
    assert plans(shop, application)[1].assumptions == ["no other application's queued jobs go first"]
    assert shop.partition.applications[application].planned_end is None


def test_actions_are_causes_and_events(shop):
    application = shop.submit(**chain(2, lambda: job(50, 50)))
    for action in ("hold", "release", "cancel", "retry"):
        shop.run_for(5)
        shop.act(action, application)
    shop.run_to_end(application)
    events = [event for event in shop.own_events(application) if not event.plan]
    assert [event.event for event in events] == ["submitted", "held", "released", "cancelled", "retried", "succeeded"]
    assert ("action", "jobs were held by researcher") in causes(shop, application)
    assert plans(shop, application)[-1].time > events[-2].time


def test_what_is_done_to_a_lone_sweep_as_a_whole_is_among_its_events(shop):
    application = shop.submit(flat=job(1, array="1-3"))
    shop.act("hold", f"{application}_1")
    shop.act("cancel", application)
    events = shop.own_events(application)
    assert [(event.event, event.message) for event in events[1:]] == [("cancelled", None), ("cancelled", "3 cancelled")]


def test_a_new_scheduler_or_coordinator_plans_again_and_the_events_are_kept(shop):
    application = shop.submit(**chain(2, lambda: job(50, 50)))
    for restart in (shop.restart_scheduler, shop.restart):
        shop.run_for(11)
        restart()
    shop.run_for(11)
    assert [event.message for event in plans(shop, application)] == [
        None,
        "another scheduler has taken over",
        "another coordinator has taken over",
    ]


def test_a_lost_outline_comes_again_on_the_tick(shop):
    shop.loses = lambda message: isinstance(message, Outlined) and shop.elapsed < 1
    application = shop.submit(**chain(2, lambda: job(50, 50)))
    shop.run_for(11)
    assert len(plans(shop, application)) == 1


def test_a_lost_answer_comes_again_on_the_tick(shop):
    shop.loses = lambda message: isinstance(message, Planned) and shop.elapsed < 1
    application = shop.submit(**chain(2, lambda: job(50, 50)))
    shop.run_for(31)
    (event,) = plans(shop, application)
    assert event.seconds_left == pytest.approx(90, abs=0.2)
    assert shop.partition.applications[application].planned_end == pytest.approx(shop.began + 100, abs=0.2)


def test_held_applications_give_up_their_plans_until_they_are_released(shop):
    held = [shop.submit(**chain(2, lambda: job(50, 50))) for _ in range(MAX_PLANNED_PER_USER)]
    for application in held:
        shop.act("hold", application)
    shop.run_for(11)
    assert not shop.pool.plans
    latest = shop.submit(**chain(2, lambda: job(50, 50)))
    shop.act("release", held[0])
    shop.run_for(1)
    assert shop.pool.plans.keys() == {latest, held[0]}


def test_an_outline_is_bounded_where_many_steps_wait_for_many(shop):
    wide = workflow(**{f"s{at}": {} for at in range(1000)})
    request = OutlineWorkflow(USER, workflow(loop={"workflow": wide, "until": "done"}), {})
    outline = outlines.of_workflow(shop.partition, request)
    assert outline.is_cut
    assert len(msgspec.json.encode(outline)) < MAX_MESSAGE_BYTES


def test_a_worker_that_claims_endless_cpus_can_be_planned_on(shop):
    shop.add("boastful", 2, cpus=2**40)
    assert shop.plan(wide=job(5, 5, array="1-9")).makespan == pytest.approx(2.5)


def test_a_storm_of_causes_is_merged(shop):
    application = shop.submit(wide=job(500, 500, array="1-40"), last=job(5, 5, needs=["wide"]))
    for at in range(30):
        shop.run_for(0.3)
        shop.add(f"new{at}")
    shop.run_for(11)
    events = plans(shop, application)
    assert len(events) <= 5
    assert sum(cause.count for event in events for cause in event.causes) == 30
    assert events[-1].message.endswith("more)")


def test_the_first_and_the_latest_plans_are_stored(shop):
    application = shop.submit(**chain(2, lambda: job(1e6, 1)))
    for _ in range(MAX_PLANNING_EVENTS + 20):
        (watch,) = shop.partition.watches.values()
        watch.causes.add(Cause(CauseKind.ACTION, "again"))
        watch.paid_until = 0
        shop.wait(0)
        shop.run_for(0.2)
    before = plans(shop, application)
    shop.restart()
    assert plans(shop, application) == before
    assert [event.plan for event in before] == [1, *range(before[-1].plan - 98, before[-1].plan + 1)]
    assert before[-1].plan >= 120
    assert sum(key.startswith("planning/") for key in shop.records) == MAX_PLANNING_EVENTS


def test_a_long_workflow_is_planned_a_horizon_at_a_time(shop, monkeypatch):
    monkeypatch.setattr(outlines, "NEAR", 10)
    application = shop.submit(**chain(30, lambda: job(2, 2)))
    shop.run_for(1)
    assert shop.partition.applications[application].planned_end is None
    shop.run_to_end(application)
    assert plans(shop, application)[0].assumptions == ["only the next 10 steps are planned, and the time is theirs"]
    assert [kind for kind, _ in causes(shop, application)] == ["horizon"] * 4


def test_an_outline_is_no_larger_for_more_jobs_or_steps(shop):
    def size(steps):
        shop.submit(**steps)
        shop._deliver()
        return len(msgspec.json.encode(outlined(shop)[-1]))

    wide = [size({"wide": job(5, 5, array=f"1-{jobs}"), "last": job(5, 5, needs=["wide"])}) for jobs in (10, 10**6)]
    long = [size(chain(steps, lambda: job(5, 5))) for steps in (260, 800)]
    assert wide[1] < wide[0] + 10
    assert long[1] < long[0] + 10


def test_a_plan_has_every_job_once_and_its_critical_path(shop):
    plan = shop.plan(
        split=job(1, 2), work=job(1, 10, needs=["split"], array="10-40:10"), merge=job(1, 3, needs=["work"])
    )
    assert plan.makespan == 25
    assert [each.name for each in plan.schedule] == ["split", "work[10]", "work[20]", "work[30]", "work[40]", "merge"]
    assert [name.partition("[")[0] for name in plan.critical_path] == ["split", "work", "work", "merge"]


def test_a_plan_of_a_running_application_starts_from_now(shop):
    application = shop.submit(wide=job(10, 10, array="1-5"), last=job(1, 1, needs=["wide"]))
    shop.run_for(14)
    expected = {"wide[3]": (-4, 6), "wide[4]": (-4, 6), "wide[5]": (6, 16), "last": (16, 17)}
    assert times(shop.plan_of(application)) == {name: pytest.approx(each, abs=0.1) for name, each in expected.items()}
    shop.run_to_end(application)
    assert shop.plan_of(application).schedule == []


def test_a_straggler_with_a_second_attempt_is_planned_once(shop):
    application = shop.submit(late=job(1000, 2, speculate=True), last=job(1, 1, needs=["late"]))
    shop.run_for(60)
    assert len(shop.runs_of("late")) == 2
    assert [each.name for each in shop.plan_of(application).schedule] == ["late", "last"]


def test_a_plan_counts_on_no_cpu_that_others_are_using(shop):
    shop.submit(other=job(100, timeout=100))
    shop.run_for(50)
    assert {each.worker for each in shop.plan(mine=job(1, 10, array="1-3")).schedule} == {"b"}


@pytest.mark.parametrize(
    ("steps", "makespan"),
    [
        ({"lone": job(1, 7)}, 7),
        ({"flat": job(1, 1, array="1-1000000")}, 125_000),
        ({"few": job(1, 1, array="1-12", max_running=3)}, 4),
        ({"wide": job(1, 1, array="1-4", cpus=3)}, 2),
        ({"hungry": job(1, 1, array="1-8", memory="4G")}, 2),
        ({"lead": job(1, 1, array="1-4", max_running=1), "follow": job(1, 2, each_job="lead", needs=["lead"])}, 6),
        ({"a": job(1, 1), "b": job(1, 5), "last": job(1, 1, always=True)}, 6),
        ({"loop": job(1, 2, until="done", max_iterations=2), "last": job(1, 1, needs=["loop"])}, 5),
        ({"a": job(1, 1), "inner": {"workflow": workflow(**chain(3, lambda: job(1, 2))), "needs": ["a"]}}, 7),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else None,
)
def test_finishing_times_on_eight_cpus(steps, makespan):
    shop = Workshop()
    shop.add("a", cpus=4)
    shop.add("b", cpus=4)
    plan = shop.plan(**steps)
    assert plan.makespan == pytest.approx(makespan, rel=0.001)
    assert len({each.name for each in plan.schedule}) == len(plan.schedule) <= 1024
    by_cpu = sorted(plan.schedule, key=lambda each: (each.worker, each.slot, each.start))
    assert all((a.worker, a.slot) != (b.worker, b.slot) or a.end <= b.start for a, b in itertools.pairwise(by_cpu))


def test_a_sample_of_a_large_grid_stands_for_all_of_it():
    shop = Workshop()
    for at in range(64):
        shop.add(f"w{at}", cpus=32)
    plan = shop.plan(flat=job(1, 10, array="1-20480"))
    assert (plan.makespan, sum(each.jobs for each in plan.schedule)) == (pytest.approx(100, rel=0.25), 20480)
    assert plan.assumptions == ["only one worker in 4 is used, and for a sweep it stands for them all"]


def test_a_plan_that_stops_short_of_the_end_says_so(shop, monkeypatch):
    monkeypatch.setattr(outlines, "FAR", 5)
    assert shop.plan(**chain(5, lambda: job(1, 1))).assumptions == []
    plan = shop.plan(**chain(9, lambda: job(1, 1)))
    assert (plan.makespan, plan.assumptions) == (5, ["only the next 5 steps are planned, and the time is theirs"])


def test_a_step_that_no_worker_can_take_is_named(shop):
    with pytest.raises(ConflictError, match=r"step 'large' has no worker to be planned on: it can never run.*CPU"):
        shop.plan(small=job(1), large=job(1, cpus=64))
    with pytest.raises(ConflictError, match="no worker is connected"):
        Workshop().plan(any=job(1))


@pytest.mark.parametrize("seed", range(12))
def test_a_disturbed_workflow_can_be_planned_at_any_moment(shop, seed, monkeypatch):
    monkeypatch.setattr(planning, "_is_worth_planning", lambda *_: True)
    monkeypatch.setattr("idlegrid_scheduler.plans.planner.EFFORT", 0)
    chance, sim = random.Random(seed), Sim()
    id = sim.submit(**random_steps(chance, cache=seed % 3 == 0))
    for _ in range(3):
        disturb(_Checking(sim, id, shop), id, chance, {})
        sim.wait(10)
        sim.act("retry", id)


class _Checking:
    """Plans before each job is run."""

    def __init__(self, sim, id, shop):
        self.sim, self.id, self.shop = sim, id, shop

    def __getattr__(self, name):
        return getattr(self.sim, name)

    def run(self):
        application = self.sim.partition.applications[self.id]
        plan = self.shop.ask(outlines.of_application(self.sim.partition, application, outlines.FAR)[0])
        jobs, starts, ends = Counter(), {}, {}
        for each in plan.schedule:
            jobs[each.step] += each.jobs
            starts.setdefault(each.step, each.start)
            ends[each.step] = max(each.end, ends.get(each.step, 0))
        for name, step in application.steps.items():
            if step.first_job is not None:
                assert jobs[name] == step.jobs.counts.among(UNFINISHED)
            for need in step.providers if name in starts and not step.is_open else ():
                assert all(ends.get(each.name, 0) <= starts[name] for each in application.within(need))
        return self.sim.run()
