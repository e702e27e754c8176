"""What becomes of containers when the owner returns or the worker dies, and which engines a worker offers."""

import os
import shutil
import signal

import psutil
import pytest

from idlegrid import Grid
from idlegrid_model.checkpoints import Saving
from idlegrid_model.protocol import Hello
from idlegrid_worker.owner.panel import Panel
from tests.idlegrid_worker.runner.containers.image_grid import all_gone
from tests.support.waiting import wait_until

TREE = "sleep 300 & (setsid sleep 300 &); echo ready; wait"
LOOP = "echo ready; while :; do sleep 0.02; done"
ONLY_PODMAN = pytest.mark.parametrize("rig", ["podman"], indirect=True)


async def test_the_owner_suspends_resumes_and_evicts_a_container_whose_child_saves_its_work(images):
    async with images.at_a_desk():
        script = "(trap 'sleep 0.2; echo new > state; exit' TERM; echo old > state; echo ready;"
        script += " while :; do echo >> ticks; sleep 0.02; done) & setsid sleep 300 & wait"
        job = await images.begin(script, saving=Saving(paths=("state",)))
        ticks = images.job_file("ticks")
        images.owner_is_typing = True
        await images.until(lambda: job in images.standings and images.standings[job].suspended)
        await images.until(lambda: set(images.states("sh", "sleep").values()) == {psutil.STATUS_STOPPED})
        counted = ticks.stat().st_size
        images.owner_is_typing = False
        await images.until(lambda: ticks.stat().st_size > counted + 2)

        images.owner_is_typing = True
        await images.until(lambda: images.standings[job].suspended)
        processes = images.below_runners()
        Panel(str(images.worker_folder)).pause()
        ended = await images.result(job)
    assert (ended.outcome, images.contents(ended.checkpoint)) == ("evicted", {"state": b"new\n"})
    assert ended.suspended_seconds > 0
    await all_gone(processes)
    assert images.rig.containers() == []


@pytest.mark.parametrize("rig", ["apptainer"], indirect=True)
async def test_a_checkpoint_is_saved_though_apptainer_loses_the_jobs_status(images, rig):
    """When its init is continued after the job has ended, the real one does that only now and then."""
    search_path = rig.environment["PATH"]
    (forgetful := images.folder / "bin/apptainer").parent.mkdir()
    real = shutil.which("apptainer", path=search_path)
    forgetful.write_text(f'#!/bin/sh\ncase "$*" in *trap*) {real} "$@"; exit 146;; esac\nexec {real} "$@"\n')
    forgetful.chmod(0o755)
    await images.start_worker(env={"PATH": f"{forgetful.parent}:{search_path}"})
    script = f"echo old > state; trap 'echo new > state; exit 0' TERM; {LOOP}"
    job = await images.begin(script, saving=Saving(paths=("state",)))
    Panel(str(images.worker_folder)).pause()
    assert images.contents((await images.result(job)).checkpoint) == {"state": b"new\n"}


@pytest.mark.slow
async def test_a_job_that_crashes_as_it_saves_keeps_its_earlier_checkpoint(images):
    await images.start_worker()
    script = f"echo old > state; trap 'echo half > state; kill -SEGV $$' TERM; {LOOP}"
    job = await images.begin(script, saving=Saving(paths=("state",)))
    Panel(str(images.worker_folder)).pause()
    assert images.contents((await images.result(job)).checkpoint) == {"state": b"old\n"}


@pytest.mark.slow
async def test_a_job_that_is_suspended_while_its_image_is_fetched_does_not_get_going(images):
    registry = images.rig.registry
    image = registry.add("late", images.rig.share / "rootfs", {"PATH": "/bin"})
    async with images.at_a_desk():
        registry.answering.clear()
        try:
            asked = len(registry.requests)
            [job] = await images.assign("sleep 1; echo done", image=image)
            await images.until(lambda: len(registry.requests) > asked)
            images.owner_is_typing = True
            await images.until(lambda: job in images.standings and images.standings[job].suspended)
        finally:
            registry.answering.set()
        await images.until(lambda: psutil.STATUS_STOPPED in images.states().values())
        images.owner_is_typing = False
        assert (await images.result(job)).stdout.data == b"done\n"


async def test_a_killed_worker_leaves_no_process_and_no_container(images):
    await images.start_worker()
    await images.begin(TREE)
    processes = images.processes()
    assert len(images.rig.containers()) == (images.rig.kind == "podman")
    await images.kill_worker()
    await all_gone(processes)
    assert images.rig.containers() == []


