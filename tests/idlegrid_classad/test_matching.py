"""What the table costs, and what it does about parties that cost too much. Work is counted, never timed."""

import time
from types import SimpleNamespace

import pytest

from idlegrid_classad import BudgetSpentError, ClassAd, Expression, parse
from idlegrid_classad.limits import MAX_STEPS
from idlegrid_classad.matching import MatchTable, Settled, members
from idlegrid_classad.matching.costs import TURN, allowance


def add(side, requirements="true", rank=None, owner="", **attributes):
    return side.add(ClassAd(attributes), parse(requirements).clauses(), rank and parse(rank), owner)


def update(side, slot, requirements="true", rank=None, **attributes):
    side.update(slot, ClassAd(attributes), parse(requirements).clauses(), rank and parse(rank))


def settle(table):
    while not table.is_settled:
        table.settle(100_000)


def with_machines(count, requirements="true"):
    table = MatchTable()
    for number in range(count):
        add(table.machines, requirements, Memory=number, Machine=f"lab{number % 10}-{number}")
    settle(table)
    return table


def everyone(count):
    return 2**count - 1


def costly(steps, reading="TARGET.Memory"):
    """True for a number, and short, but it takes about that many steps."""
    return f'size(split(strcat({reading}, "{" a" * steps * 2}"))) > 0'


def endless(reading="TARGET.Memory"):
    return " || ".join([f"!({costly(MAX_STEPS // 3, reading)})"] * 3) + " || true"


@pytest.fixture
def work(monkeypatch):
    """Counts the evaluations that are given a budget, as all the table's are, and their steps."""
    counted, evaluate = SimpleNamespace(evaluations=0, steps=0), Expression.evaluate

    def counting(self, *ads, budget=None):
        budget = budget or ads[2]
        before = budget.left
        try:
            return evaluate(self, *ads[:2], budget=budget)
        finally:
            counted.evaluations += 1
            counted.steps += before - budget.left

    monkeypatch.setattr(Expression, "evaluate", counting)
    return counted


def test_parties_are_partners_once_both_are_settled_and_until_one_goes():
    table = MatchTable()
    machine = add(table.machines, 'Owner != "bob"', Memory=8)
    alice, bob = (add(table.jobs, "Memory >= 4", Owner=owner) for owner in ("alice", "BOB"))
    assert table.jobs.is_pending(alice) and not table.jobs.partners(alice)
    assert table.settle(10_000) == Settled(jobs=0b11, machines=0b1)
    assert (table.machines.partners(machine), table.jobs.partners(bob)) == (1 << alice, 0)
    assert table.settle(10_000) == Settled(0, 0)
    table.machines.remove(machine)
    assert table.is_settled and not table.jobs.partners(alice)


def test_comparisons_with_distinct_constants_need_no_evaluation(work):
    table = MatchTable()
    for number in range(60):
        wanted = f'(Memory >= {number} || Gpus > 0) && regexp("^lab3", Machine) && Machine != "lab3-{number}"'
        add(table.jobs, wanted, Owner=f"u{number % 3}", RequestMemory=number)
    for number in range(300):
        accepted = 'RequestMemory <= Memory / 2 && member(Owner, {"u0", "u1"})'
        add(table.machines, accepted, Memory=number, Machine=f"lab{number % 10}-{number}")
        if number % 70 == 0:
            settle(table)
    settle(table)
    assert list(members(table.jobs.partners(43))) == list(range(93, 300, 10))
    assert work.evaluations == 0


def test_any_other_expression_is_evaluated_once_for_parties_that_look_alike(work):
    table = MatchTable()
    for number in range(40):
        add(table.jobs, f"Cpus * 2 > {number}", rank="-Cpus", owner=f"u{number}")
        add(table.machines, Cpus=number % 4, Memory=number)
    settle(table)
    assert table.jobs.best(3, table.jobs.partners(3)) == sum(1 << slot for slot in range(2, 40, 4))
    assert work.evaluations == 2 * 4


