"""On the shared grid, whose one worker has two CPUs and sees this machine's files."""

import asyncio
import itertools
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, as_completed, wait

import psutil
import pytest

from idlegrid import CallFailedError
from tests.support.grid import new_name
from tests.support.waiting import wait_until

slow = pytest.mark.slow


@pytest.fixture
def hang(tmp_path):
    """A function that runs until `release`, and leaves its pid under the name that it is given."""

    def hang(name):
        (tmp_path / f"{name}.new").write_text(str(os.getpid()))
        (tmp_path / f"{name}.new").rename(tmp_path / str(name))
        while not (tmp_path / "release").exists():
            time.sleep(0.02)
        return name

    return hang


def pid_in(path):
    wait_until(path.exists, 90)
    return int(path.read_text())


def wait_for_death(pid):
    wait_until(lambda: not psutil.pid_exists(pid))


def named(client, name):
    return [each for each in client.applications() if each.name == name]


def test_many_small_calls_share_a_few_jobs_and_leave_nothing(client):
    offset, name = 7, new_name("calls")
    with client.executor(name=name) as pool:
        mapped = list(pool.map(lambda x, y: (x * y + offset, os.environ["IDLEGRID_JOB"]), range(10_000), range(10_000)))
        futures = [pool.submit(pow, number, exp=2) for number in range(2000)]
    assert [value for value, _ in mapped] == [x * x + 7 for x in range(10_000)]
    assert len({job for _, job in mapped}) < 100
    assert [future.result(0) for future in futures] == [x * x for x in range(2000)]
    assert not named(client, name)
    for late in (lambda: pool.submit(abs, 1), lambda: pool.map(abs, [])):
        with pytest.raises(RuntimeError, match="after shutdown"):
            late()


def test_each_failure_is_its_own_futures(pool):
    calls = [(abs, -1), (int, "x"), (id, threading.Lock()), (os.abort,), (abs, -2)]
    futures, heard = [pool.submit(*each) for each in calls], []
    futures[-1].add_done_callback(heard.append)
    assert set(as_completed(futures, 100)) == set(futures)
    errors = [future.exception() for future in futures]
    assert list(map(type, errors)) == [type(None), ValueError, pickle.PicklingError, CallFailedError, type(None)]
    assert "_thread.lock" in str(errors[2]) and "SIGABRT" in str(errors[3]) and errors[3].reason == "signal"
    wait_until(lambda: heard == futures[-1:])


def test_cancelling_ends_a_running_call_and_keeps_a_queued_one_from_running(pool, hang, tmp_path):
    first, second = pool.submit(hang, "first"), pool.submit(hang, "second")
    pid, other = pid_in(tmp_path / "first"), pid_in(tmp_path / "second")
    queued, kept = pool.submit(hang, "queued"), pool.submit(abs, -1)
    wait_until(first.running)
    assert not queued.running() and queued.cancel() and queued.cancel()
    assert wait([queued], 0).done == {queued}
    wait_until(lambda: all(not call.done for call in pool._dispatcher._calls()))
    assert first.cancel() and first.cancelled() and not first.running()
    wait_for_death(pid)
    assert kept.result(100) == 1 and psutil.pid_exists(other)
    (tmp_path / "release").touch()
    assert second.result(100) == "second" and not second.cancel() and not (tmp_path / "queued").exists()


async def test_asyncio_and_dask_take_it_as_their_executor(pool):
    import dask

    assert await asyncio.get_running_loop().run_in_executor(pool, lambda x: x + 1, 41) == 42
    squares = [dask.delayed(lambda x: x * x)(number) for number in range(50)]
    assert dask.compute(dask.delayed(sum)(squares), scheduler=pool) == (sum(x * x for x in range(50)),)


