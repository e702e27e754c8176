"""What the probes' answers come to, and the probes that need no server."""

import os
import pty
import subprocess
import sys
import threading
import time

import psutil
import pytest

from idlegrid_worker.owner.senses import Instruments, Senses
from idlegrid_worker.owner.senses.linux import battery_probe
from idlegrid_worker.owner.senses.sight import Desktop, Sight, combined, desktops_of
from idlegrid_worker.owner.senses.terminals import Terminals
from tests.idlegrid_worker.owner.stand_ins import lay_out_supplies, running
from tests.support.waiting import wait_until, wait_until_async

BOB = Desktop(":1", "blind to :1", user=1001)
LOGIN_SCREEN = Desktop(":0", "blind to :0")


@pytest.fixture(autouse=True)
def _booted_a_day_ago(monkeypatch):
    monkeypatch.setattr(psutil, "boot_time", lambda: time.time() - 86400)


def reports_of(user):
    return Sight(50, seen=frozenset(map(desktops_of, (None, user))))


@pytest.mark.parametrize(
    ("sights", "expected"),
    [
        ([Sight(70), Sight(50)], (50, None)),
        ([Sight(50), Sight(unseen=(LOGIN_SCREEN,))], (50, "blind to :0")),
        ([Sight(unseen=(BOB._replace(idle=20),)), Sight(50)], (20, None)),
        ([Sight(unseen=(BOB,)), Sight(50, seen=frozenset([":1"]), unseen=(LOGIN_SCREEN,))], (50, None)),
        ([Sight(unseen=(LOGIN_SCREEN,)), reports_of(1000)], (50, None)),
        ([Sight(unseen=(BOB,)), reports_of(1001)], (50, None)),
        ([Sight(unseen=(BOB,)), reports_of(1000)], (50, "blind to :1")),
    ],
)
def test_the_latest_input_counts_and_one_probe_may_make_up_for_another(sights, expected):
    assert combined(sights) == expected


async def observe(senses):
    await senses.look(wait=30)
    return senses.observed(time.monotonic())


@pytest.mark.parametrize("broken", ["x11", "load", "battery"])
async def test_a_probe_that_fails_counts_as_the_owner_though_the_others_work(broken):
    def fail():
        raise OSError("out of order")

    probes = {"x11": lambda: Sight(5000), "load": lambda: 0.0, "battery": lambda: False} | {broken: fail}
    idle = {"x11": probes["x11"], "terminals": lambda: Sight(5000), "logind": lambda: None, "wayland": None}
    senses = Senses(Instruments(idle, probes["load"], probes["battery"]), minds_keyboard=True)
    seen = await observe(senses)
    assert seen.fault == f"the {broken} probe fails: out of order"
    assert (seen.idle == 0, seen.load >= 1, seen.on_battery) == tuple(name == broken for name in probes)
    states = {"logind": "absent", "wayland": "off", broken: "fails"}
    assert {each.name: each.state for each in senses.statuses() if each.state != "works"} == states


async def test_a_probe_that_hangs_is_not_waited_for_and_is_asked_again_only_once_it_is_back():
    working, calls = threading.Event(), []

    def read():
        calls.append(1)
        working.wait(60)
        return Sight(5000)

    async def fault():
        await senses.look(wait=0.01)
        return senses.observed(time.monotonic()).fault

    async def has_recovered():
        return await fault() is None

    senses = Senses(Instruments({"x11": read}), minds_keyboard=True, patience=0.5)
    working.set()
    assert (await observe(senses)).fault is None
    working.clear()
    assert await wait_until_async(fault) == "the x11 probe fails: it does not answer"
    assert len(calls) == 2
    working.set()
    await wait_until_async(has_recovered)


async def test_a_machine_of_which_nothing_is_known_is_in_use_if_the_keyboard_matters():
    tools = Instruments({"x11": lambda: None})
    assert "no idle probe" in (await observe(Senses(tools, minds_keyboard=True))).fault
    unminded = await observe(Senses(tools, minds_keyboard=False))
    assert unminded.fault is None and unminded.idle == pytest.approx(86400, abs=60)


