"""With workers that join, hide this machine's files, or die."""

import importlib
import os
import signal
import sys
import time

import psutil
import pytest

from idlegrid import Grid
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def client(module_grid):
    with Grid(module_grid.url, module_grid.token) as client:
        yield client


def join(grid, client, name, *options):
    worker = grid.start_worker(name, *options)
    wait_until(lambda: client.workers(f'Name == "{name}"'), 90)
    return worker


def test_a_sandboxed_worker_needs_only_a_python(module_grid, client, write, here, monkeypatch):
    join(module_grid, client, "boxed", "--sandbox", "strict", "--share", os.path.realpath(sys.base_prefix))
    write(
        "own_sums.py", "import os\ndef total(numbers):\n    return sum(numbers), os.path.exists(__file__), os.getcwd()"
    )
    monkeypatch.syspath_prepend(here)
    with client.executor(requirements='Sandbox == "strict"') as pool:
        assert pool.submit(importlib.import_module("own_sums").total, [1, 2]).result() == (3, False, "/job")
        assert next(pool.map(lambda x: lambda: x, [5]))() == 5


def test_calls_outlive_the_api_and_their_worker(module_grid, client, tmp_path):
    def work(number):
        (tmp_path / f"{os.environ['IDLEGRID_WORKER']}.{os.getpid()}").touch()
        while not (tmp_path / "release").exists():
            time.sleep(0.02)
        return number, os.environ["IDLEGRID_WORKER"]

    doomed = join(module_grid, client, "doomed")
    with client.executor() as pool:
        results = pool.map(work, range(30))
        (mark,) = wait_until(lambda: list(tmp_path.glob("doomed.*")), 90)
        os.kill(module_grid.pid("api"), signal.SIGKILL)
        late = pool.submit(abs, -1)
        doomed.kill()
        doomed.wait()
        wait_until(lambda: not psutil.pid_exists(int(mark.suffix[1:])))
        (tmp_path / "release").touch()
        assert list(results) == [(number, "local-1") for number in range(30)] and late.result() == 1
    assert not list(client.applications())


def test_quorum_encryption_and_signatures_go_together(module_grid, client, capsys):
    def work(number):
        print("at", number)
        return os.environ["IDLEGRID_WORKER"] if number == 3 else {str(each) for each in range(12 // number)}

    join(module_grid, client, "second")
    join(module_grid, client, "third")
    with client.executor(quorum=2, encrypt=True, sign=True) as pool:
        futures = [pool.submit(work, number) for number in range(6)]
    assert isinstance(futures[0].exception(), ZeroDivisionError) and futures[3].exception().reason == "no-quorum"
    assert [len(futures[number].result()) for number in (1, 2, 4, 5)] == [12, 6, 3, 2]
    assert capsys.readouterr().out.count("at 5\n") == 1