@slow
def test_results_stream_and_calls_do_not_wait_behind_a_slow_one(pool, hang, tmp_path):
    def work(number):
        return hang("slow") if number == 2 else (tmp_path / str(number)).touch() or number

    results = pool.map(work, range(40))
    assert [next(results), next(results)] == [0, 1]
    wait_until(lambda: all((tmp_path / str(number)).exists() for number in range(3, 40)), 90)
    pid = pid_in(tmp_path / "slow")
    results.close()
    wait_for_death(pid)


@slow
def test_the_options_of_map(pool, hang, tmp_path):
    jobs = list(pool.map(lambda _: os.environ["IDLEGRID_JOB"], range(7), chunksize=3))
    assert [len(list(group)) for _, group in itertools.groupby(jobs)] == [3, 3, 1]
    endless = itertools.count()
    assert list(itertools.islice(pool.map(abs, endless, buffersize=4), 6)) == list(range(6)) and next(endless) <= 10
    results = pool.map(lambda x: 1 // x, [1, 0, 2])
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)
    with pytest.raises(TimeoutError):
        next(pool.map(hang, ["late"], timeout=0.2))
    with pytest.raises(ValueError, match="chunksize must be at least 1"):
        pool.map(abs, [1], chunksize=0)


@slow
def test_limits_are_for_each_call(client):
    def work(what):
        if what == "hog":
            hoard = b"x" * 400_000_000
            time.sleep(len(hoard))
        time.sleep(what)
        return what

    with client.executor(memory="100M") as small, client.executor(timeout="8s") as short:
        greedy = [small.submit(work, each) for each in (0, 0, 0, "hog", 0, 0, 0)]
        endless = short.submit(work, 1000)
        # Together they would pass the limit.
        assert list(short.map(work, [3] * 3, chunksize=3)) == [3] * 3
    assert [getattr(each.exception(), "reason", None) for each in greedy] == [*[None] * 3, "out-of-memory", *[None] * 3]
    assert endless.exception().reason == "timeout"


@slow
def test_a_steps_keys_reach_the_calls(client, write, tmp_path):
    def flaky():
        with open(tmp_path / "tries", "a") as tries:
            tries.write("x")
        if len((tmp_path / "tries").read_text()) < 3:
            raise OSError("not yet")
        with open("data/table.txt") as table:
            return table.read(), os.environ["COLOUR"], "IDLEGRID_CALLS" in os.environ

    write("data/table.txt", "rows")
    with client.executor(inputs="data", env={"COLOUR": "red"}, retries=2, cpus=2, priority=3) as pool:
        assert pool.submit(flaky).result() == ("rows", "red", False)


@slow
def test_large_values_travel_once_and_come_back(pool, monkeypatch):
    from idlegrid._executor import sending

    sizes, upload = [], sending.upload
    monkeypatch.setattr(sending, "upload", lambda to, files: upload(to, files) or sizes.extend(files.values()))
    large = os.urandom(5_000_000)
    futures = [pool.submit(lambda data, at: data[at], large, at) for at in range(300)]
    assert bytes(future.result() for future in futures) == large[:300]
    assert 5_000_000 < sum(content.size for content in sizes) < 6_000_000
    assert all(result == large * 4 for result in pool.map(lambda times: large * times, [4] * 5))


@slow
def test_a_long_calls_prints_come_while_it_runs(pool, hang, capsys):
    pool.submit(lambda: print("working") or hang("talker"))
    wait_until(lambda: "working\n" in capsys.readouterr().out, 90)


@slow
def test_shutdown_can_cancel_what_has_not_begun(client, hang, tmp_path):
    pool = client.executor(max_workers=1)
    running = pool.submit(hang, "running")
    waiting, results = [pool.submit(hang, number) for number in range(5)], pool.map(hang, "ab")
    wait_until(running.running, 90)
    pool.shutdown(wait=False, cancel_futures=True)
    assert all(future.cancelled() for future in waiting) and running.running()
    with pytest.raises(CancelledError):
        next(results)
    (tmp_path / "release").touch()
    pool.shutdown()
    assert running.result(0) == "running"


