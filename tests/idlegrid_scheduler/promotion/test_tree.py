"""Who is told to work for which master."""

import hashlib
import math
from datetime import timedelta

import pytest
from msgspec.structs import replace

from idlegrid_model.messages import Offer, Offers, Restriction, Whereabouts
from idlegrid_model.policies import GroupPolicy
from idlegrid_model.promotions import Enlistment, GroupRules, Promotion, Reign, Seat, Station
from idlegrid_model.protocol import Ad, Capacity, Posting, Withheld
from idlegrid_model.shapes import SPARE_PRIORITY
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import TICK
from idlegrid_scheduler.promotion.tree import AWAITED_FOR, SHUNNED_FOR, Tree
from idlegrid_scheduler.views.tree import with_tree
from idlegrid_scheduler.views.workers import list_workers
from tests.support.market import Market, jobs
from tests.support.sim import START

LAB, OFFICE = "10.1.0.0/24", "10.2.0.0/24"


def digest(name):
    return hashlib.sha256(name.encode()).hexdigest()


def seat(master, term=None):
    return Seat(master=master, term=digest(term or master)[:16], address="10.1.0.5/24", gateway=1, warehouse=2, pin="p")


def place(name, master, **how):
    return Enlistment(master=master, term=seat(master).term, **{"key": (bytes(32), digest(name))} | how)


def promotion(**how):
    return Promotion(by="admin", since=START, **how)


class Site(Market):
    def __init__(self):
        super().__init__()
        self.tree = Tree(self.pool)

    def bridge(self, name):
        ad = Ad(name=name, platform="", version="1", cpus=0, memory=0, has_bash=False, bridge="master")
        place = Whereabouts(f"bridge-{name}", 1, "gateway", name, "master")
        offer = Offer(place, ad, Capacity(version=1, free_cpus=0, free_memory=0))
        self.pool.on_offers(Offers([offer]), self.now, START)

    def add(self, name, *places, subnets=LAB, consents=True, reign=None, **ad):
        away = any(each.joined for each in places)
        station = Station(away=away, enlistments=places, reign=reign) if places or reign else None
        attributes = {"AllowsRecruitment": consents, "AllowsPromotion": consents}
        self.offer(name, readings={"Subnets": subnets}, attributes=attributes, **ad)
        offer = self.worker(name).offer
        self.pool.on_offers(
            Offers([replace(offer, capacity=replace(offer.capacity, station=station))]), self.now, START
        )

    def lead(self, name, *places, admitted=(), term=None, **ad):
        known = frozenset(map(digest, admitted))
        reign = Reign(by="admin", since=START, state="leading", seat=seat(name, term), admitted=known)
        self.add(name, *places, reign=reign, **ad)

    def told(self, after=TICK):
        self.now += after
        orders = (order for _, message in self.tree.work(self.now) for order in message.orders)
        return {session.removeprefix("session-"): posting for session, posting in orders}

    def invited(self):
        return {name: posting.seat.master for name, posting in self.told().items() if posting.seat}

    def listed(self):
        return {each.name: each for each in with_tree(list_workers(self.pool), self.pool.fleet, self.tree)}


@pytest.fixture
def site():
    site = Site()
    site.rules(promoted={"hub": promotion()})
    site.lead("hub")
    return site


@pytest.fixture
def staffed(site):
    site.lead("hub", admitted=["pc"])
    site.add("pc", place("pc", "hub", joined=True))
    return site


def test_without_promotions_nobody_is_told_anything():
    site = Site()
    site.rules()
    site.add("pc")
    assert site.told() == {}


def test_nobody_is_invited_until_the_masters_grid_is_up(site):
    site.add("hub")
    site.add("pc")
    assert {name: posting.charter.by for name, posting in site.told().items()} == {"hub": "admin"}
    assert site.listed()["hub"].promotion.state == "waiting"


def test_a_worker_whose_ad_forbids_promotion_gets_no_recruits_whatever_it_claims(site):
    site.lead("hub", consents=False)
    site.add("pc")
    assert site.invited() == {}


def test_a_master_gets_those_on_its_subnet_that_consent_and_are_kept_for_nobody_else(site):
    site.add("near", subnets=f"{OFFICE},{LAB}")
    site.add("far", subnets=OFFICE)
    site.add("alike", subnets=f"1{LAB}")
    site.add("unwilling", consents=False)
    site.add("grouped", group="physics")
    site.add("personal", only_user="ada")
    assert site.invited() == {"near": "hub"}


@pytest.mark.parametrize(("expression", "invited"), [("Room == 2", {"far": "hub"}), ("Nonsense", {}), ('"2"', {})])
def test_an_expression_takes_the_place_of_the_subnet(site, expression, invited):
    site.rules(promoted={"hub": promotion(recruit=expression)})
    site.add("near", attr={"Room": "1"})
    site.add("far", subnets=OFFICE, attr={"Room": "2"})
    site.add("unwilling", consents=False, attr={"Room": "2"})
    assert site.invited() == invited


