"""`worker install` with Wine's own service manager, in the tests' prefix."""

import asyncio
import json

import pytest

from idlegrid_model.protocol import Hello
from idlegrid_worker.input_reports import reporting_sessions
from tests.support.waiting import wait_until_async
from tests.windows.wine import windows_path

AT_LOGON = ("reg", "query", "HKLM\\SOFTWARE\\Microsoft\\Windows\\CurrentVersion\\Run", "/v", "idlegrid-worker")


@pytest.fixture
def worker(wine, tmp_path):
    async def command(*arguments):
        # In a home of its own, where the other tests' workers are not known.
        env = {"IDLEGRID_HOME": windows_path(tmp_path / "home")}
        return await asyncio.to_thread(wine.idlegrid, "worker", *arguments, env=env)

    # The prefix is kept, and a run that was cut short may have left one.
    wine.idlegrid("worker", "uninstall")
    yield command
    wine.idlegrid("worker", "uninstall")


async def test_the_service_is_installed_upgraded_and_removed(scripted, wine, worker):
    folder = wine.prefix / "drive_c/ProgramData/idlegrid-worker"
    attr = 'Site="Zoë & co %PATH% \\\\"'
    await worker("install", "--join", scripted.token, "--name", "lab-7", "--attr", attr, "--policy", "dedicated")

    first = scripted.sent(Hello)[-1]
    assert (first.ad.name, first.ad.attr) == ("lab-7", dict([attr.split("=")]))
    # Wine has no logon, so the test starts what one would.
    at_logon = wine.run(*AT_LOGON).stdout.decode().partition("REG_SZ")[2].split()
    reporter = wine.start(*at_logon, log=scripted.folder / "reporter.log")
    await wait_until_async(lambda: reporting_sessions(str(folder / "owner")))
    job = await scripted.assign_python("import time; print('ready', flush=True); time.sleep(99)")
    await wait_until_async(lambda: b"ready\r\n" in scripted.warehouse.logs.values())
    [status] = json.loads((await worker("status", "--json")).stdout)
    assert status["state"] == "busy"

    await worker("install", "--cpus", "3", "--policy", "desktop")

    second = scripted.sent(Hello)[-1]
    assert (second.ad.name, second.ad.cpus, second.session != first.session) == ("lab-7", 3, True)
    [status] = json.loads((await worker("status", "--json")).stdout)
    working = {probe["name"] for probe in status["probes"] if probe["state"] == "works"}
    assert status["policy"] == "desktop" and {"windows", "load"} <= working
    assert scripted.ended[job].reason == "worker-stopped"

    await worker("uninstall")

    assert scripted.socket.closed and not folder.exists()
    assert reporter.wait(30) == 0
    assert wine.run(*AT_LOGON, check=False).returncode
    assert wine.run("net", "start", "idlegrid-worker", check=False).returncode
