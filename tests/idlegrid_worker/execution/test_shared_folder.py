"""Jobs whose files pass through a shared folder, on a real worker."""

import json

import pytest
import pytest_asyncio

from idlegrid_model.checkpoints import TRANSCRIPTS, Saving
from idlegrid_model.files import File, Stream
from idlegrid_model.limits import MIB
from idlegrid_model.transfers import EMPTY_SHA256, Transfer, mark_of
from tests.idlegrid_worker.desktops import PYTHON, SETUPS, desktop_of

READY = "echo ready; while :; do sleep 0.02; done"
LOGGED = Transfer(stdout="out", stderr="err")
AT_EXIT = Saving(paths=(".",), occasions=("exit",), every=0.01)

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SETUPS, ids="-".join)
async def grid(request):
    account, sandbox = request.param
    with desktop_of(account) as desktop:
        async with desktop.worker(sandbox) as grid:
            yield grid


def stored(grid, stream):
    return grid.warehouse.files[stream.sha256]


async def spool_is_emptied(grid):
    await grid.until(lambda: not any((grid.worker_folder / "spool").iterdir()))


async def test_new_and_changed_files_at_the_top_come_back(grid):
    script = b"""#!/bin/sh
        echo new > .hidden; printf B > changed; cat > typed; echo '[' > result.json; : > empty; mv moved there
        mkdir d; echo deep > d/a; touch $TMPDIR/litter; echo '#' >> go
    """
    inputs = [grid.warehouse.add(name, b"a") for name in ("same", "changed", "moved", "in")]
    ended = await grid.run(
        run=["./go"],
        inputs=[*inputs, grid.warehouse.add("go", script, executable=True)],
        task={"stdin": "in", "inputs": [grid.warehouse.add("in", b"its own")], "params": {"name": "go"}},
        transfer=Transfer(program="bin/{name}"),
    )
    assert (ended.outcome, ended.result) == ("succeeded", None)
    assert grid.outputs(ended) == {
        ".hidden": b"new\n",
        "changed": b"B",
        "typed": b"its own",
        "result.json": b"[\n",
        "empty": b"",
        "there": b"a",
    }


@pytest.mark.parametrize(("shell", "outputs"), [("true", None), ("touch a", [])])
async def test_a_job_may_return_nothing(grid, shell, outputs):
    ended = await grid.run(shell, transfer=Transfer(outputs=outputs, stdout="out"))
    assert (ended.outcome, ended.outputs, ended.stdout) == ("succeeded", [], Stream())


async def test_named_outputs_come_back_as_they_are(grid):
    ended = await grid.run(
        "mkdir -p d/e/none x7; echo 1 > d/e/.a; echo 2 > 'r[1]*'; touch r1 other",
        inputs=[grid.warehouse.add("given", b"given")],
        values={"cluster": "7"},
        transfer=Transfer(outputs=["./d/", "r[1]*", "given", "x{cluster}"]),
    )
    marks = {mark_of(folder).path: b"" for folder in ("d/e/none", "x7")}
    assert grid.outputs(ended) == {"d/e/.a": b"1\n", "r[1]*": b"2\n", "given": b"given", **marks}
    assert ended.outcome == "succeeded" and mark_of("x7") in ended.outputs


@pytest.mark.parametrize(
    ("ending", "reason", "words"),
    [("true", "output-missing", "'b'"), ("exit 3", "exit-code", "status 3"), ("kill $$", "signal", "SIGTERM")],
)
async def test_a_job_that_fails_returns_what_there_is(grid, ending, reason, words):
    transfer = Transfer(outputs=["a", "b"], stderr="err")
    ended = await grid.run(f"echo 1 > a; echo said; echo why >&2; {ending}", transfer=transfer)
    assert (ended.outcome, ended.reason, grid.outputs(ended)) == ("failed", reason, {"a": b"1\n"})
    assert (ended.stdout.data, stored(grid, ended.stderr)) == (b"said\n", b"why\n") and words in ended.message
    await spool_is_emptied(grid)


async def test_an_output_outside_the_jobs_folder_is_refused_before_the_start(grid):
    ended = await grid.run("true", transfer=Transfer(outputs=["../x"]))
    assert (ended.reason, ended.exit_code) == ("output-invalid", None) and "'../x' leads out" in ended.message


