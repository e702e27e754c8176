"""`worker install` with Wine's own service manager, in the tests' prefix."""

import asyncio
import json

import pytest

from idlegrid_model.protocol import Hello
from tests.windows.wine import windows_path

AT_LOGON = ("reg", "query", "HKLM\\SOFTWARE\\Microsoft\\Windows\\CurrentVersion\\Run", "/v", "idlegrid-worker")


@pytest.fixture
def worker(wine):
    async def command(*arguments):
        return await asyncio.to_thread(wine.idlegrid, "worker", *arguments)

    yield command
    wine.idlegrid("worker", "uninstall")


async def test_the_service_is_installed_upgraded_and_removed(scripted, wine, worker):
    folder = wine.prefix / "drive_c/ProgramData/idlegrid-worker"
    attr = 'Site="Zoë & co %PATH% \\\\"'
    await worker("install", "--join", scripted.token, "--name", "lab-7", "--attr", attr, "--policy", "dedicated")

    first = scripted.sent(Hello)[-1]
    assert (first.ad.name, first.ad.attr) == ("lab-7", dict([attr.split("=")]))
    assert b"input_reports" in wine.run(*AT_LOGON).stdout
    [job] = await scripted.assign(run=[windows_path(wine.python), "-uc", "import time; print('ready'); time.sleep(99)"])
    [status] = json.loads((await worker("status", "--json")).stdout)
    assert status["state"] == "busy"

    await worker("install", "--cpus", "3")

    second = scripted.sent(Hello)[-1]
    assert (second.ad.name, second.ad.cpus, second.session != first.session) == ("lab-7", 3, True)
    assert scripted.ended[job].reason == "worker-stopped"

    await worker("uninstall")

    assert scripted.socket.closed and not folder.exists()
    assert wine.run(*AT_LOGON, check=False).returncode
    assert wine.run("net", "start", "idlegrid-worker", check=False).returncode
