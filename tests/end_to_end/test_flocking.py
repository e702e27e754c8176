"""Two whole grids. The home has no worker, unless a test gives it one."""

import sys
from contextlib import suppress

import pytest
import urllib3

from tests.end_to_end.test_checkpoints import ALL, COUNTER
from tests.support.grid import new_name
from tests.support.pairs import GUEST_USER, add_lender, client
from tests.support.waiting import wait_until

slow = pytest.mark.slow


@pytest.fixture
def home(pair):
    with client(pair.home) as grid:
        yield grid
        pair.link.mend()
        _cancel_all(grid)


@pytest.fixture
def host(pair):
    with client(pair.host) as grid:
        yield grid
        grid.flocks.allow(GUEST_USER, users=None, groups=None, requirements=None, max_running=None)
        _cancel_all(grid)


@pytest.fixture
def lender(pair, host):
    add_lender(pair.host, name := new_name("lender"))
    return name


class Gate:
    """Jobs note that they have started, and wait for it to open."""

    def __init__(self, folder):
        self._started, self._open, self._ended = folder / "started", folder / "open", folder / "ended"
        self.shell = (
            f"echo $IDLEGRID_JOB >> {self._started}; until [ -e {self._open} ]; do sleep 0.05; done;"
            f" echo $IDLEGRID_JOB >> {self._ended}"
        )

    def started(self):
        return self._started.read_text().split() if self._started.exists() else []

    def ended(self):
        return self._ended.read_text().split() if self._ended.exists() else []

    def await_starts(self, count):
        wait_until(lambda: len(self.started()) >= count, 90, f"{count} jobs to start")

    def open(self):
        self._open.touch()


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


def _cancel_all(grid):
    for application in grid.applications():
        if not application.name.startswith("guest:") and application.state == "active":
            application.cancel()


def await_why(application, words):
    with suppress(AssertionError):
        wait_until(lambda: words in application.why().message, 60)
        return
    pytest.fail(f"why says: {application.why().message}")


def outcomes(job):
    return [attempt.outcome for attempt in job.attempts]


def test_a_sweep_finishes_abroad_across_a_cut_and_another_users_is_refused(pair, home, host, lender, gate):
    host.flocks.allow(GUEST_USER, users=["admin"])
    with client(pair.home, home.admin.add_user(stranger := new_name("grace")).token) as other:
        refused = other.submit(["true"])
        sweep = home.submit(shell=f"{gate.shell}; echo {{index}} $IDLEGRID_WORKER", array=range(8))
        gate.await_starts(2)
        await_why(refused, f"the host's policy does not take the jobs of {stranger}")

        pair.link.cut()
        gate.open()
        wait_until(lambda: len(gate.ended()) >= 2)
        assert "succeeded" not in sweep.status().counts
        pair.link.mend()

        assert sweep.wait(120).state == "succeeded"
        assert [job.stdout().decode() for job in sweep.jobs()] == [f"{index} {lender}\n" for index in range(8)]
        assert {job.attempts[-1].worker for job in sweep.jobs()} == {"away"}
        assert set(gate.ended()) == {job.id for job in sweep.jobs()}
        assert refused.status().counts == {"queued": 1}
        refused.cancel()


@slow
def test_run_brings_back_logs_outputs_and_the_exit_status(pair, lender, tmp_path):
    (tmp_path / "in.txt").write_text("x" * 100_000)
    script = "cat in.txt in.txt > out.txt; cat in.txt; echo oops >&2"
    done = pair.home.cli("run", "-i", "in.txt", "-o", "out.txt", "--shell", script, cwd=tmp_path)
    assert done.stdout == "x" * 100_000 and "oops" in done.stderr
    assert (tmp_path / "out.txt").read_text() == "x" * 200_000
    assert pair.home.cli("run", "--shell", "exit 7", check=False).returncode == 7


