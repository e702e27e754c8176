"""One attempt on several workers: all of it is given or none, and however it ends it does so once."""

import random

import pytest
from msgspec.structs import replace

from idlegrid_coordinator.core.jobs import pins
from idlegrid_coordinator.core.views import job_reasons, timelines
from idlegrid_coordinator.core.workers import authorship
from idlegrid_model.ids import Target
from idlegrid_model.messages import Proposal, Proposals, Quarantine, Reports, Tick, Undeliverable, WorkerReport
from idlegrid_model.protocol import Assignment, Ended, Progress, Report, Stop
from idlegrid_model.states import Outcome, Reason
from tests.support.gangs import seat, seats_on, start
from tests.support.sim import PLATFORM, START, USER, A, B, Sim, file, worker

C = worker("c")
SPREAD = ((A, 2), (B, 1), (C, 1))
RANK_LOST = {"reason": Reason.RANK_LOST, "message": "the link to b broke"}
OWNER_RETURNED = {"reason": Reason.OWNER_RETURNED, "message": "its owner returned"}


@pytest.fixture
def app(sim):
    return sim.submit(main={"mpi": 4, "cpus": 2})


def run(sim):
    return start(sim, *seat(sim, *SPREAD))


def end(sim, part, outcome="succeeded", **result):
    sim.end(part[0], outcome, on=part[1], **result)


def stopped(sim):
    """The workers that were told to stop since this was last asked."""
    names = {session.removeprefix("session-") for session, order in sim.sent if isinstance(order, Stop)}
    sim.take(Stop)
    return "".join(sorted(names))


def ends(sim, app):
    return [(attempt.outcome, attempt.reason) for attempt in sim.jobs(app)[0].attempts]


def is_all_closed(sim):
    return not sim.partition.sessions and not any(key.startswith("assignment/") for key in sim.records)


def tick(sim):
    sim.wait(10)
    sim.send(Tick())


def test_each_seat_gets_the_same_attempt_and_its_own_place_in_the_gang(sim, app):
    made = [each for each, _ in seat(sim, *SPREAD)]
    assert [each.gang.own_ranks for each in made] == [range(2), range(2, 3), range(3, 4)]
    assert len({(each.id, each.gang.secret, each.gang.members, each.tasks[0].attempt) for each in made}) == 1
    assert sim.demand.answers[0].last_sequence == made[0].id.sequence
    assert not sim.demand.backlogs


def test_each_seat_is_told_of_its_own_reservation(sim, app):
    seats = seats_on(*SPREAD)
    seats[1].tariff = replace(seats[1].tariff, reservation="7")
    assert [each.reservation for each in sim.assign(seats=seats)] == [None, "7", None]


def test_what_was_fixed_at_the_assignment_stays_with_the_leader(sim):
    app = sim.submit(main={"mpi": 4, "memory": 1000})
    leader, at = run(sim)[0]
    sim.announce(replace(at, session="new"), leader)
    sim.restart()
    tariff = sim.partition.applications[app].open_attempts[0, 1].tariff
    assert (tariff.group, tariff.memory) == ("a", 1000)


def test_a_proposal_is_for_one_job_and_each_attempt_has_its_own_secret(sim):
    sim.submit(main={"mpi": 4, "array": "1-3"})
    first, second = seat(sim, *SPREAD, slots=3), seat(sim, *SPREAD)
    assert [len(each.tasks) for each, _ in first] == [1, 1, 1]
    assert first[0][0].gang.secret != second[0][0].gang.secret


@pytest.mark.parametrize(
    "seats",
    [
        [],
        seats_on((A, 2), (B, 1)),
        seats_on((A, 4), (B, 1)),
        seats_on((A, 4), (B, 0)),
        seats_on((B, 2), (A, 2)),
        seats_on((A, 2), (A, 2)),
        seats_on((A, 2), (worker("a", session="later"), 2)),
        [replace(each, endpoint=None) for each in seats_on(*SPREAD)],
    ],
)
def test_seats_that_do_not_hold_the_ranks_get_nothing(sim, app, seats):
    assert sim.assign(seats=seats) == []
    assert sim.states(app) == ["queued"] and is_all_closed(sim)


