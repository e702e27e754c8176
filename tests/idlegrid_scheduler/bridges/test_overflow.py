import math
import random

import pytest

from idlegrid_model.bridges import MAX_SHAPES_ASKED, Room
from idlegrid_model.ids import USER_PARTITIONS
from idlegrid_model.messages import Answer, FlockRule, Offer, Offers, Orders, Proposals, Restriction, Whereabouts
from idlegrid_model.policies import GroupPolicy, UserPolicy
from idlegrid_model.prices import Prices
from idlegrid_model.promotions import Promotion
from idlegrid_model.protocol import Ad, Capacity, Overflow, Withheld
from idlegrid_model.shapes import SPARE_PRIORITY, Guest
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_model.timing import STALE_AFTER, TICK
from idlegrid_model.views import WorkersQuery
from idlegrid_scheduler.bridges.overflow import Overflowing
from idlegrid_scheduler.hosting.rooms import find_rooms
from idlegrid_scheduler.plans.followed import Wait
from idlegrid_scheduler.views.totals import summarise
from idlegrid_scheduler.views.workers import list_workers
from idlegrid_scheduler.why.bridges import explain_flock
from idlegrid_scheduler.workers import PROPOSAL_LIFETIME
from tests.support.market import Market, jobs, load
from tests.support.sim import START

FLOCKS = {"away": FlockRule("away-", "host")}
PROMOTED = {name: Promotion(by="admin", since=START) for name in ("north", "south")}


class Home(Market):
    def __init__(self, **rules):
        super().__init__()
        self.overflow = Overflowing(self.pool)
        self.told = {}
        self.rules(**rules)

    def rules(self, **rules):
        super().rules(**{"flocks": FLOCKS, "promoted": PROMOTED} | rules)

    def bridge(self, name="away", rooms=(), seen=0, *, session=None, group=None, only_user=None, **capacity):
        kind = "master" if name in PROMOTED else "flock"
        ad = Ad(name=name, platform="", version="1", cpus=0, memory=0, has_bash=False, bridge=kind)
        ad.group, ad.only_user = group, only_user
        seen, version = dict.fromkeys(range(USER_PARTITIONS), seen), next(self._versions)
        capacity = Capacity(version=version, free_cpus=0, free_memory=0, rooms=list(rooms), seen=seen, **capacity)
        offers = Offers([Offer(Whereabouts(session or f"{name}-1", 1, "gateway", name, kind), ad, capacity)])
        self.pool.on_offers(offers, self.now, self.wall)

    def has_room(self, count, name="away", slots=None, **options):
        """For each shape that it was told of."""
        slots = count if slots is None else slots
        self.bridge(name, [Room(each.key, count, slots) for each in self.told[name]], **options)

    def round(self, after=0.2):
        self.now += after
        super().round()
        self.frames = 0
        for _, message in self.overflow.work(self.now):
            self.proposals += message.proposals if isinstance(message, Proposals) else []
            for session, order in message.orders if isinstance(message, Orders) else ():
                if isinstance(order, Overflow):
                    self.told[session.partition("-")[0]] = order.wanted
                    self.frames += 1
        return [(each.to.worker, each.count) for each in self.proposals]


def overflowing(*backlogs, name="away", **rules):
    home = Home(**rules)
    home.bridge(name)
    home.demand(*backlogs)
    home.round()
    return home


def test_only_what_cannot_start_at_home_is_offered():
    home = Home()
    home.bridge()
    home.offer("own", cpus=2)
    home.demand(jobs(5))
    assert home.round() == [("own", 2)]
    (wanted,) = home.told["away"]
    assert (wanted.count, wanted.shape.guest) == (3, Guest("researcher", flocked=True))
    home.has_room(10)
    assert home.round() == [("away", 3)]
    assert home.proposals[0].abroad == wanted.shape
    assert home.told["away"] == []


def test_a_bridge_is_not_among_the_pools_workers():
    home = overflowing(jobs(1))
    assert not home.pool.fleet.known
    assert summarise(home.pool.fleet).online.workers == 0


