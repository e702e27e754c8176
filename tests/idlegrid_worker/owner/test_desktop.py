"""Real workers with real jobs, and an owner who comes and goes."""

import asyncio
import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from idlegrid_model.checkpoints import Saving
from idlegrid_model.protocol import Inventory
from tests.idlegrid_worker import scripted_grid
from tests.idlegrid_worker.owner.stand_ins import lay_out_supplies, owner_command, with_view
from tests.support.processes import command_of
from tests.support.waiting import wait_until, wait_until_async

MARK = "600.25"


def watching(display):
    """Other tests' load would count as the owner's."""
    return ("probes: x11", f"displays: :{display.number}", "owner_load: ignore", "on_battery: run", "start_after: 0s")


async def start(grid, policy, *options):
    await grid.start_worker("--policy", policy, *options)
    await grid.until(lambda: grid.capacity.free_cpus)


async def start_job(grid, shell=f"sleep {MARK}", **step):
    """Returns its number, and the process that sleeps."""

    def sleepers():
        family = psutil.Process(grid.worker.pid).children(recursive=True)
        return [each for each in family if command_of(each) == ["sleep", MARK]]

    [job] = await grid.assign(shell, **step)
    [process] = await grid.until(sleepers)
    # A process that has got SIGSTOP does no more, but is shown as stopped only after its next turn on a CPU.
    with contextlib.suppress(OSError):
        session = Path(f"/proc/{process.pid}/autogroup")
        await grid.until(lambda: session.read_text().endswith(" 19\n"))
        session.write_text("0")
    return job, process


def is_stopped(process):
    return process.status() == psutil.STATUS_STOPPED


async def test_input_suspends_a_job_within_a_second_and_idleness_resumes_it(scripted, display, policy_file):
    await start(scripted, policy_file(*watching(display), "resume_after: 3.5s"), "--sandbox", "auto")
    job, process = await start_job(scripted, f"setsid sleep {MARK} & wait $! || echo woken", timeout=3)
    assert (process.nice(), process.ionice().ioclass) == (19, psutil.IOPRIO_CLASS_IDLE)
    assert not is_stopped(process)

    display.input("key", "a")
    touched_at = time.monotonic()
    wait_until(lambda: is_stopped(process), timeout=1)
    await scripted.until(lambda: job in scripted.standings and scripted.capacity.suspended)
    assert scripted.standings[job].suspended
    assert (scripted.capacity.withheld.state, scripted.capacity.free_cpus) == ("owner", 0)

    await wait_until_async(lambda: not is_stopped(process))
    assert time.monotonic() - touched_at > 3
    process.terminate()
    ended = await scripted.result(job)
    # It has outlived its timeout by the clock.
    assert (ended.outcome, ended.stdout.data) == ("succeeded", b"woken\n")
    assert ended.seconds < 3 < ended.seconds + ended.suspended_seconds
    assert not scripted.standings[job].suspended


@pytest.mark.parametrize("sandbox", ["auto", "none"])
async def test_a_job_is_suspended_though_its_runner_gets_no_cpu(scripted, display, policy_file, sandbox):
    await start(scripted, policy_file(*watching(display), "resume_after: 1s"), "--sandbox", sandbox)
    _, process = await start_job(scripted, f"sleep {MARK} & wait")
    runner = process.parent().parent()
    runner.suspend()
    try:
        display.input("key", "a")
        wait_until(lambda: is_stopped(process), timeout=1)
    finally:
        runner.resume()
    await wait_until_async(lambda: not is_stopped(process))


async def test_a_job_that_is_ending_is_not_left_stopped_by_input(scripted, display, policy_file, tmp_path):
    await start(scripted, policy_file(*watching(display), "resume_after: 1m"))
    warned, go = tmp_path / "warned", tmp_path / "go"
    handler = f"touch {warned}; until [ -e {go} ]; do sleep 0.02; done; echo saved; exit"
    shell = f"trap '{handler}' TERM; sleep {MARK} & wait"
    [job] = await scripted.assign(shell, timeout=1, saving=Saving(paths=("state",)))
    await scripted.until(warned.exists)
    display.input("key", "a")
    await scripted.until(lambda: scripted.capacity.suspended)
    go.touch()
    assert (await scripted.result(job)).stdout.data == b"saved\n"