def test_a_proposal_that_comes_twice_or_over_the_limit_gets_nothing(sim, app):
    assert seat(sim, *SPREAD, limit=0) == []
    proposal = Proposal("1", sim.demand.backlogs[0].shape, A, PLATFORM, 1, 0, 1, seats=seats_on(*SPREAD))
    sim.send(Proposals([proposal, proposal]))
    assert len(sim.take(Assignment)) == 3


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (1, 0, 2)])
def test_the_leader_alone_gives_the_result(sim, app, order):
    parts = run(sim)
    for member in order:
        assert sim.states(app) == ["running" if order.index(member) <= order.index(0) else "succeeded"]
        for _ in range(2):
            end(sim, parts[member], outputs=[file(f"from-{member}")])
    (attempt,) = sim.jobs(app)[0].attempts
    assert (attempt.worker, attempt.outputs) == ("a", [file("from-0")])
    assert is_all_closed(sim)


def test_a_report_may_end_an_attempt_twice(sim, app):
    leader = run(sim)[0]
    end(sim, leader, tasks=leader[0].tasks * 2)
    assert sim.outcomes(app) == ["succeeded"]


def test_only_the_leaders_files_are_pinned(sim, app):
    def claimed(assignment, at):
        ended = Ended(job=0, attempt=1, ago=0, outcome=Outcome.SUCCEEDED, outputs=[file("x"), file("y")])
        progress = Progress(assignment=assignment.id, application=app, ended=[ended])
        reports = Reports([WorkerReport(at, START, Report(number=1, partition=sim.number, progress=[progress]))])
        return len(list(pins.claims_of(sim.partition, authorship.own_reports(sim.partition, reports))))

    assert [claimed(*part) for part in run(sim)] == [2, 0, 0]


def test_a_stranger_is_not_believed(sim, app):
    parts, stranger = run(sim), worker("d")
    end(sim, (parts[1][0], stranger), "evicted")
    end(sim, (parts[0][0], stranger))
    sim.report(parts[1][0], replace(B, worker="d"), returned=[0])
    assert (stopped(sim), sim.states(app), len(sim.partition.sessions)) == ("", ["running"], 3)


MISHAPS = {
    "evicted": (lambda sim, part: end(sim, part, "evicted", **OWNER_RETURNED), "evicted", "owner-returned"),
    "broken": (lambda sim, part: end(sim, part, "lost", reason=Reason.WORKER_ERROR), "lost", "worker-error"),
    "dead": (lambda sim, part: sim.lose(part[1]), "lost", "rank-lost"),
    "forgotten": (lambda sim, part: sim.announce(part[1], seen=part[0].id.sequence), "lost", "rank-lost"),
}
FALSE_STARTS = {
    "returned": lambda sim, part: sim.report(*part, returned=[0]),
    "undeliverable": lambda sim, part: sim.send(Undeliverable(part[1].session, part[0].id)),
    "missing": MISHAPS["forgotten"][0],
}


@pytest.mark.parametrize("leader_says", [{"outcome": "cancelled"}, {"outcome": "lost", **RANK_LOST}])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_member_that_drops_out_stops_the_others_and_is_the_cause(sim, app, mishap, leader_says):
    happen, *cause = MISHAPS[mishap]
    parts = run(sim)
    happen(sim, parts[1])
    assert stopped(sim) == "ac"
    sim.restart()
    end(sim, parts[0], **leader_says)
    end(sim, parts[2], "cancelled")
    assert ends(sim, app) == [tuple(cause)]
    assert "worker b (rank 2)" in sim.jobs(app)[0].attempts[0].message
    assert sim.states(app) == ["queued"] and is_all_closed(sim)


@pytest.mark.parametrize("member", [0, 1])
@pytest.mark.parametrize("mishap", FALSE_STARTS)
def test_a_gang_that_never_started_costs_nothing(sim, app, mishap, member):
    parts = seat(sim, *SPREAD)
    FALSE_STARTS[mishap](sim, parts[member])
    assert stopped(sim) == ("ac" if member else "bc")
    for part in parts:
        sim.report(*part, returned=[0])
    assert (ends(sim, app), sim.states(app), is_all_closed(sim)) == ([], ["queued"], True)
    again, _ = run(sim), stopped(sim)
    # What is left of the first has the same number, and must not be taken for the second.
    end(sim, parts[2], "evicted")
    assert (stopped(sim), again[0][0].tasks[0].attempt) == ("", 1)


