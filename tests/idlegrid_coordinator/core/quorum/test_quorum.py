"""A result counts only once different machines agree on it."""

import hashlib

import pytest
from msgspec.structs import replace

from idlegrid_coordinator.core.quorum import polls
from idlegrid_coordinator.core.views import job_reasons
from idlegrid_model.files import Stream
from idlegrid_model.ids import Target
from idlegrid_model.messages import Outvoted
from idlegrid_model.protocol import Standing, Started, Stop
from idlegrid_model.spec import Overrides
from idlegrid_model.states import Reason
from idlegrid_model.storage import Prune
from tests.support.sim import A, B, file, worker

C, D, E = map(worker, "cde")


def stdout(text):
    return Stream(len(text), text.encode())


def stored(text):
    return Stream(len(text), sha256=hashlib.sha256(text.encode()).hexdigest())


def vote(sim, at, text="right", outcome="succeeded", **result):
    assignment = sim.run(at)
    sim.end(assignment, outcome, on=at, **{"stdout": stdout(text)} | result)
    return assignment


def votes(sim, app):
    return [(each.workers, each.agreed) for each in sim.jobs(app)[0].votes]


def wanted(sim):
    return [(each.count, each.shape.voters) for each in sim.demand.backlogs]


def test_the_attempts_run_at_once_on_different_machines_and_the_last_vote_decides(sim):
    app = sim.submit(main={"quorum": 2})
    first = sim.run(A)
    assert (wanted(sim), sim.assign(worker("a", session="twin"), slots=8)) == ([(1, ("a",))], [])
    second = sim.run(B)
    assert (wanted(sim), sim.outcomes(app)) == ([], [None, None])
    sim.end(second, on=B, stdout=stdout("7"))
    (job,) = sim.jobs(app)
    assert (job.state, job.deciding_attempt, job.logged_attempts) == ("running", None, [])
    assert (votes(sim, app), wanted(sim)) == ([(["b"], False)], [])
    sim.end(first, on=A, stdout=stdout("7"))
    (job,) = sim.jobs(app)
    assert (job.state, job.deciding_attempt.number, votes(sim, app)) == ("succeeded", 1, [(["b", "a"], True)])
    assert (sim.take(Outvoted), sim.take(Prune)) == ([], [])
    assert not any(key.startswith("votes/") for key in sim.records)


USUAL = {"stdout": stdout("7"), "outputs": [file("x"), file("y")], "result": {"a": 1, "b": 2}}


@pytest.mark.parametrize(
    ("change", "agrees"),
    [
        ({"stderr": stdout("took 3 s"), "seconds": 3.0, "notes": ["slow"]}, True),
        ({"outputs": [file("y"), file("x")], "result": {"b": 2, "a": 1}}, True),
        ({"stdout": stdout("8")}, False),
        ({"stdout": None}, False),
        ({"stdout": stored("7")}, False),
        ({"stdout": replace(stored("7"), data=b"8")}, False),
        ({"stdout": replace(stdout("7"), size=0)}, False),
        ({"stdout": replace(stored("8"), data=b"7")}, False),
        ({"outputs": [file("x"), file("y", "other")]}, False),
        ({"outputs": [file("x"), file("z", "y")]}, False),
        ({"outputs": [file("x"), replace(file("y"), executable=True)]}, False),
        ({"outputs": [file("x")]}, False),
        ({"result": {"a": 1, "b": 3}}, False),
        ({"exit_code": 9}, False),
        ({"signal": 9}, False),
        ({"outputs": [file("x"), replace(file("y"), size=9)]}, False),
        ({"removed": ["z"]}, False),
        ({"message": "the answer is 8"}, False),
        ({"resumed_from": 1}, False),
    ],
)
def test_what_is_part_of_an_answer(sim, change, agrees):
    app = sim.submit(main={"quorum": 2})
    vote(sim, A, **USUAL)
    vote(sim, B, **USUAL | change)
    assert sim.states(app) == ["succeeded" if agrees else "queued"]
    assert not agrees or sim.jobs(app)[0].deciding_attempt.outputs == USUAL["outputs"]


