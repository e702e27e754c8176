"""A grid on which every feature works, and one that flocks to it."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from idlegrid import Grid, InvalidError
from idlegrid_model.platforms import this_platform
from tests.idlegrid_worker import nvidia, packages
from tests.idlegrid_worker.runner.containers.registry import running_registry
from tests.idlegrid_worker.runner.containers.rig import STORED_IMAGE, Rig
from tests.support import wasm
from tests.support.criu import criu_folder
from tests.support.rest import Rest
from tests.support.waiting import wait_until

SCRIPT = b"#!/bin/sh\ntrue\n"


class Lab:
    """A grid with the modules and the reservation that the features name."""

    image = STORED_IMAGE

    def __init__(self, grid, client, folder):
        self.grid, self.client = grid, client
        (folder / "tool").write_bytes(SCRIPT)
        client.add_module("tool", folder / "tool", platform=this_platform())
        client.add_module("probe", wasm.build(wasm.PROBE, folder))
        rest, package = Rest(grid.url, grid.token), packages.conda_package({"bin/packaged": SCRIPT})
        build = {"file": rest.upload("e.tar", packages.environment_of(package)), "archive": True, "environment": True}
        rest.json("POST", "/modules", {"name": "packages", "platform": this_platform(), "build": build})
        self.reservation = client.reservations.request(cpus=2, start="now", duration="1h", confirm=True)

    def copies_of(self, sha256):
        return len(list(self.grid.local.folder.glob(f"warehouse*/files/{sha256[:2]}/*{sha256[2:]}")))

    def refuse_hosted(self, reference, options):
        """Python has no such options for a hosted application."""
        flags = [f"--{key}" for key in ("sign", "encrypt") if key in options]
        done = self.grid.cli("submit", "--hosted", reference, *flags, check=False)
        assert done.returncode, f"{flags} were accepted"
        raise InvalidError(done.stderr)


@contextmanager
def equipped(grid, folder):
    criu = criu_folder()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rig"))).resolve()
        rig = Rig("podman", root, stack.enter_context(running_registry()), as_root=True)
        stack.callback(rig.close)
        path = os.pathsep.join([str(criu), nvidia.stand_in(folder)["PATH"]])
        prefix = ["env", *(f"{name}={value}" for name, value in (rig.environment | {"PATH": path}).items())]
        for name in ("one", "two"):
            options = ("--cpus", 4, "--sandbox", "strict", "--share", criu, "--containers", "podman")
            worker = grid.start_worker(name, *options, prefix=prefix)
            stack.callback(worker.wait)
            stack.callback(worker.kill)
        client = stack.enter_context(Grid(grid.url, grid.token))
        wait_until(lambda: [each.state for each in client.workers()] == ["idle"] * 2, 180, "the workers")
        yield Lab(grid, client, folder)


@contextmanager
def flocking_to(lab, grid, folder):
    """Its own worker is drained once it has been counted for the reservation."""
    with Grid(grid.url, grid.token) as client:
        home = Lab(grid, client, folder)
        client.admin.drain("local-1")
        client.flocks.add("away", lab.grid.url, lab.client.create_token("user", user="faraway").token)
        yield home
