"""A real Windows Python under Wine, with this source tree on its path. All that is downloaded is cached."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

REPOSITORY = Path(__file__).parents[2]
CACHE = platformdirs.user_cache_path("idlegrid", appauthor=False) / "windows"
COMPILER = "x86_64-w64-mingw32-gcc"

_DEBIAN_PACKAGES = ("wine", "wine64", "gcc-mingw-w64-x86-64-win32", "gcc", "libc6-dev")
_PYTHON = "3.11"
_COMPLETE = ".complete"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, prefix, python, bash_folder):
        self.prefix = prefix
        self.python = python
        self.bash_folder = bash_folder
        ours = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "USER")}
        # Without the overrides, a new prefix would offer to download Mono and Gecko.
        self.env = ours | {
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        }

    def run(self, *command, env=None, cwd=None, check=True):
        __tracebackhide__ = True
        command = ["wine", *map(str, command)]
        done = subprocess.run(command, env=self.env | (env or {}), cwd=cwd, input=b"", capture_output=True)
        assert not check or done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done

    def idlegrid(self, *arguments, **options):
        __tracebackhide__ = True
        return self.run(self.python, "-m", "idlegrid", *arguments, **options)

    def start(self, *command, log, env=None):
        """Its output goes to `log` through a pipe, since Python under Wine cannot use a file as a standard stream."""
        command = ["wine", *map(str, command)]
        with log.open("ab") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file).stdin as pipe:
            return subprocess.Popen(
                command, env=self.env | (env or {}), stdin=subprocess.PIPE, stdout=pipe, stderr=pipe
            )

    def server(self, option):
        """Only this prefix's. The processes that it starts must not hold a test's pipes."""
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(["wineserver", option], env=self.env, **quiet)


@contextmanager
def running_wine(folder):
    """Its `python` is that of a virtual environment in `folder`, as most people's would be."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        _install_programs()
        base = _cached(f"python-{_PYTHON}", lambda into: _fetch_conda(into, f"python={_PYTHON}"))
        locked = hashlib.sha256((REPOSITORY / "requirements.lock").read_bytes()).hexdigest()
        bash = _cached("bash", lambda into: _fetch_conda(into, "m2-bash"))
        packages = _cached(f"packages-{locked[:12]}", _fetch_packages)
        wine = Wine(CACHE / "prefix", folder / "Scripts" / "python.exe", bash / "Library/usr/bin")
        wine.prefix.mkdir(exist_ok=True)
        wine.server("--kill")
        try:
            wine.server("--persistent")
            _boot(wine)
            wine.run(base / "python.exe", "-m", "venv", "--without-pip", windows_path(folder))
            roots = (REPOSITORY / "libs", REPOSITORY / "services", packages)
            (folder / "Lib/site-packages/idlegrid.pth").write_text("\n".join(map(windows_path, roots)))
            yield wine
        finally:
            wine.server("--kill")
            wine.server("--wait")


def _install_programs():
    if all(map(shutil.which, ("wine", "wineserver", COMPILER, "gcc"))):
        return
    assert os.getuid() == 0 and shutil.which("apt-get"), f"install these, or their like: {' '.join(_DEBIAN_PACKAGES)}"
    apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
    subprocess.run([*apt, "update"], check=True)
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", *_DEBIAN_PACKAGES], env=env, check=True)


def _cached(name, fetch):
    if not (CACHE / name / _COMPLETE).exists():
        shutil.rmtree(CACHE / name, ignore_errors=True)
        fetch(CACHE / name)
        (CACHE / name / _COMPLETE).touch()
    return CACHE / name


def _fetch_conda(folder, package):
    subprocess.run([sys.executable, __file__, folder, package], check=True)


def _fetch_packages(folder):
    wanted = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs", "--only-binary", ":all:"]
    platform = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", _PYTHON]
    subprocess.run([*uv, *platform, "--target", folder, "-c", REPOSITORY / "requirements.lock", *wanted], check=True)


def _boot(wine):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    for command in (["wineboot"], ["winecfg", "-v", "win10"]):
        subprocess.run(["wine", *command], env=wine.env, check=True, **quiet)
    if not (library := wine.prefix / "drive_c/windows/system32/bcryptprimitives.dll").exists():
        source = Path(__file__).with_name("bcryptprimitives.c")
        subprocess.run([COMPILER, "-shared", "-o", library, source, "-lbcrypt"], check=True)


async def _install_conda(folder, package):
    import rattler

    downloads = folder.with_name("downloads")
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    windows = [
        rattler.GenericVirtualPackage(rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0"))
    ]
    records = await rattler.solve(
        ["conda-forge"], [package], gateway, platforms=["win-64", "noarch"], virtual_packages=windows
    )
    own = [record for record in records if not record.noarch.python]
    await rattler.install(
        own, folder, cache_dir=downloads / "packages", platform=rattler.Subdir("win-64"), show_progress=False
    )
    shutil.rmtree(downloads)


if __name__ == "__main__":
    asyncio.run(_install_conda(Path(sys.argv[1]), sys.argv[2]))
    # rattler's threads can crash an interpreter that shuts down under them.
    os._exit(0)
