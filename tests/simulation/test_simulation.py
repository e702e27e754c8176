import asyncio
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.simulation.patches import NEVER_AWAITED
from tests.simulation.world import World

pytestmark = pytest.mark.filterwarnings(f"ignore:{NEVER_AWAITED}")

FAULTS = [
    *(f"{service} {fault}" for service in ("coordinator", "scheduler", "gateway") for fault in ("crashes", "freezes")),
    *(f"crash before it can {effect}" for effect in ("write", "publish", "acknowledge")),
    *(f"{fate} message" for fate in ("dropped", "delayed", "duplicated", "redelivered")),
    *("uncertain write", "fenced write", "database stops", "broker restarts", "broker is wiped"),
    *("worker dies", "worker sleeps", "worker is stopped", "socket is cut", "owner returns"),
]
DEEDS = ["cancel", "hold", "release", "retry", "delete"]
ENDINGS = [f"{outcome} attempt" for outcome in ("succeeded", "failed", "lost", "evicted", "cancelled")] + ["quarantine"]
PROGRESS = ["resumed attempt", "suspended job", "released checkpoint", "moved process image", "outrun attempt"]
FLOW = ["branch not taken", "repeated loop", "job that follows an item"]
FLOW += ["final step after success", "final step after trouble"]


def test_the_invariants_hold_through_every_kind_of_fault():
    seen = sum((World(seed).run().seen for seed in range(24)), Counter())
    assert [each for each in FAULTS + DEEDS + ENDINGS + PROGRESS + FLOW if not seen[each]] == []


def test_they_hold_too_when_jobs_need_a_quorum_and_a_machine_lies():
    seen = sum((World(seed, quorum=True).run().seen for seed in range(3)), Counter())
    assert seen["outvoted attempt"] and seen["lost attempt"] and seen["coordinator crashes"]


@pytest.mark.slow
def test_they_hold_too_when_applications_have_service_levels():
    seen = sum((World(seed, gangs=seed % 3 == 0, levels=True).run().seen for seed in range(8)), Counter())
    assert seen["coordinator crashes"] and seen["scheduler crashes"] and seen["dropped message"]


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 24), marks=pytest.mark.slow)])
def test_they_hold_too_when_jobs_span_workers(seeds):
    seen = sum((World(seed, gangs=True).run().seen for seed in seeds), Counter())
    assert seen["gang on several workers"] and seen["coordinator crashes"]
    assert len(seeds) < 10 or all(seen[each] for each in ("lost attempt", "evicted attempt"))


def test_a_seed_gives_the_same_run_in_any_process(request):
    command = [sys.executable, "-m", "tests.simulation", "4", "--trace"]
    env = os.environ | {"PYTHONHASHSEED": "7"}
    elsewhere = subprocess.run(command, env=env, cwd=request.config.rootpath, capture_output=True, text=True).stdout
    here = World(4).run().told()
    assert len(here) > 100
    assert elsewhere.splitlines()[: len(here)] == here


@pytest.mark.slow
def test_a_job_twenty_times_as_long_as_a_gateways_lease_runs_once_beside_an_idle_worker():
    """Five minutes, which is the longest that the grid holds any message, and longer than its every other interval."""
    lease = 300

    class Quiet(World):
        async def story(self):
            api, (user, _) = self.start_grid()
            # A job takes at least half of what its command says.
            await api.spawn(user.submit({"long": {"run": ["job", str(2 * 20 * lease), "0"]}}))
            while self.loop.now < 20 * lease:
                await asyncio.sleep(lease)
            assert sorted(len(machine.worker.running) for machine in self.machines)[-2:] == [0, 1]

    seen = Quiet(0).run().seen
    assert seen["lost attempt"] == seen["second run"] == 0
