"""What attempts are charged, and that each is charged once."""

import random
from collections import Counter
from datetime import timedelta

import msgspec
import pytest
from pytest import approx

from idlegrid_coordinator.core.accounts.charges import Charge
from idlegrid_coordinator.core.accounts.ledger import Ledger, Payer
from idlegrid_coordinator.core.state.changes import Changes, encoded
from idlegrid_coordinator.queries import statements
from idlegrid_model.accounts import Dimension
from idlegrid_model.errors import ForbiddenError
from idlegrid_model.ids import partition_of_user
from idlegrid_model.ledgers import Amounts, Extract, ReadLedger
from idlegrid_model.limits import GIB
from idlegrid_model.messages import Tick
from idlegrid_model.protocol import Standing, Started
from idlegrid_model.spec import Overrides
from idlegrid_model.tokens import Caller, Role
from tests.support import gangs
from tests.support.books import CHEAP, DEAR, report
from tests.support.sim import START, USER, A, B, Sim, worker


def run(sim, on=A, tariff=CHEAP):
    (assignment,) = sim.assign(on, tariff=tariff)
    gangs.start(sim, (assignment, on))
    return assignment


def take(sim, seconds, outcome="succeeded", on=A, tariff=CHEAP, **result):
    assignment = run(sim, on, tariff)
    sim.wait(seconds)
    sim.end(assignment, outcome, on, seconds=seconds, **result)


def costs(sim, by, **query):
    return {getattr(row, by): row.cost for row in report(sim, by, **query).rows}


@pytest.mark.parametrize("outcome", ["succeeded", "failed", "evicted", "cancelled", "lost"])
def test_an_attempt_costs_what_it_asked_for_times_the_time_that_it_ran_however_it_ends(sim, outcome):
    app = sim.submit(main={"cpus": 2, "memory": "3G", "gpus": 1})
    take(sim, 10, outcome, tariff=DEAR, cpu_seconds=7, peak_memory=GIB, suspended_seconds=50)
    sim.restart()
    total, (attempt,) = report(sim).total, sim.jobs(app)[0].attempts
    assert (total.attempts, total.cpu_seconds, total.measured_cpu_seconds, total.gpu_seconds) == (1, 20, 7, 10)
    assert total.memory_byte_seconds == 30 * GIB
    assert total.cost == attempt.cost == sim.status(app).cost == 20 * 10 + 30 * 2 + 10 * 100
    assert attempt.group == "dear"


