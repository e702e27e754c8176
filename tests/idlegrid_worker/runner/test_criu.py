"""Process images, taken and restored by a real CRIU in a real worker's sandbox."""

import os
import re
from pathlib import Path

import msgspec
import pytest
import pytest_asyncio

from idlegrid_model.checkpoints import Saving
from idlegrid_model.files import log_name
from idlegrid_model.limits import MIB
from idlegrid_model.modules import Build
from idlegrid_model.protocol import Hello
from idlegrid_model.transfers import Transfer
from idlegrid_worker.runner.criu.rights import excess_of
from idlegrid_worker.runner.sandbox import WORKER_FOLDER
from tests.idlegrid_worker.archives import tar_of
from tests.idlegrid_worker.desktops import PYTHON, desktop_of
from tests.idlegrid_worker.encrypted_jobs import ENCRYPTED, decrypted, encrypt, stream
from tests.idlegrid_worker.scripted_grid import APPLICATION
from tests.support.criu import criu_folder
from tests.support.secrecy import files_with

pytestmark = pytest.mark.asyncio(loop_scope="module")

AUTO = Saving()
WAIT = "echo ready; until [ -e $GO ]; do sleep 0.02; done"
RIGHTS = "grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp:)' /proc/$$/status"


def with_criu(folder):
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def worker():
    criu = criu_folder()
    with desktop_of("root") as desktop:
        options = ("--share", criu, "--share", desktop.top, "--policy", desktop.with_an_owner())
        async with desktop.worker("strict", *options, env=with_criu(criu)) as grid:
            assert grid.sent(Hello)[0].ad.attributes["HasCriu"], grid.log
            yield grid


class Mover:
    """For a job that says "ready", and then waits for the file $GO."""

    def __init__(self, grid):
        self.grid = grid
        self._go = grid.desktop.top / os.urandom(4).hex()

    async def evict(self, shell=None, **options):
        self._job = {"shell": shell, "saving": AUTO, "env": {"GO": str(self._go)}, **options}
        return await self.grid.evict(await self.grid.ready(**self._job))

    async def finish(self, checkpoint):
        self._go.touch()
        ended = await self.grid.run(**self._job, task={"attempt": 2, "checkpoint": checkpoint})
        assert ended.outcome == "succeeded", ended
        return ended

    async def move(self, shell=None, **options):
        before = await self.evict(shell, **options)
        assert before.checkpoint and not before.notes, before.notes
        after = await self.finish(before.checkpoint)
        assert (after.resumed_from, after.notes) == (1, [])
        return before, after

    def altered(self, checkpoint, pattern, change):
        contents = self.grid.contents(checkpoint).items()
        add = self.grid.warehouse.add
        files = [add(name, change(data) if re.fullmatch(pattern, name) else data) for name, data in contents]
        assert files != checkpoint.files
        return msgspec.structs.replace(checkpoint, files=files)


@pytest.fixture
def mover(worker):
    return Mover(worker)


async def test_a_job_keeps_its_memory_its_children_its_streams_and_all_that_it_wrote(mover):
    before, after = await mover.move(
        f"""
        secret=$RANDOM; echo $secret | tee /tmp/a ~/b /dev/shm/c > 'd e'; mkdir -p empty/too; ln -s 'd e' link
        exec 3> open; echo half >&3; truncate -s 1T sparse; trap 'echo terminated' TERM
        ({WAIT}; echo child) | cat
        echo rest >&3; echo said > /dev/stderr; test -d empty/too -a -L link
        cat /tmp/a ~/b /dev/shm/c link | grep -cx $secret
        """,
        outputs=["open"],
    )
    assert (before.stdout.data, after.stdout.data, after.stderr.data) == (b"ready\n", b"child\n4\n", b"said\n")
    assert mover.grid.outputs(after) == {"open": b"half\nrest\n"}


async def test_an_encrypted_jobs_image_is_encrypted(worker):
    secret, go = os.urandom(16).hex().encode(), worker.desktop.top / "go-encrypted"
    job = {"shell": f"held=$(cat data); rm data; {WAIT}; echo $held", "saving": AUTO, "env": {"GO": str(go)}}
    job |= {"inputs": [worker.warehouse.add("data", encrypt(secret))], **ENCRYPTED}
    [number] = await worker.assign(**job)
    await worker.until(lambda: worker.warehouse.logs[log_name(APPLICATION, number, 1, "stdout")])
    checkpoint = (await worker.evict(number)).checkpoint
    image = worker.contents(checkpoint)
    assert secret in b"".join(decrypted(image).values()) and secret not in b"".join(image.values())
    go.touch()
    after = await worker.run(**job, task={"attempt": 2, "checkpoint": checkpoint})
    assert (after.resumed_from, stream(worker, after.stdout)) == (1, secret + b"\n")
    assert files_with(secret, worker.folder) == []


