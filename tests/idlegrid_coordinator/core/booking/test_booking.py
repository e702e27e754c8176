from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from idlegrid_coordinator import stewards
from idlegrid_coordinator.core.booking import appraisal, timetable
from idlegrid_coordinator.core.state.changes import Changes
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.booking import GetCharges, ListReservations, Wish, Wishes
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.prices import PriceChange
from idlegrid_model.protocol import Withheld
from idlegrid_model.requests import DrainWorker
from idlegrid_model.reservations import MOST_OFFERS, MOST_UNENDED, ReservationsQuery
from idlegrid_model.states import WorkerState
from tests.support.bookings import ADMIN, Office, at
from tests.support.market import load

GPU = "Gpus > 0"


@pytest.fixture
def office():
    """8 CPUs, of which 4 are beside a GPU."""
    office = Office()
    office.market.offer("gpu", cpus=4, gpus=1, group="dear")
    office.market.offer("plain", cpus=4, group="cheap")
    return office


def times(declined):
    return [each.start for each in declined.alternatives]


def states(office):
    return [each.state for each in office.list()]


def test_an_offer_holds_its_capacity_until_it_lapses_and_then_cannot_be_confirmed(office):
    offer = office.request(6, 10)
    assert (offer.state, offer.price, offer.expires_in) == ("offered", 6, 60)
    refused = office.request(3, 10, user="grace")
    assert (refused.reason, refused.most_cpus) == ("booked", 2)
    assert "offers that lapse within" in refused.message
    assert office.rules.reservations == []
    office.wait(60)
    assert office.request(3, 10, user="grace").state == "offered"
    with pytest.raises(ConflictError, match="lapsed"):
        office.confirm(offer)


def test_an_offer_whose_room_was_given_away_stays_lapsed_for_an_owner_with_a_slower_clock(office):
    offer = office.request(6, 10)
    office.wait(60)
    office.reserve(6, 10, user="grace")
    office.wait(-30)
    office.reload()
    with pytest.raises(ConflictError, match="lapsed"):
        office.confirm(offer)


def test_the_scheduler_hears_of_a_confirmation_and_a_cancellation_at_once_and_after_a_reload(office):
    offer = office.request(2, 10, requirements="Gpus>0 // a comment", groups=["dear"])
    assert office.confirm(offer) == office.confirm(offer)
    (reserved,) = office.rules.reservations
    assert (reserved.id, reserved.cpus, reserved.start, reserved.end) == (offer.id, 2, at(10), at(11))
    assert "Gpus > 0" in reserved.requirements and '"dear"' in reserved.requirements
    office.reload()
    office.wait(1, tick=True)
    assert (office.rules.version[0], office.rules.reservations) == (2, [reserved])
    assert office.cancel(offer) == office.cancel(offer)
    assert office.rules.reservations == []
    with pytest.raises(ConflictError, match="cancelled"):
        office.confirm(offer)


def test_states_and_charges_follow_the_time(office):
    kept, cut, dropped = (office.reserve(2, 1, hours=2) for _ in range(3))
    assert office.cancel(dropped).charged == 0
    office.now = at(1.5)
    assert office.cancel(cut).charged == 1
    assert states(office) == ["active", "cancelled", "cancelled"]
    office.now = at(5)
    assert [(each.state, each.charged) for each in office.list()] == [("ended", 4), ("cancelled", 1), ("cancelled", 0)]
    assert office.list(current=True) == []
    with pytest.raises(ConflictError, match="ended"):
        office.cancel(kept)


def test_a_key_gives_one_offer_across_a_reload_and_is_its_users_own(office):
    offer = office.request(2, "+10m", key="k")
    office.wait(5)
    office.reload()
    assert replace(office.request(2, "+10m", key="k"), expires_in=60) == offer
    assert office.request(2, "+10m", key="k", user="grace").id != offer.id
    with pytest.raises(ConflictError, match="different request"):
        office.request(3, "+10m", key="k")


def test_others_cannot_see_or_touch_a_reservation_but_an_administrator_can(office):
    offer = office.request(2, 10)
    assert office.list("grace") == office.list("grace", user="ada") == office.list(user="grace") == []
    for act in (office.confirm, office.cancel):
        with pytest.raises(NotFoundError):
            act(offer, "grace")
    assert office.cancel(offer, "admin").state == "cancelled"


