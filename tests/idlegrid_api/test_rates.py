from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_api.gate import UNKNOWN_TOKEN_RATE, UNKNOWN_TOKEN_RATE_PER_ADDRESS, Strangers, ThrottledError
from idlegrid_api.rates import Buckets, parse_request_rate
from idlegrid_model.errors import InvalidError


def admitted(buckets, key, moments):
    for now in moments:
        if not buckets.delay(key, now):
            buckets.take(key, now)
            yield now


def flood(strangers, addresses):
    delays = []
    for address in addresses:
        try:
            delays.append(strangers.enter(address, 0.0))
        except ThrottledError as error:
            assert error.retry_after >= 1
    return delays


def test_a_burst_is_ten_seconds_worth_for_each_key():
    buckets = Buckets(4)
    assert len(list(admitted(buckets, "ann", [0.0] * 100))) == 40
    assert (buckets.delay("ann", 0.0), buckets.delay("bob", 0.0)) == (0.25, 0)
    assert len(list(admitted(buckets, "ann", [1.0] * 100))) == 4
    assert len(list(admitted(buckets, "ann", [9999.0] * 100))) == 40


@given(st.sampled_from([0.01, 0.5, 3]), st.lists(st.just(0.0) | st.floats(0, 5), min_size=1, max_size=100))
def test_no_stretch_of_time_has_more_than_its_share_and_a_burst(rate, gaps):
    passed = list(admitted(Buckets(rate), "ann", accumulate(gaps)))
    assert passed[0] == gaps[0]
    for first, began in enumerate(passed):
        for number, ended in enumerate(passed[first:], start=1):
            assert number <= max(1, 10 * rate) + rate * (ended - began) + 1e-6


def test_full_buckets_are_forgotten():
    buckets = Buckets(10)
    for number in range(10_000):
        buckets.take(str(number), float(number))
    assert len(buckets) <= 1001


def test_one_address_cannot_keep_new_tokens_from_others_waiting():
    strangers = Strangers()
    assert len(flood(strangers, ["loud"] * 5000)) == pytest.approx(15 * UNKNOWN_TOKEN_RATE_PER_ADDRESS, abs=1)
    assert strangers.enter("quiet", 0.0) == 0
    assert 0 < strangers.enter("loud", 1.0) <= 5


def test_many_addresses_together_are_bounded_too():
    assert len(flood(Strangers(), map(str, range(5000)))) == pytest.approx(15 * UNKNOWN_TOKEN_RATE, abs=1)


def test_good_tokens_use_up_nothing():
    strangers = Strangers()
    for _ in range(5000):
        assert strangers.enter("office", 0.0) == 0
        strangers.proved_good("office")


@pytest.mark.parametrize("text", ["0", "-1", "nan", "inf", "fast"])
def test_a_rate_that_is_none_is_refused(text):
    with pytest.raises(InvalidError, match="IDLEGRID_REQUEST_RATE"):
        parse_request_rate(text)
