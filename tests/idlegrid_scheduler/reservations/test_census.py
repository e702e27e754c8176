import math

from msgspec.structs import replace

from idlegrid_model.booking import Cohort, Need, TakeCensus
from idlegrid_model.messages import Offers, Rules
from idlegrid_scheduler.reservations.census import WARM_UP, CensusTaker
from tests.support.bookings import Office
from tests.support.market import load

NEEDS = [Need("ada"), Need("ada", "Gpus > 0"), Need("grace"), Need("grace", "false")]


def question(serial=1):
    return TakeCensus((1, serial), NEEDS, as_of=Rules((1, 1)))


def test_workers_are_counted_busy_or_not_in_cohorts_that_meet_the_same_needs():
    office = Office()
    office.market.offer("busy", cpus=2, loads=[load(2)])
    office.market.offer("idle", cpus=3)
    office.market.offer("lab", cpus=5, group="lab")
    office.market.offer("gpu", cpus=7, gpus=1, only_user="ada")
    office.market.offer("nobody's", cpus=11, only_user="other")
    cohorts = [Cohort(each.group, each.cpus, sorted(each.needs)) for each in office.count(question()).cohorts]
    assert sorted(cohorts, key=str) == [Cohort("lab", 5, [0, 2]), Cohort(None, 5, [0, 2]), Cohort(None, 7, [0, 1])]


def test_a_worker_with_two_sessions_is_counted_once():
    office = Office()
    office.market.offer("pc", cpus=4)
    offer = office.market.worker("pc").offer
    again = replace(offer, of=replace(offer.of, session="another"))
    office.market.pool.on_offers(Offers([again]), 0.0, office.now)
    assert [each.cpus for each in office.count(question()).cohorts] == [4]


def test_a_new_scheduler_hears_from_the_workers_before_it_counts(market):
    taker = CensusTaker(market.pool)
    assert taker.next_work() == math.inf
    taker.ask(question(), 1.0, active_since=0.0)
    assert (taker.work(1.0), taker.next_work()) == ([], WARM_UP)
    market.offer("late", cpus=4)
    assert taker.work(WARM_UP) == market.round() == []
    ((_, census),) = taker.work(WARM_UP)
    assert ([each.cpus for each in census.cohorts], taker.next_work()) == ([4], math.inf)


def test_a_large_fleet_is_counted_in_slices_that_a_repeated_question_does_not_undo(market):
    for number in range(1500):
        market.offer(f"pc{number}", cpus=2)
    market.round()
    taker = CensusTaker(market.pool)
    answers = []
    for _ in range(5):
        taker.ask(question(), 10.0, active_since=0.0)
        answers.append(taker.work(10.0))
        market.round()
    assert answers[:2] == [[], []]
    assert [each.cpus for each in next(filter(None, answers))[0].message.cohorts] == [3000]