def test_room_is_counted_until_the_bridge_has_seen_the_assignment():
    home = overflowing(jobs(10))
    home.has_room(4)
    assert home.round() == [("away", 4)]
    proposal = home.proposals[0].id
    home.has_room(4)
    assert home.round() == []
    for _ in range(2):
        home.demand(jobs(6), answers=[Answer(proposal, 7)])
    home.has_room(4, seen=6)
    assert home.round() == []
    home.has_room(1, seen=7)
    assert home.round() == [("away", 1)]


def test_a_proposal_that_is_lost_or_comes_to_nothing_is_made_again():
    home = overflowing(jobs(3))
    home.has_room(3)
    assert home.round() == [("away", 3)]
    assert home.pool.next_work(home.now) == home.now + PROPOSAL_LIFETIME
    assert home.round(after=PROPOSAL_LIFETIME) == [("away", 3)]
    home.demand(jobs(3), answers=[Answer(home.proposals[0].id, None)])
    assert home.round() == [("away", 3)]


def test_jobs_that_were_proposed_to_a_lost_bridge_go_to_a_worker():
    home = overflowing(jobs(2))
    home.has_room(2, loads=[load()])
    home.round()
    home.pool.bridges.on_gateway_lost("gateway")
    assert home.pool.queue.user("researcher").cpus == 0
    home.offer("own")
    assert home.round() == [("own", 2)]


def test_overflow_is_sent_on_change_and_on_the_tick_under_the_same_key():
    home = overflowing(jobs(3))
    key = home.told["away"][0].key
    home.round()
    assert home.frames == 0
    home.demand(jobs(4))
    home.round(after=0.02)
    assert home.frames == 0
    home.round(after=home.overflow.next_work() - home.now + 1e-6)
    assert (home.frames, home.overflow.next_work()) == (1, math.inf)
    home.round(after=TICK)
    assert (home.frames, home.told["away"][0].key, home.told["away"][0].count) == (1, key, 4)
    assert overflowing(jobs(3)).told["away"][0].key != key


@pytest.mark.parametrize(
    ("shape", "flock", "master"),
    [
        ({}, True, True),
        ({"flocks": False}, False, True),
        ({"attr": (("WantFlocking", "False"),)}, False, True),
        ({"guest": Guest("ada", flocked=True)}, False, True),
        ({"guest": Guest("ada")}, False, True),
        ({"guest": Guest("ada", hops=4)}, False, False),
        ({"prefers_criu": True}, False, True),
        ({"shunned": ("north",)}, True, True),
        ({"bridgeable": False}, False, False),
        ({"ranks": 2}, False, False),
        ({"priority": SPARE_PRIORITY}, False, False),
        ({"shunned": ("away",)}, False, True),
        ({"quorum": 2}, True, False),
        ({"quorum": 2, "voters": ("away",)}, False, False),
        ({"application": 1, "groups": ("lab",)}, True, False),
        ({"application": 1, "groups": (None,)}, True, True),
    ],
)
def test_what_may_cross(shape, flock, master):
    backlog = jobs(1, **shape)
    for name, may in (("away", flock), ("north", master)):
        home = overflowing(backlog, name=name)
        assert bool(home.told[name]) == may
        assert ("cannot go to" not in home.why(backlog).message) == (flock if name == "away" else flock and master)


def test_a_master_is_told_which_workers_are_suspected():
    assert overflowing(jobs(1, shunned=("pc",)), name="north").told["north"][0].shape.shunned == ("pc",)


def test_the_host_is_told_none_of_the_homes_names():
    shape = overflowing(jobs(1, quorum=2, voters=("pc",), shunned=("lab",), volunteers=True)).told["away"][0].shape
    assert (shape.quorum, shape.voters, shape.shunned, shape.volunteers) == (1, (), (), False)


def test_two_flocks_to_one_grid_are_one_machine_in_a_quorum():
    flocks = FLOCKS | {"again": FlockRule("again-", "host"), "other": FlockRule("other-", "elsewhere")}
    for name, may in (("again", False), ("other", True)):
        assert bool(overflowing(jobs(1, quorum=2, voters=("away",)), name=name, flocks=flocks).told[name]) == may