def test_a_member_that_dies_before_it_has_started_is_not_the_jobs_fault(sim, app):
    parts = seat(sim, *SPREAD)
    start(sim, parts[0])
    sim.lose(B)
    end(sim, parts[0], "cancelled")
    assert ends(sim, app) == [("evicted", "rank-lost")]


def test_a_stop_that_went_astray_is_sent_again(sim, app):
    parts = run(sim)
    sim.lose(B)
    stopped(sim)
    sim.announce(C, parts[2][0])
    assert stopped(sim) == "c"


def test_a_failure_and_an_eviction_with_a_checkpoint_are_left_to_the_leader(sim):
    app = sim.submit(main={"mpi": 4, "checkpoint": ["state"]})
    parts = run(sim)
    end(sim, parts[1], "evicted", **OWNER_RETURNED)
    assert stopped(sim) == ""
    end(sim, parts[0], "evicted", **OWNER_RETURNED)
    parts, _ = run(sim), stopped(sim)
    end(sim, parts[1], "failed")
    assert stopped(sim) == ""
    # It never reached the leader, who gives up waiting.
    end(sim, parts[0], "lost", **RANK_LOST)
    assert (sim.states(app), ends(sim, app)[1]) == (["failed"], ("failed", "exit-code"))


def test_evictions_are_free_and_five_losses_hold_the_job(sim, app):
    for mishap in ["evicted"] * 6 + ["dead"] * 5:
        assert sim.states(app) == ["queued"]
        parts = run(sim)
        MISHAPS[mishap][0](sim, parts[1])
        end(sim, parts[0], "lost", seconds=5, **RANK_LOST)
    (job,) = sim.jobs(app)
    assert job.state == "held" and "the last time, worker b (rank 2) was lost" in job.message


def test_an_outage_that_takes_every_member_is_one_loss(sim, app):
    for _ in range(4):
        run(sim)
        for at in (B, A, C):
            sim.lose(at)
    assert sim.states(app) == ["queued"] and ends(sim, app) == [("lost", "worker-lost")] * 4


def test_workers_that_were_written_off_are_stopped_when_they_come_back(sim, app):
    parts = run(sim)
    sim.lose(A)
    assert stopped(sim) == "bc"
    for assignment, at in parts:
        sim.announce(at, assignment)
    assert (stopped(sim), sim.states(app), is_all_closed(sim)) == ("abc", ["queued"], True)


def test_the_success_of_a_leader_that_was_written_off_counts_and_stops_the_next_gang(sim, app):
    first = run(sim)
    sim.lose(A)
    second = start(sim, *seat(sim, (B, 2), (C, 2)))
    sim.restart()
    stopped(sim)
    end(sim, first[1])
    assert sim.states(app) == ["running"]
    end(sim, first[0])
    assert (sim.states(app), stopped(sim)) == (["succeeded"], "bc")
    end(sim, second[0], "cancelled")
    assert [len(each.hosts) for each in sim.jobs(app)[0].attempts] == [3, 2] and is_all_closed(sim)


def test_ranks_that_are_all_on_one_worker_are_adopted_like_any_job(sim, app):
    ((assignment, at),) = start(sim, *seat(sim, (A, 4)))
    sim.lose(at)
    sim.announce(at, assignment)
    sim.restart()
    assert (stopped(sim), sim.states(app)) == ("", ["running"])
    end(sim, (assignment, at))
    assert list(map(str, sim.jobs(app)[0].attempts[0].hosts)) == ["a (ranks 0-3)"]


def test_restarted_workers_still_deliver_what_is_on_their_disks(sim, app):
    parts = [(assignment, replace(at, session=f"new-{at.worker}")) for assignment, at in run(sim)]
    for assignment, at in parts:
        sim.announce(at, assignment)
    for at in (A, B, C):
        sim.lose(at)
    sim.restart()
    assert stopped(sim) == ""
    for part in reversed(parts):
        end(sim, part)
    assert sim.states(app) == ["succeeded"] and is_all_closed(sim)


