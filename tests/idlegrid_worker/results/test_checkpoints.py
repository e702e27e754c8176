"""Checkpoints that the program writes, on a real worker."""

import pytest
import pytest_asyncio

from idlegrid_model.checkpoints import Checkpoint, Saving
from idlegrid_model.files import File
from idlegrid_model.limits import MIB
from idlegrid_model.protocol import Terms
from idlegrid_worker.runner.sandbox import WORKER_FOLDER
from tests.idlegrid_worker.desktops import PYTHON, SETUPS, desktop_of

SELDOM = Saving(paths=("state",))
OFTEN = Saving(paths=("state",), every=0.05)
READY = "echo ready; while :; do sleep 0.02; done"

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SETUPS, ids="-".join)
async def working(request):
    account, sandbox = request.param
    with desktop_of(account) as desktop:
        async with desktop.worker(sandbox, "--share", desktop.top) as grid:
            yield grid


async def evicted(grid, shell, saving=SELDOM):
    ended = await grid.evict(await grid.ready(shell, saving=saving))
    return ended.checkpoint and grid.contents(ended.checkpoint)


async def saved(grid, job):
    checkpoint = await grid.until(lambda: job in grid.standings and grid.standings[job].checkpoint)
    return grid.contents(checkpoint)


@pytest.mark.parametrize(
    ("shell", "kept"),
    [
        (f"echo old > state; {READY}", b"old\n"),
        (f"echo old > state; trap 'echo new > state; exit 85' TERM; {READY}", b"new\n"),
        (f"(trap 'sleep 0.1; echo new > state; exit' TERM; {READY}) & wait", b"new\n"),
        (f"echo old > state; trap 'echo half > state; kill -SEGV $$' TERM; {READY}", b"old\n"),
        (f"exec 3> state; echo half >&3; {READY}", None),
        (f"exec 3> state; echo half >&3; trap 'echo rest >&3; exit 0' TERM; {READY}", b"half\nrest\n"),
        (f"echo old > state; trap 'echo new > state; exit 143' TERM; {READY}", b"new\n"),
        (f"echo old > state; trap '(echo half > state; kill -SEGV $BASHPID); exit $?' TERM; {READY}", b"old\n"),
        (f"echo old > state; trap ': > state; exit 0' TERM; {READY}", b"old\n"),
        (READY, None),
    ],
    ids=[
        *("no handler", "handler", "a child's handler", "crashes", "open", "open, and finished"),
        *("a shutdown hook", "a child crashes", "emptied", "none"),
    ],
)
async def test_at_an_eviction_the_last_whole_checkpoint_is_kept(working, shell, kept):
    assert await evicted(working, shell) == (kept and {"state": kept})


async def test_what_a_program_flushes_as_it_gives_up_is_not_saved(working):
    shell = f"exec 3> state; echo half >&3; trap 'echo more >&3; exit 143' TERM; {READY}"
    ended = await working.evict(await working.ready(shell, saving=SELDOM))
    assert ended.checkpoint is None and "its exit status was 143" in ended.notes[0]


async def test_a_periodic_save_passes_over_a_file_that_is_being_written(working):
    go, finish = working.desktop.top / "go", working.desktop.top / "finish"
    [job] = await working.assign(
        f"echo good > state; until [ -e {go} ]; do sleep 0.02; done; exec 3> state; echo half >&3; sleep 0.5;"
        f" echo rest >&3; exec 3>&-; until [ -e {finish} ]; do sleep 0.02; done",
        saving=OFTEN,
    )
    assert await saved(working, job) == {"state": b"good\n"}
    go.touch()
    await working.until(lambda: working.standings[job].checkpoint.number == 2)
    assert await saved(working, job) == {"state": b"half\nrest\n"}
    finish.touch()
    assert (await working.result(job)).checkpoint is None
    await working.until(lambda: not any((working.worker_folder / "spool").iterdir()))


