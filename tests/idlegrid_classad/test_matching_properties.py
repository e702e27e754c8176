"""The table against the plain evaluation of every pair, over random histories."""

import random
from itertools import product
from math import inf, isnan, nan

import pytest

from idlegrid_classad import ERROR, UNDEFINED, Budget, ClassAd, parse
from idlegrid_classad.matching import MatchTable, families, members
from idlegrid_classad.matching.bitsets import set_of, transposed
from idlegrid_classad.matching.columns import Column
from idlegrid_classad.operators import BINARY

NAMES = ["a", "B", "c", "D", "e"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">=", "=?=", "=!="]
AWKWARD = [
    *(0, 1, 2, -1, 0.0, -0.0, 1.0, 2.5, True, False, nan, inf),
    *(2**53, 2**53 + 1, float(2**53), 2**63 - 1, "", "x", "X", "y", "xy", "1", "é", "É", UNDEFINED, ERROR, (1, "x")),
]
LITERALS = [
    *("0", "1", "2", "-1", "0.0", "-0.0", "1.0", "2.5", "true", "false", 'real("NaN")', "9007199254740993"),
    *("9007199254740992.0", '""', '"x"', '"X"', '"y"', '"É"', "undefined", "error", '{1, "x"}', "relTime(1)"),
]


def name(rng):
    return rng.choice(["", "", "MY.", "TARGET.", "TARGET."]) + rng.choice([str.lower, str.upper])(rng.choice(NAMES))


def literal(rng):
    return rng.choice(LITERALS) if rng.random() < 0.4 else str(rng.randrange(4))


def term(rng):
    if rng.random() < 0.8:
        return name(rng) if rng.random() < 0.65 else literal(rng)
    form = rng.choice(
        ["({} + {})", "({} / {})", "({} ?: {})", "strcat({}, {})", "ifThenElse({}, {}, 1)", "{{1, {}}}[{}]"] * 3
        + ["[p = {}; q = p + {}].q", 'eval("{}") + {}', "size(TARGET) * {} + {}"]
    )
    return form.format(name(rng), term(rng) if "eval" not in form else 0)


def condition(rng, depth=2):
    kind = rng.randrange(10) if depth else rng.randrange(3, 10)
    if kind < 2:
        return (
            "("
            + rng.choice([" && ", " || ", " || "]).join(condition(rng, depth - 1) for _ in range(rng.randint(2, 3)))
            + ")"
        )
    if kind == 2:
        return f"!{condition(rng, depth - 1)}"
    if kind == 3 and rng.random() < 0.4:
        return f'regexp("{rng.choice(["^x", "^X", "^1", "^xy", "y$"])}", {term(rng)})'
    if kind == 3:
        return f"member({term(rng)}, {{{', '.join(literal(rng) for _ in range(rng.randrange(4)))}}})"
    return f"({term(rng)})" if kind == 4 else f"({term(rng)} {rng.choice(COMPARISONS)} {term(rng)})"