def test_a_long_list_of_machines_is_not_too_costly():
    table = with_machines(600)
    names = ", ".join(f'"lab{number % 10}-{number}"' for number in range(500))
    job = add(table.jobs, f"member(Machine, {{{names}}})")
    settle(table)
    assert table.jobs.partners(job) == everyone(500)


def test_an_update_redoes_only_what_reads_it(work):
    table = MatchTable()
    machine = add(table.machines, Memory=8, LoadAvg=0.1, KeyboardIdle=0)
    job = add(table.jobs, "Memory * 2 > 9", rank="-LoadAvg")
    settle(table)
    work.evaluations = 0
    update(table.machines, machine, Memory=8, LoadAvg=0.1, KeyboardIdle=5)
    assert table.is_settled and table.jobs.partners(job) == 1 << machine
    update(table.machines, machine, Memory=8, LoadAvg=0.9, KeyboardIdle=5)
    assert table.settle(10_000) == Settled(jobs=0, machines=1 << machine)
    assert work.evaluations == 1
    update(table.machines, machine, Memory=2, LoadAvg=0.9, KeyboardIdle=5)
    assert not table.jobs.partners(job)


@pytest.mark.parametrize("requirements", ["Fits", 'eval("Disk") > Size', "Needs > 0"])
def test_an_update_reaches_whoever_reads_it_indirectly(requirements):
    table, fits = MatchTable(), parse("Disk > TARGET.Size")
    machine = add(table.machines, "Needs > 0", Disk=9, Fits=fits)
    job = add(table.jobs, requirements, Size=5, Needs=parse("Disk - 5") if "Needs" in requirements else 1)
    settle(table)
    for disk, partners in ((1, 0), (8, 1 << machine)):
        update(table.machines, machine, "Needs > 0", Disk=disk, Fits=fits)
        assert not table.jobs.partners(job)
        settle(table)
        assert table.jobs.partners(job) == partners


COSTLY_JOBS = {
    "an endless clause": {"requirements": endless()},
    "a clause that adds up": {"requirements": costly(2_000)},
    "an endless rank": {"rank": endless()},
    "an endless clause over its own ad": {"requirements": endless("MY.Size"), "Size": 1},
    "a clause that does not fold": {"requirements": costly(2_000, 'eval("Memory")')},
    "attributes that double": {"requirements": "a0 > 0", "a15": parse("TARGET.Memory")}
    | {f"a{level}": parse(f"a{level + 1} + a{level + 1}") for level in range(15)},
    "an endless attribute that machines read": {"RequestMemory": parse(endless())},
    "an attribute that adds up": {"RequestMemory": parse(costly(2_000))},
}


@pytest.mark.parametrize("job", COSTLY_JOBS.values(), ids=COSTLY_JOBS)
def test_a_costly_job_alone_is_marked_and_matches_nothing_until_it_is_updated(job, work):
    table = with_machines(50, "RequestMemory =!= 0")
    guilty, innocent = add(table.jobs, **job), add(table.jobs, "Memory + 1 > 0")
    assert table.settle(10**7).jobs == 0b11
    assert work.steps < 3 * allowance(50) + 3 * MAX_STEPS
    assert table.jobs.is_too_costly(guilty) and not table.jobs.is_pending(guilty) and not table.jobs.partners(guilty)
    assert table.jobs.partners(innocent) == everyone(50)
    update(table.jobs, guilty)
    settle(table)
    assert not table.jobs.is_too_costly(guilty) and table.jobs.partners(guilty) == everyone(50)


@pytest.mark.parametrize("requirements", ["Speed > 0", 'eval("Speed") > 0', "Speed > 0 && Slow =!= 1"])
def test_a_machines_costly_attribute_does_not_get_its_readers_marked(requirements):
    table = MatchTable()
    job = add(table.jobs, requirements, Size=1, Slow=parse("TARGET.Speed"))
    for _ in range(8):
        add(table.machines, Speed=parse(endless("TARGET.Size")))
    sound = add(table.machines, Speed=2)
    settle(table)
    assert table.jobs.partners(job) == 1 << sound


