"""Masters and recruits as real processes, each master with a whole grid of its own."""

import hashlib
import os
import sys
from collections import Counter
from contextlib import closing

import pytest

from idlegrid import Grid
from idlegrid_local.home import read_access
from tests.end_to_end.test_checkpoints import ALL, COUNTER
from tests.faults.relay import Relay
from tests.support.networks import Networks, needs_namespaces
from tests.support.trees import PATIENCE, Campus, await_end
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

INPUT_BYTES = 8 << 20
TWO_LEVELS = {"hub": None, "pc": "hub", "branch": "hub", "leaf": "branch"}


@pytest.fixture
def campus(make_grid):
    with closing(Campus(make_grid(workers=0))) as made:
        yield made


def grow_two_levels(campus):
    for name in TWO_LEVELS:
        campus.add(name, "--attr", f"Room = {2 if name == 'leaf' else 1}")
    campus.await_tree(**dict.fromkeys(TWO_LEVELS))
    campus.grid.cli("workers", "promote", "hub")
    campus.await_tree(hub=None, pc="hub", branch="hub", leaf="hub")
    campus.grid.cli("workers", "promote", "branch", "--recruit", "Room == 2")
    campus.await_tree(**TWO_LEVELS)


class Sweep:
    """Each job notes that it has started, and ends only once the gate is open."""

    def __init__(self, campus, folder, jobs):
        folder.mkdir()
        self.folder, self.jobs, shared = folder, jobs, os.urandom(INPUT_BYTES)
        self.digest = hashlib.sha256(shared).hexdigest()
        (folder / "shared.bin").write_bytes(shared)
        script = (
            f'echo "$IDLEGRID_WORKER" >> {folder}/started; until [ -e {folder}/gate ]; do sleep 0.2; done; '
            'echo {index} $(sha256sum < shared.bin) > out-{index}; echo "$IDLEGRID_JOB"'
        )
        options = ("--array", f"0-{jobs - 1}", "-i", "shared.bin", "-o", "out-{index}", "--shell", script)
        self.campus, self.id = campus, campus.grid.json("submit", *options, cwd=folder)["id"]

    def starts(self):
        started = self.folder / "started"
        return Counter(started.read_text().split() if started.exists() else ())

    def await_starts(self, **least):
        wait_until(lambda: self.starts() >= Counter(least), PATIENCE, f"starts on {least}")

    def finish(self):
        """With no retries, so a loss that counted against a job would fail it."""
        (self.folder / "gate").touch()
        grid = self.campus.grid
        assert grid.json("wait", self.id, "--timeout", f"{PATIENCE}s")["counts"]["succeeded"] == self.jobs
        grid.cli("fetch", self.id, cwd=self.folder)
        outputs = [(self.folder / f"out-{index}").read_text().split()[:2] for index in range(self.jobs)]
        assert outputs == [[str(index), self.digest] for index in range(self.jobs)]
        assert grid.cli("logs", self.id).stdout.split() == [f"{self.id}_{index}" for index in range(self.jobs)]
        return grid.json("jobs", self.id)


def bytes_served(grid):
    return grid.metric("warehouse", "idlegrid_warehouse_bytes_total")


def test_a_tree_shares_one_copy_of_an_input_and_outlives_its_masters(campus, tmp_path):
    grid = campus.grid
    grow_two_levels(campus)
    lines = grid.cli("workers").stdout.splitlines()[1:]
    assert [line[:8].rstrip() for line in lines] == ["hub", "  branch", "    leaf", "  pc"]

    sweep = Sweep(campus, tmp_path / "first", 24)
    sweep.await_starts(**dict.fromkeys(TWO_LEVELS, 1))
    jobs = sweep.finish()
    assert {attempt["worker"] for job in jobs for attempt in job["attempts"]} == {"hub"}
    # Once in and once out, for four workers.
    assert 2 * INPUT_BYTES <= bytes_served(grid) < 2.5 * INPUT_BYTES

    sweep = Sweep(campus, tmp_path / "second", 24)
    sweep.await_starts(**dict.fromkeys(TWO_LEVELS, 1))
    campus.cut_the_power("branch")
    campus.await_tree(hub=None, pc="hub", leaf="hub")
    sweep.await_starts(leaf=2)
    family = campus.family("hub")
    campus.workers["hub"].kill()
    campus.await_tree(pc=None, leaf=None)
    sweep.await_starts(pc=2, leaf=3)
    sweep.finish()
    await_end(family)
    assert not campus.own_grid("hub").home.exists()

    campus.add("hub")
    campus.await_tree(hub=None, pc="hub", leaf="hub")
    assert len(grid.json("machine", "list")) == len(TWO_LEVELS)