def test_masters_of_one_subnet_share_it_but_the_lowest_that_names_a_worker_gets_it(site):
    site.rules(promoted={"hub": promotion(), "twin": promotion()})
    site.lead("twin")
    for number in range(40):
        site.add(f"pc-{number}")
    assert 10 < list(site.invited().values()).count("twin") < 30
    site.rules(promoted={"hub": promotion(recruit="true"), "twin": promotion(recruit="true", parent="hub")})
    assert site.invited() == {"twin": "hub"} | {f"pc-{number}": "twin" for number in range(40)}


def test_a_recruit_is_let_in_only_once_its_master_has_enrolled_it(site):
    site.add("pc", place("pc", "hub"))
    told = site.told()
    assert (told["hub"].charter.roster["pc"].digest, told["pc"].admitted) == (digest("pc"), False)
    site.lead("hub", admitted=["pc"])
    assert site.told()["pc"].admitted


def test_a_worker_cannot_enter_itself_in_a_roster(site):
    site.add("grouped", place("grouped", "hub", joined=True), group="physics")
    assert site.told()["hub"].charter.roster == {}


def test_postings_are_sent_on_change_and_on_the_tick(staffed):
    assert staffed.told().keys() == {"hub", "pc"}
    assert staffed.told(after=1) == {}
    assert staffed.told().keys() == {"hub", "pc"}


def test_news_that_came_too_soon_gets_a_round_of_its_own(site):
    site.told()
    site.add("pc")
    assert site.told(after=0) == {}
    assert "pc" in site.told(after=site.tree.next_work() - site.now + 1e-6)
    assert site.tree.next_work() == math.inf


def test_a_recruit_gets_no_jobs_from_the_root_and_is_listed_below_its_master(staffed):
    staffed.demand(jobs(10))
    assert dict(staffed.round()) == {"hub": 2}
    listed = staffed.listed()
    assert (listed["pc"].master, listed["hub"].promotion.recruits) == ("hub", 1)


def test_recruits_stay_while_their_master_is_only_unheard_and_leave_once_it_is_silent_to_them_too(staffed):
    staffed.leave("hub")
    assert staffed.told() == {}
    staffed.add("pc", place("pc", "hub", joined=True, trouble="refused"))
    assert staffed.told() == {"pc": Posting(dismissed=[seat("hub").term])}


def test_recruits_of_a_restarted_master_leave_its_old_grid_for_the_new(staffed):
    staffed.lead("hub", term="second")
    assert staffed.told()["pc"] == Posting(seat=seat("hub", "second"), dismissed=[seat("hub").term])


def test_a_demotion_is_carried_out_by_a_scheduler_that_never_knew_of_the_promotion():
    site = Site()
    site.rules()
    site.lead("hub", admitted=["pc"])
    site.add("pc", place("pc", "hub", joined=True))
    assert site.told() == {"hub": Posting(), "pc": Posting(dismissed=[seat("hub").term])}
    assert site.listed()["hub"].promotion.state == "ending"
    site.leave("hub")
    assert site.listed()["hub"].promotion.state == "ending", "it may only be moving"
    site.pool.on_tick(site.now, START + timedelta(minutes=1))
    assert site.listed()["hub"].promotion is None


@pytest.mark.parametrize("drained", ["hub", "pc"])
def test_after_a_drain_a_recruit_finishes_its_jobs_and_comes_back(staffed, drained):
    staffed.rules(promoted={"hub": promotion()}, restricted={drained: Restriction(WorkerState.DRAINING, "")})
    told = staffed.told()
    assert (told["pc"], list(told["hub"].charter.roster)) == (Posting(), ["pc"])


def test_a_recruit_in_quarantine_is_put_out(staffed):
    staffed.rules(promoted={"hub": promotion()}, restricted={"pc": Restriction(WorkerState.QUARANTINED, "")})
    told = staffed.told()
    assert (told["pc"].dismissed, told["hub"].charter.roster) == ([seat("hub").term], {})


def test_a_worker_that_cannot_reach_a_master_is_left_alone_for_a_while_and_the_cause_is_shown(site):
    site.add("pc", place("pc", "hub", key=None, trouble="no answer in time"))
    assert site.told()["pc"] == Posting()
    site.add("pc")
    assert site.invited() == {}
    assert "pc says: no answer in time" in site.listed()["hub"].promotion.message
    site.now += SHUNNED_FOR
    assert site.invited() == {"pc": "hub"}