@slow
def test_a_running_job_is_followed_and_cancelled_from_home(home, host, lender, gate):
    application = home.submit(shell=f"echo begun; {gate.shell}")
    (job,) = application.jobs()
    gate.await_starts(1)
    wait_until(lambda: job.refresh().state == "running" and job.stdout() == b"begun\n", 60)
    assert "away" in job.why().message
    assert [(each.name, each.running_guests) for each in host.flocks.guests()] == [(GUEST_USER, 1)]

    application.cancel()
    assert application.wait(60).state == "cancelled"
    wait_until(lambda: not any(each.running for each in host.workers()), 60, "the guest to be stopped")
    assert not gate.ended()


@slow
def test_a_cancel_holds_while_the_link_is_cut_and_reaches_the_host_once_it_is_mended(pair, home, host, lender, gate):
    (job,) = (application := home.submit(shell=gate.shell)).jobs()
    wait_until(lambda: job.refresh().state == "running" and any(each.running for each in host.workers()), 90)
    pair.link.cut()
    application.cancel()
    assert application.wait(60).state == "cancelled"
    pair.link.mend()
    wait_until(lambda: not any(each.running for each in host.workers()), 90, "the guest to be stopped")
    assert job.refresh().state == "cancelled" and not gate.ended()


@slow
def test_a_job_that_opts_out_stays_at_home(pair, home, lender):
    staying = home.application(pair.home.json("submit", "--no-flock", "--", "printenv", "IDLEGRID_WORKER")["id"])
    assert home.submit(["true"]).wait(90).state == "succeeded"
    await_why(staying, "not to flock")
    add_lender(pair.home, own := new_name("own"))
    assert [job.stdout().decode() for job in staying.wait(60).jobs()] == [f"{own}\n"]


@slow
def test_a_signature_is_checked_abroad_and_verified_at_home(pair, home, host, tmp_path):
    (tmp_path / "home.pem").write_text(home.signing_authorities().users)
    (tmp_path / "policy.yaml").write_text(f"base: dedicated\nsigned_by: {tmp_path}/home.pem\n")
    add_lender(pair.host, strict := new_name("strict"), "--policy", tmp_path / "policy.yaml")
    unsigned = home.submit(["true"], requirements=f'Name == "{strict}"')
    signed = home.submit(shell="echo {index} > out{index}", outputs="out{index}", array=range(3), sign=True)
    assert signed.wait(90).state == "succeeded"
    assert signed.verify().problems == []
    await_why(unsigned, "refuse it")
    assert unsigned.status().counts == {"queued": 1}


@slow
def test_an_own_job_evicts_a_guest_which_goes_on_from_its_checkpoint(pair, home, host, tmp_path):
    add_lender(pair.host, new_name("lender"), cpus=1)
    (orders := tmp_path / "orders").write_text("42")
    application = home.submit([sys.executable, "-c", COUNTER, orders], checkpoint="state")
    (job,) = application.jobs()
    wait_until(lambda: job.refresh().state == "running" and job.stdout().endswith(b"42\n"), 90)

    assert host.submit(shell=f"echo 100 > {tmp_path}/next; mv {tmp_path}/next {orders}").wait(90).state == "succeeded"
    assert application.wait(90).state == "succeeded"
    assert outcomes(job.refresh()) == ["evicted", "succeeded"]
    assert "guest" in job.attempts[0].message
    assert list(map(int, job.stdout(attempt=2).split())) == ALL[42:]


@slow
def test_denying_part_way_sends_the_guests_home_and_allowing_brings_them_back(pair, home, lender, gate):
    sweep = home.submit(shell=gate.shell, array=range(3))
    gate.await_starts(2)
    assert "denied" in pair.host.cli("flock", "deny", GUEST_USER).stdout
    wait_until(lambda: any(outcomes(job) == ["evicted"] for job in sweep.jobs()), 90, "an eviction")
    wait_until(lambda: sweep.status().counts == {"queued": 3}, 60)
    await_why(sweep, "takes no guests")

    gate.open()
    pair.host.cli("flock", "allow", GUEST_USER)
    assert sweep.wait(180).state == "succeeded"
    assert len(gate.ended()) == 3