async def test_a_job_that_is_cut_short_returns_no_files(grid):
    shell = f"echo 1 > a; {READY}"
    timed_out = await grid.run(shell, transfer=LOGGED, timeout=0.3)
    assert (timed_out.reason, timed_out.outputs, stored(grid, timed_out.stdout)) == ("timeout", [], b"ready\n")
    evicted = await grid.evict(await grid.ready(shell, transfer=LOGGED))
    assert (evicted.outputs, evicted.stdout.data) == ([], b"ready\n")
    async with grid.running(shell, transfer=LOGGED) as (job, _):
        pass
    assert (grid.ended[job].outcome, grid.ended[job].outputs) == ("cancelled", [])
    await spool_is_emptied(grid)


async def test_streams_with_one_path_are_joined_in_order(grid):
    transfer = Transfer(stdout="log.{index}", stderr="./log.0")
    ended = await grid.run("for n in {1..200}; do echo $n >&$((n % 2 + 1)); done", transfer=transfer)
    assert (stored(grid, ended.stdout).split(), ended.stderr) == ([b"%d" % n for n in range(1, 201)], Stream())


async def test_a_large_input_may_be_changed_in_place(grid):
    large = grid.warehouse.add("large", b"a" * 2 * MIB)
    for _ in range(2):
        ended = await grid.run("head -c 1 large; printf b 1<> large", inputs=[large], transfer=Transfer())
        assert (ended.stdout.data, grid.outputs(ended)) == (b"a", {"large": b"b" + b"a" * (2 * MIB - 1)})
    assert grid.warehouse.downloads(large) == [0]


async def test_a_script_gets_the_whole_folder_and_its_changes_come_back(grid):
    inputs = [grid.warehouse.add(path, b"a") for path in ("same/a", "changed/a", "gone/a", "gone/b/c", "last/a")]
    inputs += [mark_of("bare"), mark_of("spare"), File("blank", EMPTY_SHA256, 0)]
    ended = await grid.run(
        "ls -A bare; cat blank; rm -r gone last/a spare; echo b >> changed/a; mkdir -p new/er; exit 1",
        inputs=inputs,
        transfer=Transfer(whole=True),
    )
    assert (ended.stdout, ended.stderr, ended.removed) == (Stream(), Stream(), ["gone", "last/a", "spare"])
    assert grid.outputs(ended) == {"changed/a": b"ab\n", mark_of("last").path: b"", mark_of("new/er").path: b""}
    assert ended.rewritten == [inputs[1]]
    assert grid.warehouse.downloads(mark_of("")) == []


async def test_nothing_is_fetched_for_a_job_whose_input_is_absent(grid):
    needless = grid.warehouse.add("needless", b"needless")
    task = {"absent": ["in/a", ".outside/data/b"]}
    ended = await grid.run("true", inputs=[needless], task=task, transfer=Transfer())
    assert (ended.reason, grid.warehouse.downloads(needless)) == ("input-missing", [])
    assert "the inputs 'in/a' and '/data/b' are not in the submit folder" in ended.message


@pytest.mark.parametrize("line", [b"#!/bin/sh", b"#!/bin/sh -e", b"#!/usr/bin/env sh"])
async def test_a_script_from_windows_is_explained(grid, line):
    program = grid.warehouse.add("go", line + b"\r\ntrue\r\n", executable=True)
    ended = await grid.run(run=["./go"], inputs=[program], transfer=Transfer(program="go"))
    assert ended.reason == "program-not-found" and "CRLF" in ended.message


async def test_only_the_success_code_is_success(grid):
    ended = await grid.run("echo 1 > a; exit 3", outputs=["a"], success_code=3)
    assert (ended.outcome, ended.exit_code, grid.outputs(ended)) == ("succeeded", 3, {"a": b"1\n"})
    ended = await grid.run("true", transfer=Transfer(), success_code=3)
    assert (ended.reason, ended.exit_code) == ("exit-code", 0) and "only 3 is success" in ended.message


