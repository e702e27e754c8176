"""What one job sees, and how it is judged. The tests share one real worker, as jobs do."""

import hashlib
import os
import signal

import psutil
import pytest
import pytest_asyncio

from idlegrid_model.files import File, Stream, log_name
from idlegrid_model.limits import MAX_INLINE_STREAM_BYTES, MAX_RESULT_BYTES, MIB
from idlegrid_model.modules import Build
from idlegrid_model.protocol import Report
from tests.idlegrid_worker.archives import tar_of, zip_of
from tests.idlegrid_worker.scripted_grid import APPLICATION, ScriptedGrid

pytestmark = pytest.mark.asyncio(loop_scope="module")

ESCAPEES = "sleep 300 & echo $!; setsid sleep 300 & echo $!; (setsid env -i sleep 300 & echo $!)"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def grid(tmp_path_factory):
    async with ScriptedGrid(tmp_path_factory.mktemp("jobs")) as grid:
        await grid.start_worker(env={"IDLEGRID_TOKEN": "hush", "CLOUD_KEY": "hush", "LC_TIME": "C"})
        yield grid


def text(ended):
    assert ended.outcome == "succeeded", (ended.message, ended.stderr)
    return ended.stdout.data.decode()


async def test_a_result_has_streams_and_usage(grid):
    ended = await grid.run("echo out; head -c 30000000 /dev/zero | tail -c 30000000 | cksum >/dev/null")
    assert (ended.outcome, ended.exit_code, ended.reason) == ("succeeded", 0, None)
    assert (ended.stdout, ended.stderr) == (Stream(4, b"out\n"), Stream())
    assert ended.seconds > 0 and ended.cpu_seconds > 0 and ended.peak_memory > 25_000_000


async def test_arguments_arrive_as_typed(grid):
    values = ["a b", "$HOME", "-n", "é'\"", "", "x" * 100_000]
    ended = await grid.run(run=["printf", "%s|", *values, "{word}"], task={"params": {"word": "0 07"}})
    assert grid.warehouse.files[ended.stdout.sha256].decode() == "|".join([*values, "0 07", ""])


async def test_the_environment_is_small_and_holds_no_secret(grid):
    ended = await grid.run(run=["env"], env={"MINE": "n{index}"}, task={"attempt": 3, "index": 7})
    env = dict(line.split("=", 1) for line in text(ended).splitlines())
    assert {name: value for name, value in env.items() if name.startswith("IDLEGRID_")} == {
        "IDLEGRID_JOB": f"{APPLICATION}_{ended.job}",
        "IDLEGRID_INDEX": "7",
        "IDLEGRID_ATTEMPT": "3",
        "IDLEGRID_WORKER": "pc",
    }
    assert (env["MINE"], env["LC_TIME"], env["PATH"]) == ("n7", "C", os.environ["PATH"])
    assert "hush" not in env.values()
    assert env["TMPDIR"].startswith(str(grid.worker_folder))


async def test_a_job_inherits_no_descriptor_and_no_ignored_signal(grid):
    assert text(await grid.run(run=["ls", "/proc/self/fd"])).split() == ["0", "1", "2", "3"]
    assert (await grid.run("yes | head -1")).exit_code == 128 + signal.SIGPIPE


async def test_nothing_is_left_for_the_next_job(grid):
    deep = "for _ in $(seq 30); do mkdir $(printf %0200d 0); cd 0*; done"
    text(await grid.run(f"touch a ../b $TMPDIR/c; mkdir -p d/e; chmod 0 d; {deep}"))
    assert text(await grid.run("find .. -mindepth 1 | sort")) == "../job\n../tmp\n"


async def test_streams_are_inline_up_to_the_limit_and_whole_beyond_it(grid):
    content = os.urandom(3 * MIB)
    inputs = [grid.warehouse.add("in", content)]
    ended = await grid.run(f"tail -c +2 in; head -c {MAX_INLINE_STREAM_BYTES} in >&2", inputs=inputs)
    assert ended.stderr == Stream(MAX_INLINE_STREAM_BYTES, content[:MAX_INLINE_STREAM_BYTES])
    assert ended.stdout == Stream(size=len(content) - 1, sha256=hashlib.sha256(content[1:]).hexdigest())
    assert grid.warehouse.files[ended.stdout.sha256] == content[1:]