async def test_the_files_of_a_folder_are_saved_only_once_all_are_written(working):
    shell = f"mkdir state; for n in 1 2 3; do echo $n > state/$n; sleep 0.1; done; chmod +x state/3; {READY}"
    [job] = await working.assign(shell, saving=OFTEN)
    assert await saved(working, job) == {"state/1": b"1\n", "state/2": b"2\n", "state/3": b"3\n"}
    checkpoint = working.standings[job].checkpoint
    assert (checkpoint.number, [file.executable for file in checkpoint.files]) == (1, [False, False, True])
    await working.evict(job)


async def test_a_folder_that_was_written_just_before_an_eviction_is_saved(working):
    [job] = await working.assign(f"mkdir state; echo 1 > state/a; echo 2 > state/b; touch done; {READY}", saving=SELDOM)
    await working.until(lambda: any(working.worker_folder.glob("slots/*/job/done")))
    assert working.contents((await working.evict(job)).checkpoint) == {"state/a": b"1\n", "state/b": b"2\n"}


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ("rm state/a; sleep 0.3; echo new | tee state/a > state/b", b"new\n"),
        ("mv a state; sleep 0.3; mv b state", b"ready-made\n"),
    ],
    ids=["removed", "renamed"],
)
async def test_a_folder_is_not_saved_while_files_with_old_times_come_and_go(working, change, kept):
    setup = "mkdir state; echo old | tee state/a > state/b; echo ready-made | tee a > b; touch -d -1hour a b state/*"
    [job] = await working.assign(f"{setup}; {change}; {READY}", saving=OFTEN)
    assert await saved(working, job) == {"state/a": kept, "state/b": kept}
    await working.evict(job)


@pytest.mark.slow
async def test_time_suspended_does_not_make_a_half_written_folder_look_finished():
    rules = 'SUSPEND: Activity == "Busy" && ActivityTimer >= 1\nCONTINUE: false\nPREEMPT: TimeSuspended >= 2\n'
    shell = "mkdir state; trap 'woken=1' CONT; until [ $woken ]; do echo 1 >> state/a; sleep 0.05; done"
    shell += f"; sleep 0.1; echo 2 > state/b; {READY}"
    with desktop_of("user") as desktop:
        (policy := desktop.home / "policy").write_text(f"base: dedicated\n{rules}")
        async with desktop.worker("strict", "--policy", policy) as grid:
            ended = await grid.run(shell, saving=SELDOM)
            assert (ended.outcome, sorted(grid.contents(ended.checkpoint))) == ("evicted", ["state/a", "state/b"])


async def test_a_checkpoint_whose_copy_would_pass_the_limit_on_disk_is_not_saved(working):
    ended = await working.evict(await working.ready(f"truncate -s 9M state; {READY}", saving=SELDOM, disk=MIB))
    assert ended.checkpoint is None and "takes 9 MiB, and the job's limit on disk is 1 MiB" in ended.notes[0]


async def test_the_checkpoint_code_saves_the_job_and_starts_it_again(working):
    shell = "n=$(($(cat state 2>/dev/null || echo 0) + 1)); echo $n | tee state; [ $n = 3 ] || exit 85; exit 1"
    ended = await working.run(shell, saving=SELDOM)
    assert (ended.exit_code, ended.stdout.data) == (1, b"1\n2\n3\n")
    assert working.contents(ended.checkpoint) == {"state": b"2\n"}


@pytest.mark.parametrize(
    "shell", ["exit 85", "[ -e state ] || echo 1 > state; exit 85", "ln -s /etc/passwd state; exit 85"]
)
async def test_the_checkpoint_code_with_no_new_checkpoint_fails_instead_of_looping(working, shell):
    ended = await working.run(shell, saving=SELDOM)
    assert (ended.reason, "state" in ended.message) == ("checkpoint-invalid", True)


