"""Encrypted jobs on a real worker."""

import re
import secrets
from contextlib import suppress

import psutil
import pytest
import pytest_asyncio

from idlegrid_model.checkpoints import Saving
from idlegrid_model.files import log_name
from idlegrid_model.limits import MAX_INLINE_STREAM_BYTES, MIB
from idlegrid_security.cipher import Cipher
from tests.idlegrid_worker.archives import tar_of, zip_of
from tests.idlegrid_worker.desktops import SETUPS, desktop_of
from tests.idlegrid_worker.encrypted_jobs import CIPHER, ENCRYPTED, KEY, decrypted, encrypt, stream
from tests.idlegrid_worker.scripted_grid import APPLICATION, ScriptedGrid
from tests.support.secrecy import files_with, has

pytestmark = pytest.mark.asyncio(loop_scope="module")

FOR_EVER = "while :; do sleep 0.02; done"


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SETUPS, ids="-".join)
async def grid(request):
    account, sandbox = request.param
    with desktop_of(account) as desktop:
        async with desktop.worker(sandbox) as grid:
            yield grid


@pytest.fixture
def secret():
    return secrets.token_hex(16).encode()


def add(grid, path, content, executable=False):
    return grid.warehouse.add(path, encrypt(content), executable)


async def printed(grid, job, text):
    name = log_name(APPLICATION, job, 1, "stdout")
    await grid.until(lambda: text in CIPHER.decryptor().add(grid.warehouse.logs[name]))


def assert_nowhere(grid, secret):
    assert files_with(secret, grid.folder) == files_with(KEY, grid.folder) == []
    assert not any(has(data, secret) for data in (*grid.warehouse.files.values(), *grid.warehouse.logs.values()))