def test_a_job_that_asked_for_no_memory_pays_for_the_most_that_it_used(sim):
    sim.submit(main={})
    take(sim, 10, tariff=DEAR, peak_memory=GIB // 2)
    assert report(sim).total.cost == 10 * 10 + 5 * 2


def test_a_retry_with_more_memory_does_not_raise_the_cost_of_jobs_that_are_running(sim):
    app = sim.submit(main={"array": "1-2", "memory": "1G"})
    running = run(sim, tariff=DEAR)
    take(sim, 0, "failed", on=B)
    sim.act("retry", app, Overrides(memory="8G"))
    sim.end(running, seconds=10)
    assert report(sim).total.memory_byte_seconds == 10 * GIB


def test_cpu_time_in_a_reservation_is_paid_for_until_that_ends(sim):
    sim.submit(main={"memory": "1G"})
    (assignment,) = sim.assign(tariff=msgspec.structs.replace(DEAR, reservation="1", prepaid_seconds=100))
    sim.wait(40)
    sim.restart()
    sim.wait(90)
    sim.end(assignment, seconds=90)
    assert (report(sim).total.cpu_seconds, report(sim).total.cost) == (90, approx(30 * 10 + 90 * 2))


def test_each_seat_of_an_mpi_attempt_is_charged_at_its_own_prices(sim):
    app = sim.submit(main={"mpi": 3, "cpus": 2})
    (leader, _), _ = gangs.start(sim, *gangs.seat(sim, (A, 1), (B, 2)))
    sim.restart()
    sim.wait(3600)
    sim.end(leader, seconds=3600, cpu_seconds=300)
    rows = [(row.group, row.attempts, row.measured_cpu_seconds, row.cost) for row in report(sim, "group").rows]
    assert rows == [("a", 1, 100, 2 * 1), ("b", 0, 200, 4 * 2)]
    (attempt,) = sim.jobs(app)[0].attempts
    assert (attempt.cost, [(host.group, host.cost) for host in attempt.hosts]) == (10, [("a", 2), ("b", 8)])


@pytest.mark.parametrize("is_adopted", [False, True])
def test_an_attempt_that_was_written_off_is_charged_by_estimate_until_it_comes_back(sim, is_adopted):
    app = sim.submit(main={})
    assignment = run(sim)
    sim.wait(7200)
    sim.lose()
    assert report(sim).total.cost == sim.jobs(app)[0].attempts[0].cost == sim.jobs(app)[0].attempts[0].seconds == 7200
    sim.restart()
    if is_adopted:
        sim.announce(A, assignment)
    sim.end(assignment, seconds=60)
    sim.end(assignment, seconds=60)
    (row,) = report(sim, "group,hour").rows
    assert (row.group, row.period, row.attempts, row.cost) == ("cheap", START + timedelta(hours=2), 1, 60)
    assert sim.status(app).cost == approx(60)


def test_a_lost_attempt_is_not_charged_for_its_suspension_nor_at_all_if_it_never_started(sim):
    app = sim.submit(main={"array": "1-2"})
    assignment = run(sim)
    sim.assign(tariff=CHEAP)
    sim.wait(10)
    sim.report(assignment, started=[Started(0, 1, 10, Standing(1, suspended=True, seconds=10, cpu_seconds=9))])
    sim.wait(500)
    sim.lose()
    total = report(sim).total
    assert (total.attempts, total.cost, total.measured_cpu_seconds) == (1, 10, 9)
    assert [job.attempts[0].cost for job in sim.jobs(app)] == [10, 0]


def test_a_reused_result_costs_nothing(sim):
    sim.submit(main={"cache": True})
    take(sim, 10)
    again = sim.submit(main={"cache": True})
    (job,) = sim.jobs(again)
    assert job.reused_from and not job.attempts[0].cost
    assert (report(sim).total.attempts, report(sim).total.cost, sim.status(again).cost) == (1, 10, 0)


def test_the_ledger_outlives_an_application_that_is_deleted_while_it_runs(sim):
    app = sim.submit(main={"array": "1-2"})
    take(sim, 10)
    run(sim)
    sim.wait(5)
    sim.delete(app)
    sim.restart()
    assert costs(sim, "application") == {str(app): 15}


def test_a_long_attempt_is_spread_over_the_days_of_the_reader(sim):
    sim.submit(main={})
    sim.wait(3600 - sim.time)
    take(sim, 48 * 3600)
    hours = {zone: [row.cost / 3600 for row in report(sim, "day", time_zone=zone).rows] for zone in ZONES}
    assert hours == {"UTC": [23, 24, 1], "Asia/Kathmandu": [17.25, 24, 6.75], "America/New_York": [4, 24, 20]}
    assert [row.attempts for row in report(sim, "day").rows] == [0, 0, 1]
    since, until = START + timedelta(hours=23, minutes=20), START + timedelta(hours=25, minutes=1)
    assert report(sim, since=since, until=until).total.cost == 2 * 3600


ZONES = ("UTC", "Asia/Kathmandu", "America/New_York")


def test_a_groups_administrator_sees_what_ran_there_but_no_names(sim):
    app = sim.submit(main={"array": "1-2"})
    take(sim, 1)
    take(sim, 1, tariff=DEAR)
    keeper = Caller("grace", Role.USER, administers=("dear",))
    (row,) = report(sim, "application", keeper).rows
    assert (row.application, row.user, row.name, row.cost) == (str(app), USER.user, None, 10)
    assert report(sim, "user", Caller("ada", Role.USER)).total.cost == 0
    assert costs(sim, "group", caller=Caller("root", Role.ADMIN)) == {"cheap": 1, "dear": 10}
    with pytest.raises(ForbiddenError):
        report(sim, caller=Caller("ada", Role.USER), user=USER.user)


def test_a_limit_keeps_the_costliest_rows_and_the_whole_total(sim):
    apps = []
    for seconds in (3, 1, 5):
        apps.append(str(sim.submit(main={})))
        take(sim, seconds)
    limited = report(sim, "application", limit=2)
    assert [row.application for row in limited.rows] == [apps[0], apps[2]]
    assert (limited.omitted_rows, limited.total.cost) == (1, 9)


def test_absurd_times_from_a_worker_fill_no_more_of_the_ledger(sim):
    sim.submit(main={})
    sim.end(run(sim), seconds=1e9, suspended_seconds=1e9, cpu_seconds=-5)
    assert (len(report(sim, "hour").rows), report(sim).total.measured_cpu_seconds) == (1, 0)


def test_many_jobs_add_few_records_and_memory_does_not_grow_with_history():
    ledger, keys = Ledger(0, 1), set()
    for second in range(5000):
        ledger.enter(Payer("ada", 16), Charge(0, None, second, second + 1, Amounts(1, 1.0)))
        keys |= {record.key for record in ledger.take_records(second, posts=second % 10 == 0)}
    assert len(keys) == 3
    for number in range(2, 2000):
        ledger.enter(Payer("ada", 16 * number), Charge(0, None, 0, 1, Amounts(1, 1.0)))
        assert len(ledger.take_records(5000, posts=False)[-1].body) < 4000
    assert len(ledger._sheets) <= 500


def test_what_was_counted_before_there_was_a_ledger_is_not_taken_out_of_it(sim):
    app = sim.submit(main={})
    assignment = run(sim)
    sim.lose()
    record = sim.records[f"absent/{app}/0"]
    job, (absent,) = msgspec.json.decode(record.body)
    record.body = encoded((job, [[*absent[:5], 25.0]]))
    sim.restart()
    sim.end(assignment, seconds=3600)
    assert report(sim).total.cpu_seconds == 3600


@pytest.mark.slow
async def test_a_long_report_is_read_in_pages_of_only_the_readers_sheets(take_over, monkeypatch):
    monkeypatch.setattr(statements, "_MOST_ROWS", 100)
    number = partition_of_user(USER.user)
    journal, ledger = (await take_over())[0], Ledger(number, 1)
    for user in ("a.a", "aba"):
        ledger.enter(Payer(user, 19), Charge(0, "lab", 0, 300 * 86400, Amounts(1, 300.0)))
    await journal.commit(Changes(ledger.take_records(0, posts=True)))
    request, pages = ReadLedger(Extract(by=[Dimension.DAY], reader="a.a")), []
    while not pages or request.cursor:
        pages.append(await statements.read_ledger(journal, number, request))
        request.cursor = pages[-1].next_cursor
    assert [amounts.cpu_seconds for page in pages for _, amounts in page.rows] == approx([1.0] * 300)
    assert len(pages) == 3


WORKERS = {worker(name): tariff for name, tariff in (("a", CHEAP), ("b", DEAR), ("c", CHEAP), ("d", DEAR))}


def stir(sim, chance, apps, given):
    """One thing happens. Workers go on reporting what they were given, however late or often."""
    at, assignment = chance.choice(given) if given else (None, None)
    what = chance.choice(["assign"] * 4 + ["start", "end"] * 3 + ["wait", "lose", "back", "restart", "tick", "act"])
    if what == "assign" and sim.demand.backlogs:
        to = chance.choice(list(WORKERS))
        given += [(to, each) for each in sim.assign(to, slots=chance.randint(1, 3), tariff=WORKERS[to])]
    elif what == "start" and given:
        gangs.start(sim, (assignment, at))
    elif what == "end" and given:
        outcome = chance.choice(["succeeded", "succeeded", "failed", "evicted", "cancelled"])
        tasks = chance.sample(assignment.tasks, 1) * chance.choice([1, 1, 2])
        sim.end(assignment, outcome, at, tasks, seconds=chance.uniform(0, 2000), peak_memory=GIB)
    elif what == "wait":
        sim.wait(chance.choice([1, 40, 5000]))
    elif what == "lose":
        sim.lose(chance.choice(list(WORKERS)))
    elif what == "back" and given:
        sim.announce(at, *(each for to, each in given if to == at and chance.random() < 0.8))
    elif what == "restart":
        sim.restart()
    elif what == "tick":
        sim.send(Tick())
    elif what == "act":
        sim.act(chance.choice(["cancel", "retry", "retry", "hold", "release", "release"]), chance.choice(apps))


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 150))])
def test_whatever_happens_the_ledger_is_the_sum_of_the_attempts(seed):
    sim, chance, given = Sim(), random.Random(seed), []
    steps = [{"array": "1-6", "retries": 2, "cpus": 2}, {"array": "1-3", "quorum": 2, "memory": "2G"}]
    chance.shuffle(steps)
    apps = [sim.submit(main=step) for step in steps]
    for _ in range(200):
        stir(sim, chance, apps, given)
    sim.wait(40)
    for at in WORKERS:
        sim.lose(at)
    cost, attempts = Counter(), Counter()
    for app, step in zip(apps, steps, strict=True):
        for attempt in (attempt for job in sim.jobs(app) for attempt in job.attempts if attempt.started):
            tariff, gib = WORKERS[worker(attempt.worker)], 2 if "memory" in step else attempt.peak_memory / GIB
            own = (step.get("cpus", 1) * tariff.prices.cpu + gib * tariff.prices.memory) * attempt.seconds / 3600
            assert (attempt.group, attempt.cost) == (tariff.group, approx(own))
            cost[str(app), tariff.group] += own
            attempts[str(app), tariff.group] += 1
        assert sim.status(app).cost == approx(cost[str(app), "cheap"] + cost[str(app), "dear"], abs=1e-6)
    rows = {(row.application, row.group): row for row in report(sim, "application,group").rows}
    assert {key: row.attempts for key, row in rows.items()} == attempts
    assert {key: row.cost for key, row in rows.items()} == approx(dict(cost), abs=1e-6)
    assert sum(row.cost for row in report(sim, "user,hour").rows) == approx(cost.total(), abs=1e-6)
