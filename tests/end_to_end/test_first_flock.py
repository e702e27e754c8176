"""What someone meets who follows the quick start of flocking."""

import pytest

from tests.support.pairs import HOST_WORKER, add_lender, client, running_pair
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_a_first_flock_is_warned_of_and_its_jobs_say_where_they_ran_and_when_it_is_cut(servers, tmp_path_factory):
    with running_pair(servers, tmp_path_factory, host={"workers": 1}) as pair, client(pair.home) as home:

        def add(url):
            return pair.home.cli("flock", "add", "away", url, "--token", pair.token, check=False).stderr

        with client(pair.host) as host:
            wait_until(lambda: any(each.state == "idle" for each in host.workers()), 60, "the host's own worker")
            info = host.info()
        for url in (info.console_url, info.worker_url, info.url.replace("http:", "https:")):
            assert "the `url` that `idlegrid info` shows" in add(url)
        wait_until(lambda: "take only another user's jobs" in add(pair.link.url), 60, "the warning")
        add_lender(pair.host)
        assert "warning" not in add(pair.link.url)

        assert "ran on" not in pair.home.cli("run", "--", "true").stderr
        id = next(home.applications()).id
        assert f"{HOST_WORKER} via away" in pair.home.cli("jobs", id).stdout
        assert f"{HOST_WORKER} via away" in pair.home.cli("events", f"{id}_0").stdout

        id = pair.home.json("submit", "--", "sleep", "600")["id"]
        wait_until(lambda: "it is running" in pair.home.cli("why", id).stdout, 60, "the start")
        pair.link.cut()
        wait_until(lambda: "out of reach now" in pair.home.cli("why", id).stdout, 60, "the outage")