async def test_a_job_has_htcondors_variables_whatever_the_submitters_were(grid):
    code = "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]))"
    shell = f"ls $HOME $TMPDIR > /dev/null; {PYTHON} -ISc '{code}'"
    own = dict.fromkeys(("PATH", "HOME", "TMPDIR", "_CONDOR_SCRATCH_DIR"), "/not/here") | {"MKL_NUM_THREADS": "9"}
    folder, seen = json.loads(await grid.text(shell, env=own, cpus=2, transfer=Transfer()))
    assert seen["_CONDOR_SCRATCH_DIR"] == seen["_CONDOR_JOB_IWD"] == folder and seen["PATH"].startswith("/not/here:")
    assert (seen["OMP_NUM_THREADS"], seen["MKL_NUM_THREADS"], seen["BATCH_SYSTEM"]) == ("2", "9", "HTCondor")
    assert await grid.text("echo $BATCH_SYSTEM$OMP_NUM_THREADS$_CONDOR_SCRATCH_DIR") == "\n"


async def test_jobs_that_run_together_have_different_slots(grid):
    async with grid.running("echo $_CONDOR_SLOT; sleep 60", transfer=Transfer()) as (_, first):
        assert (first, await grid.text("echo $_CONDOR_SLOT", transfer=Transfer())) == ("slot1_1\n", "slot1_2\n")


async def test_a_job_resumes_from_its_last_checkpoint_exit_with_all_that_it_had_printed(grid):
    shell = f"""
        [ -e state ] || {{ echo saved | tee state early; mkdir d; touch d/a; exit 85; }}
        [ $IDLEGRID_ATTEMPT = 2 ] || {{ echo unsaved | tee -a state; {READY}; }}
        echo $(ls -A)"""
    step = {"inputs": [grid.warehouse.add("given", b"a")], "saving": AT_EXIT, "transfer": LOGGED}
    evicted = await grid.evict(await grid.ready(shell, **step))
    files = {"early": b"saved\n", "state": b"saved\n"}
    assert (grid.contents(evicted.checkpoint), evicted.notes) == (files | {TRANSCRIPTS["stdout"]: b"saved\n"}, [])
    ended = await grid.run(shell, task={"attempt": 2, "checkpoint": evicted.checkpoint}, **step)
    assert stored(grid, ended.stdout) == b"early given state\n"
    assert grid.outputs(ended) == files | {TRANSCRIPTS["stdout"]: b"saved\nearly given state\n"}


@pytest.mark.parametrize(
    ("occasion", "status", "kept"), [("exit", 85, b"1\n"), ("exit", 0, None), ("eviction", 0, b"1\n")]
)
async def test_what_is_written_at_an_eviction_is_kept_if_the_job_has_said_so(grid, occasion, status, kept):
    shell = f"trap 'echo 1 > state; exit {status}' TERM; {READY}"
    saving = Saving(paths=("state",), occasions=(occasion,))
    ended = await grid.evict(await grid.ready(shell, saving=saving, transfer=Transfer()))
    assert (ended.checkpoint and grid.contents(ended.checkpoint)["state"]) == kept


@pytest.mark.slow
async def test_a_job_whose_files_are_open_at_an_eviction_is_told_that_they_were_not_saved(grid):
    saving = Saving(paths=("state",), occasions=("eviction",))
    job = await grid.ready(f"exec 3> state; echo half >&3; {READY}", saving=saving, transfer=Transfer())
    ended = await grid.evict(job)
    assert ended.checkpoint is None and "being written" in ended.notes[0]


async def test_without_a_checkpoint_code_85_is_an_ordinary_status(grid):
    saving = Saving(paths=("d/state",), occasions=("eviction",))
    ended = await grid.run("mkdir d; echo 1 > d/state; exit 85", saving=saving, transfer=Transfer())
    assert (ended.reason, ended.exit_code) == ("exit-code", 85)


@pytest.mark.slow
async def test_what_a_failed_job_left_is_delivered_after_a_restart(grid):
    grid.warehouse.refusal, asked = 503, len(grid.warehouse.requests)
    shell, inputs = "echo kept | tee a; rmdir d; exit 1", [mark_of("d")]
    [job] = await grid.assign(shell, inputs=inputs, transfer=Transfer(whole=True, stdout="out"))
    await grid.until(lambda: len(grid.warehouse.requests) > asked)
    await grid.kill_worker()
    grid.warehouse.refusal = None
    await grid.start_worker()
    ended = await grid.result(job)
    assert (ended.exit_code, ended.removed) == (1, ["d"])
    assert (grid.outputs(ended), stored(grid, ended.stdout)) == ({"a": b"kept\n"}, b"kept\n")
