"""A real worker, when its grid, its machine or its own process fails."""

import asyncio
import os
import signal

import msgspec
import psutil
import pytest
from aiohttp import web

from idlegrid_model.files import log_name
from idlegrid_model.limits import MIB
from idlegrid_model.protocol import CLOSE_REFUSED, Hello
from idlegrid_model.tokens import Token
from idlegrid_model.views import GridInfo
from tests.idlegrid_worker.scripted_grid import APPLICATION, ScriptedGrid
from tests.support.waiting import wait_until_async

TREE = "echo $$; sleep 300 & echo $!; setsid sleep 300 & echo $!; (setsid env -i sleep 300 & echo $!); wait"


async def start_tree(grid):
    """A running job, and its processes."""
    [job] = await grid.assign(TREE)
    name = log_name(APPLICATION, job, 1, "stdout")
    await grid.until(lambda: len(grid.warehouse.logs[name].split()) == 4)
    return job, [psutil.Process(int(pid)) for pid in grid.warehouse.logs[name].split()]


def held(inventory):
    return [job for holding in inventory.holdings for job, _ in holding.attempts]


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
async def test_jobs_end_with_a_killed_agent(working, kill):
    _, processes = await start_tree(working)
    kill(working.worker.pid, signal.SIGKILL)
    await wait_until_async(lambda: not any(process.is_running() for process in processes))
    await wait_until_async(lambda: not any(working.worker_folder.glob("slots/*")))


async def test_a_killed_runner_loses_its_job_ends_its_tree_and_spares_the_others(working):
    (job, processes), (_, others) = await start_tree(working), await start_tree(working)
    processes[0].parent().kill()
    ended = await working.result(job)
    assert (ended.outcome, ended.reason, len(ended.stdout.data.split())) == ("lost", "worker-error", 4)
    assert not any(process.is_running() for process in processes)
    assert all(process.is_running() for process in others)
    await working.until(lambda: working.capacity.free_cpus == 1)
    assert (await working.run("true")).outcome == "succeeded"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_stopped_worker_evicts_returns_and_says_that_it_drains(working, number):
    running, processes = await start_tree(working)
    [waiting] = await working.assign("true", cpus=2)
    await working.until(lambda: working.capacity.free_cpus == 0)
    working.worker.send_signal(number)
    assert await working.exit_status() == 0
    ended = working.ended[running]
    assert (ended.outcome, ended.reason, len(ended.stdout.data.split())) == ("evicted", "worker-stopped", 4)
    assert working.returned == {waiting} and working.capacity.draining
    assert not any(process.is_running() for process in processes)


async def test_stop_returns_a_waiting_job_and_cancels_one_that_is_fetching(working):
    working.warehouse.refusal = 503
    file = working.warehouse.add("a", b"a")
    fetching, waiting = await working.assign("true", count=2, cpus=2, inputs=[file])
    await working.until(lambda: fetching in working.started)
    await working.stop(waiting)
    await working.stop(fetching)
    assert (await working.result(fetching)).outcome == "cancelled"
    assert working.returned == {waiting}
    working.warehouse.refusal = None
    assert (await working.run("cat a", inputs=[file])).stdout.data == b"a"


async def test_results_and_the_cache_survive_a_killed_worker_and_nothing_runs_again(working, tmp_path):
    ledger, file = tmp_path / "ledger", working.warehouse.add("a", b"input")
    await working.run("true", inputs=[file])
    working.acknowledging, working.warehouse.refusal = False, 507
    [stored] = await working.assign(f"echo >> {ledger}; seq 5000; echo data > out", cpus=2, outputs=["out"])
    reported = await working.run(f"echo >> {ledger}; echo small")
    await working.until(lambda: len(working.warehouse.requests) > 1)
    assert stored not in working.ended
    await working.kill_worker()
    working.ended.clear()
    working.acknowledging, working.warehouse.refusal = True, None

    await working.start_worker()
    first, second = working.sent(Hello)
    assert first.session != second.session and second.inventory.seen == {}
    assert held(second.inventory) == [stored, reported.job]
    assert (await working.result(reported.job)).stdout.data == b"small\n"
    ended = await working.result(stored)
    assert working.outputs(ended) == {"out": b"data\n"}
    assert working.warehouse.files[ended.stdout.sha256].endswith(b"\n5000\n")
    assert ledger.read_text() == "\n\n"
    assert (await working.run("cat a", inputs=[file])).stdout.data == b"input"
    assert working.warehouse.downloads(file) == [0]

    working.worker.terminate()
    await working.exit_status()
    await working.start_worker()
    assert held(working.sent(Hello)[-1].inventory) == []


async def test_an_output_that_is_damaged_while_it_waits_loses_the_attempt(working):
    working.warehouse.refusal = 507
    [job] = await working.assign("echo data > out", outputs=["out"])
    await working.until(lambda: working.warehouse.requests)
    [spooled] = working.worker_folder.glob("spool/*/0")
    spooled.write_text("DATA\n")
    working.warehouse.refusal = None
    ended = await working.result(job)
    assert (ended.outcome, ended.reason, ended.outputs) == ("lost", "worker-error", [])


async def test_another_grid_is_not_told_this_one_s_results(working, tmp_path):
    working.acknowledging = False
    await working.run("true")
    await working.kill_worker()
    async with ScriptedGrid(tmp_path) as other:
        other.token = str(Token("another-secret", other.url))
        await other.start_worker()
        assert held(other.sent(Hello)[0].inventory) == []


