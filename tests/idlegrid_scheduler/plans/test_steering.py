"""Plans guiding dispatch, with a real partition."""

import itertools
import random
import statistics

import pytest

from idlegrid_model.ids import partition_of_user
from idlegrid_model.messages import Demand, Rules
from idlegrid_model.outlines import Outlined, OutlineWanted, Planned
from idlegrid_model.policies import UserPolicy
from idlegrid_model.timing import LONGEST_WAIT
from idlegrid_model.tokens import Caller, Role
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.plans import steering
from tests.benchmarks.traces import Trace, evenly_spaced, first_come_random, lower_bound, planned
from tests.support.sim import USER
from tests.support.workshop import Workshop, brief_searches, job  # noqa: F401

_NAMES = (f"user{number}" for number in itertools.count())
OTHER = Caller(next(name for name in _NAMES if partition_of_user(name) == partition_of_user(USER.user)), Role.USER)


@pytest.fixture
def shop():
    """A typical worker has speed 2.5, so an estimate is a job's work over that."""
    shop = Workshop()
    shop.add("slow", 1)
    shop.add("fast", 4)
    return shop


def known(work, **keys):
    return job(work, work / 2.5, **keys)


def one_then_another(shop, first=40, **keys):
    """Both end soonest on the fast worker: after 10 s, and after 19 s."""
    return shop.submit(first=job(first, 16, **keys), second=known(36, **keys))


def places(shop):
    return {run.step: (run.worker, round(run.start)) for run in shop.runs}


def test_a_chain_keeps_to_the_fastest_worker(shop):
    steps = {f"s{at}": known(8, needs=[f"s{at - 1}"] * bool(at)) for at in range(5)}
    assert shop.run_to_end(shop.submit(**steps)) == pytest.approx(10, abs=0.1)


def test_a_standing_proposal_does_not_take_a_planned_job():
    shop = Workshop()
    shop.add("slow", 1)
    shop.run_to_end(shop.submit(lone=job(1)))
    assert shop.partition.standing_proposals
    shop.add("fast", 4)
    shop.run_to_end(shop.submit(head=known(8), tail=known(8, needs=["head"])))
    assert [run.worker for run in shop.runs] == ["slow", "fast", "fast"]


def test_the_job_with_most_after_it_goes_first_whatever_its_size():
    shop = Workshop()
    shop.add("a")
    shop.add("b")
    fillers = {f"filler{at}": job(10, 10) for at in range(4)}
    application = shop.submit(**fillers, head=job(10, 10, memory="1G"), tail=job(30, 30, needs=["head"]))
    assert shop.run_to_end(application) == pytest.approx(40, abs=0.1)


def test_a_job_waits_for_a_faster_worker_and_says_so(shop):
    application = one_then_another(shop)
    shop.run_for(2)
    why = shop.why(application, "second")
    assert why.reason == "plan"
    assert "waits for fast, where its turn should come in 8 s; it takes another in 34 s at most" in why.message
    shop.run_to_end(application)
    assert places(shop) == {"first": ("fast", 0), "second": ("fast", 10)}


def test_a_bad_guess_costs_no_more_than_the_job_was_thought_to_take(shop):
    one_then_another(shop, first=4000)
    shop.run_for(37)
    assert places(shop)["second"][0] == "slow"
    assert places(shop)["second"][1] >= 10


def test_no_wait_is_longer_than_the_longest(shop):
    shop.submit(first=job(1e6, 250 * 4 / 2.5), after=known(1e6, needs=["first"]), second=known(1e5))
    shop.run_for(LONGEST_WAIT + 1)
    assert "second" in places(shop)


def test_nothing_waits_on_the_word_of_a_mere_assumption(shop):
    shop.submit(first=job(400, 100), second=job(36))
    shop.run_for(1)
    assert len(places(shop)) == 2


@pytest.mark.parametrize("caller", [USER, OTHER])
@pytest.mark.parametrize("keys", [{}, {"memory": "1G"}, {"priority": -1}])
def test_no_cpu_is_left_idle_that_another_application_could_use(shop, caller, keys):
    one_then_another(shop)
    shop.run_for(2)
    assert not shop.machines["slow"].runs
    shop.submit_as(caller, rival=job(100, **keys))
    shop.run_for(0.1)
    assert shop.machines["slow"].runs


def test_a_lower_priority_does_not_overtake_a_job_that_would_wait(shop):
    shop.submit(first=job(40, 16), second=known(36), minor=known(1, priority=-1))
    shop.run_for(0.5)
    assert places(shop).keys() == {"first", "second"}


