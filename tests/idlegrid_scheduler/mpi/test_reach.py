"""Finding workers that reach each other, on made-up networks."""

import itertools
import math
import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from idlegrid_model.limits import MIB
from idlegrid_model.messages import Offer
from idlegrid_model.protocol import Ad, Capacity
from idlegrid_model.reach import LISTEN_FOR, MAX_MEMBERS
from idlegrid_scheduler.mpi.peers import SILENT_AFTER
from idlegrid_scheduler.mpi.reach import REMIND_EVERY, Apart, Probing, Reach, Seated
from idlegrid_scheduler.outgoing import to_gateways
from idlegrid_scheduler.workers import Worker
from idlegrid_worker.peers.findings import LONGEST_RETRY, PROOF_HOLDS
from tests.support.sim import PLATFORM, START, worker
from tests.support.switchboard import Switchboard


class Fleet:
    def __init__(self, seed=0):
        self.board, self.reach, self.now = Switchboard(seed), Reach(), 0.0
        self.workers, self.slots = {}, {}
        self.loses = lambda name: False

    def add(self, *names, slots=1, group=None, **plug):
        for name in names:
            self.board.plug(name, **plug)
            ad = Ad(name=name, platform=PLATFORM, version="1", cpus=slots, memory=1, has_bash=True, group=group)
            offer = Offer(worker(name), ad, Capacity(version=1, free_cpus=slots, free_memory=1))
            slot = len(self.workers)
            self.workers[name], self.slots[name] = Worker(offer, None, slot, 1 << slot, 0.0, START), slots

    def find(self, ranks, **options):
        return self.reach.find(((self.workers[name], n) for name, n in self.slots.items()), ranks, self.now, **options)

    def deliver(self):
        """Whether there were any orders."""
        names = {each.offer.of.session: name for name, each in self.workers.items()}
        messages = [message for _, message in to_gateways(self.reach.take_orders(self.now))]
        for message in messages:
            assert len(msgspec.json.encode(message)) < MIB
            for session, order in message.orders:
                if not self.loses(names[session]):
                    self.tell(names[session], self.board.obey(names[session], order, self.now))
        return bool(messages)

    def tell(self, name, reach):
        self.workers[name].offer.capacity.reach = reach
        self.reach.hear(self.workers[name])

    def settle(self, ranks):
        while True:
            answer = self.find(ranks)
            if not self.deliver():
                return answer

    def outwait(self, ranks):
        while isinstance(answer := self.settle(ranks), Probing):
            self.now += REMIND_EVERY
        return answer

    def wait(self, seconds, ranks=None):
        """Asks whenever there is news, if there is a job. Returns the answers."""
        answers = []
        for _ in range(int(seconds)):
            self.now += 1
            for name in self.workers:
                self.tell(name, self.board.reach(name, self.now))
            if self.reach.take_news(self.now) and ranks:
                answers.append(self.find(ranks))
                self.deliver()
        return answers

    def listening(self):
        return {name for name, station in self.board.stations.items() if station.listener}

    def seated(self, ranks):
        answer = self.settle(ranks)
        assert isinstance(answer, Seated), answer
        assert sum(place.ranks for place in answer.places) == ranks
        assert all(0 < place.ranks <= self.slots[place.worker.name] for place in answer.places)
        for source, target in itertools.permutations(answer.places, 2):
            assert self.board.probes[source.worker.name, target.worker.name]
            assert self.board.connects(source.worker.name, target.worker.name, target.endpoint.address)
        return {place.worker.name: place.endpoint and place.endpoint.address for place in answer.places}


@pytest.fixture
def fleet():
    return Fleet()


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def test_only_the_first_workers_that_would_do_are_troubled(fleet):
    fleet.add(*names("pc", 100), slots=2)
    first = fleet.find(7)
    assert isinstance(first, Probing)
    assert [place.ranks for place in first.places] == [2, 2, 2, 1]
    assert list(fleet.seated(7)) == names("pc", 4)
    assert fleet.listening() == set(names("pc", 4))
    assert sum(fleet.board.probes.values()) == 4 * 3


def test_nothing_is_opened_for_one_worker_for_too_few_or_for_a_question(fleet):
    fleet.add("a", "b", slots=4)
    assert fleet.seated(4) == {"a": None}
    assert fleet.settle(9).too_few
    assert isinstance(fleet.find(8, probe=False), Probing)
    assert not fleet.deliver()
    assert (fleet.listening(), fleet.reach.next_news()) == (set(), math.inf)