async def test_inputs_are_as_the_job_left_them_and_only_changed_ones_are_saved(mover):
    grid, large = mover.grid, os.urandom(8 * MIB)
    inputs = [grid.warehouse.add(*each) for each in (("large", large), ("d/gone", b""), ("grown", b"1"), ("mode", b""))]
    script = f"exec < large; rm -r d; echo 2 >> grown; chmod +x mode; {WAIT}; cmp - large; test -x mode; ls"
    before, after = await mover.move(script, inputs=inputs, outputs=["*"], disk=MIB)
    assert (after.stdout.data.split(), grid.outputs(after)) == ([b"grown", b"large", b"mode"], {"grown": b"12\n"})
    assert sum(file.size for file in before.checkpoint.files) < len(large)


@pytest.mark.slow
async def test_a_job_with_a_shared_folder_moves_with_its_joined_streams(mover):
    grid, transfer = mover.grid, Transfer(stdout="log", stderr="log")
    shell, inputs = f"echo 1 > a; {WAIT}; echo out; echo err >&2", [grid.warehouse.add("given", b"given")]
    _, after = await mover.move(shell, inputs=inputs, transfer=transfer)
    assert (grid.warehouse.files[after.stdout.sha256], grid.outputs(after)) == (b"out\nerr\n", {"a": b"1\n"})


async def test_threads_sockets_and_a_pool_of_processes_move(mover):
    code = """if 1:
        import concurrent.futures, multiprocessing, os, socket, time
        pool, pair = multiprocessing.Pool(1), socket.socketpair()
        pair[0].send(b'sent')
        with concurrent.futures.ThreadPoolExecutor(1) as threads:
            if not (child := os.fork()):
                while not os.path.exists(os.environ["GO"]): time.sleep(0.02)
                os._exit(7)
            waiting = threads.submit(os.waitpid, child, 0)
            print("ready", flush=True)
            print(waiting.result()[1] >> 8, pool.map(abs, [-1]), pair[1].recv(9))
    """
    assert (await mover.move(run=[PYTHON, "-ISc", code]))[1].stdout.data == b"7 [1] b'sent'\n"


@pytest.mark.slow
async def test_a_job_moves_with_its_module(mover):
    archive = tar_of({"bin/tool": f"#!/bin/bash\n{WAIT}; cat $IDLEGRID_MODULE/data".encode(), "data": b"42"})
    module = Build(mover.grid.warehouse.add("m.tgz", archive), archive=True)
    assert (await mover.move(run=["tool"], module=module))[1].stdout.data == b"42"


async def test_a_job_is_as_confined_after_a_move_as_before(mover):
    probes = [
        *(f"ls {WORKER_FOLDER}", "ls /proc/1/fd/0", f"cat {mover.grid.token_file}", "prlimit --pid 1 --core=0:"),
        *(f"touch {mover.grid.desktop.top}/new", "unshare --user true", "grep -v 'lo:\\||' /proc/net/dev"),
    ]
    look = "; ".join([RIGHTS, "nice; ionice; cut -d' ' -f2- /proc/$$/autogroup || :"])
    look += "".join(f"; ! {probe} &> /dev/null || echo got through: {at}" for at, probe in enumerate(probes))
    before, after = await mover.move(f"{look}; {WAIT}; {look}")
    seen = after.stdout.data.decode()
    assert before.stdout.data.decode() == f"{seen}ready\n"
    assert "got through" not in seen and "\n19\nidle\n" in seen and not excess_of(seen)
    assert excess_of(seen.replace("CapPrm:\t000000", "CapPrm:\t000001")) == ["CapPrm"]
    assert "Uid" in excess_of(Path("/proc/self/status").read_text())


async def test_a_restored_job_is_held_to_its_limits_and_can_move_again(mover):
    grid = mover.grid
    first = await mover.evict(f"trap 'echo ready' CONT; {WAIT}; head -c 2M /dev/zero > large", disk=MIB)
    again = await grid.evict(
        await grid.ready("false", saving=AUTO, task={"attempt": 2, "checkpoint": first.checkpoint})
    )
    assert (again.resumed_from, again.checkpoint.attempt, again.notes) == (1, 2, [])
    with pytest.raises(AssertionError, match="out-of-disk"):
        await mover.finish(again.checkpoint)