@pytest.mark.parametrize("before", [Sight(0), Sight(unseen=(BOB,))])
async def test_logging_out_does_not_make_the_machine_idle_since_long_ago(before):
    sights = [Sight(5000), before]
    senses = Senses(Instruments({"x11": sights.pop}), minds_keyboard=True)
    await observe(senses)
    after = await observe(senses)
    assert after.fault is None and after.idle < 60


def test_typing_on_a_terminal_is_input_but_printing_on_it_is_not(tmp_path):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "r+b", buffering=0) as program:
        (tmp_path / "tty1").symlink_to(os.ttyname(terminal))
        os.utime(tmp_path / "tty1", (time.time() - 1000,) * 2)
        probe = Terminals(str(tmp_path))
        program.write(b"progress\n")
        assert probe().idle >= 1000
        keys.write(b"ls\n")
        assert program.readline() == b"ls\n"
        assert probe().idle < 60


@pytest.mark.parametrize("step", [-86400, 86400])
def test_a_step_of_the_wall_clock_changes_no_terminal_s_idle_time(tmp_path, monkeypatch, step):
    (console := tmp_path / "tty1").touch()
    os.utime(console, (time.time() - 1000,) * 2)
    probe, true_time = Terminals(str(tmp_path)), time.time
    before = probe().idle
    monkeypatch.setattr(time, "time", lambda: true_time() + step)
    assert before <= probe().idle < before + 60
    os.utime(console, (time.time(),) * 2)
    assert probe().idle < 60


def test_a_terminal_that_was_read_in_the_future_becomes_idle(tmp_path):
    """As when a PC that also runs Windows boots with its clock in local time."""
    (console := tmp_path / "tty1").touch()
    os.utime(console, (time.time() + 7200,) * 2)
    probe = Terminals(str(tmp_path))
    assert probe().idle < 60
    wait_until(lambda: probe().idle > 0.05, timeout=5)


def test_a_terminal_that_a_job_has_opened_is_not_the_owner_s(tmp_path):
    code = "import os; print(os.ttyname(os.openpty()[1]), flush=True); input()"
    (tmp_path / "pts").mkdir()
    (tmp_path / "ptmx").symlink_to("/dev/ptmx")
    with running([sys.executable, "-ISc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        jobs = job.stdout.readline().strip()
        (tmp_path / jobs.removeprefix("/dev/")).symlink_to(jobs)
        probe = Terminals(str(tmp_path))
        assert probe() is None
        keyboard, terminal = pty.openpty()
        with open(keyboard), open(terminal):
            (tmp_path / os.ttyname(terminal).removeprefix("/dev/")).symlink_to(os.ttyname(terminal))
            assert probe().idle < 60


BATTERY = {"type": "Battery", "status": "Discharging"}


@pytest.mark.parametrize(
    ("supplies", "on_battery"),
    [
        ({}, None),
        ({"mouse": BATTERY | {"scope": "Device"}}, None),
        ({"BAT0": BATTERY | {"present": 0}, "AC": {"type": "Mains", "online": 0}}, None),
        ({"BAT0": BATTERY, "AC": {"type": "Mains", "online": 1}}, False),
        ({"BAT0": BATTERY | {"status": "Full"}, "AC": {"type": "Mains", "online": 0}}, True),
        ({"BAT0": BATTERY, "AC": {"type": "Mains", "online": 0}, "dock": {"type": "USB", "online": 1}}, False),
        ({"ups": BATTERY | {"type": "UPS"}}, True),
    ],
)
def test_only_the_machine_s_own_battery_counts_and_the_plug_decides(tmp_path, supplies, on_battery):
    lay_out_supplies(tmp_path, **supplies)
    assert battery_probe(str(tmp_path))() is on_battery
