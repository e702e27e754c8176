import msgspec
import pytest

from idlegrid_model import routes
from idlegrid_model.ids import AssignmentId
from idlegrid_model.messages import Orders, Undeliverable
from idlegrid_model.protocol import (
    Acknowledgement,
    Ad,
    Assignment,
    Capacity,
    Hello,
    Inventory,
    Listen,
    Report,
    Terms,
    Vacate,
)
from idlegrid_model.reach import Probe, probe_password
from idlegrid_model.routes import Grace
from idlegrid_model.template import Template
from idlegrid_worker_gateway.roster import Peer, Roster
from tests.support.sim import PLATFORM, START


@pytest.fixture
def roster():
    roster = Roster()
    roster.begin("g1", now=0)
    roster.take_announcements(now=0)
    return roster


def peer(session, connection=1, heard=None):
    heard = [] if heard is None else heard
    hello = Hello(
        protocol=1,
        session=session,
        connection=connection,
        ad=Ad(name=session, platform=PLATFORM, version="1", cpus=1, memory=1, has_bash=True),
        capacity=Capacity(version=0, free_cpus=1, free_memory=1),
        inventory=Inventory(version=0),
    )
    return Peer(hello, heard.append, lambda: heard.append("hung up"))


def joined(roster, *sessions):
    peers = [peer(session) for session in sessions]
    for each in peers:
        roster.join(each)
    return peers


def test_waiting_news_leaves_as_one_message_for_each_recipient(roster):
    for each in joined(roster, "a", "b"):
        for number in (1, 2):
            roster.hear(each, Report(number=number, partition=3, progress=[]), START)
            roster.hear(each, Capacity(version=number, free_cpus=0, free_memory=0), START)
    (reports_to, reports), (offers_to, offers) = roster.take_news()
    assert (reports_to, len(reports.reports)) == (routes.partition(3), 4)
    assert (offers_to, [offer.capacity.version for offer in offers.offers]) == (routes.SCHEDULER, [2, 2])
    assert roster.take_news() == []


def test_an_inventory_waits_for_the_tick_unless_it_is_urgent(roster):
    (a,) = joined(roster, "a")
    assert len(roster.take_announcements(now=1)) == 1
    roster.hear(a, Inventory(version=1), START)
    assert roster.take_announcements(now=2) == []
    roster.hear(a, Inventory(version=2, urgent=True), START)
    ((_, announcement),) = roster.take_announcements(now=3)
    assert (announcement.uptime, announcement.sessions[0][1].version) == (3, 2)


def test_a_new_incarnation_announces_every_session_again(roster):
    joined(roster, "a", "b")
    roster.take_announcements(now=1)
    roster.begin("g2", now=50)
    ((_, announcement),) = roster.take_announcements(now=51)
    assert [(at.session, at.gateway) for at, _ in announcement.sessions] == [("a", "g2"), ("b", "g2")]


@pytest.mark.parametrize(
    ("count", "draining", "grace"), [(1, False, Grace.SHORT), (1, True, Grace.LONG), (3, False, Grace.LONG)]
)
def test_notices_take_the_long_way_when_the_fault_is_not_one_workers(roster, count, draining, grace):
    for each in joined(roster, *map(str, range(count))):
        roster.leave(each, now=1)
    ((route, notice),) = roster.take_notices(now=1, draining=draining)
    assert (route.through, notice.grace, len(notice.sessions)) == (grace, grace, count)


def test_a_later_connection_replaces_an_earlier_one_without_a_notice(roster):
    heard = []
    first, second = peer("a", 1, heard), peer("a", 2)
    assert [roster.join(each) for each in (first, second, first)] == [True, True, False]
    roster.leave(first, now=1)
    assert (heard, roster.take_notices(now=1), roster.peers) == (["hung up"], [], {"a": second})


def test_an_assignment_for_a_session_that_is_not_here_is_rejected(roster):
    heard = []
    roster.join(peer("a", heard=heard))
    assignment = Assignment(id=AssignmentId(3, 9), application=19, owner="x", template=Template(step="main"), tasks=[])
    rejections = roster.relay(Orders([("a", assignment), ("b", assignment), ("b", Acknowledgement(report=1))]))
    assert heard == [assignment]
    assert rejections == [(routes.partition(3), Undeliverable("b", assignment.id))]


@pytest.mark.parametrize(("closed", "grace"), [(9, Grace.SHORT), (10, Grace.LONG)])
def test_while_other_sockets_stay_open_it_takes_more_closures_to_blame_the_network(roster, closed, grace):
    for each in joined(roster, *map(str, range(20)))[:closed]:
        roster.leave(each, now=1)
    assert [route.through for route, _ in roster.take_notices(now=1)] == [grace]


def test_reports_that_piled_up_leave_in_messages_of_bounded_size(roster):
    (a,) = joined(roster, "a")
    for number in range(5):
        roster.hear(a, Report(number=number, partition=3, progress=[]), START, size=400_000)
    assert [len(message.reports) for route, message in roster.take_news() if route == routes.partition(3)] == [2, 2, 1]


def test_large_offers_leave_in_messages_of_bounded_size(roster):
    for number in range(25):
        hello = peer(str(number)).hello
        hello.ad.attr = {"Text": "1" * 60_000}
        roster.join(each := Peer(hello, print, print))
        roster.hear(each, Capacity(version=1, free_cpus=0, free_memory=0), START, size=40_000)
    assert [len(message.offers) for _, message in roster.take_news()] == [10, 10, 5]


def test_the_schedulers_other_orders_reach_their_worker_whole(roster):
    probe = Probe(1, 50000, ("10.0.0.2/24",), False, probe_password(b"key", bytes(8)))
    heard, sent = [], [Vacate(loads=[3], within=2.5, reservation="7"), Listen(probes=[probe])]
    roster.join(peer("a", heard=heard))
    orders = Orders([(session, order) for order in sent for session in ("a", "gone")])
    assert (roster.relay(msgspec.json.decode(msgspec.json.encode(orders), type=Orders)), heard) == ([], sent)


def test_terms_reach_their_worker_and_their_echo_the_scheduler(roster):
    heard, terms = [], Terms(disk=5, closed=True)
    roster.join(a := peer("a", heard=heard))
    orders = msgspec.json.decode(msgspec.json.encode(Orders([("a", terms), ("gone", terms)])), type=Orders)
    assert (roster.relay(orders), heard) == ([], [terms])
    roster.hear(a, Capacity(version=1, free_cpus=0, free_memory=0, terms=terms), START)
    ((_, offers),) = roster.take_news()
    assert offers.offers[0].capacity.terms == terms