def test_a_higher_priority_goes_before_the_critical_path():
    shop = Workshop()
    shop.add("only")
    shop.run_to_end(shop.submit(head=job(9, 9), tail=job(50, 50, needs=["head"]), urgent=job(1, 1, priority=1)))
    assert [run.step for run in shop.runs] == ["urgent", "head", "tail"]


def test_an_older_application_keeps_its_place():
    shop = Workshop()
    shop.submit(old=job(5, array="1-3"))
    newer = shop.submit(head=job(9, 9), tail=job(9, 9, needs=["head"]))
    shop.add("only")
    shop.run_to_end(newer)
    assert [run.step for run in shop.runs] == ["old", "old", "old", "head", "tail"]


def test_shares_are_the_same_with_a_plan_as_without():
    def jobs_of_each(is_planned):
        shop = Workshop()
        shop.loses = lambda message: isinstance(message, Outlined) and not is_planned
        shop.submit(wide=job(10, 10, array="1-200"), last=job(10, 10, needs=["wide"]))
        shop.submit_as(OTHER, rival=job(10, array="1-200"))
        for at in range(6):
            shop.add(f"w{at}")
        shop.run_for(95)
        assert bool(shop.pool.plans) == is_planned
        return len(shop.runs_of("wide")), len(shop.runs_of("rival"))

    assert jobs_of_each(True) == jobs_of_each(False) == (30, 30)


def test_a_rank_decides_the_worker_and_never_waits(shop):
    application = shop.submit(head=known(8, rank="-Mips"), tail=known(8, rank="-Mips", needs=["head"]))
    shop.run_to_end(application)
    assert {run.worker for run in shop.runs} == {"slow"}
    began = shop.elapsed
    one_then_another(shop, rank="Mips")
    shop.run_for(0.1)
    assert [run.start for run in shop.runs[2:]] == [began, began]


def test_a_worker_gets_the_jobs_that_it_prefers():
    shop = Workshop()
    shop.add("choosy", attr={"Rank": "TARGET.Liked =?= true"})
    liked = job(1, 1, attr={"Liked": "true"})
    shop.run_to_end(shop.submit(head=job(9, 9), tail=job(50, 50, needs=["head"]), liked=liked))
    assert shop.runs[0].step == "liked"


def test_only_workers_that_match_are_used(shop):
    needy = {"requirements": 'Name == "slow"'}
    application = shop.submit(head=known(8, **needy), tail=known(8, needs=["head"]))
    assert [each.worker for each in shop.plan_of(application).schedule] == ["slow", "fast"]
    shop.run_to_end(application)
    assert places(shop) == {"head": ("slow", 0), "tail": ("fast", 8)}


def test_limits_hold():
    shop = Workshop()
    shop.add("large", cpus=8)
    shop.pool.on_rules(Rules((1, 2), users={USER.user: UserPolicy(max_running=3)}), shop.time, shop.pool.fleet.wall)
    shop.submit(few=job(50, 50, array="1-9", max_running=1), many=job(5, 5, array="1-9"))
    shop.run_for(1)
    assert (len(shop.runs_of("few")), len(shop.runs_of("many"))) == (1, 2)


def test_a_held_job_stays_and_keeps_no_other_waiting_for_long(shop):
    shop.loses = lambda message: isinstance(message, Outlined) and message.edition != message.version
    application = shop.submit(root=known(4), first=known(40, needs=["root"]), second=known(36, needs=["root"]))
    shop.run_for(0.5)
    shop.loses = lambda message: isinstance(message, Outlined)
    shop.act("hold", f"{application}:first")
    shop.run_for(40)
    assert places(shop).keys() == {"root", "second"}


def test_room_that_is_held_for_a_large_job_is_not_taken():
    shop = Workshop()
    shop.add("only", cpus=4)
    shop.submit(**{f"s{at}": job(10 + at, 10 + at) for at in range(20)})
    shop.run_for(1)
    shop.submit_as(OTHER, large=job(5, cpus=4))
    shop.run_for(30)
    assert [run.step for run in shop.runs[4:5]] == ["large"]


def test_short_jobs_are_not_handed_ahead_of_a_long_one_that_comes_first():
    shop = Workshop()
    shop.add("a", cpus=2)
    short = job(0.05, array="1-200")
    shop.run_to_end(shop.submit(earlier=short | {"array": "1-4"}))
    began = shop.elapsed
    shop.run_to_end(shop.submit(short=short, head=job(2, 2), tail=job(60, 60, needs=["head"])))
    assert shop.runs_of("head")[0].start == began
    assert shop.runs_of("tail")[0].start < began + 3.2
    assert max(len(run.assignment.tasks) for run in shop.runs_of("short")) > 3