@pytest.mark.parametrize("honest", [stdout("42"), stored("42")])
def test_the_last_voter_cannot_put_other_bytes_beside_the_right_hash(sim, honest):
    app = sim.submit(main={"quorum": 2})
    vote(sim, A, stdout=honest)
    vote(sim, B, stdout=replace(stored("42"), data=b"13"))
    vote(sim, C, stdout=honest)
    (job,) = sim.jobs(app)
    assert (job.deciding_attempt.stdout, votes(sim, app)) == (honest, [(["a", "c"], True), (["b"], False)])
    assert job.votes[1].summary.endswith(" (malformed)")


CRASH = {"reason": Reason.SIGNAL, "exit_code": None, "signal": 11}


@pytest.mark.parametrize(
    ("usual", "change", "agrees"),
    [
        ({}, {"stdout": stdout("cut off"), "message": "in other words"}, True),
        ({}, {"outputs": [file("x")]}, False),
        ({}, {"result": {}}, False),
        ({}, {"removed": ["x"]}, False),
        ({}, {"signal": 9}, False),
        (CRASH, {}, True),
        (CRASH, {"exit_code": 0}, False),
    ],
)
def test_what_is_part_of_a_failure(sim, usual, change, agrees):
    app = sim.submit(main={"quorum": 2})
    vote(sim, A, outcome="failed", **usual)
    vote(sim, B, outcome="failed", **usual | change)
    assert sim.states(app) == ["failed" if agrees else "queued"]


def test_a_third_machine_settles_a_disagreement_across_restarts_and_only_its_side_is_kept(sim):
    app = sim.submit(make={"quorum": 2, "outputs": ["*"]}, use={"needs": ["make"]})
    vote(sim, A, "wrong", outputs=[file("out", "wrong"), file("same")])
    sim.restart()
    vote(sim, B, outputs=[file("out"), file("same")], stderr=stored("b's log"))
    sim.restart()
    assert (wanted(sim), sim.states(app)) == ([(1, ("a", "b"))], ["queued", "waiting"])
    vote(sim, C, outputs=[file("out"), file("same")])
    assert votes(sim, app) == [(["b", "c"], True), (["a"], False)]
    assert sim.run(A).inputs == [file("out"), file("same")]
    assert sim.take(Outvoted) == [Outvoted("a", "researcher", f"{app}_0")]
    assert [each.keep for each in sim.take(Prune)] == [{0: sorted(file(x).sha256 for x in ("out", "same", "b's log"))}]
    told = [(each.event, each.worker) for each in sim.events(f"{app}_0") if each.event not in ("started", "succeeded")]
    assert told[1:] == [("voted", "a"), ("voted", "b"), ("voted", "c"), ("agreed", "c"), ("outvoted", "a")]


def test_when_no_quorum_is_in_reach_it_fails_saying_who_said_what_and_a_retry_starts_afresh(sim):
    app = sim.submit(main={"quorum": 2})
    vote(sim, A, "1\n", outputs=[file("same")])
    vote(sim, B, outcome="failed")
    vote(sim, C, "3\n", outputs=[file("same")])
    sim.restart()
    (job,) = sim.jobs(app)
    assert (job.state, job.reason, job.deciding_attempt) == ("failed", "no-quorum", None)
    said = r"a gave stdout '1\n'; b gave a failure (exit-code 3); c gave stdout '3\n'"
    assert job.message == sim.events(f"{app}_0")[-1].message == f"no 2 machines agreed: {said}"
    assert (sim.take(Outvoted), sim.take(Prune)) == ([], [])
    sim.act("retry", app)
    assert (wanted(sim), votes(sim, app), sim.events(f"{app}_0")[-1].event) == ([(1, ())], [], "retried")
    vote(sim, B, "1\n")
    assert sim.states(app) == ["queued"]
    vote(sim, A, "1\n")
    assert (sim.states(app), sim.jobs(app)[0].reason) == (["succeeded"], None)