@slow
def test_guests_keep_to_the_workers_and_the_number_that_the_host_allows(pair, home, lender, gate):
    add_lender(pair.host, lent := new_name("lent"), "--group", "library", cpus=3)
    pair.host.cli("flock", "allow", GUEST_USER, "--groups", "library", "--max-running", "2")
    sweep = home.submit(shell=f"{gate.shell}; echo $IDLEGRID_WORKER", array=range(4))
    gate.await_starts(2)
    await_why(sweep, "at most 2 jobs at once")
    assert len(gate.started()) == 2
    (listed,) = pair.host.json("flock", "guests")
    assert (listed["name"], listed["running_guests"], listed["guests"]["groups"]) == (GUEST_USER, 2, ["library"])
    gate.open()
    assert {job.stdout().decode() for job in sweep.wait(120).jobs()} == {f"{lent}\n"}


@slow
def test_a_wrong_policy_is_refused_and_changes_nothing(pair, host):
    for options, words in [
        (("--requirements", "Memory >"), "requirements:"),
        (("--users", "ada lovelace"), "not a user's name"),
        (("--groups", "Library"), "not a group's name"),
        (("--max-running", "many"), "whole number"),
    ]:
        done = pair.host.cli("flock", "allow", GUEST_USER, *options, check=False)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert host.flocks.guests() == []


@slow
def test_a_wrong_shape_spoils_no_query_and_a_grid_is_not_its_own_guest(pair, host, lender):
    def ask(home, *shapes):
        body = {"home": home, "shapes": [[key, {"owner": "ada"} | each, 5] for key, each in enumerate(shapes)]}
        headers = {"Authorization": f"Bearer {pair.token}"}
        return urllib3.request("POST", f"{pair.host.url}/api/v1/visits/rooms", json=body, headers=headers)

    ada = {"guest": {"owner": "ada", "flocked": True}}
    rooms = ask("far", ada | {"cpus": 0}, {"guest": {"owner": "admin"}}, ada).json()["rooms"]
    assert [(each.get("count"), each.get("obstacle")) for each in rooms] == [(None, "refused")] * 2 + [(2, None)]
    assert ask(host.info().id, ada).status == 400


@slow
def test_a_cut_that_outlasts_the_bridges_patience_costs_the_jobs_nothing(pair, home, lender, gate):
    sweep = home.submit(shell=gate.shell, array=range(4))
    wait_until(lambda: sweep.status().counts.get("running") == 2, 90)
    pair.link.cut()
    wait_until(lambda: sweep.status().counts == {"queued": 4}, 120, "the bridge to give the jobs up")
    assert [each.state for each in home.flocks.list()] == ["broken"]
    gate.open()
    pair.link.mend()
    assert sweep.wait(120).counts == {"succeeded": 4}


@slow
def test_grids_that_flock_to_each_other_pass_no_job_round(pair, home, host, gate):
    host.flocks.add("back", pair.home.url, home.admin.add_user(new_name("neighbour")).token)
    try:
        ours, theirs = (grid.submit(shell=gate.shell, array=range(3)) for grid in (home, host))
        for application in (ours, theirs):
            await_why(application, " says: ")
        assert not any(job.attempts for application in (ours, theirs) for job in application.jobs())

        add_lender(pair.host, at_host := new_name("lender"), "--attr", 'Site="host"', cpus=1)
        add_lender(pair.home, at_home := new_name("own"), "--attr", 'Site="home"', cpus=1)
        gate.open()
        crossing = [
            grid.submit(["printenv", "IDLEGRID_WORKER"], requirements=f'Site == "{site}"')
            for grid, site in ((home, "host"), (host, "home"))
        ]
        assert [job.stdout().decode().strip() for each in crossing for job in each.wait(120).jobs()] == [
            at_host,
            at_home,
        ]
        assert [each.wait(120).state for each in (ours, theirs)] == ["succeeded"] * 2
        assert len(gate.ended()) == 6
    finally:
        host.flocks.remove("back")
