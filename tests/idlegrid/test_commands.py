"""The real command, on a real grid."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from tests.idlegrid.proxy import running_proxy
from tests.idlegrid.scripts import gate
from tests.support.grid import IDLEGRID, RunningGrid
from tests.support.waiting import wait_until


@pytest.fixture
def cli(grid, here):
    return lambda *args, **options: grid.cli(*args, cwd=here, check=False, **options)


@pytest.fixture
def start(grid, here):
    """Starts the command with pipes, and with Ctrl-C working even if the tests run in the background."""
    with contextlib.ExitStack() as stack:
        # A test that fails must not leave its job at the gate, on a CPU that later tests count on.
        stack.callback((here / "go").touch)

        def start(*args, on=grid):
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen([IDLEGRID, *args], env=on.env, text=True, **pipes))
            signal.signal(signal.SIGINT, previous)
            stack.callback(process.kill)
            return process

        yield start


def id_of(process):
    return re.fullmatch(r"idlegrid: application (\d+)\n", process.stderr.readline())[1]


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--shell", "exit 7"], 7, "failed"),
        (["--shell", "kill -SEGV $$"], 139, "SIGSEGV"),
        (["--", "no-such-program"], 127, "no-such-program"),
        (["-o", "absent", "--", "true"], 1, "absent"),
        (["--array", "1-1", "--shell", "exit 7"], 1, "main[1] failed"),
        (["--module", "no-such-module", "--", "true"], 125, "no-such-module"),
    ],
)
def test_the_exit_status_of_run(cli, args, status, message):
    done = cli("run", *args)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_run_relays_every_attempt_byte_for_byte(cli):
    script = r"printf '\0\xff%s' $IDLEGRID_ATTEMPT; echo err >&2; [ $IDLEGRID_ATTEMPT = 2 ]"
    done = cli("run", "--retries", "1", "--shell", script, text=False)
    assert (done.returncode, done.stdout, done.stderr.count(b"err\n")) == (0, b"\0\xff1\0\xff2", 2)


def test_a_sweep_is_relayed_in_order_and_what_succeeded_is_fetched(cli, write, here):
    write("tool", "#!/bin/sh\necho $1; echo $1 > out; [ $1 != 2 ]\n", 0o755)
    done = cli("run", "--array", "1-3", "-o", "out", "--", "./tool", "{index}")
    assert (done.returncode, done.stdout) == (1, "1\n2\n3\n")
    assert "main[2] failed" in done.stderr
    assert sorted(str(path.relative_to(here)) for path in here.rglob("out")) == ["main/1/out", "main/3/out"]


def test_run_keeps_a_file_that_differs_until_told(cli, write, here):
    write("out", "mine")
    done = cli("run", "-o", "out", "--shell", "echo new > out")
    assert (done.returncode, (here / "out").read_text()) == (1, "mine")
    fetched = cli("fetch", re.search(r"idlegrid fetch (\d+)", done.stderr)[1], "--overwrite")
    assert (fetched.returncode, fetched.stdout, (here / "out").read_text()) == (0, "out\n", "new\n")


def test_ctrl_c_cancels_run(start, client):
    run = start("run", "--shell", "echo live; sleep 600")
    application = client.application(id_of(run))
    assert run.stdout.readline() == "live\n"
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert application.wait(60).state == "cancelled"


def test_ctrl_c_before_the_id_is_known_cancels_too(grid, start, client):
    signalled = threading.Event()
    with running_proxy() as proxy:
        proxy.port_of_grid = urlsplit(grid.url).port
        proxy.once("POST", "/applications", after=lambda _: signalled.wait(60))
        through = RunningGrid(grid.home)
        through.env |= {"IDLEGRID_URL": proxy.url, "IDLEGRID_TOKEN": grid.token}
        run = start("run", "--", "sleep", "600", on=through)
        wait_until(lambda: proxy.seen)
        run.send_signal(signal.SIGINT)
        assert "Ctrl-C again" in run.stderr.readline()
        signalled.set()
        assert (client.application(id_of(run)).wait(60).state, run.wait()) == ("cancelled", 130)


def test_a_hang_up_a_closed_pipe_and_ctrl_c_in_attach_cancel_nothing(start, cli, here):
    run = start("run", "-o", "out", "--shell", f"echo one; {gate(here / 'go')}; echo two | tee out")
    app = id_of(run)
    assert run.stdout.readline() == "one\n"
    run.send_signal(signal.SIGHUP)
    run.wait()
    attached, piped = start("attach", app), start("attach", app)
    piped.stdout.close()
    assert attached.stdout.readline() == "one\n"
    attached.send_signal(signal.SIGINT)
    assert (attached.wait(), piped.wait()) == (130, 141)
    assert "Traceback" not in piped.stderr.read()
    (here / "go").touch()
    done = cli("attach", app)
    assert (done.returncode, done.stdout, (here / "out").read_text()) == (0, "one\ntwo\n", "two\n")


def test_run_outlives_the_api(make_grid, start, here):
    own = make_grid()
    run = start("run", "--shell", f"echo one; {gate(here / 'go')}; echo two", on=own)
    id_of(run)
    assert run.stdout.readline() == "one\n"
    os.kill(own.pid("api"), signal.SIGKILL)
    assert "reconnecting" in run.stderr.readline()
    (here / "go").touch()
    assert (run.stdout.read(), run.stderr.read(), run.wait()) == ("two\n", "", 0)


def test_wait_hold_release_and_cancel(grid, cli):
    app = cli("submit", "--cpus", "999", "--", "true").stdout.strip()
    assert cli("wait", app, "--timeout", "0.2s").returncode == 124
    assert cli("hold", f"{app}_0").stdout == "held 1 job\n"
    stalled = cli("wait", app)
    assert (stalled.returncode, f"idlegrid release {app}" in stalled.stderr) == (1, True)
    assert grid.json("release", app)["counts"] == {"queued": 1}
    assert grid.json("cancel", f"{app}:main")["changed"] == 1
    assert grid.json("wait", app, check=False)["state"] == "cancelled"


@pytest.mark.slow
def test_several_ids_are_acted_on_together_or_not_at_all(cli, client):
    first, second = (client.submit(["true"], array=range(2), requirements="false") for _ in range(2))
    for wrong in ("99999999", f"{second.id}_2", f"{second.id}:other", "17.3"):
        for ids in ((first.id, wrong), (wrong, first.id)):
            assert cli("cancel", *ids).returncode == 2
    assert first.counts == {"queued": 2}
    assert cli("hold", first.id, f"{second.id}_1", first.id).stdout.splitlines() == [
        f"{first.id}: held 2 jobs",
        f"{second.id}_1: held 1 job",
    ]
    for action, changed in (("release", [2, 1]), ("cancel", [2, 2]), ("retry", [2, 2]), ("cancel", [2, 2])):
        results = [json.loads(line) for line in cli(action, first.id, second.id, "--json").stdout.splitlines()]
        assert [(each["id"], each["changed"]) for each in results] == [(first.id, changed[0]), (second.id, changed[1])]


def test_a_job_that_no_worker_can_take_is_explained_once(start, cli):
    run = start("run", "--cpus", "999", "--", "true")
    app = id_of(run)
    assert "can never run" in run.stderr.readline()
    assert re.search(r"ONLY USER.*\n.* admin ", cli("workers").stdout)
    cli("hold", app)
    assert "can never run" not in run.stderr.read()
    assert f"idlegrid release {app}" in cli("retry", app).stderr
    cli("cancel", app)


def test_a_failure_names_the_next_steps(cli, write):
    steps = "a: {shell: touch o, outputs: o}, b: {needs: a, shell: echo no >&2; false}, c: {needs: b, run: x}"
    done = cli("run", write("w.yaml", f"steps: {{{steps}}}"))
    app = re.search(r"idlegrid retry (\d+)", done.stderr)[1]
    assert f"idlegrid logs {app}_1 --stderr" in done.stderr
    assert f"idlegrid fetch {app} --step a" in cli("fetch", app).stderr
    for target in (f"{app}:c", f"{app}_2"):
        assert "skipped jobs cannot run until" in cli("retry", target).stderr
    silent = cli("run", "--shell", "yes | head -1").stderr
    assert ("SIGPIPE" in silent, "stderr" in silent) == (True, False)


def test_outputs_that_cannot_be_written_are_kept(cli, write):
    write("file")
    done = cli("run", "--to", "file/below", "-o", "o", "--", "touch", "o")
    assert (done.returncode > 0, "The outputs are kept" in done.stderr) == (True, True)


def test_a_worker_s_token_and_address_are_told_from_a_user_s(grid, tmp_path):
    other = RunningGrid(tmp_path)
    done = other.cli("login", grid.worker_url, "--token", grid.token, check=False)
    assert (done.returncode, "not the address of a grid's API" in done.stderr) == (3, True)
    other.env["IDLEGRID_TOKEN"] = grid.json("token", "create", "--role", "worker")["token"]
    for url, args in (("", ["status"]), (grid.url, ["status"]), ("", ["login", grid.url])):
        other.env["IDLEGRID_URL"] = url
        done = other.cli(*args, check=False)
        assert (done.returncode, "a worker's token" in done.stderr) == (3, True)


def test_a_saved_login_is_pointed_out_until_logout(grid, cli):
    issued = grid.json("token", "create", "--role", "user", "--user", "cli-left")
    cli("login", grid.url, "--token", issued["token"])
    try:
        assert "use your saved login" in cli("token", "revoke", issued["id"], "--local").stderr
        wait_until(lambda: "login.json" in cli("status").stderr)
    finally:
        cli("logout")
    assert (cli("info").returncode, cli("info", "--local").stderr) == (0, "")


def test_looking_at_a_workflow(grid, cli, write):
    file = write(
        "w.yaml", 'name: "[red]\\e[2J"\nsteps:\n  a: {array: 1-2, shell: "echo {index}"}\n  b: {run: [echo, b]}\n'
    )
    app = grid.json("submit", file)["id"]
    assert cli("logs", app, "-f").stdout == "1\n2\nb\n"
    assert [cli("logs", app + part).stdout for part in (":a", ":a[2]", "_2")] == ["1\n2\n", "2\n", "b\n"]
    assert [job["name"] for job in grid.json("jobs", app, "--state", "succeeded")] == ["a[1]", "a[2]", "b"]
    assert grid.json("jobs", app, "--state", "failed") == []
    assert cli("jobs", f"{app}:b").stdout.splitlines()[1].split()[:4] == [f"{app}_2", "b", "succeeded", "0"]
    assert grid.json("status", "--limit", "1") == [grid.json("status", app)]
    for shown in (cli("status").stdout, cli("status", app).stdout):
        assert ("[red]\\x1b[2J" in shown, "\x1b" in shown) == (True, False)


@pytest.mark.parametrize("command", ["status", "jobs", "wait", "logs", "fetch", "cancel", "attach"])
def test_an_unknown_id(cli, command):
    done = cli(command, "999999999")
    assert (done.returncode, "999999999" in done.stderr) == (2, True)


def test_login_checks_the_token_and_keeps_it_private(grid, tmp_path):
    other = RunningGrid(tmp_path)
    assert other.cli("login", grid.url, "--token", "wrong", check=False).returncode == 3
    assert os.listdir(tmp_path) == []
    other.cli("login", grid.url, input=grid.cli("token", "create", "--role", "user", "--user", "cli-test").stdout)
    assert (tmp_path / "login.json").stat().st_mode & 0o777 == 0o600
    assert other.json("info")["user"] == "cli-test"
    assert other.json("status") == []


def test_local_means_the_local_grid_whatever_the_variables_say(grid):
    same = RunningGrid(grid.home)
    same.env |= {"IDLEGRID_TOKEN": "wrong"}
    assert same.cli("workers", check=False).returncode == 3
    assert "local-1" in same.cli("workers", "--local").stdout


def test_modules_and_tokens_are_listed(cli, write):
    added = cli("module", "add", "cli-tool@1.0", write("tool", "x"), "--platform", "win-64")
    assert added.stdout == "cli-tool@1.0\n"
    assert added.stderr == "idlegrid: added the build of cli-tool@1.0 for windows-x86_64\n"
    assert re.search(r"cli-tool +1\.0 +windows-x86_64", cli("module", "list").stdout)
    assert cli("module", "remove", "cli-tool@1.0").stdout == "removed cli-tool@1.0\n"
    cli("token", "create", "--role", "user", "--user", "cli-listed")
    token = re.search(r"^(\S+) +cli-listed", cli("token", "list").stdout, re.MULTILINE)[1]
    assert cli("token", "revoke", token).returncode == 0


def test_bars_are_drawn_on_a_terminal_only(grid, cli, write):
    args = ["run", "-i", "in", "-o", "out", "--overwrite", "--shell", "cp in out; echo done"]
    write("in", os.urandom(2 << 20))
    assert "\x1b" not in cli(*args).stderr
    write("in", os.urandom(2 << 20))
    screen, terminal = pty.openpty()
    env = grid.env | {"TERM": "xterm"}
    with subprocess.Popen([IDLEGRID, *args], env=env, stdout=subprocess.PIPE, stderr=terminal) as run:
        os.close(terminal)
        drawn = b""
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
            while chunk := file.read(4096):
                drawn += chunk
        assert run.stdout.read() == b"done\n"
    assert [word for word in (b"hashing", b"uploading", b"0/1", b"fetching") if word not in drawn] == []