@pytest.mark.parametrize(("answers", "state"), [("xxx", "succeeded"), ("xyzxx", "succeeded"), ("wxyz", "failed")])
def test_a_quorum_of_three_runs_only_as_many_as_could_still_agree(sim, answers, state):
    app = sim.submit(main={"quorum": 3})
    for at, answer in zip((A, B, C, D, E), answers, strict=False):
        vote(sim, at, answer)
    assert (sim.states(app), wanted(sim)) == ([state], [])


def test_one_machine_cannot_fail_a_job(sim):
    app = sim.submit(main={"quorum": 2})
    vote(sim, A, outcome="failed")
    vote(sim, B)
    vote(sim, C)
    assert (sim.states(app), [each.worker for each in sim.take(Outvoted)]) == (["succeeded"], ["a"])


def test_a_failure_that_a_quorum_agrees_on_is_one_try(sim):
    app = sim.submit(main={"quorum": 2, "retries": 1})
    for at in (A, B, A):
        vote(sim, at, at.worker, "failed")
        assert sim.states(app) == ["queued"]
    vote(sim, C, outcome="failed", exit_code=4)
    vote(sim, B, outcome="failed")
    (job,) = sim.jobs(app)
    assert (job.state, job.reason, job.exit_code, job.accepted) == ("failed", Reason.EXIT_CODE, 3, 5)


def test_losses_and_evictions_cast_no_vote_and_leave_the_machine_free_to(sim):
    app = sim.submit(main={"quorum": 2})
    for at in (A, B):
        vote(sim, at, outcome="evicted")
        sim.run(at)
        sim.lose(at)
    assert (votes(sim, app), wanted(sim)) == ([], [(1, ())])


def test_a_job_that_kills_its_machines_is_held_though_it_always_has_another_attempt(sim):
    app = sim.submit(main={"quorum": 2})
    sim.run(A)
    for _ in range(6):
        assert sim.states(app) == ["running"]
        sim.run(B)
        sim.lose(B)
    (job,) = sim.jobs(app)
    assert (job.state, job.message.startswith("it was held after being lost 6 times")) == ("held", True)


@pytest.mark.parametrize("quorum", [2, 5, 9])
@pytest.mark.parametrize("dropped", [slice(1), slice(-1, None), slice(None), slice(None, None, -1)])
def test_attempts_outlive_any_number_of_short_disconnections(sim, quorum, dropped):
    app = sim.submit(main={"quorum": quorum})
    running = [(at, sim.run(at)) for at in map(worker, "abcdefghi"[:quorum])]
    for _ in range(15):
        for at, _ in running[dropped]:
            sim.lose(at)
        sim.restart()
        sim.wait(100)
        for at, assignment in running[dropped]:
            sim.announce(at, assignment)
        assert (sim.states(app), sim.outcomes(app)) == (["running"], [None] * quorum)
        assert (sim.take(Stop), wanted(sim)) == ([], [])
    for at, assignment in running:
        sim.end(assignment, on=at)
    assert (sim.states(app), sim.outcomes(app)) == (["succeeded"], ["succeeded"] * quorum)


def retry(sim, app):
    sim.act("cancel", app)
    sim.act("retry", app)


def stop_a_stand_in(sim, app):
    sim.run(C)
    sim.act("hold", app)
    sim.act("release", app)