@slow
def test_shutdown_spares_a_call_that_is_not_yet_known_to_run(client, hang, tmp_path, monkeypatch):
    from idlegrid._executor.flight import Flight

    may_look, look = threading.Event(), Flight._look
    monkeypatch.setattr(Flight, "_look", lambda flight: may_look.wait(100) and look(flight))
    pool = client.executor(cpus=2)
    try:
        begun = pool.submit(hang, "begun")
        pid_in(tmp_path / "begun")
        queued = pool.submit(hang, "queued")
        wait_until(lambda: len(pool._dispatcher._flights) == 2)
        pool.shutdown(wait=False, cancel_futures=True)
        wait_until(queued.cancelled)
    finally:
        may_look.set()
        (tmp_path / "release").touch()
    pool.shutdown()
    assert begun.result(0) == "begun"


@slow
def test_a_job_that_cannot_exit_is_stopped(client, monkeypatch):
    def freeze_at_exit():
        import atexit

        atexit.register(os.kill, os.getpid(), signal.SIGSTOP)
        return os.getpid()

    monkeypatch.setattr("idlegrid._executor.flight._SECONDS_TO_EXIT", 0.5)
    with client.executor() as pool:
        pid = pool.submit(freeze_at_exit).result(100)
    wait_for_death(pid)


@slow
@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_an_application_that_is_ended_from_outside_fails_its_calls(client, hang, tmp_path, action):
    with client.executor(name=(name := new_name("calls"))) as pool:
        future = pool.submit(hang, "victim")
        pid_in(tmp_path / "victim")
        getattr(named(client, name)[0], action)()
    assert future.exception().reason == "cancelled"


@slow
def test_a_python_that_no_worker_has_is_explained(client, monkeypatch, caplog):
    monkeypatch.setattr("idlegrid._executor.options.PYTHON_VERSION", "3.99")
    with caplog.at_level(logging.WARNING), client.executor(name=(name := new_name("calls"))) as pool:
        future = pool.submit(abs, 1)
        wait_until(lambda: "idlegrid why" in caplog.text, 60)
        why = named(client, name)[0].why()
        future.cancel()
    assert '"3.99"' in caplog.text and "grid.executor(module=NAME)" in caplog.text
    assert why.never and "PythonVersions" in why.message and not named(client, name)


SCRIPT = """
import os, sys, time
from idlegrid import Grid

def work(path, seconds):
    with open(path + ".new", "w") as file:
        file.write(str(os.getpid()))
    os.rename(path + ".new", path)
    time.sleep(seconds)

pool = Grid().executor(name=sys.argv[1])
"""


@slow
@pytest.mark.parametrize(
    "ending",
    [
        "with pool: pool.submit(work, path, 1000).result()",
        "with pool: pool.submit(work, path, 1000)",
        "pool.submit(work, path, 1000).result()",
        "pool.submit(work, path, 1000)",
    ],
)
def test_ctrl_c_leaves_no_job_running(grid, client, tmp_path, ending):
    script = f"import signal; signal.signal(2, signal.default_int_handler){SCRIPT}path = sys.argv[2]\n{ending}"
    name = new_name("calls")
    with subprocess.Popen([sys.executable, "-c", script, name, tmp_path / "pid"], env=grid.env) as process:
        try:
            pid = pid_in(tmp_path / "pid")
            process.send_signal(signal.SIGINT)
            process.wait(60)
        finally:
            process.kill()
    wait_for_death(pid)
    assert not named(client, name)


@slow
def test_python_finishes_its_calls_before_it_exits(grid, client, tmp_path):
    script, name = f"{SCRIPT}pool.map(work, sys.argv[2:], [0.3] * 9)", new_name("calls")
    paths = [tmp_path / str(number) for number in range(9)]
    subprocess.run([sys.executable, "-c", script, name, *paths], env=grid.env, check=True, timeout=100)
    assert all(path.exists() for path in paths) and not named(client, name)