async def test_a_job_that_starts_process_after_process_goes_on_after_each_periodic_image(worker):
    go = worker.desktop.top / "periodic"
    script = "echo ready; until [ -e $GO ]; do /bin/true; done"
    job = await worker.ready(run=["sh", "-c", script], saving=Saving(every=0.02), env={"GO": str(go)})
    await worker.until(lambda: job in worker.standings and worker.standings[job].checkpoint.number > 8)
    go.touch()
    ended = await worker.result(job)
    assert (ended.outcome, ended.notes, ended.checkpoint) == ("succeeded", [], None)
    await worker.until(lambda: not any((worker.worker_folder / "spool").iterdir()))


@pytest.mark.parametrize(
    ("shell", "words"),
    [
        ("(sleep 300 &)", "outlived its parent"),
        ("ipcmk -Q > /dev/null", "System V IPC"),
        (f"{PYTHON} -ISc 'from socket import *; import os; s = create_server((\"127.0.0.1\", 0));"
         " c = create_connection(s.getsockname()); print(\"ready\", flush=True); s.accept(), s.accept()'", "CRIU says"),
    ],
)  # fmt: skip
async def test_a_job_whose_image_cannot_be_taken_says_why(mover, shell, words):
    ended = await mover.evict(f"{shell}; {WAIT}")
    assert ended.checkpoint is None
    assert "could not be taken" in ended.notes[0] and words in ended.notes[0]


@pytest.mark.parametrize(
    ("pattern", "change", "words"),
    [
        (r"mm-.*", lambda data: data[:100], "could not be restored: CRIU says"),
        pytest.param(r"pages-.*", lambda data: data[:100], "could not be restored", marks=pytest.mark.slow),
        # The number of the user nobody becomes root's, at the same length.
        (r"core-.*", lambda data: data.replace(b"\xfe\xff\x03", b"\x80\x80\x00"), "could not be restored"),
        (r"files\.tar", lambda data: data[:700], "could not be restored: tar"),
        (r"job\.json", lambda data: b"[]", "is damaged"),
    ],
    ids=["short", "endless", "as root", "files", "facts"],
)
async def test_a_job_whose_image_cannot_be_restored_says_so_and_starts_over_in_a_fresh_folder(
    mover, pattern, change, words
):
    inputs = [mover.grid.warehouse.add("in", b"input\n")]
    before = await mover.evict(f"cat in; rm in; mkdir new ~/new; {WAIT}; id -u", inputs=inputs)
    after = await mover.finish(mover.altered(before.checkpoint, pattern, change))
    assert (after.resumed_from, after.stdout.data) == (None, b"input\nready\n65534\n")
    assert "it started over" in after.notes[0] and words in after.notes[0]


async def test_an_image_of_another_platform_is_not_even_fetched(mover):
    checkpoint = (await mover.evict(WAIT)).checkpoint
    mover.grid.warehouse.requests.clear()
    after = await mover.finish(msgspec.structs.replace(checkpoint, platform="other"))
    assert (after.resumed_from, after.stdout.data, mover.grid.warehouse.requests) == (None, b"ready\n", [])
    assert "a machine unlike this worker" in after.notes[0]


async def test_such_a_job_fails_and_ends_as_any_other(worker):
    assert (await worker.run(run=["absent"], saving=AUTO)).reason == "program-not-found"
    assert "has the network" in (await worker.run("true", saving=AUTO, network=True)).notes[0]
    assert (await worker.run("exit 85", saving=AUTO)).exit_code == 85
    script = worker.warehouse.add("p", b"ls /proc/self/fd; yes | head -1", executable=True)
    ended = await worker.run(run=["./p"], inputs=[script], saving=AUTO)
    assert (ended.stdout.data.split(), ended.stderr.data) == ([b"0", b"1", b"2", b"3", b"y"], b"")


@pytest.mark.parametrize(
    ("account", "shared", "words"),
    [("root", True, "it is broken"), ("root", False, "--share its folder"), ("user", True, "runs as root")],
)
async def test_a_worker_whose_criu_does_not_work_says_why_and_runs_the_job_without(account, shared, words):
    with desktop_of(account) as desktop:
        (criu := desktop.top / "criu").write_text('#!/bin/sh\n[ "$1" = --version ] || ! echo it is broken >&2')
        criu.chmod(0o755)
        async with desktop.worker("strict", *["--share", desktop.top] * shared, env=with_criu(desktop.top)) as grid:
            assert grid.sent(Hello)[0].ad.attributes["HasCriu"] is False and words in grid.log
            ended = await grid.run("true", saving=AUTO)
            assert ended.outcome == "succeeded" and "cannot take process images" in ended.notes[0]
