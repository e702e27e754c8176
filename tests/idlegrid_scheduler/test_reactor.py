"""What a scheduler does when it takes over, and while it stands by."""

import math

from idlegrid_model.messages import Orders, Proposals, Whereabouts
from idlegrid_model.protocol import Terms
from idlegrid_model.timing import TICK
from idlegrid_scheduler.outgoing import to_gateways
from idlegrid_scheduler.reactor import Reactor
from tests.support.market import Market, jobs


def with_a_job_and_a_worker():
    reactor, market = Reactor("test"), Market()
    market.pool = reactor.pool
    market.offer("pc")
    market.demand(jobs(1))
    return reactor, market


def proposes(reactor, now, is_active=True):
    return Proposals in {type(message) for stage in reactor.work(now, is_active=is_active) for _, message in stage}


def test_a_scheduler_never_goes_on_with_no_prices():
    reactor, market = with_a_job_and_a_worker()
    reactor.activate(0.0)
    market.now = 100 * TICK
    assert not proposes(reactor, market.now)
    market.rules()
    assert proposes(reactor, market.now)


def test_one_that_takes_over_again_waits_a_while_and_then_goes_on_with_old_prices():
    reactor, market = with_a_job_and_a_worker()
    market.rules()
    reactor.activate(1.0)
    assert not proposes(reactor, 1.0 + TICK)
    assert proposes(reactor, 1.0 + 3 * TICK)


def test_a_standby_proposes_nothing_and_has_no_cause_to_wake():
    reactor, market = with_a_job_and_a_worker()
    market.rules()
    assert proposes(reactor, 0.0)
    assert not proposes(reactor, lapse := reactor.next_work(0.0), is_active=False)
    assert reactor.next_work(lapse) == math.inf


def test_orders_for_a_whole_fleet_go_in_order_in_messages_of_bounded_size():
    places = [Whereabouts(str(number), 1, f"g{number % 2}", "pc") for number in range(2400)]
    outgoing = to_gateways((place, Terms(closed=True)) for place in places)
    assert all(isinstance(message, Orders) and len(message.orders) <= 500 for _, message in outgoing)
    for gateway in ("g0", "g1"):
        sessions = [session for to, each in outgoing if to.recipient.endswith(gateway) for session, _ in each.orders]
        assert sessions == [place.session for place in places if place.gateway == gateway]
