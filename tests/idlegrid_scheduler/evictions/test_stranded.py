"""Jobs whose mount nobody serves."""

import pytest

from idlegrid_model.timing import TICK
from tests.idlegrid_scheduler.hosting.test_guests import evicted_within
from tests.support.market import Market, jobs, load


@pytest.mark.parametrize(
    ("stranded", "waiting", "going"),
    [(True, "grace", [1]), (False, "grace", []), (True, "ada", [])],
)
def test_they_make_way_for_another_user_and_for_nothing_less(stranded, waiting, going):
    market = Market()
    market.rules()
    market.offer("a", cpus=2, loads=[load(owner="ada", key=1, age=99, stranded=stranded), load(owner="ada", key=2)])
    market.demand(jobs(1, owner=waiting))
    assert evicted_within(market, TICK + 2) == going