def test_one_that_can_go_anywhere_makes_way_for_one_that_cannot_but_only_as_far_as_there_is_room(office):
    office.reserve(5, 10)
    refused = office.request(4, 10, user="grace", requirements=GPU)
    assert (refused.reason, refused.most_cpus) == ("booked", 3)
    office.reserve(3, 10, user="grace", requirements=GPU)
    assert office.request(1, 10, user="admin").most_cpus == 0


def test_one_whose_jobs_are_running_does_not_make_way_until_its_end(office):
    active = office.reserve(4, 0, hours=2)
    office.market.offer("gpu", cpus=4, gpus=1, group="dear", loads=[replace(load(3), reservation=active.id)])
    refused = office.request(2, 1, user="grace", requirements=GPU)
    assert (refused.most_cpus, times(refused)) == (1, [at(2)])
    office.reserve(4, 1, user="grace")


def test_users_count_only_the_workers_that_take_their_jobs(office):
    office.market.offer("own", cpus=100, only_user="grace")
    office.set_group("dear", allowed=["staff"])
    assert office.request(4, 10).most_cpus == 3
    office.set_user("ada", groups=["staff"])
    assert office.request(8, 10).most_cpus == 6
    office.reserve(78, 10, user="grace")


def test_workers_that_are_drained_gone_or_with_their_owners_are_not_counted_and_the_answer_says_so(office):
    office.market.offer("desk", cpus=16, withheld=Withheld(WorkerState.OWNER, "in use"))
    office.market.offer("gone", cpus=32)
    office.market.leave("gone")
    office.handle(DrainWorker(ADMIN, "gpu"))
    refused = office.request(5, 10)
    assert (refused.reason, refused.alternatives) == ("capacity", [])
    assert "4 CPUs (CPUs that are not counted: 4 draining, 32 offline, 16 in use by their owners)" in refused.message


@pytest.mark.parametrize(
    ("limit", "most"), [("default", 6), ("50%", 4), ("1%", 1), ("0%", 0), (0, 0), (7, 7), (None, 8), ("100%", 8)]
)
def test_an_administrator_too_has_only_a_share_however_it_is_split(office, limit, most):
    office.set_user("admin", max_reserved=limit)
    answers = [office.request(1, 10 + number / 100, user="admin", confirm=number % 2 == 0) for number in range(10)]
    assert sum(each.id is not None for each in answers) == most


def test_a_refusal_says_what_limits_a_smaller_request_and_what_would_help(office):
    remedy = "at once (an administrator can raise it with `idlegrid user set ada --max-reserved`)"
    assert office.request(7, 10).message.count(remedy) == 1
    assert f"have 8 CPUs, and your share of the grid is 6 reserved CPUs {remedy}" in office.request(9, 10).message
    office.reserve(5, 10, user="grace")
    assert "have 8 CPUs, and other reservations leave 3 CPUs" in office.request(9, 10).message
    assert office.request(1, 10, groups=["chaep"]).message.endswith("did you mean 'cheap'?")
    assert "did you mean" not in office.request(5, 20, groups=["cheap"]).message


def test_the_share_is_of_the_cpus_that_are_open_then(office):
    office.set_group("dear", hours="18:00-06:00")
    refused = office.request(4, 12)
    assert (refused.reason, refused.most_cpus, times(refused)) == ("share", 3, [at(5), at(18)])


def test_offers_and_reservations_are_limited_in_number(office):
    answers = [office.request(1, 1 + number) for number in range(MOST_OFFERS + 1)]
    assert [each.id is None for each in answers] == [False] * MOST_OFFERS + [True]
    for number in range(MOST_OFFERS, MOST_UNENDED):
        office.reserve(1, 1 + number)
    assert office.request(1, 999, confirm=True).reason == "too-many"


def test_one_users_requirements_cannot_make_the_book_too_large_for_a_message(office):
    requirements = f'Name != "{"😀" * 4000}"'
    answers = [office.request(1, 1 + number, confirm=True, requirements=requirements) for number in range(12)]
    assert (answers[0].state, answers[-1].reason) == ("confirmed", "too-many")
    assert office.reserve(1, 1, user="grace", requirements=requirements)