def test_a_job_spans_only_so_many_workers_so_large_ones_are_taken(fleet):
    fleet.add(*names("pc", MAX_MEMBERS + 1))
    assert f"at most {MAX_MEMBERS} workers" in fleet.settle(MAX_MEMBERS + 1).message
    fleet.add("x", "y", slots=MAX_MEMBERS - 1)
    assert len(fleet.seated(MAX_MEMBERS + 1)) <= 3


def test_two_networks_are_two_islands(fleet):
    fleet.add("a1", "a2", wire="a", slots=2)
    fleet.add("b1", "b2", "b3", wire="b", slots=2)
    assert list(fleet.seated(5)) == ["b1", "b2", "b3"]
    apart = fleet.settle(7)
    assert [island.slots for island in apart.islands] == [6, 4]
    assert "2 islands: b1, b2, b3, with room for 6; a1, a2, with room for 4" in apart.message
    assert fleet.find(7, probe=False) == apart


@pytest.mark.parametrize("hidden", ["a", "b"])
def test_one_way_is_not_enough(fleet, hidden):
    for name in "ab":
        fleet.add(name, hidden=name == hidden)
    other = "b" if hidden == "a" else "a"
    assert f"{other} does not reach {hidden} at port 50000 of 10.0.0." in fleet.settle(2).message


def test_a_worker_on_two_networks_does_not_join_them(fleet):
    fleet.add("both", addresses={"10.1.0.1/24": "a", "10.2.0.1/24": "b"})
    fleet.add("a1", addresses={"10.1.0.2/24": "a"})
    fleet.add("b1", addresses={"10.2.0.2/24": "b"})
    assert "Only some pairs" in fleet.settle(3).message
    fleet.add("b2", addresses={"10.2.0.3/24": "b"})
    assert fleet.seated(3) == {"both": "10.2.0.1", "b1": "10.2.0.2", "b2": "10.2.0.3"}


def test_each_member_needs_one_address_for_all_the_others(fleet):
    fleet.add("a", addresses={"10.1.0.1/24": "ab", "10.3.0.1/24": "ca"})
    fleet.add("b", addresses={"10.1.0.2/24": "ab", "10.2.0.2/24": "bc"})
    fleet.add("c", addresses={"10.2.0.3/24": "bc", "10.3.0.3/24": "ca"})
    assert isinstance(fleet.settle(3), Apart)


def test_loopback_is_for_all_members_or_none(fleet):
    fleet.add("a", "b", host="shared")
    fleet.add("c")
    assert fleet.seated(2) == {"a": "127.0.0.1", "b": "127.0.0.1"}
    assert fleet.seated(3) == {"a": "10.0.0.1", "b": "10.0.0.2", "c": "10.0.0.3"}


def test_ipv6_serves_where_ipv4_does_not(fleet):
    fleet.add("a", addresses={"192.168.1.2/24": "home a", "fd00::a/64": "six"})
    fleet.add("b", addresses={"192.168.1.3/24": "home b", "fd00::b/64": "six"})
    assert fleet.seated(2) == {"a": "fd00::a", "b": "fd00::b"}


def test_workers_that_open_no_port_are_passed_over_and_named(fleet):
    fleet.add("shut", failure="every port that it may use is taken")
    fleet.add("deaf", "a", "b")
    fleet.loses = lambda name: name == "deaf"
    assert list(fleet.seated(2)) == ["a", "b"]
    assert isinstance(fleet.settle(3), Probing)
    fleet.wait(SILENT_AFTER + REMIND_EVERY, 3)
    assert "shut opened no port (every port that it may use is taken), and 1 more" in fleet.settle(3).message
    assert all(isinstance(answer, Apart) for answer in fleet.wait(100, 3))


def test_lost_orders_are_sent_again(fleet):
    fleet.add(*names("pc", 4))
    chance = random.Random(1)
    fleet.loses = lambda name: chance.random() < 0.5
    assert isinstance(fleet.settle(4), Probing)
    assert isinstance(fleet.wait(150, 4)[-1], Seated)


def test_a_new_scheduler_has_the_results_from_the_offers(fleet):
    fleet.add(*names("pc", 4))
    fleet.seated(4)
    fleet.reach = Reach()
    assert isinstance(fleet.find(4), Seated)


