"""What a real worker offers, and how it keeps to it."""

import os

from idlegrid_model.affinity import LARGE_FILE_BYTES, file_key
from idlegrid_model.limits import GIB, MIB
from idlegrid_model.protocol import Capacity, Hello, Terms
from tests.idlegrid_worker.nvidia import FIRST, SECOND, stand_in

SHOW_DEVICES = 'echo -n "${CUDA_VISIBLE_DEVICES-unset}"'


async def test_the_ad_is_complete_and_each_job_sees_only_its_own_gpus(scripted, tmp_path):
    options = ("--cpus", "3", "--memory", "1G", "--disk", "9M", "--group", "lab", "--attr", "Site=lab")
    await scripted.start_worker(*options, env=stand_in(tmp_path))
    [hello] = scripted.sent(Hello)
    ad, capacity = hello.ad, hello.capacity
    assert (ad.gpus, ad.group, ad.attr, capacity.free_gpus, capacity.disk) == (2, "lab", {"Site": "lab"}, 2, 9 * MIB)
    assert [ad.attributes[name] for name in ("TotalCpus", "TotalMemory", "GPUs_Capability")] == [3, 1024, 8.6]
    assert ad.attributes["Mips"] > 0 and {"LoadAvg", "KeyboardIdle"} <= set(capacity.readings)
    assert """'Site="lab"'""" in scripted.log

    forged = {"CUDA_VISIBLE_DEVICES": "0,1"}
    pair = await scripted.assign(f"{SHOW_DEVICES}; until [ -e {tmp_path}/go ]; do sleep 0.02; done", count=2, gpus=1)
    [both] = await scripted.assign(SHOW_DEVICES, gpus=2, env=forged)
    await scripted.until(lambda: len(scripted.capacity.loads) == 3)
    (tmp_path / "go").touch()
    assert [(await scripted.result(job)).stdout.data.decode() for job in pair] == [FIRST, SECOND]
    assert sorted((await scripted.result(both)).stdout.data.decode().split(",")) == [FIRST, SECOND]
    none = await scripted.run(SHOW_DEVICES, env=forged)
    assert (none.outcome, none.stdout.size) == ("succeeded", 0)


async def test_a_worker_whose_nvidia_smi_fails_says_so_and_works(scripted, tmp_path):
    await scripted.start_worker(env=stand_in(tmp_path, "echo the driver is gone; exit 9"))
    assert scripted.sent(Hello)[0].ad.gpus == 0 and "the driver is gone" in scripted.log
    assert (await scripted.run("true")).outcome == "succeeded"


async def test_outside_its_group_s_hours_a_worker_evicts_and_returns_its_jobs(scripted):
    await scripted.start_worker("--cpus", "1", "--group", "lab")
    [running] = await scripted.assign("sleep 60")
    await scripted.until(lambda: running in scripted.started)
    [waiting] = await scripted.assign("true")
    await scripted.send(Terms(closed=True))
    ended = await scripted.result(running)
    assert (ended.outcome, ended.reason, "group lab" in ended.message) == ("evicted", "outside-hours", True)
    await scripted.until(lambda: scripted.capacity.running == 0)
    assert (scripted.returned, scripted.capacity.free_cpus) == ({waiting}, 0)
    await scripted.send(Terms())
    await scripted.until(lambda: scripted.capacity.free_cpus == 1)
    assert (await scripted.run("true")).outcome == "succeeded"


async def test_large_files_are_told_from_their_assignment_until_the_disk_is_needed(working):
    grid, cache = working, working.worker_folder / "cache"
    old, new = (grid.warehouse.add(name, os.urandom(LARGE_FILE_BYTES)) for name in ("old", "new"))
    await grid.run("true", inputs=[old, grid.warehouse.add("small", b"x")])
    await grid.run("true", inputs=[new])
    await grid.until(lambda: grid.capacity.seen == {1: 2})
    both = [file_key(new.sha256), file_key(old.sha256)]
    assert all(each.files == both[-each.seen[1] :] for each in grid.sent(Capacity) if each.seen)

    await grid.kill_worker()
    await grid.start_worker()
    assert grid.capacity.files == both and 0 < grid.capacity.disk < 2**20 * GIB

    await grid.send(Terms(disk=MIB))
    assert (await grid.run("true", disk=MIB // 2)).outcome == "succeeded"
    await grid.until(lambda: grid.capacity.files == both[:1] and not list(cache.glob(f"{old.sha256}*")))
    await grid.send(Terms(disk=1))
    await grid.until(lambda: grid.capacity.files == [] and not os.listdir(cache))


async def test_no_more_work_is_asked_for_while_inputs_in_use_exceed_the_disk(working):
    [job] = await working.assign("sleep 60", inputs=[working.warehouse.add("data", bytes(MIB))])
    await working.until(lambda: working.capacity.running == 1 and os.listdir(working.worker_folder / "cache"))
    await working.send(Terms(disk=MIB // 2))
    await working.until(lambda: working.capacity.terms)
    assert (working.capacity.free_cpus, working.capacity.running) == (0, 1)
    await working.stop(job)
    await working.until(lambda: working.capacity.free_cpus == 2 and not working.capacity.files)
