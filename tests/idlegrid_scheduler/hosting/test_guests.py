"""The host's side of flocking: its rooms, its policy, and its own users first."""

import random
from collections import Counter

import pytest

from idlegrid_model.bridges import Room
from idlegrid_model.messages import Consumption
from idlegrid_model.policies import GroupPolicy, GuestPolicy, UserPolicy
from idlegrid_model.protocol import Ad, Vacate
from idlegrid_model.shapes import Guest, Resources
from idlegrid_model.states import Obstacle
from idlegrid_model.timing import TICK
from idlegrid_scheduler.bridges.borders import kept_home
from idlegrid_scheduler.evictions import victims
from idlegrid_scheduler.evictions.records import GUEST_PATIENCE
from idlegrid_scheduler.hosting.admission import kept_from, with_policy
from idlegrid_scheduler.hosting.rooms import find_rooms
from idlegrid_scheduler.reservations.promises import NOTICE
from idlegrid_scheduler.views.totals import list_users
from tests.support.bazaar import Bazaar
from tests.support.market import GIB, Market, Timeline, jobs, load
from tests.support.sim import PLATFORM
from tests.support.workshop import brief_searches, job  # noqa: F401

ADA, GRACE = Guest("ada", flocked=True), Guest("grace", flocked=True)


@pytest.fixture
def host():
    market = Market()
    market.rules()
    return market


def guests(count, who=ADA, owner="faraway", **shape):
    return jobs(count, owner=owner, guest=who, **shape)


def lodger(key, who=ADA, **rest):
    return load(owner="faraway", guest=who, key=key, **rest)


def rooms(host, *backlogs, below=()):
    shapes = [(key, each.shape, each.count) for key, each in enumerate(backlogs)]
    return find_rooms(host.pool, shapes, lambda _: below, host.now)


def room(host, backlog):
    return rooms(host, backlog)[0]


def set_policy(host, **policy):
    host.rules(users={"faraway": UserPolicy(guests=GuestPolicy(**policy))})


def evicted_within(host, seconds):
    keys = []
    for _ in range(int(seconds)):
        host.round()
        keys += [key for _, order in host.orders if isinstance(order, Vacate) for key in order.loads]
        host.now += 1
    return sorted(keys)


def master(group=None):
    return Ad(name="m", platform=PLATFORM, version="1", cpus=1, memory=0, has_bash=True, bridge="master", group=group)


@pytest.mark.parametrize(("has_mount", "cause"), [(True, "it has a mount"), (False, "it is encrypted")])
def test_the_one_thing_that_keeps_a_job_home_is_named(has_mount, cause):
    want = Market().pool.queue.want(jobs(1, bridgeable=False, needs_fuse=has_mount).shape, 0.0)
    assert kept_home(want) == cause