def test_a_restart_restarts_nothing_and_sends_again_only_what_never_arrived(sim, app):
    parts = seat(sim, *SPREAD)
    start(sim, *parts[:2])
    sim.restart()
    for assignment, at in parts[:2]:
        sim.announce(at, assignment)
    sim.announce(C)
    assert (sim.take(Assignment), stopped(sim), sim.states(app)) == ([parts[2][0]], "", ["running"])


@pytest.mark.parametrize(("action", "undo"), [("cancel", "retry"), ("hold", "release")])
def test_a_users_action_stops_every_member(sim, app, action, undo):
    first = run(sim)
    sim.act(action, app)
    assert stopped(sim) == "abc"
    sim.act(undo, app)
    second = run(sim)
    end(sim, first[1], "evicted")
    end(sim, first[0], "cancelled")
    assert sim.states(app) == ["running"]
    assert {order.assignment for order in sim.take(Stop)} == {first[0][0].id}
    end(sim, second[0])
    assert sim.outcomes(app) == ["cancelled", "succeeded"]


@pytest.mark.parametrize("target", ["{}", "{}_0"])
def test_deleting_stops_every_member(sim, app, target):
    run(sim)
    sim.delete(target.format(app))
    assert stopped(sim) == "abc" and is_all_closed(sim)


@pytest.mark.parametrize("how", ["returned", "refused"])
def test_a_gang_that_keeps_falling_apart_rests_until_the_next_tick(sim, app, how):
    tries = 0
    while sim.demand.backlogs and (tries := tries + 1) < 10:
        parts = seat(sim, *SPREAD)
        if how == "returned":
            sim.report(*parts[1], returned=[0])
            sim.report(*parts[0], returned=[0])
        else:
            end(sim, parts[0], "lost", **RANK_LOST)
    assert tries == 3
    assert "failing to start together" in job_reasons.explain(sim.partition.applications[app], Target(app))[0].message
    tick(sim)
    assert sim.demand.backlogs


def test_attempts_events_and_timelines_show_every_worker(sim, app):
    def timeline():
        draft = timelines.Draft(sim.partition.applications[app], 10, START)
        for chunk in (each for each in sim.chunks if each.page >= 0):
            draft.add(chunk.body)
        return [(each.worker, each.ranks) for each in draft.complete().attempts]

    parts = run(sim)
    for _ in ("running", "ended"):
        (job,) = sim.jobs(app)
        assert job.ranks == 4
        assert list(map(str, job.attempts[0].hosts)) == ["a (ranks 0-1)", "b (rank 2)", "c (rank 3)"]
        assert [each.hosts for each in sim.events(job.id) if each.event == "started"] == [job.attempts[0].hosts]
        assert timeline() == [("a", 2), ("b", 1), ("c", 1)]
        end(sim, parts[0])


def test_fair_share_counts_every_ranks_cpus_once(sim, app):
    for part in reversed(run(sim)):
        end(sim, part, seconds=100)
    other = Sim()
    other.submit(main={"cpus": 8})
    other.finish(seconds=100)
    assert sim.partition.usage.usages[USER.user] == other.partition.usage.usages[USER.user]


def test_predictions_are_for_so_many_ranks_and_their_memory_is_for_each(sim, app):
    def prediction(ranks):
        (step,) = sim.partition.applications[sim.submit(main={"mpi": ranks, "cpus": 2})].steps.values()
        return step.prediction(sim.partition.predictor)

    end(sim, run(sim)[0], seconds=100, peak_memory=4000)
    assert prediction(4).basis == "timed" != prediction(2).basis
    assert 1000 <= prediction(4).peak_memory < 2000


def test_a_gang_is_never_taken_for_a_short_job_that_may_wait_for_cpus(sim):
    sim.submit(main={"mpi": 4, "array": "1-2"})
    end(sim, run(sim)[0], seconds=0.01)
    assert all(each.expected_seconds >= 0.5 for each, _ in seat(sim, *SPREAD))


def test_a_result_is_reused_only_for_as_many_ranks(sim):
    sim.submit(main={"mpi": 4, "cache": True})
    end(sim, run(sim)[0])
    assert sim.states(sim.submit(main={"mpi": 4, "cache": True})) == ["succeeded"]
    assert sim.jobs(sim.submit(main={"mpi": 2, "cache": True}))[0].ran_because == "the ranks changed"


