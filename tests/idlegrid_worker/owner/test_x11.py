"""Against real X servers."""

import json
import math
import os
import shlex
import subprocess
import sys
import time

import pytest

from idlegrid_worker.owner.policy import Needs
from idlegrid_worker.owner.senses import Senses, instruments, linux, session_idle
from idlegrid_worker.owner.senses.x11 import X11
from idlegrid_worker.owner.senses.x11_client import Client, read_cookies
from tests.idlegrid_worker.owner.stand_ins import need, running, with_view, write_cookie
from tests.idlegrid_worker.scripted_grid import WORKER
from tests.support.waiting import wait_until, wait_until_async


def outcome(probe):
    try:
        return probe().detail
    except OSError as error:
        return str(error)


def test_keys_and_the_mouse_end_the_idle_time_of_the_session_s_display(display, monkeypatch):
    monkeypatch.setenv("DISPLAY", f":{display.number}.0")
    idle = session_idle()
    for words in (["key", "eacute"], ["mousemove", "9", "9"]):
        before = wait_until(lambda: idle() > 0.5 and idle())
        display.input(*words)
        assert idle() < before


async def test_a_worker_outside_the_session_hears_of_input_from_a_reporter_inside_it(display, tmp_path):
    async def idle_for(least, most):
        await senses.look()
        return least < senses.observed(time.monotonic()).idle < most

    senses = Senses(instruments(Needs(True, False, False), ["sessions"], (), str(tmp_path)), minds_keyboard=True)
    await senses.look()
    assert senses.observed(time.monotonic()).fault
    reporter = [sys.executable, "-m", "idlegrid_worker.input_reports", tmp_path]
    with running(reporter, env=os.environ | {"DISPLAY": f":{display.number}"}):
        await wait_until_async(lambda: idle_for(1, math.inf))
        display.input("key", "a")
        await wait_until_async(lambda: idle_for(0, 1))


def test_a_display_admits_only_its_own_cookie(display, tmp_path):
    wrong = list(read_cookies(write_cookie(tmp_path / "other", display.number)))
    with pytest.raises(OSError, match="does not admit this account"):
        Client(display.number, wrong)
    Client(display.number, [*wrong, *read_cookies(display.cookie_file, display.number)]).close()
    assert len(wrong) == 1 and not list(read_cookies(display.cookie_file, display.number + 1))


def test_a_display_that_goes_away_is_a_fault_until_another_has_its_number(display, make_display):
    probe = X11([display.number], search=False)
    assert outcome(probe) == f"on :{display.number}"
    display.server.terminate()
    display.server.wait()
    assert outcome(probe) == f"the display :{display.number} cannot be asked: it is not there"
    without_saver = make_display("-extension", "MIT-SCREEN-SAVER", number=display.number)
    wait_until(lambda: "no MIT-SCREEN-SAVER extension" in outcome(probe))
    without_saver.server.terminate()
    without_saver.server.wait()
    make_display(number=display.number)
    wait_until(lambda: outcome(probe) == f"on :{display.number}")


@pytest.mark.parametrize("variables", [{"DISPLAY": "localhost:10.0"}, {"DISPLAY": ":0", "WAYLAND_DISPLAY": "w"}])
def test_a_display_that_does_not_hear_of_this_machine_s_input_is_not_asked(variables, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    assert linux.idle_probes(False, ())["x11"]() is None


def test_by_default_a_worker_finds_the_display_and_its_cookie_and_waits_fifteen_minutes(tmp_path):
    """On a machine of the test's own, which has no other display, bus or terminal."""
    need("Xvfb")
    cookie, worker = write_cookie(tmp_path / "cookie", 7), shlex.join(WORKER)
    script = f"""
        mkfifo ready; Xvfb :7 -auth {cookie} -extension GLX -screen 0 64x64x8 -displayfd 1 > ready & read _ < ready
        {worker} start --join secret --url http://127.0.0.1:1 --name pc --sandbox none & pid=$!
        until [ -e "$IDLEGRID_HOME/workers/pc/owner/status.json" ]; do kill -0 $pid; sleep 0.05; done
        {worker} status --json
    """
    empty = [word for path in ("/tmp/.X11-unix", "/run", "/etc") for word in ("--tmpfs", path)]
    view = with_view("--unshare-net", "--unshare-pid", "--proc", "/proc", "--dev", "/dev", *empty)
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "IDLEGRID_HOME": str(tmp_path)}
    env["IDLEGRID_CONTAINERS"] = "none"
    done = subprocess.run([*view, "sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    [status] = json.loads(done.stdout)
    assert (status["policy"], status["state"], status["connected"]) == ("desktop", "owner", False)
    assert status["message"] == "the keyboard and mouse have not been idle for 15m" and 800 < status["wait"] <= 900
    probes = {probe["name"]: probe for probe in status["probes"]}
    assert probes["x11"]["detail"].endswith("on :7")
    assert [probes[name]["state"] for name in ("x11", "load", "logind", "wayland")] == ["works"] * 2 + ["absent"] * 2
    assert "waiting for the machine to be free" in done.stderr
