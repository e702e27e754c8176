"""Memory, disk and process limits, on real workers with and without the sandbox."""

import itertools
import os
import random
import re

import pytest
import pytest_asyncio

from idlegrid_model.files import File
from idlegrid_model.limits import MIB
from idlegrid_worker.removal import remove
from tests.idlegrid_worker.desktops import SETUPS, desktop_of
from tests.support.processes import command_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROCESSES = 20
POLICY = f"base: dedicated\nprocesses: {PROCESSES}\n"
HOLD = "import time; held = b'x' * ({} << 20); print(flush=True); time.sleep(300)"
BURST = """
import os, time
made = 0
try:
    for made in range(100):
        if not os.fork():
            time.sleep(300)
except BlockingIOError:
    pass
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SETUPS, ids="-".join)
async def grid(request):
    account, sandbox = request.param
    with desktop_of(account) as desktop:
        (policy := desktop.home / "policy").write_text(POLICY)
        async with desktop.worker(sandbox, "--policy", policy, "--memory", "256M") as grid:
            yield grid


@pytest.fixture
def sandboxed(grid):
    return grid.sandbox == "strict"


async def test_a_quick_job_that_asks_for_64_mb_and_touches_200_is_told_its_limit_and_peak(grid):
    ended = await grid.python("import os; held = b'x' * (200 << 20); os._exit(0)", memory=64 * MIB)
    assert (ended.outcome, ended.reason) == ("failed", "out-of-memory")
    used = float(re.match(r"it used ([\d.]+) MiB of memory, and its limit is 64 MiB", ended.message)[1])
    assert 64 <= used <= ended.peak_memory / MIB + 0.1 < 250


@pytest.mark.parametrize(
    "use", ["while file.read(1 << 20): pass", "mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[::4096]"]
)
@pytest.mark.parametrize("size", [200, pytest.param(1024, marks=pytest.mark.slow)])
async def test_reading_or_mapping_a_large_file_takes_no_memory(grid, use, size):
    code = f"import mmap\nfile = open('large', 'w+b')\nfile.truncate({size} << 20)\n{use}"
    ended = await grid.python(code, memory=64 * MIB)
    assert ended.outcome == "succeeded", ended.message


async def test_pages_that_forks_share_count_once_and_their_own_add_up(grid):
    code = """if 1:
        import os, sys, time
        held = b'x' * (30 << 20)
        for _ in range(5):
            if not os.fork():
                own = b'y' * (int(sys.argv[1]) << 20)
                time.sleep(float(sys.argv[2]))
                os._exit(0)
        os.wait()
    """
    assert (await grid.python(code, 0, 0.15, memory=64 * MIB)).outcome == "succeeded"
    assert (await grid.python(code, 10, 300, memory=64 * MIB)).reason == "out-of-memory"


@pytest.mark.parametrize(
    "take",
    [
        "area = mmap.mmap(-1, 100 << 20)\nfor _ in range(100): area.write(bytes(1 << 20))",
        "file = os.memfd_create('a')\nfor _ in range(100): os.write(file, bytes(1 << 20))",
    ],
)
async def test_shared_memory_counts(grid, take):
    ended = await grid.python(f"import mmap, os, time\n{take}\ntime.sleep(300)", memory=64 * MIB)
    assert ended.reason == "out-of-memory"


async def test_files_in_dev_shm_count_once(grid, sandboxed):
    code = """if 1:
        import mmap, os, sys, time
        file = os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR)
        os.ftruncate(file, 40 << 20)
        area = mmap.mmap(file, 0)
        for _ in range(40): area.write(bytes(1 << 20))
        time.sleep(0.1)
    """
    assert (await grid.python(code, memory=64 * MIB)).outcome == "succeeded"
    if sandboxed:
        assert (await grid.run("fallocate -l 70M /dev/shm/a", memory=64 * MIB)).reason == "out-of-memory"


@pytest.mark.parametrize("ending", ["", "; sleep 300"])
async def test_a_job_that_overruns_its_disk_and_locks_a_folder_fails_alone(grid, ending):
    async with grid.running("echo; sleep 300") as (other, _):
        fill = "head -c 3M /dev/zero > $TMPDIR/a; head -c 3M /dev/zero > b; mkdir -p d/e"
        ended = await grid.run(f"{fill}; {'' if ending else 'mv b d/e; '}chmod 0 d{ending}", disk=5 * MIB)
        assert other not in grid.ended
    assert (ended.outcome, ended.reason) == ("failed", "out-of-disk") and "its limit is 5 MiB" in ended.message
    assert 5 * MIB < ended.peak_disk < 7 * MIB
    assert not [path for path in grid.worker_folder.glob("slots/*/*/*") if not path.name.startswith("idlegrid-")]


@pytest.mark.parametrize(
    "script",
    [
        "for _ in $(seq 25); do mkdir $(printf %0200d 0); cd 0*; done; head -c 2M /dev/zero > a",
        "exec 3> a; rm a; head -c 2M /dev/zero >&3; sleep 300",
        "head -c 2M /dev/zero",
    ],
)
async def test_deep_files_unnamed_files_and_streams_count_as_disk(grid, script):
    assert (await grid.run(script, disk=MIB)).reason == "out-of-disk"


async def test_inputs_holes_and_second_names_take_no_disk(grid):
    inputs = [grid.warehouse.add(name, os.urandom(size)) for name, size in (("a", 2 * MIB), ("d/b", MIB), ("c", MIB))]
    script = "truncate -s 1G sparse; head -c 600K a > new; ln new again; mv c renamed"
    ended = await grid.run(script, inputs=inputs, disk=MIB)
    assert ended.outcome == "succeeded" and 600 * 1024 <= ended.peak_disk < 650 * 1024


@pytest.mark.parametrize("ending", ["", "time.sleep(300)"])
async def test_a_burst_of_forks_is_too_many_processes(grid, sandboxed, ending):
    ended = await grid.python(BURST + ending)
    assert (ended.outcome, ended.reason) == ("failed", "too-many-processes")
    peak = int(
        re.match(rf"it had (\d+) processes and threads, and its worker's limit is {PROCESSES};", ended.message)[1]
    )
    assert peak == PROCESSES + 1 if sandboxed else peak > PROCESSES
    assert not [each for each in grid.processes() if "made" in " ".join(command_of(each))]


async def test_a_job_may_have_as_many_processes_as_the_limit(grid):
    assert await grid.text(f"for _ in {{2..{PROCESSES}}}; do sleep 0.15 & done; wait") == ""


@pytest.mark.slow
async def test_jobs_that_asked_for_nothing_stay_within_what_the_owner_lends(grid):
    small, large = [(await grid.assign(run=["python3", "-ISc", HOLD.format(size)]))[0] for size in (100, 180)]
    ended = await grid.result(large)
    assert (ended.outcome, ended.reason) == ("failed", "out-of-memory") and "all jobs together" in ended.message
    await grid.stop(small)
    assert (await grid.result(small)).outcome == "cancelled"


async def test_five_faults_have_five_reasons(grid):
    jobs = {
        "input-missing": {"run": ["true"], "inputs": [File("gone", "0" * 64, 1)]},
        "program-not-found": {"run": ["absent"]},
        "output-missing": {"run": ["true"], "outputs": ["absent"]},
        "exit-code": {"shell": "exit 3"},
        "signal": {"shell": "kill -SEGV $$"},
    }
    assert [(await grid.run(**job)).reason for job in jobs.values()] == list(jobs)


async def test_when_scratch_becomes_unusable_the_worker_says_so_and_returns_once_it_is_repaired(grid):
    async with grid.running("echo; sleep 300"):
        await grid.text("true")
    scratch = grid.worker_folder / "slots"
    remove(str(scratch))
    scratch.touch()
    ended = await grid.run("touch a")
    assert (ended.outcome, ended.reason) == ("lost", "worker-error")
    await grid.until(lambda: "taking no jobs" in grid.log and grid.capacity.free_cpus == 0)
    scratch.unlink()
    await grid.until(lambda: grid.capacity.free_cpus == 2)
    assert [(await grid.result(job)).outcome for job in await grid.assign("touch a", count=2)] == ["succeeded"] * 2


async def test_jobs_of_mixed_sizes_that_are_suspended_and_resumed_never_have_more_cpus_than_the_owner_lends():
    rules = 'SUSPEND: Activity == "Busy" && ActivityTimer >= 1\nCONTINUE: TimeSuspended >= 1\n'
    with desktop_of("user") as desktop:
        (policy := desktop.home / "policy").write_text(f"base: dedicated\n{rules}")
        ledger, choices, pending = desktop.home / "ledger", random.Random(1), set()
        async with desktop.worker("none", "--policy", policy, "--cpus", "3") as grid:
            # More than fits is always on offer, until some jobs have run after a suspension.
            while not any(ended.suspended_seconds for ended in list(grid.ended.values())[:-3]):
                while len(pending) < 4:
                    cpus, seconds = choices.choice((1, 1, 2, 3)), choices.choice((0.05, 0.2))
                    script = f"echo {cpus} >> {ledger}; sleep {seconds}; echo -{cpus} >> {ledger}"
                    pending.update(await grid.assign(script, cpus=cpus))
                pending.difference_update(await grid.until(lambda: pending & {*grid.ended, *grid.returned}))
                await grid.until(lambda: not grid.capacity.withheld)
            assert max(itertools.accumulate(map(int, ledger.read_text().split()))) == 3