def test_a_leader_is_not_suspected_for_its_gangs_failures(sim):
    sim.submit(main={"mpi": 2, "array": "1-40"})
    for _ in range(20):
        end(sim, seat(sim, (B, 1), (C, 1))[0])
    for _ in range(10):
        end(sim, seat(sim, (A, 1), (worker("bad"), 1))[0], "failed")
    assert sim.demand.backlogs[0].shape.shunned == () and not sim.take(Quarantine)


def storm(sim, app, chance):
    """Any news of any part ever given may come at any time, from anyone."""
    made, workers = [], [worker(name) for name in "abcd"]
    for _ in range(120):
        event = chance.randrange(14)
        if event < 3 or not made:
            ranks = chance.choice([(3,), (2, 1), (1, 2), (1, 1, 1)])
            placed = zip(chance.sample(workers, len(ranks)), ranks, strict=True)
            made += seat(sim, *placed) if sim.demand.backlogs else []
            continue
        assignment, at = part = chance.choice(made[-8:])
        job, before = assignment.tasks[0].job, sim.jobs(app)
        match event:
            case 3 | 4:
                start(sim, part)
            case 5 | 6:
                outcome = chance.choice(["succeeded", "failed", "lost", "evicted", "cancelled"])
                sender = chance.choice([at, at, at, *workers])
                end(sim, (assignment, sender), outcome, **chance.choice([{}, RANK_LOST]))
                assert sender.worker == assignment.gang.members[0].worker or sim.jobs(app) == before
            case 7:
                sim.report(assignment, at, returned=[job])
            case 8:
                chance.choice([sim.lose, lambda at, id=assignment.id: sim.send(Undeliverable(at.session, id))])(at)
            case 9:
                sim.announce(chance.choice([at, replace(at, session=f"new-{at.worker}"), *workers]), assignment)
            case 10 | 11:
                sim.act(chance.choice(["cancel", "hold", "release", "release", "retry", "retry"]), f"{app}_{job}")
            case 12:
                held = open_parts(sim)
                sim.restart()
                assert (sim.jobs(app), open_parts(sim)) == (before, held)
                sim.wait(10)
            case 13:
                tick(sim)


def open_parts(sim):
    return {
        (id, part.sequence): (part.attempts, part.member, part.member in part.span.begun, part.tariff, part.span.breach)
        for id, session in sim.partition.sessions.items()
        for part in session.assignments.values()
    }


@pytest.mark.parametrize("seed", range(25))
def test_whatever_happens_every_job_can_still_end_with_one_result(sim, seed):
    app = sim.submit(main={"mpi": 3, "array": "1-4", "retries": 1})
    storm(sim, app, random.Random(seed))
    for at in [session.at for session in sim.partition.sessions.values()]:
        sim.lose(at)
    assert is_all_closed(sim)
    sim.act("retry", app)
    sim.act("release", app)
    tick(sim)
    while sim.demand.backlogs:
        end(sim, seat(sim, (A, 1), (B, 2))[0])
    assert sim.status(app).counts == {"succeeded": 4}
    assert is_all_closed(sim) and not any(key.startswith("absent/") for key in sim.records)


@pytest.mark.parametrize("seed", range(40))
def test_however_many_parts_go_the_job_is_queued_again_once_and_all_are_stopped(sim, app, seed):
    chance, parts = random.Random(seed), run(sim)
    gone = chance.sample(parts, chance.randint(1, 3))
    for part in gone:
        MISHAPS[chance.choice(list(MISHAPS))][0](sim, part)
        if chance.random() < 0.3:
            sim.restart()
            sim.wait(10)
    assert set(stopped(sim)) >= {at.worker for _, at in parts} - {at.worker for _, at in gone}
    for part in chance.sample(parts * 2, 6):
        end(sim, part, chance.choice(["cancelled", "lost"]), seconds=5, **RANK_LOST)
    assert len(sim.history[app]) == 1 and ends(sim, app)[0][0] in ("evicted", "lost")
    assert sim.states(app) == ["queued"] and is_all_closed(sim)
