"""A real Windows worker, on a scripted grid."""

import asyncio
import io
import json
import random
import zipfile

import psutil
import pytest

from idlegrid_model.checkpoints import Checkpoint, Saving
from idlegrid_model.limits import MIB
from idlegrid_model.protocol import Hello
from tests.support.waiting import wait_until_async
from tests.windows.wine import windows_path

ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
AWKWARD = [
    "",
    "two words",
    'say "hi"',
    "C:\\dir\\",
    "a b\\",
    '\\"',
    "\\\\server",
    "%PATH%",
    "$HOME",
    "*",
    "a&b|c>d^",
    "it's",
]
AWKWARD += ["Zoë 日本", "line\nbreak", "\t", "-x", "!x!", "~", "{a,b}"]

# Three generations, of which the last is detached and an orphan. Each adds to a file of its own without end.
FAMILY = """
import subprocess, sys, time
folder, generation = sys.argv[1], int(sys.argv[2])
if generation < 3:
    flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP if generation else 0
    subprocess.Popen([sys.executable, "-c", sys.orig_argv[2], folder, str(generation + 1)], creationflags=flags)
while generation != 2:
    with open(f"{folder}/{generation}.beats", "ab") as beats:
        beats.write(b".")
    time.sleep(0.02)
"""

MOVE_THE_MOUSE = """
import ctypes, os, sys, time
while os.path.exists(sys.argv[1]):
    ctypes.windll.user32.mouse_event(1, 1, 1, 0, 0)
    time.sleep(0.1)
"""


class Family:
    def __init__(self, folder):
        self.folder = folder / "family"
        self.folder.mkdir()

    async def start(self, grid, **step):
        job = await grid.assign_python(FAMILY, windows_path(self.folder), "0", **step)
        await grid.until(lambda: len(self.beats()) == 3 or job in grid.ended)
        assert len(self.processes()) >= 3, grid.ended
        return job

    def beats(self):
        return [path.stat().st_size for path in sorted(self.folder.iterdir())]

    def processes(self):
        mark = windows_path(self.folder)
        return [each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())]

    async def growth(self, seconds):
        before = self.beats()
        await asyncio.sleep(seconds)
        return [now - then for then, now in zip(before, self.beats(), strict=True)]


@pytest.fixture
def family(tmp_path):
    return Family(tmp_path)


def succeeded(ended):
    assert ended.outcome == "succeeded", (ended.message, ended.stderr)
    return ended.stdout.data or b""


async def test_it_advertises_windows_and_no_more_isolation_than_it_has(working):
    ad = working.sent(Hello)[-1].ad
    assert (ad.platform, ad.has_bash, ad.attributes["OpSysName"]) == ("windows-x86_64", False, "Windows")
    assert (ad.attributes["Sandbox"], ad.attributes["AllowsNetwork"]) == ("job-object", True)

    working.launch("--sandbox", "strict", "--dir", windows_path(working.folder / "strict"))
    assert await working.exit_status() == 2
    await wait_until_async(lambda: "strict needs Linux" in working.log)


async def test_arguments_arrive_as_typed(working):
    generator = random.Random(5)
    arguments = AWKWARD + ["".join(generator.choices(' \\"a%\t', k=6)) for _ in range(200)]
    assert json.loads(succeeded(await working.run_python(ECHO, *arguments))) == arguments


async def test_a_batch_file_gets_its_arguments_as_text_or_not_at_all(working):
    script = f'@"{working.python}" -c "{ECHO}" %*\r\n'
    inputs = [working.warehouse.add("echo.bat", script.encode())]
    arguments = ["two words", "a&b|c>d", "(x)", "", "C:\\a b\\"]
    assert json.loads(succeeded(await working.run(run=["./echo", *arguments], inputs=inputs))) == arguments
    assert (await working.run(run=["./echo.bat", '" & calc'], inputs=inputs)).reason == "input-invalid"