@pytest.mark.parametrize("target", [f"{WORKER_FOLDER}/idlegrid-worker.json", WORKER_FOLDER, "../tmp"])
async def test_a_link_saves_nothing_from_outside_the_folder(working, target):
    ended = await working.evict(await working.ready(f"ln -s {target} state; {READY}", saving=SELDOM))
    assert ended.checkpoint is None and "'state' leads out of the job's folder" in ended.notes[0]


async def test_what_the_job_cannot_read_is_not_saved(working):
    ended = await working.evict(await working.ready(f"echo x > state; chmod 0 state; {READY}", saving=SELDOM))
    assert ended.checkpoint is None and "Permission denied" in ended.notes[0]


async def test_a_save_that_failed_leaves_nothing_in_the_spool(working):
    ended = await working.run("echo x > state; chmod 0 state; sleep 0.3", saving=OFTEN)
    assert "Permission denied" in ended.notes[0]
    await working.until(lambda: not any((working.worker_folder / "spool").iterdir()))


async def test_a_path_that_the_job_never_wrote_is_noted(working):
    shell, misspelt = f"trap 'echo 1 > state; exit' TERM; {READY}", Saving(paths=("stat",))
    evicted = await working.evict(await working.ready(shell, saving=misspelt))
    timed_out = await working.run(shell, saving=misspelt, timeout=0.3)
    assert evicted.notes == timed_out.notes and "it had written no 'stat'" in evicted.notes[0]
    assert (await working.evict(await working.ready(shell, saving=SELDOM))).notes == []


async def test_what_python_printed_outlives_an_eviction(working):
    code = "import os, time; print('kept'); os.write(1, b'ready\\n'); time.sleep(600)"
    ended = await working.evict(await working.ready(run=[PYTHON, "-Sc", code], saving=SELDOM))
    assert ended.stdout.data == b"kept\nready\n"
    show = 'echo "${PYTHONUNBUFFERED-unset}"'
    assert await working.text(show) == "unset\n"
    assert await working.text(show, saving=SELDOM, env={"PYTHONUNBUFFERED": ""}) == "\n"


async def test_a_timeout_saves_the_job_too(working):
    ended = await working.run(f"trap 'echo late > state; exit' TERM; {READY}", saving=SELDOM, timeout=1)
    assert (ended.reason, working.contents(ended.checkpoint)) == ("timeout", {"state": b"late\n"})


async def test_the_next_attempt_starts_with_a_copy_that_is_laid_over_its_inputs_and_may_be_an_output(working):
    add, large = working.warehouse.add, b"x" * 2 * MIB
    checkpoint = Checkpoint(1, 4, [add("state", large), add("done", b"earlier")])
    ended = await working.run(
        "echo more >> state",
        inputs=[add("done", b"input")],
        outputs=["d*", "s*"],
        saving=Saving(paths=("state", "done")),
        task={"attempt": 2, "checkpoint": checkpoint},
    )
    assert (ended.resumed_from, working.outputs(ended)) == (1, {"done": b"earlier", "state": large + b"more\n"})


async def test_a_job_whose_checkpoint_is_gone_says_so_and_starts_over(working):
    checkpoint = Checkpoint(1, 1, [File("state", "0" * 64, 5)])
    ended = await working.run("[ ! -e state ]", saving=SELDOM, task={"attempt": 2, "checkpoint": checkpoint})
    assert (ended.outcome, ended.resumed_from) == ("succeeded", None)
    assert "it started over" in ended.notes[0] and "submit" not in ended.notes[0]


async def test_a_checkpoint_that_waits_for_a_warehouse_outlives_the_worker(working):
    job = await working.ready(f"trap 'echo new > state; exit' TERM; {READY}", saving=SELDOM)
    working.warehouse.requests.clear()
    working.warehouse.refusal = 503
    await working.send(Terms(closed=True))
    await working.until(lambda: working.warehouse.requests)
    await working.kill_worker()
    working.warehouse.refusal = None
    await working.start_worker("--share", working.desktop.top)
    assert working.contents((await working.result(job)).checkpoint) == {"state": b"new\n"}