def test_demotion_returns_the_work_and_the_recruits(campus, tmp_path):
    grid = campus.grid
    grow_two_levels(campus)
    sweep = Sweep(campus, tmp_path / "sweep", 24)
    sweep.await_starts(**dict.fromkeys(TWO_LEVELS, 1))

    servers = campus.own_grid("hub").processes()
    (demoted,) = grid.json("workers", "demote", "hub")
    assert demoted["promotion"] is None
    assert servers and not any(each.is_alive() for each in servers)
    assert not campus.own_grid("hub").home.exists()
    campus.await_tree(hub=None, pc=None, branch=None, leaf="branch")
    sweep.await_starts(**dict.fromkeys(TWO_LEVELS, 2))

    grid.cli("workers", "demote", "branch")
    campus.await_tree(**dict.fromkeys(TWO_LEVELS))
    sweep.await_starts(branch=3, leaf=3)
    jobs = sweep.finish()
    assert {job["attempts"][-1]["worker"] for job in jobs} >= set(TWO_LEVELS)
    assert "failed" not in {attempt["outcome"] for job in jobs for attempt in job["attempts"]}


def test_a_promotion_that_cannot_work_says_why_and_leaves_an_ordinary_worker(campus):
    grid = campus.grid
    campus.add("desk", "--policy", "desktop")
    campus.add("small", "--disk", "1G")
    campus.await_tree(desk=None, small=None)
    for arguments, cause in (
        (["promote", "smal"], "no worker 'smal'; did you mean 'small'"),
        (["demote", "nobody"], "no worker 'nobody'"),
        (["promote", "desk"], "`promotion: yes`"),
        (["promote", "small", "--recruit", "Room =="], "recruit"),
        (["promote", "small", "--recruit", ""], "recruit"),
        (["promote", "small"], "a master needs 2 GiB"),
    ):
        refused = grid.cli("workers", *arguments, check=False)
        assert (refused.returncode, cause in refused.stderr) == (2, True), refused.stderr
    assert {name: bool(each.promotion) for name, each in campus.listed().items()} == {"desk": False, "small": True}
    only_there = ("--requirements", 'Name == "small"')
    assert grid.cli("run", *only_there, "--shell", "echo $IDLEGRID_WORKER").stdout == "small\n"
    assert grid.json("workers", "demote", "small")[0]["promotion"] is None
    assert "desk was not promoted" in grid.cli("workers", "demote", "desk").stderr


def test_a_tree_keeps_its_groups_rules_outlasts_a_restart_of_the_root_and_yields_to_the_owner(campus, tmp_path):
    grid = campus.grid
    campus.api.admin.set_user("admin", groups=["staff"])
    campus.api.admin.set_group("lab", allowed=["staff"], disk="8G")
    token = grid.json("token", "create", "--role", "worker", "--group", "lab")["token"]
    for name in ("hub", "pc"):
        campus.add(name, "--join", token)
    campus.add("outsider")
    campus.await_tree(hub=None, pc=None, outsider=None)
    campus.api.admin.promote("hub")
    campus.await_tree(hub=None, pc="hub", outsider=None)
    with Grid(*read_access(campus.own_grid("hub").home)[:2]) as below:
        wait_until(lambda: {each.name: each.group for each in below.workers()} == {"hub": "lab", "pc": "lab"}, PATIENCE)
        assert [(each.name, each.allowed, each.disk) for each in below.admin.groups()] == [("lab", ["staff"], 8 << 30)]

    sweep = Sweep(campus, tmp_path / "sweep", 3)
    sweep.await_starts(outsider=1)
    wait_until(lambda: sweep.starts().total() == 3, PATIENCE)
    grid.local.restart(["scheduler", "worker-gateway"])
    campus.await_tree(hub=None, pc="hub", outsider=None)
    assert sweep.starts() == {"hub": 1, "pc": 1, "outsider": 1}

    servers = campus.own_grid("hub").processes()
    grid.cli("worker", "pause", "--dir", campus.folder("hub"))
    campus.await_promotion("hub", "paused")
    campus.await_tree(hub=None, pc=None, outsider=None)
    wait_until(lambda: not any(each.is_alive() for each in servers), PATIENCE)
    sweep.finish()
    grid.cli("worker", "resume", "--dir", campus.folder("hub"))
    campus.await_promotion("hub", "starting")
    # In the middle of its start.
    wait_until(lambda: len(campus.own_grid("hub").processes()) > 2, PATIENCE)
    family = campus.family("hub")
    campus.workers["hub"].kill()
    await_end(family)
    assert not campus.own_grid("hub").home.exists()


