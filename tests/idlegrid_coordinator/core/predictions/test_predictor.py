"""What is learned from finished attempts, and what is made of it."""

import math
import random

import msgspec
import pytest

from idlegrid_coordinator.core.predictions import time_left
from idlegrid_coordinator.core.predictions.fitting import fit
from idlegrid_coordinator.core.predictions.likeness import likeness_of
from idlegrid_coordinator.core.predictions.predictor import TIMINGS_PER_USER
from idlegrid_coordinator.core.predictions.speeds import WORKERS_TOLD
from idlegrid_coordinator.core.predictions.timings import Sample
from idlegrid_coordinator.core.views import step_views
from idlegrid_model.files import File
from idlegrid_model.messages import Reports, Tick, WorkerReport
from idlegrid_model.predictions import mips_of
from idlegrid_model.protocol import Ad, Report, Standing, Started
from idlegrid_model.spec import Step
from tests.support.histories import LAWS, MB, judged
from tests.support.sim import USER, A, B, file

ME = USER.user


def predicted(sim, size=None, owner=ME, **step):
    return sim.partition.predictor.predict(owner, msgspec.convert({"run": ["true"]} | step, Step), size)


def timed(sim, *seconds, on=A, mips=None, result=None, **step):
    sim.submit(main={"array": f"1-{len(seconds)}"} | step)
    for each in seconds:
        (assignment,) = sim.assign(on, mips=mips)
        sim.end(assignment, on=on, seconds=each, **result or {})


def sized(name, size):
    return File(name, file(name).sha256, size)


def start(sim, slots, on=A, **terms):
    assignments = sim.assign(on, slots=slots, cpus=slots, **terms)
    for each in assignments:
        sim.report(each, on, started=[Started(task.job, task.attempt, 0) for task in each.tasks])
    return assignments[0]


def left(sim, app, after=1.0):
    sim.wait(after)
    return time_left.status_now(sim.partition, sim.partition.applications[app]).seconds_left


def stored(sim):
    return {key: record for key, record in sim.records.items() if key.startswith("predictor/timings")}


@pytest.mark.parametrize("law", LAWS)
def test_it_follows_sizes_and_speeds_far_better_than_the_mean_and_knows_its_spread(law):
    error, plain_error, within = judged(law, seed=1, jobs=200)
    assert error < min(0.2, plain_error / 2)
    assert 0.88 < within < 1


@pytest.mark.parametrize("seed", range(50))
def test_any_samples_give_a_finite_fit_that_does_not_fall_with_size(seed):
    chance = random.Random(seed)
    sizes, values = [0, 1, 1000, 1001, 2**40, 2**62], [1e-3, 1, 1, 60, 1e9]
    made = fit([(chance.choice(sizes), chance.choice(values)) for _ in range(chance.choice([1, 2, 3, 13, 60]))])
    expected = [made.expected(size) for size in sizes]
    assert expected == sorted(expected)
    assert all(0 < each < math.inf for each in (*expected, *map(made.cautious, sizes)))


def test_the_estimate_serves_until_a_job_is_timed(sim):
    assert predicted(sim).basis == "assumed"
    assert (predicted(sim, estimate="2m").seconds, predicted(sim, estimate="2m").basis) == (120, "estimate")
    timed(sim, 30)
    after = predicted(sim, estimate="2m")
    assert (after.seconds, after.basis, after.jobs) == (pytest.approx(30, abs=0.01), "timed", 1)


def test_one_wild_job_changes_little_and_doubt_shrinks_with_agreement(sim):
    timed(sim, 10)
    first = predicted(sim).at_most
    timed(sim, *[10] * 10, 5000, *[10] * 10)
    assert 10 < predicted(sim).seconds < predicted(sim).at_most < min(first, 13)


def test_only_whole_successes_are_learned_from_and_each_once(sim):
    sim.submit(main={"array": "1-3", "retries": 1})
    sim.finish("failed", seconds=1)
    sim.finish("evicted", seconds=1)
    sim.finish(seconds=1, resumed_from=1)
    assert predicted(sim).basis == "assumed"
    sim.end(sim.finish(seconds=7), seconds=7)
    assert predicted(sim).jobs == 1


def test_it_falls_back_to_the_same_script_or_program_and_never_to_another_user(sim):
    timed(sim, 5, 5, 5, run=["python3", "-u", "fit.py", "--seed", "{index}"])
    bases = {
        ("python3", "-u", "fit.py", "--seed", "{index}"): "timed",
        ("python3", "fit.py", "--fast"): "similar",
        ("python3", "-u", "plot.py", "--seed", "{index}"): "assumed",
    }
    assert {run: predicted(sim, run=run).basis for run in bases} == bases
    assert predicted(sim, run=["python3", "fit.py"], estimate=99).seconds == 99
    assert predicted(sim, run=next(iter(bases)), owner="other").basis == "assumed"
    assert predicted(sim, run=next(iter(bases)), values={"n": "9"}).basis == "similar"
    assert predicted(sim, run=next(iter(bases)), values={"iteration": "9"}).basis == "timed"


