"""WebAssembly modules on real workers, in the sandbox and out of it."""

import os
import shutil
import zipfile

import pytest
import wasmtime

from idlegrid import Grid, InvalidError
from tests.support.grid import new_name
from tests.support.waiting import wait_until
from tests.support.wasm import PI, PROBE, build

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(module_grid):
    with Grid(module_grid.url, module_grid.token) as client:
        yield client


@pytest.fixture(scope="module")
def probe(client, tmp_path_factory):
    client.add_module("probe", program := build(PROBE, tmp_path_factory.mktemp("probe")))
    return program


@pytest.fixture(scope="module")
def sandboxed(module_grid):
    if not shutil.which("bwrap"):
        pytest.skip("there is no bwrap")
    module_grid.start_worker("boxed", "--sandbox", "strict", "--cpus", "2")
    return "boxed"


@pytest.fixture(params=["bare", "sandboxed"])
def submit(request, client, probe, sandboxed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    worker = sandboxed if request.param == "sandboxed" else "local-1"

    def submit(*arguments, module="probe", **keys):
        return client.submit(["probe", *arguments], module=module, requirements=f'Name == "{worker}"', **keys)

    return submit


def only_job(application):
    application.wait(timeout=100)
    [job] = application.jobs()
    return job


def test_a_program_sees_its_arguments_and_only_its_own_variables(submit):
    job = only_job(submit("show", "a b", "--", "é", "", env={"LD_PRELOAD": "/nowhere.so", "A": "1=2"}))
    assert job.stdout().decode().splitlines() == [
        *(f"argument {each}" for each in ("probe", "show", "a b", "--", "é", "")),
        *("variable A=1=2", "variable IDLEGRID_ATTEMPT=1", "variable IDLEGRID_INDEX=0"),
        *(f"variable IDLEGRID_JOB={job.id}", f"variable IDLEGRID_WORKER={job.attempts[0].worker}"),
        "variable LD_PRELOAD=/nowhere.so",
    ]
    assert job.stderr() == b""


def test_inputs_standard_input_and_outputs_pass_unchanged(submit, tmp_path):
    (tmp_path / "in.bin").write_bytes(content := bytes(range(256)) * 100)
    assert only_job(submit("copy", "-", "-", stdin="in.bin")).stdout() == content
    application = submit("copy", "in.bin", "deep/out.bin", inputs=["in.bin"], outputs=["deep/out.bin"])
    assert only_job(application).state == "succeeded"
    application.fetch(tmp_path)
    assert (tmp_path / "deep/out.bin").read_bytes() == content


def test_a_job_may_be_encrypted(submit, tmp_path):
    (tmp_path / "secret").write_bytes(b"hush")
    assert only_job(submit("copy", "secret", "-", inputs=["secret"], encrypt=True)).stdout() == b"hush"


@pytest.mark.skipif(os.getuid() != 0 or not os.path.exists("/dev/fuse"), reason="FUSE needs root here")
@pytest.mark.parametrize("worker", ["local-1", "boxed"])
def test_a_program_can_read_a_mounted_folder(module_grid, probe, sandboxed, tmp_path, worker):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/words").write_text("from afar")
    options = ("--module", "probe", "--mount", "far", "--requirements", f'Name == "{worker}"')
    assert module_grid.cli("run", *options, "--", "probe", "copy", "far/words", "-", cwd=tmp_path).stdout == "from afar"


def test_nothing_outside_its_folder_can_be_opened(submit):
    applications = [submit("copy", path, "-") for path in ("/etc/passwd", "../" * 12 + "etc/passwd", "/dev/null")]
    assert [(job.exit_code, job.stdout()) for job in map(only_job, applications)] == [(1, b"")] * 3


def test_each_ending_has_its_reason(submit):
    endings = [
        (submit("exit", "200"), "exit-code", 200, "status 200"),
        (submit("abort"), "signal", None, "it aborted"),
        (submit("divide", "0"), "signal", None, "divided by zero"),
        (submit("take", "200", memory="32M"), "out-of-memory", None, "limit of 32"),
        (submit("take", "200", "600", memory="32M"), "out-of-memory", None, "limit of 32"),
        (submit("take", "40", memory="32M", volunteers=True, quorum=1), "out-of-memory", None, "limit of 32"),
        (submit("take", "200", memory="32M", volunteers=True, quorum=1), "exit-code", 12, "status 12"),
        (submit("sleep", "600", timeout="1s"), "timeout", None, "timeout"),
    ]
    for application, reason, exit_code, words in endings:
        job = only_job(application)
        assert (job.reason, job.exit_code) == (reason, exit_code)
        assert words in job.message
    assert only_job(endings[1][0]).attempts[0].signal == 6


def test_the_hosts_own_memory_is_no_part_of_the_limit(submit):
    assert only_job(submit("take", "2", "1", memory="4M")).state == "succeeded"


def test_a_running_program_can_be_cancelled(submit):
    application = submit("sleep", "600")
    wait_until(lambda: next(iter(application.jobs())).state == "running")
    application.cancel()
    wait_until(lambda: next(iter(application.jobs())).attempts[0].outcome == "cancelled")


def test_an_archive_shows_its_files_and_none_of_them_is_taken_for_native_code(submit, client, probe, tmp_path):
    with zipfile.ZipFile(tmp_path / "kit.zip", "w") as archive:
        archive.write(probe, "kit-1/bin/probe.wasm")
        archive.writestr("kit-1/share/words", "ready")
        archive.writestr("kit-1/compiled/probe.wasm", "not this")
    module = client.add_module(new_name("kit"), tmp_path / "kit.zip", platform="wasm32-wasip1").reference
    assert only_job(submit("copy", "/module/share/words", "-", module=module)).stdout() == b"ready"
    assert only_job(submit("copy", "-", "/module/share/words", module=module)).exit_code == 1
    job = only_job(client.submit(["other"], module=module))
    assert job.reason == "program-not-found"
    assert "it has 'probe'" in job.message


def test_a_module_is_compiled_once_for_a_worker(module_grid, client, tmp_path):
    before = module_grid.log("local-1").count("compiled WebAssembly")
    client.add_module("pi", build(PI, tmp_path))
    for _ in range(2):
        application = client.submit(
            ["pi", "{index}", "1000"], module="pi", array="1-3", requirements='Name == "local-1"'
        )
        application.wait(timeout=100)
        assert [job.stdout().split()[0] for job in application.jobs()] == [b"1", b"2", b"3"]
    assert module_grid.log("local-1").count("compiled WebAssembly") == before + 1


def test_a_native_build_is_preferred_unless_volunteers_may_run_it(client, probe, tmp_path):
    (native := tmp_path / "probe").write_text("#!/bin/sh\necho native\n")
    os.chmod(native, 0o755)
    module = client.add_module(f"{new_name('both')}@1", native).reference
    assert list(client.add_module(module, probe).builds)[-1] == "wasm32-wasi"
    assert only_job(client.submit(["probe", "show"], module=module)).stdout() == b"native\n"
    job = only_job(client.submit(["probe", "show"], module=module, volunteers=True, quorum=1))
    assert job.stdout().startswith(b"argument probe\n")


def test_what_only_the_compiler_can_fault_fails_the_job_and_says_why(client, tmp_path):
    parts = '(memory (export "memory") 1) (func (export "_start"))'
    wrong_type = f'(module (import "wasi_snapshot_preview1" "fd_write" (func)) {parts})'
    (tmp_path / "bad.wasm").write_bytes(wasmtime.wat2wasm(wrong_type))
    job = only_job(client.submit(["bad"], module=client.add_module("bad", tmp_path / "bad.wasm").reference))
    assert job.reason == "module-invalid"
    assert "fd_write" in job.message


def test_what_cannot_run_is_refused_at_once(client, probe, tmp_path):
    with pytest.raises(InvalidError, match="is WebAssembly; its platform is wasm32-wasi"):
        client.add_module("wrong", probe, platform="linux-x86_64")
    (tmp_path / "cut.wasm").write_bytes(probe.read_bytes()[:500])
    with pytest.raises(InvalidError, match="not a WASI command: it is cut short"):
        client.add_module("wrong", tmp_path / "cut.wasm")
    with pytest.raises(InvalidError, match="has no shell"):
        client.submit(shell="probe show", module="probe")
