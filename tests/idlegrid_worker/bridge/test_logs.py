import pytest

from idlegrid_worker.bridge.logs import SILENT_AFTER, pause_for


@pytest.mark.parametrize(("silence", "most_looks", "lone_pause"), [(0, 200, 1), (1, 200, 5), (SILENT_AFTER, 40, 5)])
def test_a_lone_job_is_followed_closely_and_many_cost_the_host_a_bounded_rate(silence, most_looks, lone_pause):
    assert pause_for(3600, silence, 1) == lone_pause
    assert all(2 * jobs / pause_for(3600, silence, jobs) <= most_looks for jobs in (10, 100, 20_000))
