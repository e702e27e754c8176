"""Real container engines with settings and storage of their own, and an image that is made here."""

import contextlib
import io
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import idlegrid_worker

NOBODY = 65534
STORED_IMAGE = "localhost/tools:1"
IMAGE_ENVIRONMENT = {"PATH": "/opt/tools:/bin", "FROM_IMAGE": "yes"}

_HOW_TO_GET = {
    "podman": "Debian's podman",
    "runc": "Debian's runc",
    "catatonit": "Debian's catatonit",
    "busybox": "Debian's busybox-static",
    "apptainer": "conda-forge's apptainer",
}
# Every registry is blocked, so that a missing image is never looked for on the network.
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
    "CONTAINERS_REGISTRIES_CONF": """
        [[registry]]
        location = "docker.io"
        blocked = true
        [[registry]]
        location = "localhost"
        blocked = true
    """,
}


def need(*programs):
    for program in programs:
        if shutil.which(program) is None:
            pytest.skip(f"install {_HOW_TO_GET[program]}")


class Rig:
    """One engine and one account. `root` must be a folder that every account can reach."""

    def __init__(self, kind, root, *, as_root=False):
        self.kind, self.root = kind, root
        self._drops_root = os.getuid() == 0 and not as_root
        self.share = root / "share"
        for folder in (self.share, root / "run", root / "home"):
            folder.mkdir(mode=0o700)
        self.environment = {"HOME": str(root / "home"), "XDG_RUNTIME_DIR": str(root / "run")}
        self.prefix = _as_nobody(root) if self._drops_root else []
        need("busybox")
        _make_root_file_system(self.share / "rootfs")
        self.image = self._prepare_apptainer() if kind == "apptainer" else self._prepare_podman()

    def run(self, *command, stdin=b""):
        environment = {"PATH": os.environ["PATH"], **self.environment}
        done = subprocess.run([*self.prefix, *command], input=stdin, env=environment, cwd="/", capture_output=True)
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
        need("apptainer")
        if os.getuid() == 0 and not self._drops_root:
            pytest.skip("Apptainer is tested unprivileged")
        self.hand_over(self.root)
        return str(self.share / "rootfs")

    def _prepare_podman(self):
        need("podman", "runc", "catatonit")
        for variable, text in _PODMAN_SETTINGS.items():
            (path := self.root / f"{variable.lower()}.conf").write_text(text.format(root=self.root))
            self.environment[variable] = str(path)
        self.hand_over(self.root)
        changes = [f"--change=ENV {name}={value}" for name, value in IMAGE_ENVIRONMENT.items()]
        changes += ["--change=ENTRYPOINT /bin/false", "--change=USER 12:34"]
        self.run("podman", "import", *changes, "-", STORED_IMAGE, stdin=_packed(self.share / "rootfs"))
        return STORED_IMAGE


def _make_root_file_system(root):
    for folder in ("bin", "opt/tools", "etc", "tmp", "var/tmp", ".singularity.d/env"):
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


def _packed(root):
    def as_roots(member):
        member.uid = member.gid = 0
        return member

    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(root, ".", filter=as_roots)
    return packed.getvalue()


def _as_nobody(stage):
    """A command's prefix. Python may be in root's home, so a mount namespace of its own shows it just that folder."""
    needed = {Path(each).resolve() for each in (sys.base_prefix, sys.prefix, Path(idlegrid_worker.__file__).parents[2])}
    hidden = [(path, top) for path in sorted(needed) if (top := _closed_ancestor(path))]
    script = [["mkdir", "-p", stage / f"m{at}"] for at in range(len(hidden))]
    script += [["mount", "--bind", path, stage / f"m{at}"] for at, (path, _) in enumerate(hidden)]
    script += [["mount", "-t", "tmpfs", "-o", "mode=755", "none", top] for top in {top for _, top in hidden}]
    for at, (path, _) in enumerate(hidden):
        script += [["mkdir", "-p", path], ["mount", "--move", stage / f"m{at}", path]]
    lines = [shlex.join(map(str, line)) for line in script] + ["mount --make-rshared /"]
    lines.append(f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"')
    return ["unshare", "--mount", "sh", "-ec", "\n".join(lines), "sh"]


def _closed_ancestor(path):
    return next((each for each in reversed(path.parents) if not each.stat().st_mode & 0o001), None)