async def test_shell_is_bash_and_values_arrive_literally(scripted):
    await scripted.start_worker(env={"WINEPATH": windows_path(scripted.wine.bash_folder)})
    assert scripted.sent(Hello)[-1].ad.has_bash

    params = {f"v{at}": value for at, value in enumerate(AWKWARD)}
    script = "printf '%s\\0' " + " ".join(f"{{{name}}}" for name in params) + " > out"
    ended = await scripted.run(script, task={"params": params}, sweep=False, outputs=["out"])
    succeeded(ended)
    assert scripted.outputs(ended)["out"].decode().split("\0")[:-1] == AWKWARD
    assert (await scripted.run("false; echo went on")).exit_code == 1
    assert succeeded(await scripted.run(f": {'x' * 7700}; echo end")) == b"end\n"
    assert (await scripted.run(f": {'x' * 9000}; echo end")).reason == "input-invalid"


async def test_files_go_in_and_out_unchanged_and_nothing_is_left(working):
    add, awkward, large = working.warehouse.add, b"a\r\nb\n\x1a\x00\xff", random.Random(1).randbytes(3 * MIB)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packing:
        packing.writestr("deep/er/packed.txt", b"packed")
    code = """
import os, shutil, stat, sys
shutil.copy("data/Zoë 1.bin", "out/copy é.bin"); shutil.copy("deep/er/packed.txt", "out"); shutil.copy("large", "out")
os.chmod("large", stat.S_IREAD)
open("result.json", "w").write('{"job": "%s"}' % os.environ["IDLEGRID_JOB"])
sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.stderr.buffer.write(open("large", "rb").read())
"""
    inputs = [add("data/Zoë 1.bin", awkward), add("large", large), add("in", awkward)]
    for job in range(2):
        ended = await working.run_python(
            code, inputs=inputs, unpack=[add("a.zip", archive.getvalue())], outputs=["out/*"], task={"stdin": "in"}
        )
        assert (succeeded(ended), ended.result) == (awkward, {"job": f"17_{job}"})
        assert working.warehouse.files[ended.stderr.sha256] == large
        assert working.outputs(ended) == {"out/copy é.bin": awkward, "out/packed.txt": b"packed", "out/large": large}
    assert working.warehouse.downloads(inputs[1]) == [0]
    await working.until(lambda: not [*working.worker_folder.glob("spool/*"), *working.worker_folder.glob("slots/*/*")])


async def test_each_failure_has_its_reason(working):
    add = working.warehouse.add
    assert (await working.run_python("raise SystemExit(3)")).exit_code == 3
    assert (await working.run_python("pass", outputs=["out"])).reason == "output-missing"
    assert (await working.run_python("import time; time.sleep(60)", timeout=1)).reason == "timeout"
    assert (await working.run_python("pass", inputs=[add("nul.txt", b"x")])).reason == "input-invalid"
    assert (await working.run_python("pass", "x" * 40_000)).reason == "input-invalid"
    assert (await working.run(run=["no-such-program"])).reason == "program-not-found"
    script = await working.run(run=["./script"], inputs=[add("script", b"#!/bin/sh\n", executable=True)])
    assert (script.reason, "name its interpreter" in script.message) == ("program-not-found", True)
    crash = await working.run_python("import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)")
    assert (crash.exit_code, "bad memory access" in crash.message) == (0xC0000005, True)


async def test_memory_and_disk_are_limited(working):
    hog = await working.run_python("import time; held = b'x' * (300 << 20); time.sleep(60)", memory=128 * MIB)
    assert (hog.reason, hog.peak_memory > 128 * MIB) == ("out-of-memory", True)
    assert (await working.run_python("open('f', 'wb').write(bytes(9 << 20))", disk=MIB)).reason == "out-of-disk"


async def test_jobs_run_at_idle_priority_without_the_workers_secrets(working):
    code = "import os, psutil\nwhile psutil.Process().nice() != psutil.IDLE_PRIORITY_CLASS: pass\nprint(os.environ)"
    printed = succeeded(await working.run_python(code))
    assert b"IDLEGRID_JOB" in printed and b"the-secret" not in printed