def test_a_book_too_intricate_to_work_out_errs_on_the_safe_side_and_still_names_a_time(office, monkeypatch):
    for number in range(40):
        office.reserve(4 if number == 25 else 1, 1 + number, requirements=f"{GPU} && Cpus != {100 + number}")
    allotments, allot = [], appraisal.allot
    monkeypatch.setattr(timetable, "_EFFORT", 30)
    monkeypatch.setattr(appraisal, "allot", lambda *given: allotments.append(given) or allot(*given))
    declined = office.request(1, 1, 40, user="grace", requirements=GPU)
    assert (declined.reason, len(allotments) < 12) == ("booked", True)
    assert office.reserve(1, times(declined)[0].isoformat(), 40, user="grace", requirements=GPU)
    assert office.reserve(4, 1, 40, user="grace", requirements="Gpus == 0")


def test_the_nearest_times_skip_gaps_that_are_too_short(office):
    for start in (8, 10, 12):
        office.reserve(6, start, hours=1.5, user="grace")
    refused = office.request(3, 10)
    assert [(each.start, each.end, each.price) for each in refused.alternatives] == [
        (at(7), at(8), 3),
        (at(13.5), at(14.5), 3),
    ]


def test_a_reservation_lies_within_its_groups_hours(office):
    office.set_group("dear", hours="18:00-06:00")
    refused = office.request(2, 17, hours=2, requirements=GPU)
    assert (refused.reason, times(refused)) == ("hours", [at(4), at(18)])
    never = office.request(2, 18, hours=13, requirements=GPU)
    assert never.alternatives == [] and "no other time in the next 90 days" in never.message


def test_the_price_is_of_the_cheapest_cpus_that_are_left_and_never_above_those_asked_for(office):
    office.set_group("dear", prices=PriceChange(cpu=10))
    office.set_group("cheap", prices=PriceChange(cpu=2))
    assert office.reserve(3, 10).price == 6
    assert office.request(2, 10, user="grace", max_price=11).reason == "price"
    assert office.request(2, 10, user="grace", hold=1).price == 12
    office.wait(1)
    assert office.request(2, 10, user="grace", groups=["cheap"]).price == 4
    assert office.request(2, 10.5, user="admin").price == 2 * (10 + 2) / 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"start": -1}, "has passed"),
        ({"start": "+91d"}, "at most 90 days"),
        ({"start": "9999-12-31T23:59:59Z"}, "at most 90 days"),
        ({"start": "0001-01-01T00:00:00Z"}, "has passed"),
        ({"start": "18:30"}, "no time zone"),
        ({"hours": 24 * 7 + 1}, "to 7 days"),
        ({"hours": 1e300}, "to 7 days"),
        ({"hold": "1h"}, "hold"),
        ({"requirements": "Gpus >"}, "requirements"),
        ({"requirements": "x" * 5000}, "4,096 characters"),
        ({"platforms": ["amiga"]}, "not a platform"),
    ],
)
def test_a_bad_request_is_told_why(office, change, cause):
    with pytest.raises(InvalidError, match=cause):
        office.request(**{"cpus": 1, "start": 10} | change)


def test_a_census_from_before_the_request_or_a_change_of_the_rules_decides_nothing(office):
    first, second = office.message(1, 10), office.message(6, 20)
    assert office.handle(first) is None
    before = office.count(office.questions.pop())
    office.market.leave("gpu")
    assert office.handle(second) is None
    office.handle(before)
    assert office.handle(second) is None
    office.market.offer("gpu", cpus=4)
    counted = office.count(office.questions.pop())
    office.handle(DrainWorker(ADMIN, "gpu"))
    office.handle(counted)
    assert office.handle(second) is None
    assert office.ask(second).reason == "capacity"


def test_many_requests_share_two_censuses_and_a_lost_question_is_asked_again(office):
    messages = [office.message(1, 10, user=f"user{n}", requirements=f"Cpus > -{n}") for n in range(20)]
    assert {office.handle(message) for message in messages} == {None}
    (lost,), office.questions = office.questions, []
    office.wait(1, tick=True)
    assert office.questions == [lost]
    office.deliver()
    assert sum(office.handle(message).id is not None for message in messages) == 8


def test_a_book_with_nothing_in_it_asks_for_no_census(office):
    office.wait(10, tick=True)
    assert office.handle(ListReservations(ADMIN, ReservationsQuery(), patient=True)) == office.questions == []


