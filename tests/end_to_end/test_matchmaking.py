"""Matchmaking on a real grid, with real workers that differ."""

import os
from collections import Counter

import pytest

from idlegrid import ForbiddenError, Grid
from tests.idlegrid.scripts import gate
from tests.idlegrid_worker.nvidia import stand_in
from tests.support.grid import running_grid
from tests.support.ledger import Ledger
from tests.support.waiting import wait_until

WORKERS = {
    "lab": ("--cpus", "4", "--memory", "16G", "--group", "lab", "--attr", "Speed=2"),
    "gpu": ("--cpus", "4", "--memory", "8G", "--attr", "Speed=3"),
    "fussy": ("--memory", "4G", "--attr", "Speed=9", "--attr", 'Requirements=Owner == "friend"'),
}
ON_LAB = {"requirements": 'Machine == "lab"'}


@pytest.fixture(scope="module")
def grid(servers, tmp_path_factory):
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0) as grid:
        with_cards = ("env", f"PATH={stand_in(tmp_path_factory.mktemp('bin'))['PATH']}")
        for name, options in WORKERS.items():
            grid.start_worker(name, *options, prefix=with_cards if name == "gpu" else ())
        wait_until(lambda: len(grid.json("workers")) == len(WORKERS))
        yield grid


@pytest.fixture
def user(grid):
    """Makes a user's client. What they leave running is cancelled."""
    clients = []

    def make(name):
        clients.append(Grid(grid.url, admin.create_token("user", user=name).token) if name != "admin" else admin)
        return clients[-1]

    with Grid(grid.url, grid.token) as admin:
        yield make
        for client in clients:
            for application in client.applications():
                application.cancel()
        wait_until(lambda: not any(worker.running for worker in admin.workers()))


def ran_on(application):
    application.wait(60)
    return [job.attempts[-1].worker for job in application.jobs()]


def test_both_sides_choose_and_nobody_can_pass_for_another_user(grid, user):
    assert ran_on(user("stranger").submit(["true"], rank="Speed")) == ["gpu"]
    assert ran_on(user("friend").submit(["true"], rank="Speed")) == ["fussy"]
    assert ran_on(user("friend").submit(["true"], rank="Speed", requirements="Memory > 10000")) == ["lab"]
    forged = grid.cli("submit", "--attr", 'owner="friend"', "--", "true", check=False)
    assert (forged.returncode, "Owner" in forged.stderr) == (2, True)
    assert [each["name"] for each in grid.json("workers", "--constraint", "Gpus > 0 || Speed > 5")] == ["fussy", "gpu"]


def test_submit_warns_and_why_explains(grid, user):
    user("admin")
    submitted = grid.cli("submit", "--memory", "64G", "--requirements", "Sped > 1", "--", "true")
    assert "the most memory on offer is 16 GiB" in submitted.stderr
    why = grid.json("why", f"{submitted.stdout.strip()}_0")
    assert (why["reason"], why["never"]) == ("memory", True)
    assert [each["matching_workers"] for each in why["clauses"]] == [3, 0, 3, 0]
    assert "did you mean Speed?" in grid.cli("why", submitted.stdout.strip()).stdout
    refused = grid.cli("submit", "--requirements", "Speed > 5", "--", "true").stdout.strip()
    assert grid.json("why", refused)["refusals"][0]["names"] == ["fussy"]
    assert grid.json("why", "--worker", "fussy")["reason"] == "refused"


def test_jobs_get_gpus_of_their_own_and_others_use_the_cpus_meanwhile(user, tmp_path):
    client = user("gpu-user")
    urgent = client.submit(
        shell=f"echo $CUDA_VISIBLE_DEVICES; {gate(tmp_path / 'go')}", gpus=1, priority=9, array=range(3)
    )
    wait_until(lambda: Counter(job.state for job in urgent.jobs()) == {"running": 2, "queued": 1})
    other = client.submit(shell='echo "[$CUDA_VISIBLE_DEVICES]"', requirements="Gpus > 0")
    assert (ran_on(other), next(other.jobs()).stdout()) == (["gpu"], b"[]\n")
    (tmp_path / "go").touch()
    urgent.wait(60)
    assert len({job.stdout() for job in list(urgent.jobs())[:2]} - {b"\n"}) == 2