def test_a_flock_is_only_for_its_users():
    home = overflowing(jobs(1, owner="ada"), jobs(1, owner="grace"), flocks={"away": FlockRule("away-", "h", ["ada"])})
    assert [each.shape.owner for each in home.told["away"]] == ["ada"]
    assert "not for grace's jobs" in home.why(jobs(1, owner="grace")).message


@pytest.mark.parametrize(("ad", "owners"), [({"group": "lab"}, ["ada"]), ({"only_user": "grace"}, ["grace"])])
def test_a_master_takes_only_whom_its_machine_would(ad, owners):
    home = Home(users={"ada": UserPolicy(groups=["bio"])}, groups={"lab": GroupPolicy(allowed=["bio"])})
    home.bridge("north", **ad)
    home.demand(jobs(1, owner="ada"), jobs(1, owner="grace"))
    home.round()
    assert [each.shape.owner for each in home.told["north"]] == owners


@pytest.mark.parametrize("claim", [{"name": "stranger"}, {"session": "another-machine"}])
def test_a_worker_that_only_claims_to_be_a_bridge_is_told_nothing(claim):
    home = Home()
    home.bridge(**claim)
    home.demand(jobs(1))
    assert (home.round(), home.told) == ([], {})


def test_a_drained_or_unreachable_bridge_gets_no_jobs():
    home = overflowing(jobs(1))
    home.has_room(1, withheld=Withheld(WorkerState.PAUSED, "the link is down"))
    assert home.round() == []
    assert "the link is down" in home.why(jobs(1)).message
    home.has_room(1)
    home.rules(restricted={"away": Restriction(WorkerState.DRAINING, "admin drained it")})
    assert (home.round(), home.told["away"]) == ([], [])
    assert explain_flock(home.pool, "away").message == "admin drained it"
    home.rules()
    assert home.round() == [("away", 1)]


def test_a_users_limit_and_the_prices_hold_abroad():
    prices = Prices(3.0)
    home = overflowing(jobs(10), users={"researcher": UserPolicy(max_running=3)}, prices=prices)
    home.has_room(10)
    assert home.round() == [("away", 3)]
    assert (home.proposals[0].limit, home.proposals[0].tariff.prices) == (3, prices)


def test_users_who_contend_each_ask_for_their_part():
    users = {"ada": UserPolicy(weight=3)}
    home = overflowing(jobs(1000, owner="ada"), jobs(1000, owner="grace"), users=users)
    home.has_room(0, slots=100, loads=[load(owner="ada")] * 50)
    home.round()
    assert [(each.shape.owner, each.count) for each in home.told["away"]] == [("grace", 25), ("ada", 75)]


def test_masters_share_by_size_before_a_flock_gets_any():
    home = Home()
    for name in ("away", "north", "south"):
        home.bridge(name)
    home.demand(jobs(40))
    home.round()
    for name, slots in (("away", 100), ("north", 30), ("south", 10)):
        home.has_room(100, name, slots)
    assert sorted(home.round()) == [("north", 30), ("south", 10)]


def test_many_shapes_crowd_out_neither_another_user_nor_those_behind_them():
    many = [jobs(1, owner="ada", memory=size, application=size) for size in range(1, MAX_SHAPES_ASKED + 20)]
    home = overflowing(*many, jobs(1, owner="grace"))
    first = {each.shape.memory for each in home.told["away"]}
    assert len(first) == MAX_SHAPES_ASKED
    assert 0 in first
    home.has_room(0)
    home.round()
    assert len(first | {each.shape.memory for each in home.told["away"]}) == len(many) + 1


def test_why_quotes_the_host_and_a_submit_is_warned_only_while_nothing_is_known():
    big = jobs(1, cpus=64)
    home = overflowing(big)
    home.offer("own")
    why = home.why(big)
    assert not why.never
    assert "runs only if the grid away takes it" in why.doubts[0]
    key = home.told["away"][0].key
    home.bridge(rooms=[Room(key, 0, 2, obstacle=Obstacle.FAIR_SHARE, message="our own go first")])
    why = home.why(big)
    assert (why.reason, why.never, why.doubts) == (Obstacle.FAIR_SHARE, False, [])
    assert why.message.endswith("the grid away says: our own go first")
    home.bridge(rooms=[Room(key, obstacle=Obstacle.CPUS, message="ours are small too")])
    assert home.why(big).never