async def test_if_the_runner_is_killed_too_the_job_ends_and_the_next_worker_removes_its_container(images):
    await images.start_worker()
    await images.begin(TREE)
    await images.until(images.has_found_its_container)
    processes, runners = images.processes(), images.runners()
    images.worker.send_signal(signal.SIGSTOP)
    for runner in runners:
        runner.kill()
    await images.kill_worker()
    await all_gone(processes)
    await images.start_worker()
    assert images.rig.containers() == []


def with_disk(place, text):
    """A prefix for a command that alone sees a disk there, which holds `file`."""
    if os.getuid() != 0:
        pytest.skip("needs root")
    script = 'mount -t tmpfs none "$0"; echo "$1" > "$0/file"; shift; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, place, text]


@pytest.mark.parametrize("rig", ["apptainer", pytest.param("podman-as-root", marks=pytest.mark.slow)], indirect=True)
async def test_an_images_links_do_not_lead_to_the_owners_files(images, rig, monkeypatch, tmp_path):
    """In images that Nix builds, these two are links to a path that the machine may have as well."""
    root = shutil.copytree(rig.share / "rootfs", tmp_path / "root", symlinks=True)
    (root / "mnt").mkdir()
    (root / "mnt/file").write_text("root:x:0:0::/:/bin/sh\n")
    for name in ("passwd", "group"):
        (root / "etc" / name).unlink()
        (root / "etc" / name).symlink_to("/mnt/file")
    monkeypatch.setattr(rig, "prefix", [*with_disk("/mnt", "private:x:77:77::/:/bin/sh"), *rig.prefix])
    await images.start_worker()
    assert "private" not in await images.text("cat /etc/passwd /etc/group", image=rig.registry.add("linked", root, {}))


@pytest.mark.slow
@pytest.mark.parametrize("rig", ["apptainer", "podman-as-root"], indirect=True)
async def test_a_disk_that_is_mounted_inside_a_share_is_read_only_too(images, rig, monkeypatch):
    (disk := images.folder / "data/usb disk").mkdir(parents=True)
    monkeypatch.setattr(rig, "prefix", [*with_disk(disk, "data"), *rig.prefix])
    (link := images.folder / "link").symlink_to(disk.parent)
    await images.start_worker("--share", link)
    for place in (disk, link / disk.name):
        assert await images.text(f"cd '{place}'; cat file; touch new || echo refused") == "data\nrefused\n"


@ONLY_PODMAN
async def test_an_engine_that_cannot_start_a_container_is_not_offered(images, rig):
    (broken := images.folder / "containers.conf").write_text(
        (rig.root / "containers_conf.conf").read_text().replace('runtime = "runc"', 'runtime = "/bin/false"')
    )
    await images.start_worker("--containers", "auto", env={"CONTAINERS_CONF": str(broken)})
    assert images.sent(Hello)[0].ad.attributes["HasContainer"] is False
    assert "podman does not work" in images.log


@ONLY_PODMAN
async def test_a_worker_that_was_told_to_use_an_engine_does_not_start_without_it(images, rig):
    images.launch("--share", images.folder)
    assert await images.exit_status() == 2
    assert f"podman cannot be used: the share {images.folder} holds {images.worker_folder}" in images.log


@pytest.mark.slow
@ONLY_PODMAN
async def test_a_job_is_not_blamed_for_an_engine_that_breaks(images, rig):
    (settings := images.folder / "containers.conf").write_text((rig.root / "containers_conf.conf").read_text())
    await images.start_worker(env={"CONTAINERS_CONF": str(settings)})
    settings.write_text("[broken")
    ended = await images.run("true")
    assert (ended.outcome, ended.reason) == ("lost", "worker-error")


@ONLY_PODMAN
def test_on_a_real_grid_a_job_with_an_image_goes_only_to_the_worker_that_has_an_engine(make_grid, rig, tmp_path):
    grid = make_grid(workers=0)
    grid.start_worker("plain", "--cpus", "4")
    with Grid(grid.url, grid.token) as client:
        assert client.submit(["true"]).wait(60).state == "succeeded"
        application = client.submit(["sh", "-c", "greet > {index}"], image=rig.image, array="1-3", outputs="{index}")
        wait_until(lambda: grid.json("why", f"{application.id}_0")["reason"] == "container")
        prefix = ["env", *(f"{name}={value}" for name, value in rig.environment.items()), *rig.prefix]
        prefix += ["env", f"IDLEGRID_HOME={rig.root}/home"]
        options = ("--containers", "podman", "--dir", rig.root / "boxed")
        worker = grid.start_worker("boxed", *options, prefix=prefix)
        fetched = application.wait(60).fetch(tmp_path)
        assert [[attempt.worker for attempt in job.attempts] for job in application.jobs()] == [["boxed"]] * 3
    assert [path.read_text() for path in fetched] == ["hello from the image\n"] * 3
    worker.terminate()
    worker.wait()