async def test_writing_to_dev_stderr_loses_nothing(grid):
    assert (await grid.run("echo one > /dev/stderr; echo two > /dev/stderr")).stderr.data == b"one\ntwo\n"


@pytest.mark.parametrize(
    ("job", "reason", "words"),
    [
        ({"shell": "exit 3"}, "exit-code", "status 3"),
        ({"shell": "kill -SEGV $$"}, "signal", "SIGSEGV"),
        ({"shell": "sleep 300", "timeout": 0.05}, "timeout", "0.05s"),
        ({"run": ["no-such-program"]}, "program-not-found", "PATH"),
        ({"run": ["echo hello"]}, "program-not-found", "--shell"),
        ({"run": ["{p}"], "task": {"params": {"p": ""}}}, "program-not-found", "no program"),
        ({"run": ["cat"], "task": {"stdin": "absent"}}, "input-missing", "'absent'"),
        ({"run": ["true"], "task": {"missing": ["x/7.txt"]}}, "input-missing", "'x/7.txt'"),
        ({"run": ["true"], "inputs": [File("gone", "0" * 64, 1)]}, "input-missing", "'gone'"),
        ({"run": ["echo", "x" * 3_000_000]}, "input-invalid", "too long"),
        ({"run": ["echo", "a\0"]}, "input-invalid", "null"),
        ({"run": ["true"], "outputs": ["{p}"], "task": {"params": {"p": "../x"}}}, "input-invalid", "leads out"),
        ({"shell": "touch a", "outputs": ["a", "*.png"]}, "output-missing", "'*.png'"),
        ({"shell": "mkdir a", "outputs": ["a"]}, "output-missing", "'a'"),
        ({"shell": "echo {} > result.json", "outputs": ["*"]}, "output-missing", "only result.json"),
        ({"shell": "ln -s /etc/passwd a", "outputs": ["a"]}, "output-invalid", "leads out"),
        ({"shell": "ln -s /etc a", "outputs": ["*/passw?"]}, "output-invalid", "leads out"),
        ({"shell": "mkdir a; ln -s ../.. a/up", "outputs": ["a"]}, "output-invalid", "leads out"),
        ({"shell": "mkdir a; ln -s . a/loop", "outputs": ["a"]}, "output-invalid", "holds it"),
        ({"shell": "ln -s nothing a", "outputs": ["a"]}, "output-invalid", "nowhere"),
        ({"shell": "touch $'\\xff'", "outputs": ["*"]}, "output-invalid", "UTF-8"),
        ({"shell": "echo [1] > result.json"}, "output-invalid", "one JSON object"),
        ({"shell": "mkfifo result.json"}, "output-invalid", "not a file"),
        ({"shell": f"truncate -s {MAX_RESULT_BYTES + 1} result.json"}, "output-invalid", "larger"),
    ],
)
async def test_each_failure_has_its_reason(grid, job, reason, words):
    ended = await grid.run(**job)
    assert (ended.outcome, ended.reason, ended.outputs) == ("failed", reason, [])
    assert words in ended.message
    assert ended.stdout is not None and ended.stderr is not None


@pytest.mark.parametrize(
    ("command", "content", "executable", "words"),
    [
        ("./p", b"#!/bin/sh\n", False, "not executable"),
        ("p", b"#!/bin/sh\n", True, "write ./p"),
        ("./p", b"#!/bin/sh\r\necho\r\n", True, "CRLF"),
        ("./p", b"#!/usr/bin/env sh\r\necho\r\n", True, "CRLF"),
        ("./p", b"#!/no/python\n", True, "interpreter '/no/python'"),
        ("./p", b"#!/usr/bin/env nopython\n", True, "interpreter 'nopython'"),
        ("./p", b"MZ\0\0", True, "platform"),
    ],
)
async def test_a_program_that_cannot_start_says_why(grid, command, content, executable, words):
    ended = await grid.run(run=[command], inputs=[grid.warehouse.add("p", content, executable)])
    assert ended.reason == "program-not-found" and words in ended.message


