"""What users and operators see of a machine that its owner has taken back."""

import urllib3

from idlegrid import Grid
from tests.support.waiting import wait_until

SUSPENDS_FOR_GOOD = """
base: dedicated
SUSPEND: Activity == "Busy" && ActivityTimer >= 1
CONTINUE: false
"""


def test_a_suspended_job_and_then_a_paused_worker_show_everywhere(make_grid, tmp_path):
    def await_metric(service, line):
        wait_until(lambda: line in urllib3.request("GET", f"{grid.url_of(service)}/metrics").data.decode(), what=line)

    def await_worker(state):
        return wait_until(lambda: [each for each in client.workers() if each.state == state], what=state)[0]

    grid, policy = make_grid(workers=0), tmp_path / "policy.yaml"
    client = Grid(grid.url, grid.token)
    policy.write_text(SUSPENDS_FOR_GOOD)
    grid.start_worker("pc", "--policy", policy, "--dir", tmp_path / "pc")
    application = client.submit(["sleep", "600"])
    job = next(application.jobs())

    wait_until(lambda: job.refresh().state == "suspended")
    assert "in the policy" in await_worker("owner").message
    assert "1 suspended" in grid.cli("status", application.id).stdout
    assert (job.why().reason, client.why_worker("pc").reason) == ("suspended", "owner")
    await_metric("coordinator", 'idlegrid_jobs{state="suspended"} 1.0')
    await_metric("scheduler", 'idlegrid_workers{state="owner"} 1.0')
    await_metric("scheduler", 'idlegrid_cpus{state="withheld"} 1.0')

    grid.cli("worker", "pause", "--dir", tmp_path / "pc")
    wait_until(lambda: job.refresh().state == "queued")
    message = await_worker("paused").message
    why = job.why()
    assert (why.reason, why.never, message in why.message) == ("owner", False, True)
    assert f"none takes jobs at the moment: pc ({message})" in grid.cli("doctor", check=False).stdout
    assert [each.event for each in job.events()] == ["submitted", "started", "suspended", "evicted"]
    assert (job.attempts[0].reason, job.attempts[0].suspended_seconds > 0) == ("worker-paused", True)
    assert client.admin.drain("pc", wait=True, timeout=30)[0].state == "draining"
