"""The scenarios of `make chaos`, once each and with no faults. CI runs all of tests/chaos, and has no time for them."""

import pytest

from tests.chaos.test_chaos import run_a_seed


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_scenarios_work_together():
    said = run_a_seed("--jobs", "4", "--faults", "0")
    assert "4 nodes that ran in the reservation's room" in said