@pytest.mark.parametrize(
    ("meanwhile", "is_adopted"),
    [
        (lambda sim, app: vote(sim, B), True),
        (lambda sim, app: [vote(sim, B, "1"), vote(sim, C, "2")], True),
        (lambda sim, app: [sim.run(B), vote(sim, C, outcome="evicted")], True),
        (lambda sim, app: [sim.run(B), sim.run(C)], False),
        (lambda sim, app: vote(sim, A), False),
        (lambda sim, app: sim.run(worker("a", session="restarted")), False),
        (lambda sim, app: [vote(sim, at, outcome="failed") for at in (B, C)], False),
        (lambda sim, app: sim.act("hold", app), False),
        (retry, False),
        (stop_a_stand_in, False),
    ],
)
def test_an_attempt_is_adopted_only_while_its_poll_has_a_use_for_it(sim, meanwhile, is_adopted):
    app = sim.submit(main={"quorum": 2, "retries": 1})
    lost = sim.run(A)
    sim.lose(A)
    meanwhile(sim, app)
    sim.take(Stop)
    sim.announce(A, lost)
    assert sim.take(Stop) == ([] if is_adopted else [Stop(assignment=lost.id, jobs=[0])])
    assert sim.outcomes(app)[0] == (None if is_adopted else "lost")


@pytest.mark.parametrize("told_while_away", [False, True])
def test_a_suspended_attempt_is_adopted_as_it_stands(sim, told_while_away):
    app = sim.submit(main={"quorum": 2})
    first, second = sim.run(A), sim.run(B)

    def suspend(assignment, at):
        standing = Standing(version=1, suspended=True, seconds=1, cpu_seconds=1)
        sim.report(assignment, at, started=[Started(0, assignment.tasks[0].attempt, 0, standing)])

    for event in [lambda: suspend(first, A), sim.lose][:: -1 if told_while_away else 1]:
        event()
    suspend(second, B)
    sim.end(second, on=B)
    sim.announce(A, first)
    assert sim.states(app) == ["suspended"]


def test_an_attempt_that_comes_back_with_its_vote_was_no_loss(sim):
    app = sim.submit(main={"quorum": 9})
    for number in range(9):
        lost = sim.run(at := worker(f"m{number}"))
        sim.lose(at)
        sim.end(lost, on=at, stdout=stdout(str(number % 2)))
    for _ in range(12):
        sim.run(A)
        sim.lose(A)
    assert sim.states(app) == ["queued"]


def test_a_machine_has_one_vote_however_many_of_its_attempts_come_back(sim):
    app = sim.submit(main={"quorum": 2})
    lost = sim.run(A)
    sim.lose(A)
    again = vote(sim, A)
    for repeated in (lost, again):
        sim.end(repeated, stdout=stdout("right"))
    assert (sim.states(app), votes(sim, app)) == (["queued"], [(["a"], False)])


def test_a_written_off_attempt_may_still_make_the_quorum_and_its_stand_in_is_stopped(sim):
    app = sim.submit(main={"quorum": 2})
    lost = sim.run(A)
    vote(sim, B)
    sim.lose(A)
    stand_in = sim.run(C)
    sim.end(lost, stdout=stdout("right"))
    assert (sim.states(app), sim.take(Stop)) == (["succeeded"], [Stop(assignment=stand_in.id, jobs=[0])])


def test_a_hold_keeps_the_votes_and_a_cancel_ends_the_poll(sim):
    app = sim.submit(main={"quorum": 3})
    vote(sim, A)
    sim.act("hold", app)
    assert wanted(sim) == []
    sim.act("release", app)
    assert wanted(sim) == [(1, ("a",))]
    running = {at: sim.run(at) for at in (B, C)}
    sim.act("cancel", app)
    assert len(sim.take(Stop)) == 2
    sim.act("retry", app)
    for at, assignment in running.items():
        sim.end(assignment, on=at, stdout=stdout("right"))
    assert (votes(sim, app), wanted(sim)) == ([], [(1, ())])