async def test_a_script_without_an_interpreter_line_runs_as_in_a_shell(grid):
    assert text(await grid.run(run=["./p", "a b"], inputs=[grid.warehouse.add("p", b'echo "$1"', True)])) == "a b\n"


@pytest.mark.parametrize("size", [10, 2 * MIB])
async def test_one_hash_with_and_without_the_run_bit_is_downloaded_once(grid, size):
    content = os.urandom(size)
    plain, runnable = grid.warehouse.add("d/plain", content), grid.warehouse.add("run", content, executable=True)
    ended = await grid.run("find . -type f -perm -u+x; cmp run d/plain", inputs=[plain], task={"inputs": [runnable]})
    assert text(ended) == "./run\n"
    assert grid.warehouse.downloads(plain) == [0]


async def test_jobs_share_one_download_and_one_copy_of_a_large_input(grid):
    file = grid.warehouse.add("db", os.urandom(2 * MIB))
    jobs = [
        *await grid.assign("stat -c %i db", count=10, inputs=[file]),
        *await grid.assign("stat -c %i db", inputs=[file]),
    ]
    assert len({text(await grid.result(job)) for job in jobs}) == 1
    assert grid.warehouse.downloads(file) == [0]


async def test_stdin_and_an_input_that_an_earlier_step_made(grid):
    task = {"stdin": "in/a", "missing": ["in/a", "in", "in/*"]}
    assert text(await grid.run(run=["cat"], inputs=[grid.warehouse.add("in/a", b"abc")], task=task)) == "abc"


async def test_outputs_follow_their_rules(grid):
    script = """
        echo 1 > masks/{stem}.png; mkdir -p tree/a deep/er; echo 2 > tree/a/.hidden; mkfifo tree/pipe; : > tree/empty
        echo 3 > deep/er/x.log; echo 4 > top.log; echo 5 > .dot.log; ln -s top.log alias; chmod +x top.log
        echo more >> changed.log; echo '{"score": 0.5}' > result.json; echo 6 > unnamed
    """
    inputs = [grid.warehouse.add("same.log", b"same"), grid.warehouse.add("changed.log", b"some ")]
    outputs = ["masks/{stem}.png", "tree", "**/*.log", "alias"]
    ended = await grid.run(script, sweep=True, outputs=outputs, inputs=inputs, task={"params": {"stem": "a[1]*"}})
    assert grid.outputs(ended) == {
        "masks/a[1]*.png": b"1\n",
        "main/0/tree/a/.hidden": b"2\n",
        "main/0/tree/empty": b"",
        "main/0/deep/er/x.log": b"3\n",
        "main/0/top.log": b"4\n",
        "main/0/alias": b"4\n",
        "main/0/changed.log": b"some more\n",
    }
    assert {file.path for file in ended.outputs if file.executable} == {"main/0/top.log", "main/0/alias"}
    assert ended.result == {"score": 0.5}


async def test_an_unchanged_input_is_no_output_and_a_failed_job_has_none(grid):
    ended = await grid.run("cat a", inputs=[grid.warehouse.add("a", b"a")], outputs=["a"])
    assert ended.reason == "output-missing" and "did not change" in ended.message
    ended = await grid.run("touch a; echo {} > result.json; false", outputs=["a"])
    assert (ended.reason, ended.outputs, ended.result) == ("exit-code", [], None)


async def test_only_a_later_iteration_may_leave_an_output_as_it_found_it(grid):
    job = {"inputs": [grid.warehouse.add("a", b"a")], "outputs": ["a"]}
    assert "first iteration must write" in (await grid.run("true", repetition=1, **job)).message
    ended = await grid.run("true", repetition=2, **job)
    assert (ended.outcome, ended.outputs) == ("succeeded", [])
    assert (await grid.run("rm a", repetition=2, **job)).reason == "output-missing"


@pytest.mark.parametrize("size", [10, 2 * MIB])
async def test_an_input_that_is_named_as_an_output_is_the_job_s_own(grid, size):
    content = os.urandom(size)
    file = grid.warehouse.add("data", content)
    for at, job in enumerate(await grid.assign("echo {index} >> data", count=3, inputs=[file], outputs=["data"])):
        assert grid.outputs(await grid.result(job)) == {"data": content + b"%d\n" % at}
    assert grid.warehouse.downloads(file) == [0]