def test_a_recruit_serves_the_root_at_need_and_its_work_outlives_a_cut_link_and_a_demotion(campus, tmp_path):
    with closing(Relay(campus.grid)) as link:
        for name in ("hub", "pc"):
            campus.add(name, "--url", link.url)
        campus.await_tree(hub=None, pc=None)
        campus.api.admin.promote("hub")
        campus.await_tree(hub=None, pc="hub")

        on_pc = {"requirements": 'Name == "pc"'}
        secret = campus.api.submit(["true"], encrypt=True, **on_pc)
        assert secret.wait(PATIENCE).state == "succeeded"
        campus.await_tree(hub=None, pc="hub")

        (orders := tmp_path / "orders").write_text("22")
        counting = campus.api.submit([sys.executable, "-c", COUNTER, orders], checkpoint="state", retries=0, **on_pc)
        job = next(counting.jobs())
        wait_until(lambda: b"22" in job.stdout().split(), PATIENCE)
        link.block()
        wait_until(lambda: job.refresh().state == "queued", PATIENCE)
        orders.write_text("52")
        link.blocked = False
        wait_until(lambda: b"52" in job.refresh().stdout().split(), PATIENCE)
        assert [attempt.worker for attempt in job.attempts] == ["hub"]

        campus.api.admin.demote("hub")
        wait_until(lambda: (saved := job.refresh().checkpoint) and saved.size == 52, PATIENCE)
        orders.write_text("100")
        assert counting.wait(PATIENCE).state == "succeeded"
        assert (list(map(int, job.stdout().split())), job.refresh().attempts[0].outcome) == (ALL, "evicted")
        assert "worker was stopped" not in job.attempts[0].message


@needs_namespaces
def test_a_master_recruits_those_on_its_network_that_reach_it(make_grid):
    with Networks() as networks, closing(Campus(make_grid(workers=0, listen=networks.outside))) as campus:
        north, south = networks.lan("10.71.0.0/24"), networks.lan("10.72.0.0/24")
        machines = {"hub": networks.machine(north), "near": networks.machine(north), "far": networks.machine(south)}
        machines["hub"].firewall(but="50000-50009")
        for name, machine in machines.items():
            campus.add(name, "--mpi-ports", "50000-50009", prefix=machine.prefix)
        campus.await_tree(**dict.fromkeys(machines))
        campus.api.admin.promote("hub")
        campus.await_tree(hub=None, near="hub", far=None)
        ran = campus.grid.cli("run", "--requirements", 'Name == "near"', "--shell", "echo $IDLEGRID_WORKER")
        assert ran.stdout == "near\n"
        assert f"https://{machines['hub'].addresses[0]}:500" in campus.grid.log("near")

        campus.api.admin.promote("hub", recruit="true")
        wait_until(lambda: "far says" in (campus.listed()["hub"].promotion.message or ""), PATIENCE)
        campus.await_tree(hub=None, near="hub", far=None)

        campus.api.admin.drain("near", wait=True)
        campus.await_tree(hub=None, near=None, far=None)