async def test_files_and_streams_are_plain_to_the_job_alone(grid, secret):
    large = secret * (MIB // 16)
    ended = await grid.run(
        "./tool; cat >&2; cat in/large empty > out; touch nothing; cp tool copy",
        inputs=[
            *(add(grid, "in/large", large), add(grid, "typed", secret), add(grid, "empty", b"")),
            add(grid, "tool", b"#!/bin/sh\ncat in/large", executable=True),
        ],
        task={"stdin": "typed"},
        outputs=["out", "nothing", "co*"],
        **ENCRYPTED,
    )
    assert (stream(grid, ended.stdout), stream(grid, ended.stderr)) == (large, secret)
    assert decrypted(grid.outputs(ended)) == {"out": large, "nothing": b"", "copy": b"#!/bin/sh\ncat in/large"}
    assert [file.path for file in ended.outputs if file.executable] == ["copy"]
    assert_nowhere(grid, secret)


@pytest.mark.parametrize("size", [0, 3, MAX_INLINE_STREAM_BYTES, MAX_INLINE_STREAM_BYTES + 1, 65536, 70000])
async def test_a_stream_is_kept_the_same_however_it_was_written(grid, size):
    at_once = await grid.run(f"head -c {size} /dev/zero", **ENCRYPTED)
    slowly = await grid.run(
        f"head -c {size // 2} /dev/zero; sleep 0.1; head -c {size - size // 2} /dev/zero", **ENCRYPTED
    )
    assert at_once.stdout == slowly.stdout
    assert (stream(grid, slowly.stdout) if size else slowly.stdout.data) == bytes(size)


async def test_archives_are_laid_over_each_other_and_under_the_inputs(grid, secret):
    first = tar_of({"a": b"1", "b": b"1", "c": b"1", "empty": None, "link": "d/e", "d/e": secret, "f": "a"}, "xz")
    second = zip_of({"b": b"2", "c": b"2", "f": b"2", "bin/é": b"#!/bin/sh\necho ran"})
    ended = await grid.run(
        "cat a b c f link; test -d empty -a -L link; bin/*; echo more >> a",
        unpack=[add(grid, "first.tar.xz", first), add(grid, "second.zip", second)],
        inputs=[add(grid, "c", b"3")],
        outputs=["?"],
        **ENCRYPTED,
    )
    assert stream(grid, ended.stdout) == b"1232" + secret + b"ran\n"
    assert decrypted(grid.outputs(ended)) == {"a": b"1more\n"}
    assert_nowhere(grid, secret)


async def test_while_it_runs_only_its_folder_is_plain_and_its_checkpoint_follows_it(grid, secret):
    job = {
        "shell": f"cat state 2> /dev/null && exit; cat data packed > state; cat data; {FOR_EVER}",
        "inputs": [add(grid, "data", secret)],
        "unpack": [add(grid, "a.tar", tar_of({"packed": secret}, ""))],
        "saving": Saving(paths=("state",), every=0.05),
        **ENCRYPTED,
    }
    [number] = await grid.assign(**job)
    await printed(grid, number, secret)
    await grid.until(lambda: number in grid.standings and grid.standings[number].checkpoint)
    places = [re.sub("/[0-9a-f]{4}/", "/", path) for path in files_with(secret, grid.folder)]
    assert places == [f"worker/slots/job/{name}" for name in ("data", "packed", "state")]
    evicted = await grid.evict(number)
    resumed = await grid.run(**job, task={"attempt": 2, "checkpoint": evicted.checkpoint})
    assert (stream(grid, evicted.stdout), stream(grid, resumed.stdout)) == (secret, secret * 2)
    assert_nowhere(grid, secret)


@pytest.mark.parametrize(
    ("role", "content", "cause"),
    [
        ("inputs", encrypt(b"text", Cipher(bytes(range(1, 65)))), "it was encrypted with another key"),
        ("inputs", encrypt(b"text")[:-1] + b"?", "it is damaged"),
        ("inputs", encrypt(bytes(70000))[:65569], "it has been cut short"),
        ("unpack", tar_of({"a": b"1"}), "it is not encrypted"),
    ],
    ids=["key", "damaged", "short", "plain"],
)
async def test_a_file_that_cannot_be_decrypted_fails_the_job_before_it_starts(grid, role, content, cause):
    ended = await grid.run("true", **{role: [grid.warehouse.add("data", content)]}, **ENCRYPTED)
    assert (ended.outcome, ended.reason, ended.exit_code) == ("failed", "input-invalid", None)
    assert f"'data' cannot be decrypted: {cause}" in ended.message


async def test_without_its_key_a_job_does_not_run_in_the_plain(grid):
    ended = await grid.run("echo text", key_id=ENCRYPTED["key_id"])
    assert (ended.outcome, ended.exit_code) == ("failed", None) and "no key" in ended.message


async def test_nothing_plain_outlasts_a_worker_that_is_killed_with_its_runners(tmp_path, secret):
    async with ScriptedGrid(tmp_path) as grid:
        await grid.start_worker()
        job = {"inputs": [add(grid, "data", secret)], "outputs": ["out"], **ENCRYPTED}
        [running] = await grid.assign(f"cat data; {FOR_EVER}", **job)
        await printed(grid, running, secret)
        grid.warehouse.refusal = 503
        await grid.assign("tee out < data", **job)
        await grid.until(lambda: any(method == "PUT" for method, _, _ in grid.warehouse.requests))
        kill_all_at_once(grid.worker.pid)
        await grid.exit_status()
        assert [path.split("/")[1::2] for path in files_with(secret, tmp_path)] == [["slots", "job"]]
        grid.warehouse.refusal = None
        await grid.start_worker()
        ended = await grid.result(running + 1)
        assert (stream(grid, ended.stdout), decrypted(grid.outputs(ended))) == (secret, {"out": secret})
        await grid.until(lambda: not files_with(secret, tmp_path))
        assert_nowhere(grid, secret)


def kill_all_at_once(pid):
    """As a power cut would: none of them gets to tidy up after another."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                end(process)