async def test_a_cancel_ends_the_whole_tree(working, family):
    job = await family.start(working)
    await working.stop(job)

    assert (await working.result(job)).outcome == "cancelled"
    await wait_until_async(lambda: not family.processes())


async def test_no_process_outlives_its_job(working, family):
    code = "import os, subprocess, sys, time\nsubprocess.Popen([sys.executable, '-c', *sys.argv[1:]])\n"
    code += "while len(os.listdir(sys.argv[2])) < 3: time.sleep(0.02)"
    succeeded(await working.run_python(code, FAMILY, windows_path(family.folder), "0"))
    await wait_until_async(lambda: not family.processes())


@pytest.mark.parametrize("victim", ["agent", "runner"])
async def test_a_killed_worker_takes_the_whole_tree_with_it(working, family, victim):
    job = await family.start(working)
    agent = (await working.owner("status"))["pid"]
    process = f"psutil.Process({agent})"
    if victim == "runner":
        process = f"{process}.children()[-1]"
    await asyncio.to_thread(working.wine.run, working.wine.python, "-c", f"import psutil; {process}.kill()")

    await wait_until_async(lambda: not family.processes())
    assert victim == "agent" or (await working.result(job)).outcome == "lost"


async def test_input_suspends_the_whole_tree_and_idleness_resumes_it(scripted, family, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("base: dedicated\r\nstart_after: 1s\r\nprobes: windows\r\n")
    await scripted.start_worker("--policy", windows_path(policy))
    await scripted.until(lambda: scripted.capacity.free_cpus)
    job = await family.start(scripted)

    (present := tmp_path / "present").touch()
    owner = scripted.wine.start(scripted.wine.python, "-c", MOVE_THE_MOUSE, windows_path(present), log=tmp_path / "log")
    try:
        await scripted.until(lambda: "suspending jobs" in scripted.log)
        status = await scripted.owner("status")
        assert (status["state"], [each["state"] for each in status["jobs"]]) == ("owner", ["suspended"])
        assert {probe["name"]: probe["state"] for probe in status["probes"]}["windows"] == "works"
        assert await family.growth(1) == [0, 0, 0]
    finally:
        present.unlink()
        owner.wait()

    async def all_run():
        return all(await family.growth(0.3))

    await wait_until_async(all_run)
    await scripted.stop(job)
    assert (await scripted.result(job)).suspended_seconds > 1


async def test_pause_evicts_with_a_checkpoint_and_resume_lets_the_job_go_on(working):
    code = """
import os, signal, sys, time
if os.path.exists("state"):
    sys.exit(print(open("state").read()))
signal.signal(signal.SIGINT, lambda *_: (open("state", "w").write("half way"), sys.exit(85)))
print("ready", flush=True)
while True:
    time.sleep(0.05)
"""
    saving = Saving(paths=("state",))
    await working.printed(job := await working.assign_python(code, saving=saving))

    assert (await working.owner("pause"))["state"] == "paused"
    ended = await working.result(job)
    assert (ended.outcome, working.contents(ended.checkpoint)) == ("evicted", {"state": b"half way"})

    assert (await working.owner("resume"))["state"] == "idle"
    task = {"attempt": 2, "checkpoint": Checkpoint(1, 1, ended.checkpoint.files)}
    assert succeeded(await working.run_python(code, saving=saving, task=task)) == b"half way\r\n"


async def test_a_periodic_save_passes_over_a_file_that_is_being_written(working):
    code = """
import time
with open("state", "wb", buffering=0) as state:
    state.write(b"half"); time.sleep(1); state.write(b" and rest")
time.sleep(60)
"""
    job = await working.assign_python(code, saving=Saving(paths=("state",), every=0.05))
    checkpoint = await working.until(lambda: job in working.standings and working.standings[job].checkpoint)
    assert (checkpoint.number, working.contents(checkpoint)) == (1, {"state": b"half and rest"})