async def test_without_a_grid_a_job_is_still_suspended_and_then_evicted(scripted, display, policy_file, tmp_path):
    await start(scripted, policy_file(*watching(display), "resume_after: 1m", "evict_after: 1s"))
    job, process = await start_job(scripted, f"trap 'touch {tmp_path}/warned; exit' TERM; sleep {MARK} & wait")
    scripted.refusal = 503
    await scripted.socket.close()
    display.input("mousemove", "9", "9")
    wait_until(lambda: is_stopped(process), timeout=1)
    await wait_until_async(lambda: not process.is_running())
    scripted.refusal = None
    ended = await scripted.result(job)
    assert (ended.outcome, ended.reason) == ("evicted", "owner-returned") and "suspended for 1s" in ended.message
    assert ended.suspended_seconds > 0.5 and (tmp_path / "warned").exists()


async def test_while_a_display_hangs_the_machine_is_in_use_and_heartbeats_go_on(scripted, display, policy_file):
    await start(scripted, policy_file(*watching(display)))
    job, process = await start_job(scripted)
    display.server.send_signal(signal.SIGSTOP)
    await scripted.until(lambda: is_stopped(process))
    heartbeats = len(scripted.sent(Inventory))
    status = await asyncio.to_thread(owner_command, "status", scripted.worker_folder, "--json")
    assert (status["state"], status["keyboard_idle"]) == ("owner", 0) and "the x11 probe fails" in status["message"]
    assert [(each["id"], each["state"]) for each in status["jobs"]] == [(f"17_{job}", "suspended")]
    assert 500 < status["evict_in"] <= 600
    await scripted.until(lambda: len(scripted.sent(Inventory)) > heartbeats)
    assert is_stopped(process)
    display.server.send_signal(signal.SIGCONT)
    await scripted.until(lambda: not is_stopped(process))
    assert scripted.dials == 1


async def test_the_battery_and_the_owner_s_load_suspend_a_job(scripted, policy_file, tmp_path, monkeypatch):
    """The worker is shown a power supply and a count of CPU time that the test sets."""
    supplies, counts = tmp_path / "class" / "power_supply", tmp_path / "stat"
    lay_out_supplies(supplies, BAT0={"type": "Battery"}, AC={"type": "Mains", "online": 1})
    counts.write_text(f"cpu  {0:20} 0 0 0\nbtime {psutil.boot_time():.0f}\n")
    view = with_view("--bind", supplies.parent, "/sys/class", "--bind", counts, "/proc/stat")
    monkeypatch.setattr(scripted_grid, "WORKER", (*view, *scripted_grid.WORKER))
    await start(scripted, policy_file("base: dedicated", "on_battery: suspend", "owner_load: 0.5"))
    _, process = await start_job(scripted)

    lay_out_supplies(supplies, AC={"online": 0})
    wait_until(lambda: is_stopped(process), timeout=1)
    await scripted.until(lambda: scripted.capacity.withheld)
    assert scripted.capacity.withheld.message == "the machine is on battery"
    lay_out_supplies(supplies, AC={"online": 1})
    await scripted.until(lambda: not is_stopped(process) and not scripted.capacity.withheld)

    with counts.open("r+b", buffering=0) as file:
        ticks = itertools.count(step=10_000)
        await scripted.until(lambda: os.pwrite(file.fileno(), b"cpu  %20d" % next(ticks), 0) and is_stopped(process))
    await scripted.until(lambda: scripted.capacity.withheld)
    assert "the owner's CPU load" in scripted.capacity.withheld.message


async def test_jobs_of_mixed_sizes_never_have_more_cpus_than_the_owner_allows(scripted, display, policy_file, tmp_path):
    await start(scripted, policy_file(*watching(display), "cpus: 3"), "--cpus", "8")
    (ledger := tmp_path / "ledger").touch()
    unsent, sent = [2, 1, 3, 1, 1, 2], {}
    while unsent or sent.keys() - scripted.ended.keys():
        # Like a grid that takes no notice of what the worker offers.
        for cpus in unsent:
            [job] = await scripted.assign(f"echo {cpus} >> {ledger}; sleep 0.2; echo -{cpus} >> {ledger}", cpus=cpus)
            sent[job] = cpus
        if ledger.read_text() and not scripted.standings:
            display.input("key", "a")
        await asyncio.sleep(0.05)
        unsent = [sent.pop(job) for job in sent.keys() & scripted.returned]
    in_use = list(itertools.accumulate(map(int, ledger.read_text().split())))
    assert (max(in_use), len(in_use)) == (3, 12)
    assert any(ended.suspended_seconds for ended in scripted.ended.values())


async def test_outside_its_hours_a_worker_is_never_offered(scripted, policy_file):
    await scripted.start_worker("--policy", policy_file("base: dedicated", "hours: never"))
    assert (scripted.capacity.free_cpus, scripted.capacity.withheld.state) == (0, "owner")
    [job] = await scripted.assign("true")
    await scripted.until(lambda: job in scripted.returned)
    assert "outside the owner's hours" in scripted.log
