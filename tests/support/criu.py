"""A CRIU that works on recent kernels, whatever the machine has: Debian 13's, with that system's loader."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock
import pytest

from idlegrid_local.conda import cache_folder

_WRAPPER = """#!/bin/sh
here=$(dirname "$0")
exec "$here"/lib/{loader} --library-path "$here/lib" "$here/lib/criu" "$@"
"""


def criu_folder():
    """It holds `criu`, and is to be shared with a worker's jobs and put on its PATH. Fetched the first time."""
    if os.getuid() != 0:
        pytest.skip("needs root")
    folder = cache_folder() / "criu-trixie"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            _fetch(folder)
    return folder


def _fetch(folder):
    if not shutil.which("debootstrap"):
        pytest.skip("install debootstrap")
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        system, made = Path(work, "system"), Path(work, "made")
        # Nothing is installed or mounted: the packages are only unpacked.
        _run("debootstrap", "--download-only", "--variant=minbase", "--include=criu", "trixie", Path(work, "packages"))
        for package in Path(work, "packages/var/cache/apt/archives").glob("*.deb"):
            if package.name.startswith(("lib", "criu_", "zlib")):
                _run("dpkg-deb", "--extract", package, system)
        [loader] = system.glob("usr/lib/*/ld-linux*")
        program = system / "usr/sbin/criu"
        needed = _run(loader, "--library-path", loader.parent, "--list", program).split()
        (made / "lib").mkdir(parents=True)
        for path in {loader, program, *(Path(word) for word in needed if word.startswith(str(system)))}:
            shutil.copy(path, made / "lib")
        (made / "criu").write_text(_WRAPPER.format(loader=loader.name))
        _run("chmod", "-R", "755", made)
        made.rename(folder)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout
