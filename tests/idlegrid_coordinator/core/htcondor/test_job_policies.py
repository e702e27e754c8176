import pytest

from idlegrid_model.limits import MIB
from idlegrid_model.messages import Tick
from idlegrid_model.protocol import Stop
from idlegrid_model.states import Reason


def after(sim, seconds):
    sim.restart()
    sim.wait(seconds)
    sim.send(Tick())


def test_a_job_runs_again_until_on_exit_remove_lets_it_go(sim):
    app = sim.submit(main={"policy": {"on_exit_remove": "NumJobCompletions >= 3 || ExitCode == 9"}})
    first = sim.finish(exit_code=0)
    sim.restart()
    sim.end(first, exit_code=0)
    sim.finish("failed")
    assert sim.states(app) == ["queued"]
    sim.finish(exit_code=0)
    assert sim.states(app) == ["succeeded"]
    assert not [key for key in sim.records if key.startswith("career/")]


def test_a_failure_that_the_policy_lets_go_stands_and_a_retry_counts_afresh(sim):
    app = sim.submit(main={"policy": {"on_exit_remove": "NumJobStarts > 1"}})
    for _ in range(2):
        sim.finish("failed")
        assert sim.states(app) == ["queued"]
        sim.finish("failed")
        assert sim.states(app) == ["failed"]
        sim.act("retry", app)


def test_an_undefined_on_exit_remove_lets_the_job_go(sim):
    app = sim.submit(main={"policy": {"on_exit_remove": "Nothing"}})
    sim.finish(exit_code=0)
    assert sim.states(app) == ["succeeded"]


def test_a_held_job_is_released_in_time_and_stalls_only_when_that_will_not_happen(sim):
    policy = {
        "on_exit_hold": "ExitCode != 0",
        "on_exit_hold_reason": 'strcat("status ", ExitCode)',
        "periodic_release": "NumJobStarts < 2 && time() - EnteredCurrentStatus > 600",
    }
    app = sim.submit(main={"policy": policy})
    sim.finish("failed")
    after(sim, 500)
    assert (sim.states(app), sim.status(app).stalled) == (["held"], False)
    assert sim.jobs(app)[0].message == "status 3; its policy will release it"
    after(sim, 200)
    sim.finish("failed")
    after(sim, 5000)
    assert (sim.states(app), sim.status(app).stalled) == (["held"], True)
    sim.act("release", app)
    sim.finish(exit_code=0)
    assert sim.states(app) == ["succeeded"]


def test_the_policy_does_not_release_what_its_user_held(sim):
    app = sim.submit(main={"array": "1-2", "policy": {"hold": True, "periodic_release": "true"}})
    after(sim, 100)
    assert (sim.states(app), sim.status(app).stalled) == (["held", "held"], True)
    sim.act("release", f"{app}_1")
    sim.restart()
    assert sim.states(app) == ["held", "queued"]


def test_a_job_that_runs_out_of_memory_is_released_with_more(sim):
    policy = {"periodic_release": "HoldReasonCode == 34 && NumHolds < 2", "request_memory": "MemoryUsage * 2"}
    app = sim.submit(main={"memory": "100M", "policy": policy})
    sim.finish("failed", reason=Reason.OUT_OF_MEMORY, exit_code=None, peak_memory=110 * MIB)
    assert (sim.states(app), sim.jobs(app)[0].reason) == (["held"], "out-of-memory")
    after(sim, 10)
    sim.restart()
    again = sim.finish("failed", reason=Reason.OUT_OF_MEMORY, exit_code=None, peak_memory=230 * MIB)
    assert again.template.memory == 220 * MIB
    assert (sim.states(app), sim.jobs(app)[0].reason) == (["failed"], "out-of-memory")


def test_a_job_that_runs_too_long_is_stopped_and_held(sim):
    app = sim.submit(main={"array": "1-2", "policy": {"periodic_hold": "time() - JobCurrentStartDate > 60"}})
    running = sim.run()
    sim.wait(30)
    sim.send(Tick())
    assert not sim.take(Stop)
    sim.wait(40)
    sim.send(Tick())
    assert [stop.jobs for stop in sim.take(Stop)] == [[0]]
    sim.end(running, "cancelled")
    assert sim.states(app) == ["held", "queued"]
    assert sim.jobs(app)[0].message == "periodic_hold is true: time() - JobCurrentStartDate > 60"