def test_a_flock_is_listed_with_the_workers_even_when_its_bridge_is_gone():
    home = Home()
    home.offer("own")
    home.bridge(running=3)
    home.bridge("north")

    def listed(**query):
        found = list_workers(home.pool, WorkersQuery(**query))
        return [(each.name, each.state, each.running) for each in found]

    assert listed() == [("own", "idle", 0), ("away", "busy", 3)]
    assert listed(offset=1) == listed(name="away") == listed(state=WorkerState.BUSY) == [("away", "busy", 3)]
    assert listed(constraint="true") == [("own", "idle", 0)]
    home.pool.bridges.on_tick(STALE_AFTER + 1)
    assert listed(search="AW") == [("away", "offline", 0)]


@pytest.mark.parametrize("seed", range(10))
def test_whatever_is_lost_no_more_is_proposed_than_is_queued_and_all_counts_return_to_zero(seed):
    chance, home, open_ids = random.Random(seed), Home(), []
    for _ in range(60):
        name = chance.choice(["away", "north"])
        match chance.randrange(4):
            case 0:
                backlogs = [jobs(chance.randrange(9), owner=owner) for owner in ("ada", "grace")]
                answers = [Answer(id, chance.choice([None, 1, 2])) for id in open_ids if chance.random() < 0.5]
                home.demand(*backlogs, answers=answers)
            case 1 if name in home.told:
                home.has_room(chance.randrange(6), name, seen=chance.randrange(3), loads=[load(owner="ada")])
            case 2 if chance.random() < 0.2:
                home.pool.bridges.on_gateway_lost("gateway")
            case _:
                home.bridge(name)
        home.round()
        open_ids += [each.id for each in home.proposals]
        served = {each.shape for each in home.proposals}
        assert all(want.unplaced >= 0 for want in home.pool.queue.wants.values() if want.shape in served)
    home.pool.bridges.on_gateway_lost("gateway")
    assert {(user.cpus, user.proposed) for user in home.pool.queue.users.values()} == {(0, 0)}


def test_a_master_but_no_flock_is_asked_about_what_another_grid_would_send():
    home, guest = Home(), jobs(1, owner="faraway", guest=Guest("ada", flocked=True)).shape
    home.bridge()
    home.bridge("north")

    def room():
        return find_rooms(home.pool, [(1, guest, 5)], home.pool.bridges.rooms_below, home.now)[0].count

    assert room() == 0
    home.round()
    (wanted,) = home.told["north"]
    assert (home.told["away"], wanted.count, wanted.shape.guest.sponsor, wanted.shape.guest.hops) == (
        [],
        5,
        "faraway",
        2,
    )
    home.has_room(3, "north")
    assert (home.round(), room()) == ([], 3)


def test_a_job_with_a_budget_waits_for_the_choice_of_workers_only_if_there_are_any():
    home = overflowing(jobs(1, application=1, groups=(), cpus=4))
    home.offer("small", cpus=2)
    home.round()
    assert len(home.told["away"]) == 1
    home.offer("large", cpus=4)
    home.round()
    assert home.told["away"] == []


@pytest.mark.parametrize(("price", "may"), [(0.5, False), (1.0, True), (2.0, True)])
def test_a_job_with_a_deadline_flocks_unless_that_costs_more_than_its_chosen_workers(price, may):
    home = overflowing(jobs(3, application=1, groups=("lab",)), groups={"lab": GroupPolicy(prices=Prices(price))})
    assert bool(home.told["away"]) == may


def test_a_job_that_passes_up_a_worker_for_its_plan_flocks_once_it_no_longer_does():
    home = overflowing(jobs(3))
    home.has_room(3)
    (want,) = home.pool.bridges.genuine()["away"].asks
    home.pool.waits[want] = Wait("main", "fast", home.now + 1, home.now + 2)
    assert not any(isinstance(message, Proposals) for _, message in home.overflow.work(home.now))
    assert home.round() == [("away", 3)]