async def test_a_job_that_changes_a_linked_input_does_not_affect_the_next(grid):
    file = grid.warehouse.add("db", os.urandom(2 * MIB))
    script = "sha256sum < db; chmod u+w db; echo x | dd of=db conv=notrunc status=none"
    for job in await grid.assign(script, count=3, cpus=2, inputs=[file], step="vandal"):
        assert text(await grid.result(job)).startswith(file.sha256)
    assert text(await grid.run("sha256sum < db", inputs=[file])).startswith(file.sha256)


async def test_no_job_succeeds_on_an_input_that_changed_under_it(grid, tmp_path):
    file = grid.warehouse.add("db", os.urandom(2 * MIB))
    [reader] = await grid.assign(
        f"touch {tmp_path}/reading; until [ -e {tmp_path}/done ]; do sleep 0.01; done; sha256sum < db", inputs=[file]
    )
    await grid.until((tmp_path / "reading").exists)
    await grid.run("chmod u+w db; echo x >> db", inputs=[file], step="writer")
    (tmp_path / "done").touch()
    ended = await grid.result(reader)
    assert (ended.outcome, ended.reason) == ("lost", "worker-error")
    assert text(await grid.run("echo x >> db; stat -c %h db", inputs=[file], step="writer")) == "1\n"


async def test_a_cached_file_that_rots_is_fetched_again(grid):
    file = grid.warehouse.add("a", b"the original")
    await grid.run("true", inputs=[file])
    [cached] = (grid.worker_folder / "cache").glob(f"{file.sha256}*")
    before = cached.stat()
    cached.chmod(0o644)
    cached.write_bytes(b"THE ORIGINAL")
    cached.chmod(before.st_mode)
    os.utime(cached, ns=(before.st_atime_ns, before.st_mtime_ns))
    await grid.until(lambda: cached.chmod(before.st_mode) or cached.stat().st_ctime_ns > before.st_ctime_ns)
    assert text(await grid.run("cat a", inputs=[file])) == "the original"


async def test_an_input_that_always_has_the_wrong_hash_is_missing(grid):
    file = grid.warehouse.add("a", b"right")
    grid.warehouse.files[file.sha256] = b"wrong"
    ended = await grid.run("cat a", inputs=[file])
    assert ended.reason == "input-missing" and "damaged" in ended.message


@pytest.mark.parametrize("pack", [tar_of, zip_of])
async def test_an_archive_is_unpacked_under_the_inputs(grid, pack):
    members = {"empty": None, "d/a": b"a", "d/b": b"old", "link": "d/a", "go": b"#!/bin/sh\ncat link d/b; ls empty"}
    archive = grid.warehouse.add("x", pack(members))
    job = {"unpack": [archive], "inputs": [grid.warehouse.add("d/b", b"new")], "outputs": ["*"]}
    for _ in range(2):
        ended = await grid.run("./go > out; echo more >> d/a; rm link", **job)
        assert grid.outputs(ended) == {"out": b"anew", "d/a": b"amore\n"}
    assert grid.warehouse.downloads(archive) == [0]


@pytest.mark.parametrize(
    ("archives", "words"),
    [
        ([b"not an archive"], "ZIP or tar"),
        ([tar_of({"here": "."}), tar_of({"up": "here/.."})], "leads out"),
        ([tar_of({"a": "."}), tar_of({"a/b": b""})], "a file and a folder"),
    ],
)
async def test_a_bad_archive_is_invalid_input(grid, archives, words):
    ended = await grid.run("true", unpack=[grid.warehouse.add("x.tgz", archive) for archive in archives])
    assert ended.reason == "input-invalid" and words in ended.message


async def test_a_module_s_root_and_bin_are_on_the_path(grid):
    members = {"top": b"#!/bin/sh\ninner", "bin/inner": b"#!/bin/sh\ncat $IDLEGRID_MODULE/data; ls", "data": b"42"}
    module = Build(grid.warehouse.add("m.tgz", tar_of(members)), archive=True)
    assert text(await grid.run(run=["top"], module=module)) == "42"


