"""Jobs in real containers, on one sandboxed worker for each engine."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest
import pytest_asyncio

from idlegrid_model.checkpoints import Checkpoint, Saving
from idlegrid_model.limits import MIB
from idlegrid_model.modules import Build
from idlegrid_model.protocol import Hello
from idlegrid_model.transfers import Transfer
from tests.idlegrid_worker.archives import tar_of
from tests.idlegrid_worker.encrypted_jobs import ENCRYPTED, decrypted, encrypt, stream
from tests.idlegrid_worker.runner.containers.image_grid import ImageGrid, all_gone
from tests.idlegrid_worker.runner.containers.rig import IMAGE_ENVIRONMENT

pytestmark = pytest.mark.asyncio(loop_scope="module")

slow = partial(pytest.param, marks=pytest.mark.slow)

TREE = "sleep 300 & setsid sleep 300 & (setsid env -i sleep 300 &); echo ready; wait"
AWKWARD = ["two words", "$HOME `id` $(id)", "'a' \"b\" \\", "-x", "a,b=c", " #padded ", "line\nbreak", "é", ""]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def grid(rig):
    async with ImageGrid(rig) as grid:
        (grid.folder / "policy").write_text("base: dedicated\nprocesses: 40\nnetwork: yes\nSTART = true\n")
        options = ("--sandbox", "strict", "--policy", grid.folder / "policy")
        await grid.start_worker(*options, env={"OWNERS_SECRET": "private", "APPTAINER_BIND": str(rig.root)})
        yield grid


def assert_nothing_is_left(grid):
    assert (grid.below_runners(), grid.rig.containers()) == ([], [])


async def test_the_worker_advertises_its_engine_and_no_other(grid):
    attributes = grid.sent(Hello)[0].ad.attributes
    named = {name for name in ("HasContainer", "HasApptainer", "HasPodman", "HasDocker") if attributes[name]}
    assert named == {"HasContainer", f"Has{grid.rig.kind.title()}"}


async def test_an_encrypted_jobs_files_pass_through_and_no_message_quotes_its_stderr(grid):
    inputs = [grid.warehouse.add("data", encrypt(b"text"))]
    ended = await grid.run("tee out < data", inputs=inputs, outputs=["out"], **ENCRYPTED)
    assert (stream(grid, ended.stdout), decrypted(grid.outputs(ended))) == (b"text", {"out": b"text"})
    ended = await grid.run(run=["absent"], **ENCRYPTED)
    assert ended.reason == "program-not-found" and "(the job's stderr has the cause)" in ended.message
    assert stream(grid, ended.stderr)


async def test_inputs_stdin_logs_outputs_and_the_result_pass_through(grid):
    add = grid.warehouse.add
    ended = await grid.run(
        "greet; pwd; tr a-z A-Z; echo warning >&2; ./tool > out/made; ln -s /job/out/made link;"
        " echo '{\"n\": 1}' > result.json; touch $TMPDIR/a $HOME/b /var/tmp/c /dev/shm/d; id -un > /dev/null",
        inputs=[add("in/data", b"data\n"), add("typed", b"typed\n"), add("tool", b"#!/bin/sh\ncat in/data", True)],
        task={"stdin": "typed"},
        outputs=["out/made", "link"],
    )
    assert (ended.stdout.data, ended.stderr.data) == (b"hello from the image\n/job\nTYPED\n", b"warning\n")
    assert (grid.outputs(ended), ended.result) == ({"out/made": b"data\n", "link": b"data\n"}, {"n": 1})
    assert_nothing_is_left(grid)


@pytest.mark.slow
async def test_a_job_with_a_shared_folder_returns_its_own_files_and_none_of_the_engines(grid):
    ended = await grid.run(
        "greet; echo $_CONDOR_SCRATCH_DIR $OMP_NUM_THREADS >&2; printf b 1<> large; ln -s /job/small link;"
        " touch $HOME/a $TMPDIR/b && exit 3",
        inputs=[grid.warehouse.add("large", b"a" * 2 * MIB), grid.warehouse.add("small", b"small")],
        env={"PATH": "/not/here", "HOME": "/not:here", "BASH_FUNC_module%%": "() { :; }"},
        transfer=Transfer(stdout="log", stderr="log"),
    )
    assert (ended.exit_code, grid.outputs(ended)) == (3, {"large": b"b" + b"a" * (2 * MIB - 1), "link": b"small"})
    assert sorted(grid.warehouse.files[ended.stdout.sha256].splitlines()) == [b"/job 1", b"hello from the image"]
    assert (await grid.run(run=["absent"], transfer=Transfer(stdout="log", stderr="log"))).reason == "program-not-found"


async def test_arguments_and_variables_arrive_as_typed_and_none_of_the_workers(grid):
    values = [*AWKWARD, "x" * 100_000]
    env = {f"V{at}": value for at, value in enumerate(values)} | {"PATH": "/job/bin:$PATH"}
    script = "printf '%s|' \"$@\" " + " ".join(f'"${name}"' for name in env) + " > seen; env > all"
    ended = await grid.run(run=["sh", "-c", script, "sh", *values], env=env, outputs=["seen", "all"])
    seen, variables = (grid.outputs(ended)[name].decode() for name in ("seen", "all"))
    assert seen.split("|")[:-1] == [*values, *values, f"/job/bin:{IMAGE_ENVIRONMENT['PATH']}"]
    assert {"FROM_IMAGE=yes", "IDLEGRID_WORKER=pc", "IDLEGRID_ATTEMPT=1", "HOME=/tmp"} <= set(variables.split("\n"))
    assert [word for word in ("private", "the-secret", grid.token) if word in variables] == []


async def test_a_module_is_on_the_path_and_neither_it_nor_an_input_can_be_changed_in_the_cache(grid):
    module = Build(grid.warehouse.add("m.tgz", tar_of({"bin/tool": b"#!/bin/sh\ngreet", "data": b"42"})), archive=True)
    large = grid.warehouse.add("large", b"x" * 2 * MIB)
    script = (
        "tool; chmod u+w large; echo spoiled > large; cd $IDLEGRID_MODULE; cat data; chmod u+w data || echo ' kept'"
    )
    assert await grid.text(script, module=module, inputs=[large]) == "hello from the image\n42 kept\n"
    assert [path.read_bytes() for path in grid.worker_folder.glob(f"cache/{large.sha256}*")] == [b"x" * 2 * MIB]


async def test_a_job_sees_a_share_and_nothing_else_of_the_machine(grid):
    rig = grid.rig
    (rig.share / "table").write_text("public\n")
    (diary := rig.root / "home/diary").write_text("private")
    rig.hand_over(rig.share)
    private = [diary, grid.worker_folder / "idlegrid-worker.json", grid.worker_folder / "containers/config.json"]
    assert all(map(os.path.exists, private))
    script = f"""
        for path in {" ".join(map(str, private))} /usr/bin/python3; do [ -e $path ] && echo sees $path; done
        for path in {rig.share} /bin /; do touch $path/new 2> /dev/null && echo writes $path; done
        grep -l idlegrid_worke[r] /proc/[0-9]*/cmdline
        cat {rig.share}/table
        grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status | cut -f 2
    """
    assert await grid.text(script) == f"public\n{'0' * 16}\n1\n2\n"


async def test_only_a_job_that_asks_for_the_network_has_it(grid):
    call = f"timeout 20 wget -q -O - http://{grid.rig.registry.address}/v2/"
    assert await grid.text(call, network=True) == "{}"
    ended = await grid.run(call)
    assert (ended.reason, b"can't connect" in ended.stderr.data) == ("exit-code", True)


@pytest.mark.slow
async def test_an_image_needs_nothing_but_its_programs(grid, tmp_path):
    shutil.copytree(grid.rig.share / "rootfs/bin", tmp_path / "bin", symlinks=True)
    image = grid.rig.registry.add("bare", tmp_path, {})
    assert await grid.text(run=["echo", "enough"], image=image) == "enough\n"


@pytest.mark.parametrize(
    ("step", "reason", "detail"),
    [
        ({"run": ["sh", "-c", "exit 3"]}, "exit-code", "status 3"),
        slow({"run": ["sh", "-c", "echo 'FATAL:   its own words' >&2; exit 255"]}, "exit-code", "status 255"),
        ({"run": ["sh", "-c", "kill -SEGV $$"]}, "signal", "SIGSEGV"),
        ({"run": ["python3"]}, "program-not-found", "'python3' cannot be started in the image"),
        slow({"run": ["sh", "-c", "exit 125"]}, "exit-code", "status 125"),
        slow({"run": ["sh", "-c", "absent"]}, "exit-code", "status 127"),
        slow({"run": ["./absent"]}, "program-not-found", "'./absent'"),
        slow({"run": ["/etc"]}, "program-not-found", "'/etc'"),
        slow({"run": ["--help"]}, "program-not-found", "'--help'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_each_way_to_fail_has_its_reason(grid, step, reason, detail):
    ended = await grid.run(**step)
    assert (ended.reason, detail in ended.message) == (reason, True), (ended.message, ended.stderr)


@pytest.mark.slow
async def test_a_shell_script_needs_an_image_that_has_bash(grid):
    [job] = await grid.assign(shell="true")
    assert "'bash' cannot be started in the image" in (await grid.result(job)).message


async def test_an_image_is_fetched_from_a_registry_and_one_that_is_not_there_is_named(grid):
    registry = grid.rig.registry
    image = registry.add("tools", grid.rig.share / "rootfs", IMAGE_ENVIRONMENT)
    assert await grid.text(run=["greet"], image=image) == "hello from the image\n"
    ended = await grid.run("true", image=f"{registry.address}/absent:1")
    assert (ended.reason, ended.signal, ended.exit_code) == ("image-unavailable", None, None)
    assert "absent:1" in ended.message and "manifest unknown" in ended.message


async def test_a_name_that_is_an_option_or_a_way_to_the_workers_files_is_refused(grid):
    root = grid.rig.share / "rootfs"
    names = ["--privileged", f"dir:{root}", f"docker://oci:{root}"]
    if grid.rig.kind == "apptainer":
        names += ["/", str(grid.worker_folder), "./../../..", f"{grid.rig.share}/..", "./absent.sif"]
    for name in names:
        ended = await grid.run("true", image=name)
        assert (ended.reason, name in ended.message) == ("image-unavailable", True), ended.message


@pytest.mark.parametrize("rig", ["apptainer"], indirect=True)
async def test_a_sif_file_is_sent_as_an_input(grid, rig):
    rig.run("apptainer", "build", sif := rig.root / "tools.sif", rig.share / "rootfs")
    step = {"image": "./tools.sif", "run": ["greet"]}
    assert (
        await grid.text(**step, inputs=[grid.warehouse.add("tools.sif", sif.read_bytes())]) == "hello from the image\n"
    )
    ended = await grid.run(**step, inputs=[grid.warehouse.add("tools.sif", b"no image")])
    assert ended.reason == "image-unavailable", ended.message


@pytest.mark.parametrize(
    ("script", "limits", "reason", "detail"),
    [
        ("dd if=/dev/zero bs=200M count=1 | sleep 300", {"memory": 64 * MIB}, "out-of-memory", "its limit is 64 MiB"),
        slow("head -c 9000000 /dev/zero > /tmp/large; sleep 300", {"disk": 4 * MIB}, "out-of-disk", "limit is 4 MiB"),
        slow("for n in $(seq 60); do sleep 300 & done; wait", {}, "too-many-processes", "limit is 40"),
        (TREE, {"timeout": 1}, "timeout", "1s"),
    ],
    ids=["memory", "disk", "processes", "time"],
)
async def test_a_job_is_held_to_its_limits(grid, script, limits, reason, detail):
    ended = await grid.run(script, **limits)
    assert (ended.reason, detail in ended.message) == (reason, True), ended.message
    assert_nothing_is_left(grid)


@pytest.mark.slow
async def test_a_jobs_cpu_time_and_memory_are_counted_even_if_it_is_killed(grid):
    busy = (
        "until [ $(cut -d ' ' -f 14 /proc/$$/stat) -gt 150 ]; do n=0; while [ $((n += 1)) -lt 9999 ]; do :; done; done"
    )
    job = await grid.begin(f"dd if=/dev/zero bs=50M count=1 | sleep 300 & {busy}; trap '' TERM; echo ready; sleep 300")
    await grid.stop(job)
    ended = await grid.result(job)
    assert ended.cpu_seconds > 1.5 and 50 * MIB <= ended.peak_memory < 60 * MIB


async def test_a_job_runs_at_the_lowest_priority_and_cancelling_it_ends_all_its_processes(grid):
    job = await grid.begin(f"trap '' TERM; {TREE}")
    sleepers = await grid.until(lambda: found if len(found := grid.states("sleep")) == 3 else None)
    assert {each.nice() for each in sleepers} == {19}
    await grid.until(lambda: set(map(session_priority, sleepers)) <= {19, None})
    await grid.stop(job)
    assert (await grid.result(job)).outcome == "cancelled"
    await all_gone(sleepers)
    assert_nothing_is_left(grid)


def session_priority(process):
    """None if the kernel does not share the CPU between sessions."""
    path = Path(f"/proc/{process.pid}/autogroup")
    return int(path.read_text().split()[-1]) if path.exists() else None


@pytest.mark.slow
async def test_a_job_can_be_cancelled_while_its_image_is_fetched(grid):
    registry = grid.rig.registry
    registry.answering.clear()
    try:
        asked = len(registry.requests)
        [job] = await grid.assign("true", image=f"{registry.address}/slow:1")
        await grid.until(lambda: len(registry.requests) > asked)
        await grid.stop(job)
        assert (await grid.result(job)).outcome == "cancelled"
    finally:
        registry.answering.set()
    assert_nothing_is_left(grid)


async def test_a_job_starts_from_its_checkpoint_and_again_after_its_checkpoint_code(grid):
    ended = await grid.run(
        "n=$(($(cat state) + 1)); echo $n | tee state; sleep 300 & [ $n = 52 ] || exit 85",
        saving=Saving(paths=("state",)),
        task={"attempt": 2, "checkpoint": Checkpoint(1, 1, [grid.warehouse.add("state", b"50\n")])},
    )
    assert (ended.outcome, ended.resumed_from, ended.stdout.data) == ("succeeded", 1, b"51\n52\n")
    assert_nothing_is_left(grid)


async def test_a_periodic_save_passes_over_a_file_that_is_being_written(grid):
    script = "exec 3> state; echo half >&3; echo ready; sleep 0.4; echo rest >&3; exec 3>&-; sleep 300"
    job = await grid.begin(script, saving=Saving(paths=("state",), every=0.05))
    checkpoint = await grid.until(lambda: job in grid.standings and grid.standings[job].checkpoint)
    assert (checkpoint.number, grid.contents(checkpoint)) == (1, {"state": b"half\nrest\n"})
    await grid.stop(job)
    await grid.result(job)