def test_time_memory_and_outputs_follow_the_size_of_the_inputs(sim):
    sim.submit(main={"each_file": [sized(f"f{size}", size * MB) for size in range(1, 10)]})
    for size in range(1, 10):
        sim.finish(seconds=5 + 2 * size, peak_memory=10 * size * MB, outputs=[sized(f"o{size}", 100 * size)])
    prediction = predicted(sim, 50 * MB)
    assert (prediction.seconds, prediction.output_bytes) == pytest.approx((105, 5000), rel=0.02)
    assert 500 * MB < prediction.peak_memory < 650 * MB


def test_a_job_that_runs_out_of_memory_is_told_what_others_needed(sim):
    timed(sim, 1, result={"peak_memory": 2**30})
    app = sim.submit(main={"memory": "100M"})
    sim.finish("failed", reason="out-of-memory", message="it used too much")
    assert sim.jobs(app)[0].message == "it used too much; by earlier jobs like it, it needs up to 1.6 GiB"
    (step,) = step_views.step_statuses(sim.partition.applications[app], predictor=sim.partition.predictor)
    assert (step.prediction.basis, step.prediction.peak_memory > 2**30) == ("timed", True)
    assert sim.demand.backlogs == []


def test_a_workers_speed_is_its_mips_until_jobs_show_otherwise(sim):
    speed = sim.partition.predictor.speed
    timed(sim, 1, run=["one"], mips=1000)
    timed(sim, 1, run=["two"], on=B, mips=3000)
    assert (speed(ME, "a"), speed(ME, "b"), speed(ME, "unknown")) == (0.5, 1.5, 1)
    for _ in range(12):
        timed(sim, 10, mips=1000)
        timed(sim, 20, on=B, mips=3000)
    assert speed(ME, "a") / speed(ME, "b") == pytest.approx(2, rel=0.2)
    assert speed("other", "b") == 1.5
    assert sim.partition.predictor.paces(ME).speed("b", 3000) == pytest.approx(speed(ME, "b"), rel=0.01)


@pytest.mark.parametrize(("given", "mips"), [({}, 20.0), ({"mips": "500"}, 500), ({"Mips": "Cpus*2"}, 20)])
def test_an_operator_can_set_the_mips(given, mips):
    ad = Ad(name="a", platform="", version="", cpus=1, memory=1, has_bash=True, attributes={"Mips": 20}, attr=given)
    assert mips_of(ad) == mips


def test_all_that_is_learned_survives_a_restart(sim):
    def known():
        predictor = sim.partition.predictor
        return predictor.paces(ME), predictor.rate("a"), predictor.rate("b")

    timed(sim, 10, 10, mips=1000)
    timed(sim, 30, on=B, mips=1000)
    sim.send(
        Reports([WorkerReport(A, sim.partition.now.wall, Report(number=0, partition=0, progress=[], fetch_rate=5))])
    )
    sim.send(Tick())
    before, seconds = known(), predicted(sim).seconds
    sim.restart()
    assert (known(), before[1:]) == (before, (5, 5))
    assert predicted(sim).seconds == pytest.approx(seconds)


def test_a_prediction_keeps_its_scale_when_a_workers_mips_become_known_or_change(sim):
    timed(sim, 10, mips=20_000)
    sim.restart()
    for mips in (20_000, 5):
        assert predicted(sim).seconds == pytest.approx(10, rel=0.01)
        timed(sim, 1, run=["other"], mips=mips)
    assert predicted(sim).seconds == pytest.approx(10, rel=0.01)


def test_short_jobs_are_stored_on_the_tick_and_are_handed_ahead_after_a_restart(sim):
    timed(sim, 0.01, 0.01)
    assert stored(sim) == {}
    sim.send(Tick())
    sim.restart()
    sim.submit(main={"array": "1-99"})
    assert sim.demand.backlogs[0].is_short


def test_what_is_kept_is_bounded(sim, monkeypatch):
    assert TIMINGS_PER_USER > 10
    monkeypatch.setattr("idlegrid_coordinator.core.predictions.predictor.TIMINGS_PER_USER", 10)
    for name in "abcdefghij":
        timed(sim, 2, run=[name])
    timed(sim, *[2] * 8)
    before = stored(sim)
    timed(sim, *[2] * 100)
    assert stored(sim) == before
    sim.send(Tick())
    assert len(stored(sim)) == 10
    assert max(len(record.body) for record in stored(sim).values()) < 2000
    assert [predicted(sim, run=[name]).basis for name in "aj"] == ["assumed", "timed"]


def test_lent_room_goes_only_to_jobs_that_are_short_enough(sim):
    timed(sim, *[10] * 5, run=["short"])
    timed(sim, *[500] * 5, run=["long"])
    short, _ = sim.submit(main={"run": ["short"]}), sim.submit(main={"run": ["long"]})
    assert (10 < sim.demand.backlogs[0].at_most < 15, sim.users[ME].user) == (True, ME)
    assert [each.application for each in sim.assign(slots=2, within=20)] == [short]
    assert sim.demand.backlogs[0].at_most > 500