@pytest.mark.parametrize(("path", "listing"), [("m/bin/tool", "bin"), ("m/tool", "tool"), ("bin/tool", "bin")])
async def test_a_lone_top_folder_other_than_bin_is_the_module_s_root(grid, path, listing):
    module = Build(grid.warehouse.add("m.tgz", tar_of({path: b"#!/bin/sh\nls $IDLEGRID_MODULE"})), archive=True)
    assert text(await grid.run(run=["tool"], module=module)) == f"{listing}\n"


async def test_a_job_that_lacks_its_program_is_told_what_its_module_holds(grid):
    module = Build(grid.warehouse.add("m.tgz", tar_of({"README": b"", "bin/other": b""})), archive=True)
    ended = await grid.run(run=["absent-tool"], module=module)
    assert ended.message.endswith("the root holds README, bin/; its bin/ holds other")


async def test_a_module_of_one_program_survives_a_job_that_changes_it(grid):
    module = Build(grid.warehouse.add("tool", b"#!/bin/sh\necho sound"))
    script = "tool; chmod u+w $IDLEGRID_MODULE/tool; echo ' broken' >> $IDLEGRID_MODULE/tool"
    for job in await grid.assign(script, count=2, cpus=2, module=module):
        assert text(await grid.result(job)) == "sound\n"


@pytest.mark.parametrize("ending", [{"shell": ESCAPEES}, {"shell": f"{ESCAPEES}; wait", "timeout": 1}])
async def test_no_process_outlives_its_job(grid, ending):
    pids = [int(word) for word in (await grid.run(**ending)).stdout.data.split()]
    assert len(pids) == 3
    assert not any(map(psutil.pid_exists, pids))


async def test_a_running_job_s_lines_can_be_read_and_cancel_keeps_them(grid):
    [job] = await grid.assign("trap 'echo last words; exit 0' TERM; echo first; echo oops >&2; sleep 300 & wait")
    logs = [log_name(APPLICATION, job, 1, stream) for stream in ("stdout", "stderr")]
    await grid.until(lambda: [grid.warehouse.logs[name] for name in logs] == [b"first\n", b"oops\n"])
    assert job in grid.started
    await grid.stop(job)
    ended = await grid.result(job)
    assert (ended.outcome, ended.reason, ended.stdout.data) == ("cancelled", "cancelled", b"first\nlast words\n")


async def test_a_job_that_ignores_sigterm_is_killed(grid):
    [job] = await grid.assign("trap '' TERM; echo ready; sleep 300")
    await grid.until(lambda: grid.warehouse.logs[log_name(APPLICATION, job, 1, "stdout")])
    await grid.stop(job)
    ended = await grid.result(job)
    assert (ended.outcome, ended.signal) == ("cancelled", signal.SIGKILL)


async def test_tiny_jobs_share_reports(grid):
    before = len(grid.sent(Report))
    jobs = await grid.assign(run=["true"], count=200, expected=0.001)
    await grid.until(lambda: set(jobs) <= grid.ended.keys() | grid.returned)
    assert {grid.ended[job].outcome for job in jobs if job in grid.ended} == {"succeeded"}
    assert len(grid.sent(Report)) - before < 50


async def test_nothing_stays_on_disk_once_results_are_acknowledged(grid):
    text(await grid.run("seq 10000 >&2; echo a > a", outputs=["a"]))
    await grid.run("echo slow; sleep 0.1; touch a; echo [ > result.json", outputs=["a"])
    await grid.until(lambda: not any(grid.worker_folder.glob("spool/*")))
    assert not any(grid.worker_folder.glob("slots/*/*/*"))


@pytest.mark.parametrize("mess", ["touch .hidden", "chmod 500 .", "cd ..; rmdir job; ln -s / job", "cd ..; rmdir job"])
async def test_whatever_a_job_did_to_its_folder_the_next_finds_a_fresh_one(grid, mess):
    text(await grid.run(mess))
    assert text(await grid.run("ls -A; stat -c '%F %a' ../job")) == "directory 700\n"
