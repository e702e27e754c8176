"""Real container engines with settings and storage of their own, and an image that is made here."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

import pytest

from idlegrid_local import conda
from tests.idlegrid_worker import unprivileged
from tests.idlegrid_worker.runner.containers.registry import packed

NOBODY = 65534
STORED_IMAGE = "localhost/tools:1"
IMAGE_ENVIRONMENT = {"PATH": "/opt/tools:/bin", "FROM_IMAGE": "yes"}

_PODMAN_SETTINGS = {
    "CONTAINERS_CONF": """
        [containers]
        netns = "host"
        default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
        [engine]
        runtime = "runc"
        cgroup_manager = "cgroupfs"
        events_logger = "none"
        lock_type = "file"
        tmp_dir = "{root}/run/libpod/tmp"
        [network]
        network_config_dir = "{root}/networks"
    """,
    "CONTAINERS_STORAGE_CONF": """
        [storage]
        driver = "vfs"
        graphroot = "{root}/storage"
        rootless_storage_path = "{root}/storage"
        runroot = "{root}/run/storage"
    """,
}
# The registries of the names that tests use are blocked, so that a missing image is never looked for on the network.
_REGISTRIES = """
    [[registry]]
    location = "docker.io"
    blocked = true
    [[registry]]
    location = "localhost"
    blocked = true
    [[registry]]
    location = "{address}"
    insecure = true
"""


def podman_settings(root):
    """The variables that keep all of Podman's state in that folder."""
    paths = {variable: root / f"{variable.lower()}.conf" for variable in _PODMAN_SETTINGS}
    for variable, path in paths.items():
        path.write_text(_PODMAN_SETTINGS[variable].format(root=root))
    return {variable: str(path) for variable, path in paths.items()}


def need(*programs):
    if not all(map(shutil.which, programs)):
        pytest.skip("install podman, runc, catatonit and busybox-static")


class Rig:
    """One engine and one account. `root` must be a folder that every account can reach."""

    def __init__(self, kind, root, registry, *, as_root=False):
        self.kind, self.root, self.registry = kind, root, registry
        self._drops_root = os.getuid() == 0 and not as_root
        self.share = root / "share"
        for folder in (self.share, root / "run", root / "home"):
            folder.mkdir(mode=0o700)
        self.environment = {"HOME": str(root / "home"), "XDG_RUNTIME_DIR": str(root / "run")}
        programs = [str(conda.provide("apptainer=1.4") / "bin")] if kind == "apptainer" else []
        self.environment["PATH"] = ":".join([*programs, os.environ["PATH"]])
        self.prefix = _as_nobody(list(map(os.path.dirname, programs))) if self._drops_root else []
        (registries := root / "home/.config/containers/registries.conf").parent.mkdir(parents=True)
        registries.write_text(_REGISTRIES.format(address=registry.address))
        self.environment["CONTAINERS_REGISTRIES_CONF"] = str(registries)
        need("busybox")
        _make_root_file_system(self.share / "rootfs")
        self.image = self._prepare_apptainer() if kind == "apptainer" else self._prepare_podman()

    def run(self, *command, stdin=b""):
        done = subprocess.run([*self.prefix, *command], input=stdin, env=self.environment, cwd="/", capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def hand_over(self, path):
        if self._drops_root:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", path], check=True)

    def containers(self):
        return [] if self.kind == "apptainer" else self.run("podman", "ps", "--all", "--quiet").split()

    def close(self):
        if self.kind != "apptainer":
            self.run("podman", "rm", "--all", "--force", "--time=0")
        # It keeps rootless Podman's user namespace for later commands.
        for pid_file in (self.root / "run").rglob("pause.pid"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid_file.read_text()), signal.SIGKILL)

    def _prepare_apptainer(self):
        self.hand_over(self.root)
        return str(self.share / "rootfs")

    def _prepare_podman(self):
        need("podman", "runc", "catatonit")
        self.environment |= podman_settings(self.root)
        self.hand_over(self.root)
        changes = [f"--change=ENV {name}={value}" for name, value in IMAGE_ENVIRONMENT.items()]
        changes += ["--change=ENTRYPOINT /bin/false", "--change=USER 12:34"]
        self.run("podman", "import", *changes, "-", STORED_IMAGE, stdin=packed(self.share / "rootfs"))
        return STORED_IMAGE


def _make_root_file_system(root):
    for folder in ("bin", "dev", "proc", "sys", "opt/tools", "etc", "tmp", "var/tmp", ".singularity.d/env"):
        (root / folder).mkdir(parents=True)
    busybox = shutil.copy(shutil.which("busybox"), root / "bin")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    (root / "opt/tools/greet").write_text("#!/bin/sh\necho hello from the image\n")
    (root / "opt/tools/greet").chmod(0o755)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    exports = "".join(f"export {name}={value}\n" for name, value in IMAGE_ENVIRONMENT.items())
    (root / ".singularity.d/env/90-environment.sh").write_text(exports)
    (root / ".singularity.d/env/99-base.sh").touch()


def _as_nobody(shown):
    """A command's prefix. Both engines need an account that the system knows."""
    code = f"import runpy, sys; runpy.run_path({unprivileged.__file__!r})['main'](sys.argv[1:], {NOBODY}, {shown!r})"
    return [sys.executable, "-P", "-c", code]
