"""Random histories of the book, judged by an oracle that knows only the answers given, and Hall's condition."""

import random
from contextlib import suppress
from datetime import timedelta
from itertools import combinations
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from idlegrid_coordinator.core.booking import appraisal, shelf, timetable
from idlegrid_model.booking import Wish, Wishes
from idlegrid_model.errors import ConflictError
from tests.support.bookings import Office, at

USERS = ("ada", "grace", "admin")
HOLDING = ("offered", "confirmed")
HALF_HOUR = timedelta(minutes=30)


class Machine(NamedTuple):
    name: str
    cpus: int
    gpus: int
    group: str | None
    only_user: str | None

    def serves(self, user, moment):
        is_open = self.group != "night" or not 6 <= moment.hour < 9
        return is_open and self.only_user in (None, user) and (self.group != "staff" or user == "ada")


REQUIREMENTS = {
    None: lambda machine: True,
    "Gpus > 0": lambda machine: machine.gpus > 0,
    "Cpus >= 3": lambda machine: machine.cpus >= 3,
    'Gpus == 0 || WorkerGroup =?= "night"': lambda machine: machine.gpus == 0 or machine.group == "night",
}


def fits(machines, promises, moment):
    """No set of promises is for more than all the workers that any of them may use, nor anyone's for over 3/4."""
    wanted = {}
    for each in promises:
        if each.start <= moment < each.end:
            usable = frozenset(
                m for m in machines if m.serves(each.owner, moment) and REQUIREMENTS[each.requirements](m)
            )
            wanted[usable] = wanted.get(usable, 0) + each.cpus
    for user in USERS:
        own = sum(each.cpus for each in promises if each.owner == user and each.start <= moment < each.end)
        if own > max(1, sum(m.cpus for m in machines if m.serves(user, moment)) * 3 // 4):
            return False
    subsets = (subset for size in range(len(wanted)) for subset in combinations(wanted, size + 1))
    return all(sum(map(wanted.get, sets)) <= sum(m.cpus for m in frozenset().union(*sets)) for sets in subsets)


class Promise(NamedTuple):
    owner: str
    cpus: int
    start: object
    end: object
    requirements: str | None


class History:
    def __init__(self, seed):
        self.chance, self.office = random.Random(seed), Office()
        self.machines, self.waiting, self.made = [], [], {}
        self.wishes = []
        self.office.set_group("night", hours="09:00-06:00")
        self.office.set_group("staff", allowed=["staff"])
        self.office.set_user("ada", groups=["staff"])
        for _ in range(4):
            self.add_worker()

    def run(self, steps):
        acts = [self.begin, self.poll, self.count, self.hear] * 4 + [self.confirm, self.pass_time, self.probe] * 2
        for _ in range(steps):
            self.chance.choice([*acts, self.cancel, self.office.reload, self.add_worker, self.wish])()
            while self.office.granted:
                for each in self.office.granted.pop(0).reservations.values():
                    self.note(each)

    def add_worker(self):
        if len(self.machines) < 6:
            choose = self.chance.choice
            traits = (
                choose([1, 2, 3, 4]),
                choose([0, 1]),
                choose([None, "night", "staff"]),
                choose([None] * 4 + ["grace"]),
            )
            self.machines.append(machine := Machine(f"pc{len(self.machines)}", *traits))
            self.office.market.offer(**machine._asdict())

    def draw(self):
        choose = self.chance.choice
        start = at(choose(range(6, 20)) / 2)
        return Promise(
            choose(USERS),
            choose([1, 1, 2, 3, 5]),
            start,
            start + choose([1, 2, 5]) * HALF_HOUR,
            choose([*REQUIREMENTS]),
        )

    def message_for(self, promise, **options):
        hours = (promise.end - promise.start) / timedelta(hours=1)
        return self.office.message(
            promise.cpus, promise.start.isoformat(), hours, promise.owner, requirements=promise.requirements, **options
        )

    def begin(self):
        self.waiting.append(self.message_for(self.draw(), confirm=self.chance.random() < 0.2))
        self.poll(self.waiting[-1])

    def poll(self, message=None):
        """Requests are repeated after they have been answered, too."""
        if self.waiting:
            self.note(self.office.handle(message or self.chance.choice(self.waiting[-6:])))

    def wish(self):
        promise = self.draw()
        wish = Wish(str(len(self.wishes)), promise.cpus, promise.start, promise.end, promise.requirements)
        self.wishes.append(Wishes(17, "grace", (1, len(self.wishes)), [wish]))
        self.office.handle(self.chance.choice(self.wishes[-2:]))
        # What that gives up is cancelled at once, though the application is told only with the answer.
        kept = {each.id for each in self.office.rules.reservations}
        for id in [id for id, each in self.made.items() if each.application and id not in kept]:
            self.made[id] = replace(self.made[id], state="cancelled")

    def count(self):
        if self.office.questions:
            self.office.censuses.append(self.office.count(self.office.questions.pop()))

    def hear(self):
        """Any census of late, however often."""
        if self.office.censuses:
            self.office.handle(self.chance.choice(self.office.censuses[-2:]))

    def confirm(self):
        if self.made:
            with suppress(ConflictError):
                self.note(self.office.confirm(self.chance.choice(list(self.made.values())[-6:])))

    def cancel(self):
        if self.made:
            self.note(self.office.cancel(self.chance.choice(list(self.made.values()))))

    def pass_time(self):
        """Or a new owner's clock is slower."""
        self.note_lapses()
        if (seconds := self.chance.choice([1, 1, 1, 2, 61, -61])) < 0:
            self.office.reload()
        self.office.wait(seconds, tick=self.chance.random() < 0.5)
        for each in [each for each in self.made.values() if seconds < 0 and each.state == "lapsed"]:
            with suppress(ConflictError):
                self.note(self.office.confirm(each))

    def probe(self):
        """The book refuses nothing that fits, and the times that it names are the nearest that can be had."""
        self.office.deliver()
        listed = self.office.list(current=True)
        assert not any(each.at_risk for each in listed)
        promise = self.draw()
        answer = self.office.ask(self.message_for(promise))
        self.note(answer)
        if answer.id is None:
            held = self.office.list(current=True)
            shifts = (number * HALF_HOUR for number in range(-20, 30))
            moved = [promise._replace(start=promise.start + by, end=promise.end + by) for by in shifts]
            assert not self.allows([*held, promise], promise)
            earlier = next((m for m in moved[19::-1] if m.start >= at(0.5) and self.allows([*held, m], m)), None)
            later = next((m for m in moved[21:] if self.allows([*held, m], m)), None)
            named = [each.start for each in answer.alternatives if each.start >= at(0.5)]
            assert named == [each.start for each in (earlier, later) if each]

    def allows(self, promises, promise):
        count = (promise.end - promise.start) // HALF_HOUR
        return all(fits(self.machines, promises, promise.start + number * HALF_HOUR) for number in range(count))

    def note_lapses(self):
        # An offer that has lapsed by any clock is out, until the book says that it holds after all.
        for id, each in self.made.items():
            if each.state == "offered" and each.expires <= self.office.now:
                self.made[id] = replace(each, state="lapsed")

    def note(self, answer):
        if answer is None or answer.id is None:
            return
        self.made[answer.id] = answer
        self.note_lapses()
        if answer.state in HOLDING:
            assert self.allows([each for each in self.made.values() if each.state in HOLDING], answer), "overbooked"


@pytest.mark.parametrize("seed", range(8))
def test_capacity_is_never_promised_twice(seed):
    history = History(seed)
    history.run(250)
    assert len(history.made) > 5


@pytest.mark.slow
def test_nor_in_many_more_histories():
    for seed in range(8, 100):
        History(seed).run(300)


@pytest.mark.slow
def test_nor_when_there_is_no_time_to_work_out_each_stretch(monkeypatch):
    monkeypatch.setattr(timetable, "_EFFORT", 40)
    monkeypatch.setattr(History, "probe", lambda self: self.note(self.office.ask(self.message_for(self.draw()))))
    for seed in range(20):
        History(seed).run(300)


def forget_others(patch):
    real = appraisal.allot
    patch.setattr(appraisal, "allot", lambda supply, then: real(supply, then._replace(promised=frozenset())))


def forget_lapses(patch):
    def holding(self):
        return [entry for entry in self.entries.values() if entry.state(self._desk.now).holds_capacity]

    patch.setattr(shelf.Shelf, "holding", holding)


@pytest.mark.slow
@pytest.mark.parametrize("sabotage", [forget_others, forget_lapses])
def test_the_oracle_catches_a_book_that_overbooks(monkeypatch, sabotage):
    sabotage(monkeypatch)
    monkeypatch.setattr(History, "probe", lambda self: self.note(self.office.ask(self.message_for(self.draw()))))
    with pytest.raises(AssertionError, match="overbooked"):
        for seed in range(100):
            History(seed).run(300)