class TestRooms:
    def test_workers_that_are_for_another_user_are_named_as_the_cause_only_if_they_are(self, host):
        host.offer("a", only_user="admin")
        assert "take only another user's jobs, and not those of faraway" in room(host, guests(1)).message
        host.offer("b", attr={"Requirements": "false"})
        assert "by their owners' or groups' rules" in room(host, guests(1)).message

    def test_no_cpu_is_counted_twice(self, host):
        host.offer("a", cpus=4, loads=[load()])
        host.offer("b", cpus=4)
        found = rooms(host, guests(2, cpus=2), guests(100), guests(5, GRACE))
        assert [(each.count, each.slots, each.platform) for each in found[:2]] == [(2, 4, PLATFORM), (3, 8, PLATFORM)]
        assert (found[2].count, found[2].slots, found[2].obstacle) == (0, 8, Obstacle.BUSY)

    def test_a_count_is_of_one_platform(self, host):
        host.offer("a", cpus=4)
        host.offer("b", cpus=3, platform="windows-x86_64")
        found = rooms(host, guests(100), guests(100, GRACE))
        assert [(each.count, each.platform) for each in found] == [(4, PLATFORM), (3, "windows-x86_64")]

    def test_masters_are_asked_about_what_lacks_room_and_theirs_counts(self, host):
        below = [Room(7, 30, 8, PLATFORM), Room(8, 3, 3, "windows-x86_64")]
        assert rooms(host, guests(100), below=below) == [Room(0, 8, 11, PLATFORM)]
        host.offer("a")
        assert rooms(host, guests(100), below=below) == [Room(0, 10, 13, PLATFORM)]
        assert [count for _, count in host.pool.inquiries.wants(host.now)] == [98]
        assert rooms(host, guests(2), below=below)[0].count == 2
        assert host.pool.inquiries.wants(host.now) == []

    def test_asking_holds_nothing_and_is_forgotten(self, host):
        host.offer("a")
        assert room(host, guests(9)).count == room(host, guests(9)).count == 2
        host.demand(jobs(2))
        assert host.round() == [("a", 2)]
        host.demand()
        host.now += 2 * TICK
        host.round()
        host.pool.on_tick(host.now, host.wall)
        assert not (host.pool.queue.wants or host.pool.queue.user("faraway").sponsored)
        assert host.pool.inquiries.wants(host.now) == []

    def test_ever_new_shapes_do_not_pile_up(self, host):
        host.offer("a")
        for batch in range(5):
            host.now += 0.1
            rooms(host, *(guests(9, Guest(f"u{batch}-{each}", flocked=True)) for each in range(200)))
        assert len(host.pool.queue.wants) <= 400
        assert len(host.pool.queue.user("faraway").sponsored) == 1

    def test_nothing_is_promised_before_the_policy_is_known(self):
        market = Market()
        market.offer("a")
        assert room(market, guests(1)).obstacle is Obstacle.STARTING

    def test_guests_that_are_queued_already_are_taken_off(self, host):
        host.offer("a", cpus=4)
        host.demand(guests(3))
        assert room(host, guests(9)).count == 1

    @pytest.mark.parametrize(
        ("shape", "obstacle", "words"),
        [
            ({"cpus": 3}, Obstacle.CPUS, "the CPUs"),
            ({"memory": 5 * GIB}, Obstacle.MEMORY, "the memory"),
            ({"platforms": ("macos-aarch64",)}, Obstacle.PLATFORM, "the platform"),
            ({"needs_network": True}, Obstacle.NETWORK, "asks for the network"),
            ({"requirements": "HasMatlab"}, Obstacle.REQUIREMENTS, "meets HasMatlab"),
            ({"priority": 5}, Obstacle.REFUSED, "refuse it"),
            ({"ranks": 3}, Obstacle.RANKS, "3 ranks"),
        ],
    )
    def test_a_stranger_is_told_why_without_names(self, host, shape, obstacle, words):
        host.offer("secret-pc", attr={"Requirements": 'JobPrio == 0 || Owner == "secret-user"'})
        found = room(host, guests(1, **shape))
        assert (found.count, found.slots, found.obstacle) == (0, 0, obstacle)
        assert words in found.message
        assert "secret" not in found.message

    def test_no_workers_and_workers_that_take_nothing(self, host):
        assert room(host, guests(1)).obstacle is Obstacle.NO_WORKERS
        host.offer("a", group="lab")
        host.rules(groups={"lab": GroupPolicy(hours="never")})
        assert room(host, guests(1)).obstacle is Obstacle.UNAVAILABLE

    def test_it_says_when_own_jobs_wait(self, host):
        host.offer("a", loads=[load(), load()])
        host.demand(jobs(1))
        host.round()
        assert room(host, guests(1)).obstacle is Obstacle.PREFERENCE
        assert room(host, guests(1, Guest("ada"))).obstacle is Obstacle.BUSY

    @pytest.mark.parametrize("seed", range(20))
    def test_what_is_promised_for_a_shape_starts(self, host, seed):
        chance = random.Random(seed)
        for name in range(chance.randint(1, 8)):
            cpus = chance.randint(1, 8)
            busy = [load(memory=GIB // 2)] * chance.randint(0, cpus)
            host.offer(f"w{name}", cpus, loads=busy, group=chance.choice([None, "lab"]))
        set_policy(host, groups=chance.choice([None, ["lab"]]), max_running=chance.choice([None, 0, 3]))
        wanted = guests(chance.randint(1, 30), cpus=chance.randint(1, 3), memory=chance.choice([0, GIB]))
        promised = room(host, wanted).count
        host.demand(wanted)
        assert sum(count for _, count in host.round()) == promised


class TestPolicy:
    def test_only_the_named_users_come(self, host):
        host.offer("a")
        set_policy(host, users=["ada"])
        refused = room(host, guests(1, GRACE))
        assert refused.obstacle is Obstacle.REFUSED
        assert refused.message == "the host's policy does not take the jobs of grace"
        host.demand(guests(1, GRACE), guests(1, ADA))
        host.round()
        assert [each.shape.guest for each in host.proposals] == [ADA]

    def test_a_change_reaches_the_guests_that_are_queued(self, host):
        set_policy(host, allowed=False)
        host.offer("a")
        host.demand(guests(1), jobs(1, owner="faraway"))
        host.round()
        assert [each.shape.guest for each in host.proposals] == [None]
        set_policy(host)
        host.round()
        assert [each.shape.guest for each in host.proposals] == [ADA]

    @pytest.mark.parametrize("policy", [{"groups": ["lab"]}, {"requirements": 'Room == "B"'}])
    def test_guests_keep_to_the_workers_that_are_lent(self, host, policy):
        host.offer("a")
        set_policy(host, **policy)
        assert "policy" in room(host, guests(9)).message
        host.offer("b", group="lab", attr={"Room": '"B"'})
        host.demand(guests(9))
        assert host.round() == [("b", 2)]

    def test_a_guest_cannot_answer_for_the_worker(self, host):
        host.offer("a")
        set_policy(host, requirements='Room == "B"')
        host.demand(cheat := guests(1, attr=(("room", '"B"'),)))
        assert host.round() == []
        assert "attribute of that name" in room(host, cheat).message

    def test_the_limit_is_on_all_of_the_users_jobs_and_holds_back_only_guests(self, host):
        host.offer("a", cpus=16)
        set_policy(host, max_running=3)
        waiting = [guests(9), guests(9, GRACE)]
        host.demand(users=[Consumption("faraway", 1, 0.0)])
        assert [(each.count, each.obstacle) for each in rooms(host, *waiting)] == [(2, None), (0, Obstacle.USER_LIMIT)]
        host.demand(*waiting, users=[Consumption("faraway", 1, 0.0)])
        assert sum(count for _, count in host.round()) == 2
        assert {each.limit for each in host.proposals} == {3}
        host.demand(*waiting, jobs(4, owner="faraway"), users=[Consumption("faraway", 1, 0.0)])
        assert host.round() == [("a", 4)]
        set_policy(host)
        assert sum(count for _, count in host.round()) == 10

    def test_the_users_own_limit_holds_for_guests(self, host):
        host.offer("a", cpus=16)
        host.rules(users={"faraway": UserPolicy(max_running=2)})
        host.demand(guests(9), jobs(1, owner="faraway"))
        assert sum(count for _, count in host.round()) == 2

    @pytest.mark.parametrize(
        ("policy", "going"),
        [({"allowed": False}, [1, 2]), ({"users": ["ada"]}, [2]), ({"groups": ["lab"]}, [1, 2]), ({}, [])],
    )
    def test_guests_that_are_no_longer_taken_are_evicted(self, host, policy, going):
        host.offer("a", cpus=3, loads=[lodger(1), lodger(2, GRACE), load(owner="faraway", key=3)])
        assert evicted_within(host, 2) == []
        set_policy(host, **policy)
        assert evicted_within(host, 4) == going


class TestAds:
    @pytest.mark.parametrize(
        ("start", "taken"),
        [
            ("!Guest", {None, Guest("ada", ("staff",))}),
            ('RemoteOwner =?= "ada"', {ADA, Guest("ada", ("staff",), True, 2, "upstairs")}),
            ('Owner == "faraway"', {None, ADA}),
            ('Owner == "ada"', {Guest("ada", ("staff",))}),
            ('member("staff", UserGroups)', {Guest("ada", ("staff",)), Guest("ada", ("staff",), True, 2, "upstairs")}),
        ],
    )
    def test_a_worker_can_tell_who_is_who(self, host, start, taken):
        host.offer("a", cpus=8, attr={"Requirements": start})
        everyone = (None, ADA, Guest("ada", ("staff",)), Guest("ada", ("staff",), True, 2, "upstairs"))
        host.demand(*(guests(1, who) for who in everyone))
        host.round()
        assert {each.shape.guest for each in host.proposals} == taken

    def test_a_parents_users_get_equal_shares(self):
        grid = Timeline()
        grid.add("a", cpus=8)
        shapes = [grid.submit([10] * 100, owner="admin", guest=Guest(name)) for name in ("ada", "grace")]
        grid.submit([10] * 100, owner="admin", guest=Guest("ada"), priority=-1)
        grid.run_until(25)
        assert [len(grid.starts(shape)) for shape in shapes] == [12, 12]

    def test_more_names_get_a_stranger_no_more(self, host):
        host.offer("a", cpus=8)
        host.demand(guests(9, owner="modest"), *(guests(9, Guest(f"u{each}", flocked=True)) for each in range(7)))
        host.round()
        assert host.placed() == {("modest", "a"): 4, ("faraway", "a"): 4}

    def test_they_are_listed_under_the_tokens_user(self, host):
        host.offer("a", loads=[lodger(1), load(owner="faraway")])
        host.demand(guests(5))
        (user,) = list_users(host.pool)
        assert (user.name, user.cpus, user.running, user.running_guests, user.queued) == ("faraway", 2, 2, 1, 5)


class TestOwnFirst:
    @pytest.mark.parametrize("ad", [{}, {"attr": {"Rank": "JobPrio"}}])
    def test_own_jobs_go_first_whatever_the_shares_and_ranks(self, host, ad):
        host.offer("a", cpus=4, **ad)
        host.demand(guests(9, priority=100), jobs(3), users=[Consumption("researcher", 0, 1000.0)])
        host.round()
        assert host.placed() == {("researcher", "a"): 3, ("faraway", "a"): 1}

    def test_no_guest_is_handed_ahead_of_own_jobs(self, host):
        host.offer("a", spare=1.0, loads=[load(), load()])
        host.demand(guests(999, seconds=0.01), jobs(999, seconds=0.01))
        host.round()
        assert set(host.placed()) == {("researcher", "a")}

    @pytest.mark.parametrize("shape", [{"cpus": 4}, {"ranks": 4}])
    def test_no_room_is_held_for_a_guest(self, host, shape):
        host.offer("a", cpus=4, loads=[load(left=100)])
        host.demand(guests(1, **shape))
        host.round()
        assert not host.pool.held

    def test_the_fewest_and_youngest_guests_make_way_for_a_job_that_has_waited(self, host):
        host.offer("a", cpus=4, loads=[lodger(1, age=500), lodger(2, age=5), lodger(3, age=50), load(key=4)])
        host.demand(jobs(2))
        assert evicted_within(host, GUEST_PATIENCE) == []
        assert evicted_within(host, NOTICE) == [2, 3]

    def test_a_lost_notice_is_given_again(self, host):
        host.offer("a", cpus=1, loads=[lodger(1)])
        host.demand(jobs(1))
        assert evicted_within(host, GUEST_PATIENCE + 2 * NOTICE) == [1, 1]

    def test_the_room_that_guests_leave_is_kept_for_the_large_job(self, host):
        host.offer("a", loads=[lodger(1), lodger(2)])
        host.demand(jobs(1, cpus=2), guests(9))
        assert evicted_within(host, GUEST_PATIENCE + 2) == [1, 2]
        host.offer("a", loads=[lodger(2)])
        assert (host.round(), room(host, guests(1, GRACE)).count) == ([], 0)
        host.offer("a")
        host.round()
        assert host.placed() == {("researcher", "a"): 1}

    @pytest.mark.parametrize(
        "waiting",
        [
            jobs(1, cpus=2),
            jobs(1, requirements="HasMatlab"),
            jobs(1, priority=-1_000_001),
            guests(1, owner="another"),
        ],
    )
    def test_no_guest_is_evicted_in_vain_or_for_another(self, host, waiting):
        host.offer("a", loads=[lodger(1), load(key=2)])
        host.demand(waiting)
        assert evicted_within(host, 2 * GUEST_PATIENCE) == []

    def test_a_parents_jobs_are_not_evicted_but_evict(self, host):
        host.offer("a", loads=[lodger(1, Guest("ada"), age=1), lodger(2, age=100)])
        host.demand(guests(2, Guest("grace")))
        assert evicted_within(host, GUEST_PATIENCE + 2) == [2]

    def test_a_reservation_evicts_guests_before_others(self):
        loads = [load(key=1, age=0), lodger(2, age=100_000)]
        assert victims.choose(loads, Resources(1), lambda each: victims.work_of(each, 0)) == loads[1:]

    @pytest.mark.parametrize("level", [{}, {"deadline": "+100s"}])
    @pytest.mark.parametrize(("who", "ends"), [(ADA, 10), (None, 1010)])
    def test_a_plan_takes_guests_cpus_as_free(self, level, who, ends):
        grid = Bazaar()
        grid.add("a")
        grid.machines["a"].others.append(lodger(1, who, left=1000))
        grid.run_for(TICK + 1)
        assert grid.quote({"main": job(10, 10)}, **level).makespan == pytest.approx(ends, abs=TICK / 2)

    def test_why_says_who_goes_first_and_that_guests_make_way(self, host):
        host.offer("a", cpus=1, loads=[lodger(1)])
        host.demand(jobs(1), guests(1))
        host.round()
        assert "own jobs go before guests" in host.why(guests(1)).message
        assert "guests there are evicted" in host.why(jobs(1)).message

    @pytest.mark.parametrize("seed", range(5))
    def test_no_guest_starts_while_an_own_job_like_it_waits(self, seed):
        chance, grid = random.Random(seed), Timeline()
        for name in range(3):
            grid.add(f"w{name}", cpus=chance.randint(1, 4))
        for who in (ADA, GRACE):
            grid.submit([chance.uniform(1, 9) for _ in range(40)], owner="faraway", guest=who)
        grid.run_until(10)
        own = [grid.submit([chance.uniform(1, 9) for _ in range(10)], owner=name) for name in ("x", "y")]
        grid.run_until(1000)
        last = max(start for shape in own for start in grid.starts(shape))
        assert Counter(run.shape.owner for run in grid.runs) == {"faraway": 80, "x": 10, "y": 10}
        assert not [run for run in grid.runs if run.shape.guest and 10 < run.start < last]


def test_the_policy_goes_down_to_a_master_with_the_guests():
    policy = GuestPolicy(users=["ada"], groups=["lab"], requirements="Cpus > 2 || Gpus > 0")
    assert "groups" in kept_from(guests(1).shape, policy, master())
    assert "grace" in kept_from(guests(1, GRACE).shape, policy, master("lab"))
    assert kept_from(guests(1).shape, policy, master("lab")) is kept_from(jobs(1).shape, policy, master()) is None
    shape = with_policy(guests(1, requirements="Memory > 1 || true").shape, UserPolicy(groups=["far"], guests=policy))
    assert (shape.guest.sponsor, shape.guest.groups) == ("faraway", ("far",))
    below = Market()
    below.offer("small", cpus=2)
    below.offer("large", cpus=4)
    below.demand(jobs(9, owner="admin", guest=shape.guest, requirements=shape.requirements))
    assert below.round() == [("large", 4)]