class World:
    """Makes parties, many of them with clauses of the same shapes."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.liveliness = rng.choice([0, 0.03, 0.2])
        self.clauses = [parse(condition(rng)) for _ in range(3)]
        self.clauses += [parse(f"TARGET.{each} {rng.choice(COMPARISONS)} MY.{rng.choice(NAMES)}") for each in "ab"]
        self.clauses += [parse("!member(TARGET.c, {MY.a, 2})"), parse("!(TARGET.d < MY.b && TARGET.e)")]
        self.ranks = [None, *(parse(term(rng)) for _ in range(3)), parse("TARGET.a")]

    def value(self):
        rng = self.rng
        if rng.random() < self.liveliness:
            return parse(rng.choice([term, condition])(rng))
        return rng.choice(AWKWARD) if rng.random() < 0.3 else rng.randrange(4)

    def party(self):
        rng = self.rng
        ad = ClassAd({each: self.value() for each in NAMES if rng.random() < 0.75})
        count = rng.choice([0, 1, 1, 1, 2])
        clauses = [rng.choice(self.clauses) if rng.random() < 0.7 else parse(condition(rng)) for _ in range(count)]
        return ad, tuple(clauses), rng.choice(self.ranks)

    def changed(self, party):
        ad, clauses, rank = party
        if self.rng.random() < 0.2:
            return self.party()
        which = self.rng.choice([*NAMES, "unread"])
        kept = {each: ad[each] for each in ad if each != which}
        return ClassAd(kept if self.rng.random() < 0.2 else kept | {which: self.value()}), clauses, rank


def accepts(party, other):
    return all(clause.holds(party[0], other[0]) for clause in party[1])


def score(party, other):
    value = 0 if party[2] is None else party[2].evaluate(party[0], other[0])
    return float(value) if isinstance(value, int | float) and not isnan(value) else 0.0


def chosen(parties, test):
    return set_of([slot for slot, party in parties.items() if test(party)])


def pairs_of(table, jobs, machines):
    pairs = {(job, machine) for job in jobs for machine in members(table.jobs.partners(job))}
    assert pairs == {(job, machine) for machine in machines for job in members(table.machines.partners(machine))}
    return pairs


def assert_answers(world, side, parties, others):
    everyone = set_of(list(others))
    for slot, party in world.rng.sample(list(parties.items()), min(len(parties), 4)):
        assert not side.is_pending(slot) and not side.is_too_costly(slot)
        accepting = chosen(others, lambda other, party=party: accepts(other, party))
        assert side.accepting(slot, everyone) == accepting
        assert side.partners(slot) == accepting & chosen(others, lambda other, party=party: accepts(party, other))
        clause = world.rng.choice([*party[1], parse(condition(world.rng))])
        among = {each: other for each, other in others.items() if world.rng.random() < 0.7}
        passing = chosen(among, lambda other, ad=party[0], clause=clause: clause.holds(ad, other[0]))
        assert side.passing(slot, clause, set_of(list(among))) == passing, clause
        if scores := {each: score(party, other) for each, other in among.items()}:
            assert side.best(slot, set_of(list(among))) == chosen(scores, max(scores.values()).__eq__), party[2]


def change_something(world, side, parties):
    rng, action = world.rng, world.rng.random()
    if not parties or (action < 0.4 and len(parties) < 9):
        party = world.party()
        slot = side.add(*party, owner=rng.choice("uvw"))
        assert slot == min(set(range(10)) - set(parties))
        assert side.is_pending(slot) and not side.partners(slot)
        parties[slot] = party
    elif action < 0.85:
        slot = rng.choice(list(parties))
        parties[slot] = world.changed(parties[slot])
        side.update(slot, *parties[slot])
    else:
        slot = rng.choice(list(parties))
        side.remove(slot)
        del parties[slot]


@pytest.mark.parametrize("seed", range(16))
def test_the_table_agrees_with_evaluating_every_pair(seed, monkeypatch):
    if seed % 4 == 0:
        monkeypatch.setattr(families, "_MAX_SIZE_OF_A_SIDE", 6)
    world, table, jobs, machines = World(seed), MatchTable(), {}, {}
    sides = [(table.jobs, jobs, machines), (table.machines, machines, jobs)]
    for _ in range(30):
        known = pairs_of(table, jobs, machines)
        for _ in range(world.rng.choice([1, 1, 3, 10])):
            change_something(world, *world.rng.choice(sides)[:2])
        if world.rng.random() < 0.2:
            table.refresh()
        assert pairs_of(table, jobs, machines) <= known
        steps, is_thorough = world.rng.choice([1, 200, 10**6]), world.rng.random() < 0.5
        while not table.is_settled:
            known, settled = pairs_of(table, jobs, machines), table.settle(steps)
            for job, machine in pairs_of(table, jobs, machines) - known:
                assert settled.jobs >> job & 1 or settled.machines >> machine & 1
            if not is_thorough and world.rng.random() < 0.3:
                break
        for job, machine in pairs_of(table, jobs, machines):
            assert accepts(jobs[job], machines[machine]) and accepts(machines[machine], jobs[job])
        if table.is_settled:
            for side in sides:
                assert_answers(world, *side)


@pytest.mark.parametrize("seed", range(2))
def test_a_column_compares_as_the_language_does_while_its_values_change(seed):
    rng = random.Random(seed)
    values = AWKWARD * 3
    rng.shuffle(values)
    column = Column(values.__getitem__, Budget(0))
    for operator, constant in product(COMPARISONS, AWKWARD[:-1]):
        changed = rng.randrange(len(values))
        values[changed] = rng.choice(AWKWARD)
        column.forget(1 << changed)
        among = rng.getrandbits(len(values))
        verdicts = {slot: BINARY[operator](values[slot], constant) for slot in members(among)}
        expected = [set_of([slot for slot in verdicts if verdicts[slot] is each]) for each in (True, False, UNDEFINED)]
        assert list(column.compare(operator, constant, among)) == expected, (operator, constant)


@pytest.mark.parametrize("density", [0, 0.002, 0.05, 0.6, 1])
def test_sets_are_listed_and_transposed_at_any_density(density):
    rng = random.Random(1)
    lines = {line: [slot for slot in range(70, 600) if rng.random() < density] for line in rng.sample(range(9, 99), 60)}
    sets = {line: set_of(slots) for line, slots in lines.items()}
    assert {line: list(members(bits)) for line, bits in sets.items()} == lines
    crossed = {(line, slot) for slot, bits in transposed(sets).items() for line in members(bits)}
    assert crossed == {(line, slot) for line, slots in lines.items() for slot in slots}
