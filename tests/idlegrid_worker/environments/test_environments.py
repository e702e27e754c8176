"""Environments on a real worker."""

import os
import subprocess
from pathlib import Path

import psutil

from idlegrid_model.modules import Build
from idlegrid_model.states import Outcome, Reason
from idlegrid_worker.environments.activation import wrapper
from idlegrid_worker.inputs.contents import BLOCK
from idlegrid_worker.inputs.forms import Form
from tests.idlegrid_worker.inputs.test_cache import Shelf
from tests.idlegrid_worker.packages import PLACEHOLDER, conda_package, environment_of
from tests.support.processes import command_of
from tests.support.waiting import wait_until_async

SET_UP = "set up an environment"
WHERE = conda_package({"bin/where": b"#!/bin/sh\necho " + PLACEHOLDER})


def module_of(grid, *packages, **fields):
    return Build(grid.warehouse.add("environment.tar", environment_of(*packages, **fields)), True, True)


def entries(grid):
    return list((grid.worker_folder / "cache").glob("env-*"))


def setting_up(grid):
    children = psutil.Process(grid.worker.pid).children()
    return next((each for each in children if "environments.child" in " ".join(command_of(each))), None)


async def frozen_half_way(grid):
    """Returns the job, and the process that is setting its environment up."""
    module = module_of(grid, WHERE, conda_package({f"many/{number}": b"" for number in range(3000)}))
    [job] = await grid.assign("where", module=module)
    child = await grid.until(lambda: setting_up(grid))
    while not entries(grid):
        assert child.status() != psutil.STATUS_ZOMBIE
    child.suspend()
    return job, module, child


async def test_it_is_set_up_once_for_all_jobs_and_outlives_the_worker(working):
    module = module_of(working, WHERE)
    jobs = [job for _ in range(2) for job in await working.assign(run=["where"], module=module)]
    said = {(await working.result(job)).stdout.data for job in jobs}
    said.add((await working.run(run=["where"], module=module)).stdout.data)
    assert "zstandard" not in Path(f"/proc/{working.worker.pid}/maps").read_text()
    await working.kill_worker()
    await working.start_worker()
    said.add((await working.run(run=["where"], module=module)).stdout.data)
    [entry] = entries(working)
    assert said == {f"{entry}/root\n".encode()}
    assert working.log.count(SET_UP) == len(working.warehouse.downloads(module.file)) == 1
    assert not any(path.stat().st_mode & 0o222 for path in (entry / "root", *(entry / "root").rglob("*")))


async def test_a_job_runs_activated_with_its_own_arguments_and_streams(working):
    members = {
        "etc/conda/activate.d/a.sh": b'set -- other; read line; echo noise; export SCRIPT="$CONDA_PREFIX"',
        "etc/conda/env_vars.d/a.json": b'{"PACKAGE": "p", "FILE": "p", "IDLEGRID_JOB": "p"}',
        "bin/show": b'#!/bin/sh\ncat; echo "$1|$PACKAGE|$FILE|$OWN|$IDLEGRID_JOB|$SCRIPT"',
    }
    module = module_of(working, conda_package(members), variables={"FILE": "f", "OWN": "f"})
    stdin = {"inputs": [working.warehouse.add("in", b"input\n")], "task": {"stdin": "in"}}
    ended = await working.run(run=["show", "a  $b'"], module=module, env={"OWN": "mine"}, **stdin)
    assert ended.stdout.data.decode() == f"input\na  $b'|p|f|mine|17_0|{entries(working)[0]}/root\n"
    assert ended.stderr.data == b"noise\n"
    assert (await working.run(run=["absent"], module=module)).reason is Reason.PROGRAM_NOT_FOUND


async def test_a_packages_script_runs_only_inside_the_sandbox(scripted, tmp_path):
    await scripted.start_worker("--sandbox", "strict")
    script = f'touch {tmp_path}/ran; chmod u+w "$CONDA_PREFIX"; touch "$CONDA_PREFIX/ran"; export RAN=inside'.encode()
    package = conda_package({"etc/conda/activate.d/a.sh": script, "bin/.tool-post-link.sh": script})
    assert (await scripted.run("echo $RAN", module=module_of(scripted, package))).stdout.data == b"inside\n"
    assert not any((folder / "ran").exists() for folder in (tmp_path, entries(scripted)[0] / "root"))


def test_the_wrapper_for_an_image_finds_bash_by_itself(tmp_path):
    (scripts := tmp_path / "etc/conda/activate.d").mkdir(parents=True)
    (scripts / "a.sh").write_text("function only_bash { export RAN=bash; }; only_bash")
    command = [*wrapper(True), "/bin/sh", "-c", 'echo "$RAN $0"', "a  $b"]
    assert subprocess.check_output(command, env={"CONDA_PREFIX": str(tmp_path)}) == b"bash a  $b\n"


async def test_a_broken_one_fails_the_job_and_leaves_nothing(working):
    ended = await working.run("true", module=module_of(working, WHERE, conda_package({"../a": b""})))
    assert (ended.outcome, ended.reason) == (Outcome.FAILED, Reason.MODULE_INVALID)
    assert "'p1.conda': '../a' leads out" in ended.message
    await working.until(lambda: not entries(working))


async def test_a_cancel_ends_the_setting_up_which_had_the_lowest_priority(working):
    job, _, child = await frozen_half_way(working)
    assert (child.nice(), child.ionice().ioclass) == (19, psutil.IOPRIO_CLASS_IDLE)
    await working.stop(job)
    await working.until(lambda: not child.is_running() and not entries(working))


async def test_one_that_was_half_made_is_never_used(working):
    _, module, child = await frozen_half_way(working)
    [half_made] = entries(working)
    await working.kill_worker()
    child.resume()
    await wait_until_async(lambda: not command_of(child))
    await working.start_worker()
    assert (await working.run("ls $CONDA_PREFIX/many | wc -l", module=module)).stdout.data == b"3000\n"
    await working.until(lambda: not half_made.exists())


async def test_one_whose_activation_a_power_cut_emptied_is_set_up_again(working):
    module = module_of(working, WHERE, variables={"KEPT": "yes"})
    await working.run("true", module=module)
    await working.kill_worker()
    (entries(working)[0] / "activation.json").write_bytes(b"")
    await working.start_worker()
    ended = await working.run("echo $KEPT", module=module)
    assert (ended.outcome, working.log.count(SET_UP)) == (Outcome.SUCCEEDED, 2) and ended.stdout.data == b"yes\n"


async def test_it_counts_in_the_caches_size_after_a_restart_too(tmp_path):
    archive = environment_of(conda_package({"large": bytes(100 * BLOCK)}))
    shelf = Shelf(tmp_path, limit=200 * BLOCK)
    shelf.cache.unpin(await shelf.hold(archive, Form.ENVIRONMENT))
    restarted = Shelf(tmp_path, limit=200 * BLOCK)
    assert restarted.cache.stored_bytes == shelf.cache.stored_bytes > 100 * BLOCK
    restarted.cache.confine(0)
    await wait_until_async(lambda: not os.listdir(tmp_path))
