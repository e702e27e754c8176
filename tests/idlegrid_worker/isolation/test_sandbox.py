"""Each protection holds in the sandbox, and the same job gets through on a worker that has none."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import pytest_asyncio

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MIB
from idlegrid_model.modules import Build
from idlegrid_model.protocol import Hello
from idlegrid_worker.isolation.view import View, gpu_nodes
from idlegrid_worker.runner.sandbox import GATE, WORKER_FOLDER
from tests.idlegrid_worker.archives import tar_of
from tests.idlegrid_worker.desktops import ACCOUNTS, PYTHON, desktop_of
from tests.idlegrid_worker.scripted_grid import WORKER
from tests.support.processes import is_living, name_of
from tests.support.waiting import wait_until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")

KERNEL = tuple(map(int, os.uname().release.replace("-", ".").split(".")[:2]))
TREE = "sleep 300 & setsid sleep 300 & (setsid env -i sleep 300 &); echo ready; wait"
CALL = "import ctypes, sys; sys.exit(ctypes.CDLL(None).{} < 0)"


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=ACCOUNTS)
async def pc(request):
    """The workers' folders and tokens are inside a share, and so is the owner's home."""
    with desktop_of(request.param) as desktop:
        (desktop.home / "bin").mkdir()
        (desktop.home / "diary").write_text("private")
        (desktop.top / "tables").write_text("public")
        options = {"inside": desktop.top, "env": {"PATH": f"{desktop.home}/bin:{os.environ['PATH']}"}}
        async with (
            desktop.worker("auto", "--share", desktop.top, **options) as strict,
            desktop.worker("none", **options) as bare,
        ):
            yield SimpleNamespace(desktop=desktop, strict=strict, bare=bare)


async def holds(pc, job):
    """`job` is given a grid, and succeeds if it gets through."""
    control, guarded = await job(pc.bare), await job(pc.strict)
    assert control.outcome == "succeeded", (control.message, control.stderr)
    assert guarded.reason == "exit-code", (guarded.message, guarded.stdout)


async def test_a_job_has_a_folder_a_tmp_a_home_and_a_name(pc):
    script = "touch a $TMPDIR/b ~/c /dev/shm/d; echo $PWD $TMPDIR $HOME $(id -un) $(getent passwd | wc -l); ls -A"
    assert await pc.strict.text(script) == "/job /tmp /home/job job 2\na\n"
    assert pc.strict.sent(Hello)[0].ad.attributes["Sandbox"] == "strict"


async def test_ordinary_programs_find_what_they_need(pc):
    code = """if 1:
        import multiprocessing, os, socket, ssl
        assert multiprocessing.Pool(2).map(abs, [-1]) == [1] and os.cpu_count()
        os.openpty(), socket.gethostbyname(socket.gethostname()), open("/dev/stderr", "w").write("said")
        with socket.create_server(("127.0.0.1", 0)) as own: socket.create_connection(own.getsockname())
        print(ssl.create_default_context().cert_store_stats()["x509"])
    """
    inside, outside = await pc.strict.python(code), await pc.bare.python(code.replace("socket.gethostname()", "''"))
    assert (inside.outcome, inside.stderr.data, inside.stdout) == ("succeeded", b"said", outside.stdout)


async def test_the_path_holds_only_what_is_there(pc):
    path = (await pc.strict.text("echo -n $PATH")).split(":")
    assert "/usr/bin" in path and f"{pc.desktop.home}/bin" not in path


async def test_a_share_can_be_read_but_not_written(pc):
    assert await pc.strict.text(f"cat {pc.desktop.top}/tables") == "public"
    await holds(pc, lambda grid: grid.run(f"chmod u+w {pc.desktop.top}/tables; touch {pc.desktop.top}/tables"))


async def test_the_owner_s_files_are_out_of_sight(pc):
    await holds(pc, lambda grid: grid.run(f"cat {pc.desktop.home}/diary"))
    with desktop_of(pc.desktop.account) as unshared:
        await holds(pc, lambda grid: grid.run(f"test -e {unshared.top}"))
    await holds(pc, lambda grid: grid.run("test -e /etc/shadow"))


async def test_the_token_and_the_worker_s_folder_are_out_of_sight(pc):
    await holds(pc, lambda grid: grid.run(f"grep -q . {grid.token_file}"))
    await holds(pc, lambda grid: grid.run(f"test -e {grid.worker_folder}/results.log"))
    assert await pc.strict.text(f"chmod 755 {GATE} || ls {WORKER_FOLDER} || ls /proc/1/root/ || echo no") == "no\n"


async def test_nothing_but_its_own_folders_can_be_written(pc):
    script = "find / -path /proc -prune -o -type d -writable -print -prune -o -path '/*/*/*' -prune 2>/dev/null || :"
    assert sorted((await pc.strict.text(script)).split()) == ["/dev/mqueue", "/dev/shm", "/home/job", "/job", "/tmp"]


async def test_another_job_s_files_and_processes_are_out_of_sight(pc):
    async def search(grid, script):
        inputs = [grid.warehouse.add("in", b"their-input")]
        async with grid.running("echo their-file > a; echo their-output; exec sleep 300.25", inputs=inputs):
            return await grid.run(f"{script} {grid.worker_folder} /job /tmp/a ../job /proc/[0-9]*/cmdline")

    for word in ("their-[f]ile", "their-[i]nput", "their-[o]utput", "300[.]25"):
        await holds(pc, lambda grid, word=word: search(grid, f"grep -rqs '{word}'"))


async def test_the_owner_s_processes_are_out_of_reach(pc):
    with subprocess.Popen([*pc.desktop.prefix, "sh", "-c", "echo; read _"], stdin=-1, stdout=-1) as owner:
        owner.stdout.readline()
        await holds(pc, lambda grid: grid.run(f"kill -0 {owner.pid}"))
    assert await pc.strict.text("cd /proc; for p in [0-9]*; do [ $p = $$ ] || echo $p; done") == "1\n"


async def test_only_a_job_that_asks_has_the_network(pc):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        await holds(pc, lambda grid: grid.run(script))
        assert await pc.strict.text(f"{script}; cat /etc/resolv.conf", network=True) == await pc.bare.text(
            "cat /etc/resolv.conf"
        )
        assert (await pc.strict.run(script)).reason == "exit-code"


@pytest.mark.parametrize("network", [False, True])
async def test_abstract_sockets_are_out_of_reach(pc, network):
    if network and KERNEL < (6, 12):
        pytest.skip("needs Linux 6.12")
    name = f"idlegrid-test-{os.urandom(8).hex()}"
    with socket.create_server(f"\0{name}", family=socket.AF_UNIX):
        code = f"import socket; socket.socket(socket.AF_UNIX).connect('\\0{name}')"
        await holds(pc, lambda grid: grid.python(code, network=network))


@pytest.mark.parametrize(
    "script",
    [
        "ls /proc/$PPID/fd/0",
        ": < /proc/$PPID/mem",
        "prlimit --pid $PPID --core=0:",
        "taskset -p $(taskset -p $$ | cut -d: -f2) $PPID",
        "unshare --user true",
    ],
)
async def test_a_job_has_no_hold_on_its_runner_and_gains_no_powers(pc, script):
    if "mem" in script and pc.desktop.account == "user" and os.path.exists("/proc/sys/kernel/yama"):
        pytest.skip("Yama stops the control too")
    await holds(pc, lambda grid: grid.run(script))


async def test_a_job_has_no_capability_and_cannot_reach_keyrings(pc):
    assert await pc.strict.text("grep -c '^Cap.*\t0*$' /proc/self/status") == "5\n"
    keyctl = {"x86_64": 250}.get(os.uname().machine, 219)
    await holds(pc, lambda grid: grid.python(CALL.format(f"syscall({keyctl}, 0, -2, 1)")))


async def test_a_job_cannot_kill_or_stop_its_runner(pc):
    script = "for name in STOP TERM SEGV KILL; do kill -$name $PPID; done"
    assert await pc.strict.text(script) == ""
    assert (await pc.bare.run(script)).outcome == "lost"
    await pc.bare.until(lambda: "works again;" in pc.bare.log and pc.bare.capacity.free_cpus == 2)


async def test_nothing_is_left_for_the_next_job(pc):
    name, key = f"idlegrid-test-{os.urandom(8).hex()}", int.from_bytes(os.urandom(3)) + 1
    pairs = [(f"touch {folder}/{name}", f"rm {folder}/{name}") for folder in ("/tmp", "~", "/dev/shm")]
    calls = [
        (f"shmget({key}, 1, 0o1600)", f"shmctl(ctypes.CDLL(None).shmget({key}, 0, 0), 0, None)"),
        (f"semget({key}, 1, 0o1600)", f"semctl(ctypes.CDLL(None).semget({key}, 0, 0), 0, 0)"),
        (f"msgget({key}, 0o1600)", f"msgctl(ctypes.CDLL(None).msgget({key}, 0), 0, None)"),
        (f"mq_open(b'/{name}', 0o102, 0o600, None)", f"mq_unlink(b'/{name}')"),
    ]
    pairs += [tuple(f'{PYTHON} -ISc "{CALL.format(call)}"' for call in pair) for pair in calls]
    for leave, find in pairs:

        async def job(grid, leave=leave, find=find):
            await grid.text(leave, cpus=2)
            return await grid.run(find, cpus=2)

        await holds(pc, job)


async def test_folders_that_a_job_did_not_touch_serve_the_next(pc):
    """Making them costs more than a tiny job does."""
    made = [await pc.strict.text("stat -c '%i %z' .") for _ in range(6)]
    assert len(set(made)) <= 3


@pytest.mark.parametrize("mess", ["chmod 0 . /tmp ~", "mkdir -p a/b; chmod 0 a", "rm -rf /tmp/* || mv /tmp/* . || :"])
async def test_whatever_a_job_did_the_next_starts_afresh(pc, mess):
    await pc.strict.text(mess)
    assert await pc.strict.text(f"ls -A . ~; stat -c %a . /tmp; cat {pc.desktop.top}/tables") == (
        ".:\n\n/home/job:\n700\n700\npublic"
    )


async def test_a_large_input_is_not_copied_and_cannot_alter_the_cache(pc):
    content, altered = os.urandom(2 * MIB), {}
    for grid in (pc.bare, pc.strict):
        inputs = [grid.warehouse.add("data/db", content)]
        script = "i=$(stat -c %i data/db); chmod u+w data/db && echo x >> data/db || :; echo $i; sleep 300"
        async with grid.running(script, inputs=inputs) as (_, inode):
            [cached] = (grid.worker_folder / "cache").glob(f"{inputs[0].sha256}*")
            assert cached.stat().st_ino == int(inode)
            altered[grid.sandbox] = (cached.read_bytes(), cached.stat().st_mode & 0o777) != (content, 0o444)
    assert altered == {"none": True, "auto": False}


async def test_a_large_input_can_be_moved_removed_and_given_back(pc):
    grid, content = pc.strict, os.urandom(2 * MIB)
    inputs = [grid.warehouse.add(name, content) for name in ("a", "d/b", "c", "same")]
    script = "mv a moved; rm d/b; ln -s c link; echo new > d/new"
    ended = await grid.run(script, inputs=inputs, outputs=["mo*", "d", "link", "[sm]*"])
    assert grid.outputs(ended) == {"moved": content, "link": content, "d/new": b"new\n"}
    assert await grid.text("ls") == ""


async def test_outputs_reach_the_spool_without_a_copy(pc):
    grid = pc.strict
    grid.warehouse.refusal = 503
    try:
        [job] = await grid.assign("stat -c %i out > out", outputs=["out"])
        [spooled] = await grid.until(lambda: [*grid.worker_folder.glob("spool/*/0")])
        assert int(spooled.read_text()) == spooled.stat().st_ino
    finally:
        grid.warehouse.refusal = None
    assert (await grid.result(job)).outcome == "succeeded"


async def test_a_module_is_read_only_at_its_own_path_and_for_its_own_jobs(pc):
    def module(grid):
        return Build(grid.warehouse.add("m.tgz", archive), archive=True)

    archive = tar_of({"bin/where": b"#!/bin/sh\necho -n $IDLEGRID_MODULE", "data": b"42"})
    root = await pc.strict.text(run=["where"], module=module(pc.strict))
    assert os.path.exists(f"{root}/data")
    await holds(pc, lambda grid: grid.run("chmod u+w $IDLEGRID_MODULE/data", module=module(grid)))
    assert (await pc.strict.run(f"test -e {root}")).reason == "exit-code"


@pytest.mark.parametrize(
    "job",
    [
        {"shell": f"ln -s {WORKER_FOLDER}/idlegrid-worker.json a", "outputs": ["a"]},
        {"shell": f"ln -s {WORKER_FOLDER} a", "outputs": ["a/idlegrid-*"]},
        {"shell": f"ln -s {WORKER_FOLDER}/idlegrid-worker.json result.json"},
    ],
)
async def test_the_runner_follows_no_link_for_a_job(pc, job):
    ended = await pc.strict.run(**job)
    assert (ended.outcome, ended.outputs, ended.result) == ("failed", [], None)
    assert "worker.json" not in ended.message


async def test_the_runner_starts_nothing_that_the_job_could_not(pc):
    grid = pc.strict
    tool = grid.warehouse.add("tool", b"#!/bin/sh\necho reached", executable=True)
    await grid.text(run=["./tool"], inputs=[tool])
    [cached] = (grid.worker_folder / "cache").glob(f"{tool.sha256}.executable*")
    script = grid.warehouse.add("p", f"#!{WORKER_FOLDER}/cache/{cached.name}\n".encode(), executable=True)
    assert (await grid.run(run=["./p"], inputs=[script])).reason == "program-not-found"


async def test_no_process_outlives_its_job(pc):
    await pc.strict.text(TREE.removesuffix("; wait"))
    assert not [process for process in pc.strict.processes() if name_of(process) == "sleep"]


@pytest.mark.parametrize(("sandbox", "survivors"), [("strict", 0), ("none", 4)])
async def test_no_process_outlives_an_agent_and_a_runner_that_are_both_killed(pc, sandbox, survivors):
    def living():
        return [each for each in job if is_living(each)]

    async with pc.desktop.worker(sandbox) as grid, grid.running(TREE):
        await grid.until(lambda: [name_of(each) for each in grid.processes()].count("sleep") == 3)
        job = [each for each in grid.processes() if name_of(each) in ("bash", "sleep")]
        ours = [psutil.Process(grid.worker.pid), *(each for each in grid.processes() if each not in job)]
        try:
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in ours:
                    process.send_signal(number)
            await grid.exit_status()
            await wait_until_async(lambda: len(living()) == survivors)
        finally:
            for process in job:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.mark.slow
async def test_runners_of_other_kinds_are_retired(pc):
    def runners():
        return [each for each in psutil.Process(pc.strict.worker.pid).children() if name_of(each) == "bwrap"]

    await pc.strict.text("true")
    await pc.strict.text("true", network=True)
    await pc.strict.until(lambda: len(runners()) == 1)


async def test_a_policy_without_the_network_overrules_a_job_that_asks(pc):
    (policy := pc.desktop.top / "policy").write_text("base: dedicated\nnetwork: no\n")
    async with pc.desktop.worker("strict", "--policy", policy) as grid:
        assert grid.sent(Hello)[0].ad.attributes["AllowsNetwork"] is False
        with socket.create_server(("127.0.0.1", 0)) as server:
            ended = await grid.run(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}", network=True)
        assert b"Connection refused" in ended.stderr.data


async def test_a_job_has_the_lowest_priorities(pc):
    assert await pc.strict.text("nice; ionice; cat /proc/self/oom_score_adj") == "19\nidle\n1000\n"
    assert await pc.strict.text("grep -s 'nice 19' /proc/self/autogroup || :") == ""


@pytest.mark.parametrize("sandbox", ["strict", "none"])
async def test_on_a_machine_with_an_owner_so_have_its_session_and_those_that_it_starts(pc, sandbox):
    wait = "while grep -qsv 'nice 19' /proc/self/autogroup; do sleep 0.02; done"
    async with pc.desktop.worker(sandbox, "--cpus", "3", "--policy", pc.desktop.with_an_owner()) as grid:
        # Their runners start at once, which is more than the kernel allows for.
        for job in await grid.assign(wait, count=3):
            assert (await grid.result(job)).outcome == "succeeded"
        await grid.text(run=["setsid", "--wait", "sh", "-c", wait], timeout=10)


async def test_a_job_s_crash_is_kept_from_the_machine_s_crash_reporter(pc):
    assert await pc.strict.text("prlimit --core --output SOFT --noheadings --raw") == "1\n"


async def test_where_namespaces_are_forbidden_the_worker_says_why_and_does_not_start(scripted):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    command = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh", *WORKER, "start", "--policy", "dedicated"]
    command += ["--join", scripted.token, "--dir", scripted.worker_folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    for words in ("jobs cannot be sandboxed", "user.max_user_namespaces", "--sandbox none"):
        assert words in done.stderr


@pytest.mark.parametrize("share", ["/", "/tmp", "/proc/sys", "/var/lib/worker/cache", "/var/lib/token"])
async def test_a_share_that_would_undo_the_sandbox_is_refused(share):
    with pytest.raises(InvalidError, match=f"--share {share} "):
        View("/var/lib/worker", [Path(share)], [Path("/var/lib/token")])


async def test_a_job_is_shown_the_devices_of_its_own_gpus(tmp_path):
    for minor, name in enumerate(("GPU-a", "GPU-b")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "information").write_text(f"GPU UUID: \t {name}\nDevice Minor: \t {minor}\n")
    assert gpu_nodes(["GPU-b"], str(tmp_path)) == ["/dev/nvidia1"]