async def test_a_lost_socket_disturbs_no_job_and_a_later_refusal_is_not_fatal(working, tmp_path):
    working.acknowledging = False
    [running] = await working.assign(f"until [ -e {tmp_path}/go ]; do sleep 0.01; done")
    unacknowledged = await working.run("true")
    working.ended.clear()
    working.refusal = 401
    await working.socket.close()
    await working.until(lambda: working.dials >= 3)
    working.refusal = None
    await working.result(unacknowledged.job)
    first, second = working.sent(Hello)
    assert second.session == first.session and second.connection > first.connection
    assert (held(second.inventory), second.capacity.free_cpus) == ([running, unacknowledged.job], 1)
    (tmp_path / "go").touch()
    assert (await working.result(running)).outcome == "succeeded"


@pytest.mark.parametrize(("refusal", "words"), [(401, "revoked"), (403, "not a worker's"), (CLOSE_REFUSED, "too old")])
async def test_a_refusal_at_first_is_fatal(scripted, refusal, words):
    scripted.refusal = refusal
    scripted.launch()
    assert await scripted.exit_status() == 3
    assert words in scripted.log and "Traceback" not in scripted.log and "the-secret" not in scripted.log


async def test_a_worker_says_what_it_waits_for_and_can_be_stopped_meanwhile(scripted):
    scripted.refusal = 503
    scripted.launch()
    await scripted.until(lambda: scripted.dials >= 3)
    assert scripted.log.count("HTTP 503") == 1
    scripted.worker.terminate()
    assert await scripted.exit_status() == 0


async def test_the_api_s_address_leads_to_the_gateway(scripted):
    info = GridInfo(url="", console_url=None, worker_url=scripted.url, version="", user="", role="worker")

    async def answer(request):
        return web.Response(body=msgspec.json.encode(info))

    await scripted.start_worker("--url", await scripted.serve([web.get("/api/v1/info", answer)]))
    assert (await scripted.run("cat a", inputs=[scripted.warehouse.add("a", b"a")])).stdout.data == b"a"


async def test_the_socket_and_the_files_go_through_a_proxy(scripted):
    heads = []

    async def pump(reader, writer):
        while data := await reader.read(MIB):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        grid_reader, grid_writer = await asyncio.open_connection("127.0.0.1", scripted.url.rpartition(":")[2])
        grid_writer.write(heads[-1])
        await asyncio.gather(pump(reader, grid_writer), pump(grid_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(relay, "127.0.0.1") as proxy:
        env = {"http_proxy": f"http://ada:pw@127.0.0.1:{proxy.sockets[0].getsockname()[1]}", "no_proxy": ""}
        await scripted.start_worker("--url", "http://grid.invalid", "--plain-http", env=env)
        assert (await scripted.run("cat a", inputs=[scripted.warehouse.add("a", b"a")])).stdout.data == b"a"
        await scripted.kill_worker()
    assert [head.split(b"/")[2:4] for head in heads] == [[b"grid.invalid", b"worker"], [b"grid.invalid", b"files"]]
    assert all(b"Proxy-Authorization: Basic YWRhOnB3" in head for head in heads)


async def test_broken_transfers_resume(working):
    content = os.urandom(16 * MIB)
    file = working.warehouse.add("a", content)
    working.warehouse.cuts = 1
    await working.run("true", inputs=[file])
    first, second = working.warehouse.downloads(file)
    assert first == 0 < second <= 8 * MIB
    working.warehouse.cuts = 1
    ended = await working.run("cat a a > b", inputs=[file], outputs=["b"])
    assert working.outputs(ended) == {"b": content * 2}
    assert [offset for method, _, offset in working.warehouse.requests if method == "PUT"] == [0, 16 * MIB]


async def test_unusable_scratch_stops_the_worker_asking_until_it_is_repaired(working):
    scratch = working.worker_folder / "slots"
    scratch.rmdir()
    scratch.touch()
    lost, waiting = await working.assign("true", count=2, cpus=2)
    ended = await working.result(lost)
    assert (ended.outcome, ended.reason) == ("lost", "worker-error")
    [refused] = await working.assign("true")
    await working.until(lambda: working.returned == {waiting, refused})
    assert (working.capacity.free_cpus, working.capacity.spare_seconds) == (0, 0)
    assert "taking no jobs" in working.log
    scratch.unlink()
    await working.until(lambda: working.capacity.free_cpus == 2)
    assert (await working.run("true")).outcome == "succeeded"


async def test_a_second_attempt_is_counted_even_if_it_kills_its_worker(working):
    [job] = await working.assign(run=["kill", "-9", str(working.worker.pid)], task={"attempt": 2})
    assert await working.exit_status() == -signal.SIGKILL
    await wait_until_async(lambda: job in working.started)


async def test_a_frame_from_a_newer_grid_is_ignored(working):
    await working.send({"type": "Novelty"})
    assert (await working.run("true")).outcome == "succeeded"
    assert len(working.sent(Hello)) == 1


async def test_a_disk_that_takes_only_part_of_stdout_loses_the_attempt_and_keeps_that_part(working):
    runner = psutil.Process(int((await working.run("echo $PPID")).stdout.data))
    runner.rlimit(psutil.RLIMIT_FSIZE, (100_001, 100_001))
    ended = await working.run(run=["yes"])
    assert (ended.outcome, ended.reason) == ("lost", "worker-error") and "File too large" in ended.message
    assert working.warehouse.files[ended.stdout.sha256] == b"y\n" * 50_000 + b"y"