def test_a_second_user_gets_the_next_slots_up_to_half_and_a_limit_holds(user, tmp_path):
    def script(name):
        return f"until [ -e {tmp_path}/{name}$IDLEGRID_INDEX ]; do sleep 0.1; done"

    def running(application):
        return [job.index for job in application.jobs(state="running")]

    first = user("first").submit(shell=script("first"), array=range(10_000), **ON_LAB)
    wait_until(lambda: running(first) == [0, 1, 2, 3])
    second = user("second").submit(shell=script("second"), array=range(10), **ON_LAB)
    wait_until(lambda: first.why().reason == "fair-share")
    for index, expected in enumerate([([1, 2, 3], [0]), ([2, 3], [0, 1]), ([3, 4], [0, 1])]):
        (tmp_path / f"first{index}").touch()
        wait_until(lambda expected=expected: (running(first), running(second)) == expected)
    user("admin").admin.set_user("second", max_running=1)
    (tmp_path / "second0").touch()
    wait_until(lambda: (running(first), running(second)) == ([3, 4, 5], [1]))
    assert second.why().reason == "user-limit"


def test_a_four_cpu_job_gets_through_an_endless_stream_of_small_ones(user):
    client = user("streaming")
    for command in (["true"], ["sleep", "0.6"]):
        stream = client.submit(command, array=range(1_000_000), **ON_LAB)
        wait_until(lambda stream=stream: next(stream.jobs(state="succeeded"), None))
        assert ran_on(client.submit(["true"], cpus=4, **ON_LAB)) == ["lab"]
        stream.cancel()


def test_a_job_goes_to_the_worker_that_has_its_input(user, tmp_path):
    client = user("nearby")
    for name in ("gpu", "lab"):
        (tmp_path / name).write_bytes(os.urandom(1 << 20))
        assert ran_on(client.submit(["true"], inputs=tmp_path / name, requirements=f'Machine == "{name}"')) == [name]
    assert [ran_on(client.submit(["true"], inputs=tmp_path / name)) for name in ("gpu", "lab")] == [["gpu"], ["lab"]]


def test_a_groups_administrator_sets_its_hours_disk_and_users_while_it_runs(user, tmp_path):
    admin, manager, guest, ledger = user("admin").admin, user("manager").admin, user("guest"), Ledger(tmp_path)
    admin.set_group("lab", administrators=["manager"])
    with pytest.raises(ForbiddenError):
        manager.set_group("other", hours="never")
    application = guest.submit(shell=ledger.script, disk="2M", **ON_LAB)
    ledger.wait_for_starts(1)
    manager.set_group("lab", hours="never")
    wait_until(lambda: application.why().reason == "hours" and not ledger.is_running(0))
    manager.set_group("lab", hours=None, disk="1M")
    wait_until(lambda: application.why().reason == "disk")
    manager.set_group("lab", disk=None, allowed=["members"])
    # The worker offers its whole disk again only once it has heard the new terms.
    wait_until(lambda: application.why().reason == "refused")
    ledger.let_end()
    admin.set_user("guest", groups=["members"])
    application.wait(60)
    assert [attempt.outcome for attempt in next(application.jobs()).attempts] == ["evicted", "succeeded"]
    admin.remove_group("lab")


def test_jobs_behind_a_long_one_move_to_a_worker_that_joins(grid, user, tmp_path):
    script = f"[ $IDLEGRID_INDEX != 9 ] || {{ {gate(tmp_path / 'go')}; }}"
    application = user("friend").submit(shell=script, array=range(40), requirements="Speed > 5")
    wait_until(lambda: [job.index for job in application.jobs(state="running")] == [9])
    late = grid.start_worker("late", "--attr", "Speed=7")
    wait_until(lambda: len(list(application.jobs(state="succeeded"))) == 39)
    (tmp_path / "go").touch()
    assert ran_on(application) == ["fussy"] * 10 + ["late"] * 30
    late.terminate()
    wait_until(lambda: grid.json("workers", "--constraint", 'State == "offline"'))