def test_short_jobs_are_handed_ahead_on_a_worker_that_the_long_one_cannot_use():
    shop = Workshop()
    shop.add("a", cpus=2)
    shop.add("special")
    needy, short = {"requirements": 'Name == "special"'}, job(0.05, array="1-200")
    shop.run_to_end(shop.submit(earlier=short | {"array": "1-4"}))
    shop.submit(blocker=job(100, **needy))
    shop.run_for(0.1)
    shop.submit(short=short, head=job(50, 50, **needy), tail=job(60, 60, needs=["head"]))
    shop.run_for(3)
    assert max(len(run.assignment.tasks) for run in shop.runs_of("short")) > 3


def test_a_round_compares_only_so_many_workers(monkeypatch):
    shop, compared, at_once = Workshop(), [], steering._Turn._at_once
    monkeypatch.setattr(steering._Turn, "_at_once", lambda *arguments: compared.append(1) or at_once(*arguments))
    for at in range(64):
        shop.add(f"w{at}", 1 + at / 50, cpus=4)
    shop.submit(head=job(5, 5), wide=job(100, 100, array="1-600", needs=["head"]))
    shop.run_for(6)
    assert len(shop.runs_of("wide")) == 256
    assert 256 < len(compared) < 256 * 10


def test_dispatch_goes_on_while_a_large_plan_is_made():
    shop = Workshop()
    for at in range(100):
        shop.add(f"w{at}", 1 + at / 50, cpus=4)
    shop.submit(**{f"s{at}": job(100 + at, 100 + at, array="1-100") for at in range(16)})
    shop._deliver()
    shop.planner.work(shop.time)
    assert not next(iter(shop.pool.plans.values())).stints
    proposals = [each for _, message in schedule(shop.pool, shop.time) for each in message.proposals]
    assert sum(each.slots for each in proposals) == 400


def test_items_of_a_long_pipeline_are_finished_and_not_only_begun(shop):
    shop.submit(lead=known(4, array="1-100"), follow=known(4, each_job="lead", needs=["lead"]))
    shop.run_for(30)
    assert len(shop.runs_of("follow")) >= len(shop.runs_of("lead")) - 2


def random_trace(rng, size):
    names = [f"t{at}" for at in range(size)]
    parents = {name: rng.sample(names[: at // 6 * 6], min(2, at // 6)) for at, name in enumerate(names)}
    return Trace("random", {name: rng.choice([2, 5, 40]) * rng.uniform(1, 2) for name in names}, parents)


def test_plans_beat_first_come_placement_though_predictions_are_off():
    speeds, ratios = evenly_spaced(8), []
    for seed in range(3):
        rng = random.Random(seed)
        trace = random_trace(rng, 24)
        makespan = planned(trace, speeds, rng)
        assert makespan >= lower_bound(trace, speeds) - 1e-6
        ratios.append(makespan / statistics.mean(first_come_random(trace, speeds, rng) for _ in range(30)))
    assert statistics.mean(ratios) < 0.8


@pytest.mark.parametrize("seed", range(8))
def test_everything_runs_once_whatever_becomes_of_the_plan(seed):
    rng, shop = random.Random(seed), Workshop()
    for at in range(3):
        shop.add(f"w{at}", rng.uniform(1, 4), cpus=rng.choice([2, 3]))
    shop.loses = lambda message: isinstance(message, Outlined | OutlineWanted | Planned | Demand) and rng.random() < 0.2
    trace = random_trace(rng, 12)
    steps = {
        name: job(
            seconds / 4,
            seconds * rng.choice([0.02, 0.1, 1]),
            needs=trace.parents[name],
            **rng.choice([{}, {"array": "1-5"}, {"array": "2-12:2", "max_running": 2}, {"cpus": 2}, {"memory": "1G"}]),
        )
        for name, seconds in trace.seconds.items()
    }
    application = shop.submit(
        **steps, follower=job(2, 1, each_job="items", needs=["items"]), items=job(3, 1, array="1-6")
    )
    for at in range(3, 9):
        shop.run_for(rng.uniform(0, 8))
        match rng.randrange(4):
            case 0:
                shop.restart()
            case 1:
                shop.restart_scheduler()
            case _:
                shop.add(f"w{at}", rng.uniform(1, 4), cpus=2)
                shop.remove(rng.choice(sorted(shop.machines)))
    shop.run_to_end(application, patience=2000)
    assert shop.status(application).state == "succeeded"
    ended = [run.task.job for run in shop.runs if run.end is not None]
    assert sorted(ended) == list(range(len(shop.jobs(application))))
    shop.run_for(60)
    assert not shop.pool.plans
    assert not any(want.proposed_by_step for want in shop.pool.queue.wants.values())
