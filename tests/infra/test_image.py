"""infra/Dockerfile, built by Podman on a base image that is made here, with no network in the build."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from idlegrid_model import VERSION
from tests.idlegrid_worker.runner.containers.rig import podman_settings
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
BASE, IMAGE = "localhost/debian-python:12", "localhost/idlegrid:test"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1500),
    pytest.mark.skipif(
        os.geteuid() != 0 or not all(map(shutil.which, ["podman", "runc", "debootstrap"])),
        reason="needs root, podman, runc and debootstrap",
    ),
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout.strip()


@pytest.fixture(scope="module")
def podman():
    """With storage of its own, which has the image."""
    # Not under pytest's own folder, whose path is too long for Podman.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = {"PATH": os.environ["PATH"], "HOME": name, **podman_settings(folder)}

        def podman(*arguments):
            return run("podman", *arguments, env=env)

        packages = "--include=python3-venv,python-is-python3"
        run("debootstrap", "--variant=minbase", packages, "bookworm", folder / "system")
        run("tar", "-C", folder / "system", "--exclude=./var/cache/apt", "-cf", folder / "base.tar", ".")
        offline = ["--change=ENV PIP_NO_INDEX=1", "--change=ENV PIP_FIND_LINKS=/wheels"]
        podman("import", *offline, "--change=ENV PATH=/usr/sbin:/usr/bin", folder / "base.tar", BASE)
        wanted = ["--constraint", ROOT / "requirements.lock", ROOT, "hatchling"]
        run(
            sys.executable,
            "-m",
            "pip",
            "download",
            "--python-version=3.11",
            "--only-binary=:all:",
            "-d",
            folder / "wheels",
            *wanted,
        )
        building = ["--pull-never", "--layers=false", "--network=none", f"--volume={folder}/wheels:/wheels:ro"]
        podman("build", *building, f"--build-arg=BASE={BASE}", "-t", IMAGE, "-f", ROOT / "infra/Dockerfile", ROOT)
        try:
            yield podman
        finally:
            podman("rm", "--all", "--force", "--time=0")


def test_the_image_has_the_command_and_no_root(podman):
    shown = podman("run", "--rm", "--network=none", IMAGE, "sh", "-c", "id -u; idlegrid --version")
    assert (shown.split()[0], shown.split()[-1]) == ("10001", VERSION)


def test_a_scheduler_and_a_worker_from_the_image_run_a_job(podman, make_grid):
    grid = make_grid(workers=0)
    own = grid.local.supervision
    own.apply([spec for spec in own.plan() if spec.service != "scheduler"])
    wait_until(lambda: grid.pid("scheduler") is None)
    as_in_compose = ["run", "--detach", "--network=host", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
    settings = [f"--env=IDLEGRID_AMQP_URL={grid.backends.amqp_url}"]
    settings += [f"--env=IDLEGRID_LISTEN={grid.url_of('scheduler').removeprefix('http://')}"]
    scheduler = podman(*as_in_compose, *settings, IMAGE, "idlegrid", "serve", "scheduler")
    worker = ["worker", "start", "--url", grid.worker_url, "--dir=/var/lib/idlegrid/worker"]
    worker += ["--policy=dedicated", "--sandbox=none"]
    podman(*as_in_compose, f"--env=IDLEGRID_JOIN_TOKEN={grid.join_token}", IMAGE, "idlegrid", *worker)

    assert grid.cli("run", "--", "id", "-un").stdout == "idlegrid\n"
    podman("stop", "--time=60", scheduler)
    assert podman("inspect", "--format={{.State.ExitCode}}", scheduler) == "0"
