"""top in a real terminal, and the commands that summarise."""

import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.idlegrid.proxy import running_proxy
from tests.support.grid import IDLEGRID, new_name
from tests.support.waiting import wait_until

ENTERS, LEAVES, HOME, SHOWS_CURSOR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H", "\x1b[?25h"


class Terminal:
    def __init__(self, env):
        self._near, self._far = pty.openpty()
        os.set_blocking(self._near, False)
        self.resize(100, 30)
        self._written, self._settings = b"", termios.tcgetattr(self._far)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._far)
        self.process = subprocess.Popen([IDLEGRID, "top", "--every", "1s"], env=env, process_group=0, **streams)

    def resize(self, columns, rows):
        fcntl.ioctl(self._near, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._near, keys)

    def written(self):
        with suppress(BlockingIOError):
            while True:
                self._written += os.read(self._near, 1 << 16)
        return self._written.decode(errors="replace")

    def screen(self):
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", self.written().rpartition(HOME)[2])

    def wait_for(self, text):
        wait_until(lambda: text in self.screen(), what=text)

    def status(self):
        wait_until(lambda: self.written() and self.process.poll() is not None, what="the end of top")
        return self.process.returncode

    def is_as_it_was(self):
        since = self.written().rpartition(ENTERS)[2]
        return LEAVES in since and SHOWS_CURSOR in since and termios.tcgetattr(self._far) == self._settings

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._near)
        os.close(self._far)


@pytest.fixture
def top(grid):
    opened = []

    def start(**variables):
        opened.append(Terminal(grid.env | {"TERM": "xterm", "NO_COLOR": "", "PYTHONUTF8": "1"} | variables))
        opened[-1].wait_for("CPU hours")
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.close()


@pytest.fixture
def sleeper(client):
    application = client.submit(["sleep", "600"], name=new_name("sleeper"))
    wait_until(lambda: client.job(f"{application.id}_0").state == "running")
    yield application
    application.cancel()


@pytest.mark.slow
def test_it_follows_the_grid_and_the_terminals_size_until_q(top, client):
    terminal = top(COLUMNS="100", LINES="30")
    application = client.submit(["sleep", "600"], name="[red]x[/] \u202e")
    try:
        terminal.wait_for(r"[red]x[/] \u202e")
    finally:
        application.cancel()
    terminal.resize(50, 12)
    wait_until(lambda: [len(line) for line in terminal.screen().splitlines()] == [50] * 12)
    terminal.type(b"q")
    assert terminal.status() == 0
    assert terminal.is_as_it_was()


@pytest.mark.slow
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_leaves_the_terminal_as_it_was(top, sent, status):
    terminal = top(NO_COLOR="1")
    terminal.process.send_signal(sent)
    assert terminal.status() == status
    assert terminal.is_as_it_was()
    assert not re.search(r"\x1b\[[\d;]*m", terminal.written())


@pytest.mark.slow
def test_while_it_is_stopped_the_terminal_is_the_shells(top):
    terminal = top()
    terminal.process.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(terminal.process.pid, os.WUNTRACED)[1])
    assert terminal.is_as_it_was()
    terminal.process.send_signal(signal.SIGCONT)
    wait_until(lambda: terminal.written().count(ENTERS) == 2 and "CPU hours" in terminal.screen())


@pytest.mark.slow
def test_it_outlasts_the_grid_being_away_but_not_its_token(top, grid, client):
    token = client.create_token("user", user=new_name("ada")).token
    with running_proxy() as proxy:
        proxy.port_of_grid = int(grid.url.rpartition(":")[2])
        terminal = top(IDLEGRID_URL=proxy.url, IDLEGRID_TOKEN=token)
        proxy.take_fault = lambda _: (lambda exchange: vars(exchange).update(status=503, cut_at=-1), None)
        terminal.wait_for("reconnecting")
        assert "CPU hours" in terminal.screen()
        del proxy.take_fault
        wait_until(lambda: "CPU hours" in (screen := terminal.screen()) and "reconnecting" not in screen)
        client.revoke_token(token)
        assert terminal.status() == 3
    assert terminal.is_as_it_was()
    assert "token" in terminal.written().rpartition(LEAVES)[2]


@pytest.mark.slow
def test_in_a_pipe_it_prints_one_plain_frame_or_json(grid, sleeper):
    def shown():
        found = grid.json("top")
        return found["busiest_workers"] and [each["id"] for each in found["active"]["applications"]]

    assert sleeper.id in wait_until(shown)
    printed = grid.cli("top").stdout
    assert re.search(rf"^{sleeper.name} +{sleeper.id} ", printed, re.MULTILINE)
    assert "\x1b" not in printed


@pytest.mark.parametrize("every", ["0s", "2", "2d"])
def test_a_senseless_interval_is_refused(cli, every):
    status, _, said = cli("top", "--every", every)
    assert status == 2
    assert every in said


@pytest.fixture
def ask(cli, grid, monkeypatch):
    monkeypatch.setenv("IDLEGRID_HOME", str(grid.home))
    return cli


def test_failures_timeline_and_activity_tell_of_a_sweep(ask, client):
    script = r"printf '\033[2Jno ligand\n' >&2; test {index} = 0 || exit 7"
    application = client.submit(shell=script, array=range(4)).wait()
    status, causes, _ = ask("failures", application.id)
    assert status == 0
    assert causes.startswith("3 jobs failed, 0 held\n\nfailed: 3 jobs of main\n")
    assert "no ligand" in causes
    assert "\x1b" not in causes
    assert re.search(r"^local-1 +4 +3 ", ask("timeline", application.id)[1], re.MULTILINE)
    _, listed, said = ask("timeline", application.id, "--attempts", "--limit", "2")
    assert len(listed.splitlines()) == 3
    assert "--limit" in said
    wait_until(lambda: re.search(r"^admin +[\d.]+ +\d+% ", ask("activity", "--period", "5m")[1], re.MULTILINE))


@pytest.mark.parametrize("words", [("activity", "--period", "5"), ("failures", "x"), ("timeline", "999999999")])
def test_a_bad_period_or_id_is_named(ask, words):
    status, printed, said = ask(*words)
    assert (status, printed) == (2, "")
    assert words[-1] in said