def test_those_that_could_go_short_are_at_risk_until_the_workers_are_back(office):
    office.market.offer("gpu2", cpus=2, gpus=1)
    office.reserve(3, 10, requirements=GPU)
    office.reserve(3, 10.5, requirements="Gpus == 1", user="grace")
    office.reserve(3, 10.75, groups=["cheap"], user="admin")
    office.reserve(4, 20, requirements=GPU)
    office.market.leave("gpu2")
    office.wait(2)
    words = f"at {at(10.5):%F %T} UTC, its workers have 4 CPUs for 6 promised (CPUs that are not counted: 2 offline)"
    assert [each.at_risk for each in office.list()] == [words, words, None, None]
    assert office.request(1, 10.75, user="admin").state == "offered"
    assert office.request(1, 10.75, user="admin").state == "refused"
    office.market.offer("gpu2", cpus=2, gpus=1)
    office.wait(2)
    assert {each.at_risk for each in office.list()} == {None}


def wishes(version, *keys, cpus=2):
    return Wishes(17, "ada", (1, version), [Wish(key, cpus, at(-1), at(2), groups=("cheap", None)) for key in keys])


def grant(office, message):
    office.granted.clear()
    office.handle(message)
    office.deliver()
    return office.granted[-1] if office.granted else None


def test_an_applications_wishes_are_booked_once_however_often_and_late_they_come(office):
    first = grant(office, wishes(1, "a", cpus=3))
    assert (first.reservations["a"].state, office.rules.reservations[0].application) == ("active", 17)
    office.reload()
    assert grant(office, wishes(1, "a", cpus=3)) == first
    second = grant(office, wishes(2, "b", "c", cpus=3))
    assert {key: each.state for key, each in second.reservations.items()} == {"a": "cancelled", "b": "active"}
    assert (second.declined["c"].reason, second.declined["c"].most_cpus) == ("booked", 1)
    office.reload()
    assert grant(office, wishes(1, "a", "z")) is None
    assert states(office) == ["cancelled", "active"]


def test_the_book_reminds_an_application_of_its_reservation_until_it_is_released(office):
    grant(office, wishes(1, "a"))
    office.granted.clear()
    office.wait(10, tick=True)
    assert [each.application for each in office.granted] == [17]
    assert grant(office, wishes(2)).reservations["a"].state == "cancelled"
    assert grant(office, wishes(3)) is None
    office.wait(10, tick=True)
    assert office.granted == []


def test_an_application_hears_at_once_that_its_owner_has_cancelled_and_does_not_get_it_again(office):
    office.cancel(grant(office, wishes(1, "a")).reservations["a"])
    assert office.granted[-1].reservations["a"].state == "cancelled"
    assert grant(office, wishes(1, "a")).reservations["a"].state == "cancelled"


def test_a_wish_that_cannot_be_is_declined_and_one_withdrawn_during_the_census_is_not_booked(office):
    assert grant(office, Wishes(17, "ada", (1, 1), [Wish("a", 1, at(1), at(999))])).declined["a"].reason == "invalid"
    office.handle(wishes(2, "b"))
    grant(office, wishes(3))
    assert office.list() == []


async def test_old_reservations_are_not_loaded_but_what_they_were_charged_stays(office, tables):
    office.reserve(2, 1, hours=2)
    office.reserve(1, 2, user="grace")
    office.cancel(office.reserve(1, 3))
    office.request(1, 5)
    recent = office.reserve(1, 24 * 7)
    office.now = at(24 * 8)
    office.wait(0, tick=True)
    journal = Journal(tables, GRID_PARTITION)
    await journal.take_over()
    await journal.commit(Changes(list(office.records.values())))
    journal = Journal(tables, GRID_PARTITION)
    steward = stewards.steward_for(GRID_PARTITION, journal, await journal.take_over())
    steward.desk.now = office.now
    assert list(steward.book.shelf.entries) == [recent.id]

    async def costs(**query):
        return [each.cost for each in await steward.query(GetCharges(**query))]

    assert await costs() == [4, 1, 1]
    assert await costs(since=datetime.min.replace(tzinfo=UTC), until=datetime.max.replace(tzinfo=UTC)) == [4, 1, 1]
    assert await costs(user="grace") == [1]
    assert await costs(since=at(1.5), until=at(2) + timedelta(minutes=15)) == [1.5, 0.25]
    assert await costs(since=at(3)) == [1]
    office.reload()
    assert int(office.reserve(1, 24 * 9).id) == int(recent.id) + 1