def test_the_first_start_outlasts_later_runs(sim):
    policy = {"on_exit_remove": "false", "periodic_remove": "time() - JobStartDate > 60"}
    app = sim.submit(main={"policy": policy})
    after(sim, 100)
    sim.finish(exit_code=0)
    after(sim, 40)
    sim.finish(exit_code=0)
    assert sim.states(app) == ["queued"]
    after(sim, 40)
    assert sim.states(app) == ["cancelled"]


def test_queued_jobs_are_removed_a_bounded_number_at_a_time(sim):
    app = sim.submit(main={"array": "1-300", "policy": {"periodic_remove": "JobStatus == 1 && time() - QDate > 60"}})
    after(sim, 10)
    assert sim.status(app).counts == {"queued": 300}
    after(sim, 60)
    assert 0 < sim.status(app).counts["cancelled"] < 300
    sim.send(Tick())
    assert sim.status(app).counts == {"cancelled": 300}
    assert sim.jobs(app)[0].reason == "policy"


IDLE_FOR_AN_HOUR = {"periodic_remove": "JobStatus == 1 && time() - EnteredCurrentStatus > 3600"}


def test_the_clock_starts_when_the_step_is_opened_or_retried(sim):
    app = sim.submit(a={}, b={"needs": ["a"], "policy": {"periodic_remove": "time() - QDate > 3600"}})
    first = sim.run()
    sim.wait(7200)
    sim.end(first)
    for _ in range(2):
        after(sim, 3000)
        assert sim.states(app) == ["succeeded", "queued"]
        after(sim, 1000)
        assert sim.states(app) == ["succeeded", "cancelled"]
        sim.act("retry", app)


@pytest.mark.parametrize("setback", ["evicted", "failed", "lost", "held"])
def test_a_job_that_is_queued_again_has_been_idle_only_since_then(sim, setback):
    app = sim.submit(main={"policy": IDLE_FOR_AN_HOUR, "retries": 1})
    running = sim.act("hold", app) if setback == "held" else sim.run()
    sim.wait(7200)
    if setback == "held":
        sim.act("release", app)
    elif setback == "lost":
        sim.lose()
    else:
        sim.end(running, setback, seconds=7200.0)
    after(sim, 3000)
    assert sim.states(app) == ["queued"]
    after(sim, 1000)
    assert sim.states(app) == ["cancelled"]


def test_wall_clock_time_has_evicted_runs_and_the_present_one(sim):
    app = sim.submit(main={"policy": {"periodic_remove": "RemoteWallClockTime > 100"}})
    sim.finish("evicted", seconds=60.0)
    sim.run()
    after(sim, 30)
    assert sim.states(app) == ["running"]
    after(sim, 30)
    assert sim.states(app) == ["cancelled"]


def test_a_subcode_that_is_a_boolean_can_be_loaded(sim):
    app = sim.submit(main={"policy": {"on_exit_hold": "true", "on_exit_hold_subcode": "ExitCode == 3"}})
    sim.finish("failed")
    sim.restart()
    assert sim.states(app) == ["held"]


def test_a_request_does_not_compound_across_jobs(sim):
    policy = {"periodic_release": "true", "request_memory": "RequestMemory * 2"}
    sim.submit(main={"array": "1-5", "memory": "100M", "policy": policy})
    for running in [sim.run() for _ in range(5)]:
        sim.end(running, "failed", reason=Reason.OUT_OF_MEMORY, exit_code=None)
        after(sim, 10)
    assert sim.run().template.memory == 200 * MIB


@pytest.mark.parametrize(("hold", "state"), [("ExitCode != 0", "succeeded"), ("ExitCode == 0", "queued")])
def test_the_success_of_a_lost_attempt_counts_if_the_policy_lets_it_go(sim, hold, state):
    app = sim.submit(main={"policy": {"on_exit_hold": hold}})
    running = sim.run()
    sim.lose()
    sim.end(running, exit_code=0)
    assert sim.states(app) == [state]


def test_a_users_hold_outweighs_the_policys(sim):
    app = sim.submit(main={"policy": {"on_exit_hold": "ExitCode != 0", "periodic_release": "true"}})
    sim.finish("failed")
    assert sim.act("hold", app) == 1
    after(sim, 10)
    assert (sim.states(app), sim.status(app).stalled) == (["held"], True)


def test_a_long_application_does_not_keep_a_short_one_from_its_turn(sim):
    sim.submit(main={"array": "1-1000", "policy": {"periodic_remove": "true"}})
    short = sim.submit(main={"policy": {"periodic_remove": "true"}})
    sim.send(Tick())
    assert sim.states(short) == ["cancelled"]