def test_proofs_are_renewed_while_they_are_wanted_and_then_the_ports_close(fleet):
    fleet.add("a", "b", "c")
    fleet.seated(3)
    assert all(isinstance(answer, Seated) for answer in fleet.wait(2 * PROOF_HOLDS, 3))
    assert 12 < sum(fleet.board.probes.values()) < 50
    fleet.wait(LISTEN_FOR + REMIND_EVERY)
    assert (fleet.listening(), fleet.reach.next_news()) == (set(), math.inf)
    fleet.seated(3)


def test_a_network_that_breaks_and_is_mended_is_noticed_both_times(fleet):
    fleet.add("a", "b", "c")
    fleet.seated(3)
    fleet.board.cut = {("a", "c")}
    assert isinstance(fleet.wait(PROOF_HOLDS / 2, 3)[-1], Apart)
    assert all(isinstance(answer, Apart) for answer in fleet.wait(300, 3))
    fleet.board.cut = set()
    assert isinstance(fleet.wait(LONGEST_RETRY + 2 * REMIND_EVERY, 3)[-1], Seated)


def test_a_gang_that_failed_to_meet_is_not_seated_again(fleet):
    fleet.add("a", "b", "c")
    assert list(fleet.seated(2)) == ["a", "b"]
    fleet.board.stations["a"].hidden = True
    fleet.board.doubt("b")
    fleet.tell("b", fleet.board.reach("b", fleet.now))
    assert list(fleet.seated(2)) == ["b", "c"]


def test_nonsense_from_a_worker_seats_nobody(fleet):
    fleet.add("a", "b")
    fleet.seated(2)
    told = fleet.board.reach("a", 0)
    fleet.tell("a", replace(told, version=99, listener=replace(told.listener, addresses=("", "<b>", "224.0.0.1"))))
    assert isinstance(fleet.find(2), Apart)


@pytest.mark.parametrize("seed", range(4))
def test_in_a_small_fleet_a_set_is_found_whenever_there_is_one(seed):
    chance = random.Random(seed)
    for _ in range(15):
        fleet, everyone = Fleet(seed), names("pc", chance.randint(2, 8))
        for name in everyone:
            fleet.add(name, slots=chance.randint(1, 3))
        loss = chance.choice([0.1, 0.3, 0.6])
        cut = fleet.board.cut = {pair for pair in itertools.permutations(everyone, 2) if chance.random() < loss}
        sets = (each for size in range(len(everyone)) for each in itertools.combinations(everyone, size + 1))
        most = max(sum(map(fleet.slots.get, each)) for each in sets if cut.isdisjoint(itertools.permutations(each, 2)))
        fleet.seated(most)
        assert isinstance(fleet.settle(most + 1), Apart)


@pytest.mark.slow
def test_a_lab_is_found_among_many_homes_with_few_probes(fleet):
    homes = 3000
    for number, name in enumerate(names("home", homes)):
        fleet.add(name, addresses={f"192.168.1.{number % 250 + 2}/24": name, "10.9.0.9/8": "internet"}, hidden=True)
    for number, name in enumerate(names("lab", 12)):
        fleet.add(name, addresses={f"10.1.0.{number + 2}/24": "internet"})
    assert [place.worker.name for place in fleet.outwait(12).places] == names("lab", 12)
    apart = fleet.outwait(13)
    assert f"and {homes - 2} more" in apart.message
    del fleet.slots["home0"]
    assert fleet.find(13) is apart, "a long search is made again at once"
    assert sum(fleet.board.probes.values()) < 10_000 + 15 * homes
    assert max(Counter(source for source, _ in fleet.board.probes).values()) < 400
    assert fleet.now < 300


def test_ever_new_workers_that_reach_nobody_do_not_hide_those_that_do(fleet):
    fleet.add(*names("home", 20), hidden=True)
    fleet.add("a", "b")
    fleet.outwait(2)
    fleet.wait(REMIND_EVERY, 2)
    before, fleet.slots = fleet.slots, {}
    fleet.add(*names("new", 4), hidden=True)
    fleet.slots |= before
    assert [place.worker.name for place in fleet.find(2).places] == ["a", "b"]


@pytest.mark.slow
def test_the_widest_job_is_seated(fleet):
    fleet.add(*names("pc", 2 * MAX_MEMBERS), slots=16)
    assert len(fleet.seated(16 * MAX_MEMBERS)) == MAX_MEMBERS