def test_long_values_do_not_get_their_reader_marked(work):
    table = MatchTable()
    machine = add(table.machines, "size(split(Arguments)) < 5")
    for number in range(20):
        add(table.jobs, Arguments=f"{number}" + " a" * 8_000)
    short = add(table.jobs, Arguments="a")
    settle(table)
    assert work.steps > allowance(21)
    assert table.machines.partners(machine) == 1 << short


def with_costly_jobs(count):
    """Each is within its allowance."""
    table = with_machines(3)
    for number in range(count):
        add(table.jobs, costly(2_000, f"TARGET.Memory + {number}"), owner="heavy")
    return table


def test_settling_stops_after_about_its_steps_and_other_owners_do_not_wait(work):
    table = with_costly_jobs(20)
    light = add(table.jobs, "Memory * 2 > 1", owner="light")
    calls = []
    while not table.is_settled:
        work.steps = 0
        calls.append(table.settle(10_000))
        assert work.steps < 10_000 + TURN + MAX_STEPS
    assert len(calls) > 8 and (calls[0].jobs | calls[1].jobs) >> light & 1
    assert table.machines.partners(2) == everyone(21)


def test_costly_jobs_do_not_hold_up_a_new_machine():
    table = with_costly_jobs(20)
    light = add(table.jobs, "Memory * 2 > 1", owner="light")
    settle(table)
    machine = add(table.machines, Memory=99)
    assert table.settle(10_000).machines == 1 << machine
    assert table.machines.partners(machine) >> light & 1 and not table.is_settled
    assert table.settle(10**7).machines == 1 << machine
    assert table.machines.partners(machine) == everyone(21)


@pytest.mark.parametrize("reading", ["TARGET.Memory", 'eval("Memory")'])
def test_asking_about_a_costly_clause_is_refused(reading, work):
    table = with_machines(50)
    job = add(table.jobs)
    with pytest.raises(BudgetSpentError):
        table.jobs.passing(job, parse(costly(2_000, reading)), everyone(50))
    assert work.steps < 3 * allowance(50)


@pytest.mark.parametrize("requirements", ["time() < Until", "time() - Until < 0", "CurrentTime < Until", "Open"])
def test_refreshing_settles_again_just_what_reads_the_clock(requirements, monkeypatch):
    table, until = MatchTable(), int(time.time()) + 1_000
    machine = add(table.machines, Until=until, Open=parse("time() < Until"))
    timed, steady = add(table.jobs, requirements), add(table.jobs, "Until > 0")
    settle(table)
    for clock in ("time.time", "idlegrid_classad.scopes.time"):
        monkeypatch.setattr(clock, lambda: until + 1)
    table.refresh()
    assert table.machines.partners(machine) == 1 << timed | 1 << steady
    assert not table.settle(10_000).jobs >> steady & 1
    assert table.machines.partners(machine) == 1 << steady


def test_a_party_is_settled_however_often_the_table_is_refreshed():
    table = with_machines(600)
    job = add(table.jobs, "CurrentTime > Memory")
    for _ in range(40):
        table.refresh()
        table.settle(1)
    assert table.jobs.partners(job) == everyone(600)


def test_nothing_is_kept_for_parties_that_have_gone():
    table = with_machines(5, "RequestMemory < Memory")
    for job in [add(table.jobs, "Memory > 1 && Memory * 2 > 1", rank="Memory", RequestMemory=1) for _ in range(2)]:
        settle(table)
        table.jobs.remove(job)
    jobs = table.jobs
    assert not (jobs._checks.surveys or jobs._families.size or jobs._own.readers or jobs._own._columns)