def test_a_sweep_is_one_shape_and_goes_out_in_batches_with_begun_jobs_first(sim):
    sim.submit(main={"quorum": 2, "array": "0-2999"})
    given = {at: sim.assign(at, slots=1000) for at in (A, B, C)}
    numbers = {at: [task.job for task in batch.tasks] for at, (batch,) in given.items()}
    assert numbers[A] == numbers[B] == list(range(1000))
    assert (numbers[C], wanted(sim)) == (list(range(1000, 2000)), [(2000, ())])
    sim.assign(C, slots=1000)
    assert wanted(sim) == [(2000, ("c",))]


def test_a_lone_machine_gets_only_so_far_ahead_of_the_others(sim, monkeypatch):
    monkeypatch.setattr(polls, "MAX_OPEN_POLLS", 5)
    monkeypatch.setattr(sim, "_check_invariants", lambda: None)
    sim.submit(main={"quorum": 2, "array": "1-100"})
    (batch,) = sim.assign(A, slots=8)
    sim.end(batch)
    assert (len(batch.tasks), wanted(sim)) == (5, [(5, ("a",))])
    sim.assign(B, slots=2)
    assert wanted(sim) == [(5, ())]


def test_max_running_counts_attempts_and_a_limit_of_one_still_gets_there(sim):
    app = sim.submit(main={"quorum": 2, "array": "1-2", "max_running": 1})
    for at in (A, B, A, B):
        running = sim.run(at)
        assert wanted(sim) == []
        sim.end(running, on=at)
    assert sim.states(app) == ["succeeded"] * 2


def test_followers_and_loops_go_on_only_from_what_is_agreed(sim):
    app = sim.submit(
        make={"quorum": 2, "array": "1-1", "outputs": ["out"]},
        follow={"needs": ["make"], "each_job": "make"},
        loop={"needs": ["follow"], "quorum": 2, "until": "done"},
    )
    for at, content in ((A, "wrong"), (B, "right"), (C, "right")):
        assert vote(sim, at, outputs=[file("out", content)]).template.step == "make"
    assert vote(sim, A).tasks[0].inputs == [file("out", "right")]
    for at, done in ((A, True), (B, False), (C, False), (A, True), (B, True)):
        assert sim.status(app).state == "active"
        vote(sim, at, result={"done": done})
    assert sim.status(app).counts == {"succeeded": 4}


def test_only_a_result_that_had_the_quorum_is_reused_for_one(sim):
    sim.submit(main={"cache": True})
    vote(sim, A)
    checked = sim.submit(main={"cache": True, "quorum": 2})
    assert sim.jobs(checked)[0].ran_because == "the quorum was added"
    vote(sim, A, "wrong")
    vote(sim, B)
    vote(sim, C)
    (job,) = sim.jobs(sim.submit(main={"cache": True, "quorum": 2}))
    assert (job.reused_from, job.deciding_attempt.stdout) == (f"{checked}_0", stdout("right"))
    assert sim.states(sim.submit(main={"cache": True, "quorum": 3})) == ["queued"]


def test_answers_to_inputs_that_a_retry_has_replaced_do_not_count(sim):
    app = sim.submit(main={"quorum": 2, "array": "1-2", "inputs": [file("data")]})
    vote(sim, A)
    running = sim.run(B)
    sim.act("cancel", f"{app}_1")
    sim.act("retry", app, Overrides(inputs=[file("data", "new")]))
    assert sim.take(Stop) == [Stop(assignment=running.id, jobs=[0])]
    sim.end(running, on=B, stdout=stdout("right"))
    assert (votes(sim, app), sim.states(app)) == ([], ["queued", "queued"])


def test_why_asks_the_scheduler_about_the_machine_that_a_running_job_lacks(sim):
    app = sim.submit(main={"quorum": 2})

    def why():
        return job_reasons.explain(sim.partition.applications[app], Target(app))

    sim.run(A)
    assert (why()[1].quorum, why()[1].voters) == (2, ("a",))
    sim.run(B)
    assert (why()[0].message, why()[1]) == ("it is running on a and b", None)