def test_a_master_takes_its_work_from_its_nearest_ancestor_that_leads(site):
    site.rules(promoted={"hub": promotion(), "branch": promotion(parent="hub"), "twig": promotion(parent="branch")})
    site.lead("branch", place("branch", "hub"))
    site.lead("twig")
    assert site.invited() == {"branch": "hub", "twig": "branch"}
    assert site.told()["hub"].charter.roster["branch"].promoted
    site.leave("branch")
    assert site.invited() == {"twig": "hub"}


def test_a_master_is_told_the_rules_of_its_group():
    site = Site()
    site.rules(promoted={"hub": promotion()}, groups={"lab": GroupPolicy(allowed=["staff"], disk=5)})
    site.add("hub", group="lab")
    assert site.told()["hub"].charter.rules == GroupRules(allowed=["staff"], disk=5)


@pytest.mark.parametrize("change", [{"consents": False}, {"group": "physics"}, {"only_user": "ada"}])
def test_a_promoted_worker_stays_below_its_parent_only_while_it_could_be_its_recruit(site, change):
    site.rules(promoted={"hub": promotion(), "branch": promotion(parent="hub")})
    site.lead("branch", **change)
    assert site.invited() == {}


def test_recruits_of_a_master_that_stays_cut_off_from_the_root_finish_their_jobs_and_come_back(staffed):
    staffed.leave("hub")
    assert staffed.told() == staffed.told(after=AWAITED_FOR - 1) == {}
    assert staffed.told() == {"pc": Posting()}


def test_a_site_that_was_cut_off_for_long_is_whole_again_though_its_recruits_are_heard_first(staffed):
    staffed.leave("hub")
    staffed.told()
    staffed.leave("pc")
    staffed.told(after=10 * AWAITED_FOR)
    staffed.add("pc", place("pc", "hub", joined=True))
    assert staffed.told() == {}


@pytest.fixture
def crowded(site):
    """Each worker is in the tree."""
    site.bridge("hub")
    site.add("hub", reign=Reign(by="admin", since=START, state="leading", seat=seat("hub")))
    offer = site.worker("hub").offer
    capacity = replace(offer.capacity, station=replace(offer.capacity.station, away=True))
    site.pool.on_offers(Offers([replace(offer, capacity=capacity)]), site.now, START)
    for name in "abc":
        site.add(name, place(name, "hub", joined=True), attr={"Letter": f'"{name}"'})
    return site


def called_back(site, *backlogs):
    site.demand(*backlogs)
    site.round()
    return "".join(sorted(set("abc") - site.invited().keys()))


@pytest.mark.parametrize(
    ("count", "shape", "names"),
    [
        (5, {}, ""),
        (2, {"bridgeable": False}, "ab"),
        (1, {"ranks": 2}, "ab"),
        (1, {"ranks": 100}, ""),
        (1, {"quorum": 2, "voters": ("a",)}, "b"),
        (5, {"bridgeable": False, "requirements": 'Letter == "c"'}, "c"),
        (5, {"priority": SPARE_PRIORITY}, ""),
    ],
)
def test_recruits_are_called_back_for_jobs_that_cannot_go_to_their_master(crowded, count, shape, names):
    assert called_back(crowded, jobs(count, **shape)) == names


def test_a_recruit_that_was_called_back_stays_until_such_jobs_have_started(crowded):
    assert called_back(crowded, jobs(1, bridgeable=False)) == "a"
    crowded.add("a", free=0)
    assert called_back(crowded, jobs(1, bridgeable=False)) == "a"
    assert called_back(crowded, jobs(0, bridgeable=False)) == ""


def test_nobody_is_called_back_while_a_worker_outside_the_tree_can_run_them(crowded):
    crowded.add("far", subnets=OFFICE, free=0)
    assert called_back(crowded, jobs(5, bridgeable=False)) == ""
    crowded.add("far", subnets=OFFICE, withheld=Withheld(WorkerState.OWNER, "in use"))
    assert called_back(crowded, jobs(5, bridgeable=False)) == "abc"


def test_a_recruit_whose_owner_is_using_it_is_not_the_one_to_be_called_back(crowded):
    crowded.add("a", place("a", "hub", joined=True), withheld=Withheld(WorkerState.OWNER, "in use"))
    assert called_back(crowded, jobs(1, bridgeable=False)) == "b"


@pytest.mark.parametrize(
    ("shape", "is_stuck"),
    [
        ({"bridgeable": False, "requirements": 'Name == "hub"'}, True),
        ({"ranks": 7}, True),
        ({"ranks": 6}, False),
        ({"bridgeable": False}, False),
        ({"requirements": 'Name == "hub"'}, False),
    ],
)
def test_why_says_when_a_job_needs_a_master_that_it_cannot_go_to(crowded, shape, is_stuck):
    called_back(crowded, backlog := jobs(1, **shape))
    assert ("it needs hub, but a promoted worker runs only" in crowded.why(backlog).message) == is_stuck