def test_nothing_is_said_of_the_time_left_until_something_is_known_and_running(sim):
    app = sim.submit(main={"array": "1-9"})
    two = start(sim, 2)
    assert left(sim, app, 10) is None
    sim.end(two, seconds=10)
    start(sim, 2)
    assert left(sim, app) == pytest.approx(39, abs=0.2)
    sim.act("hold", app)
    assert left(sim, app) is None
    assert left(sim, sim.submit(main={})) is None


def test_the_time_left_counts_down_and_does_not_rest_at_zero(sim):
    app = sim.submit(main={"estimate": 100})
    only = start(sim, 1)
    assert [left(sim, app, seconds) for seconds in (10, 50, 80)] == [90, 40, 20]
    sim.end(only)
    assert left(sim, app) is None


def test_time_spent_suspended_is_not_progress(sim):
    app = sim.submit(main={"estimate": 100})
    only = start(sim, 1)
    sim.wait(10)
    sim.report(only, started=[Started(0, 1, 10, Standing(1, suspended=True))])
    assert left(sim, app, 50) == 90


def test_the_time_left_is_the_longest_chain_or_all_the_work_shared(sim):
    chain = {"first": {"estimate": 10}, "wide": {"needs": ["first"], "array": "1-8", "estimate": 5}}
    inner = {"steps": {"x": {"run": ["x"], "estimate": 3}, "y": {"run": ["y"], "estimate": 4, "needs": ["x"]}}}
    app = sim.submit(**chain, last={"needs": ["wide"], "workflow": inner})
    start(sim, 4)
    assert left(sim, app) == pytest.approx(9 + 2 * 5 + 7, abs=0.2)
    app = sim.submit(**{name: {"estimate": 10} for name in "abcdef"})
    start(sim, 2, on=B)
    assert left(sim, app) == pytest.approx(29, abs=0.2)


@pytest.mark.parametrize(("chained", "seconds"), [(True, 399), (False, 99)])
def test_the_steps_of_a_large_application_are_taken_to_be_like_its_first(sim, monkeypatch, chained, seconds):
    monkeypatch.setattr(time_left, "_STEPS_RECKONED", 10)
    app = sim.submit(**{f"s{at}": {"estimate": 10, "needs": [f"s{at - 1}"] * (chained and at > 0)} for at in range(40)})
    start(sim, 4)
    assert left(sim, app) == pytest.approx(seconds, rel=0.05)


def test_changes_pay_for_working_out_the_time_left_of_a_large_application(sim, monkeypatch):
    app = sim.submit(**{f"s{number}": {"estimate": 10} for number in range(120)})
    reckoning, made = time_left._Reckoning, []
    monkeypatch.setattr(time_left, "_Reckoning", lambda *arguments: made.append(1) or reckoning(*arguments))
    for _ in range(40):
        sim.wait(0.2)
        sim.finish(seconds=10)
    assert 1 <= len(made) <= 5
    assert sim.status(app).seconds_left == pytest.approx(850, rel=0.2)


def test_the_time_left_has_the_iterations_that_a_loop_is_certain_to_have(sim):
    counted = {"estimate": 10, "until": "iteration == 4"}
    app = sim.submit(first=counted, second=counted | {"needs": ["first"]}, third={"needs": ["second"], "until": "done"})
    start(sim, 1)
    assert left(sim, app) == pytest.approx(39 + 40 + 10, abs=0.2)


def test_a_worker_whose_mips_are_absurd_keeps_a_speed_above_zero(sim):
    predictor, likeness = sim.partition.predictor, likeness_of(Step(run=["true"]))
    for name, mips in {"a": 1000, "b": 1000, "c": 1000, "boastful": 1e9}.items():
        predictor.machines.meet(name, mips, 1, sim.time)
    for name in list(predictor.machines.known) * 600:
        predictor.observe(ME, likeness, [Sample(name, 0, 10.0, 0, 0)], 1, 10.0)
    assert predictor.speed(ME, "boastful") == pytest.approx(predictor.speed(ME, "a"), rel=0.2)
    assert predictor.paces(ME).speed("boastful", 1e9) == pytest.approx(predictor.speed(ME, "boastful"), rel=0.01)


def test_the_scheduler_hears_only_of_the_least_usual_of_very_many_workers(sim):
    predictor = sim.partition.predictor
    for number in range(3000):
        predictor.machines.meet(f"w{number}", 1000, 1, sim.time)
        predictor.machines.on_rate(f"w{number}", 1e3 if number == 1500 else 1e7 + number)
    paces = predictor.paces(ME)
    assert len(paces.rates) == WORKERS_TOLD
    assert paces.rate("w1500") == 1e3
    assert paces.rate("w1501") == pytest.approx(1e7, rel=0.01)


def test_a_size_beyond_any_disk_is_refused():
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(msgspec.structs.asdict(sized("huge", 10**400)), File)
