"""What a sandboxed job sees of a Linux machine, as arguments for bubblewrap."""

import contextlib
import glob
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from idlegrid_model.errors import InvalidError
from idlegrid_worker.isolation.base import Kind
from idlegrid_worker.portable import is_within
from idlegrid_worker.runner import sandbox

assert sys.platform == "linux"

_SOFTWARE = "/usr /opt /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /var/lib/texmf /var/cache/fontconfig"
_HARDWARE = "/sys/devices/system/cpu /sys/devices/system/node /sys/kernel/mm/transparent_hugepage"

# MPI libraries look here for the network's interfaces.
_HARDWARE_FOR_RANKS = "/sys/devices /sys/class/net /sys/bus/pci /sys/kernel/mm/transparent_hugepage"

# Only what programs need in order to run. Much else in /etc is readable to all, and yet holds passwords.
_SETTINGS = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-*.path localtime timezone locale.alias
    os-release debian_version redhat-release protocols services mime.types magic papersize terminfo fonts
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted crypto-policies
    pki/ca-trust pki/java pki/tls/certs/ca-bundle* pki/tls/cert.pem pki/tls/openssl.cnf
    python3* perl R java java-* octave* texmf ghostscript ImageMagick-* matplotlibrc OpenCL openmpi ncbi
"""
_NETWORK_SETTINGS = "resolv.conf hosts host.conf gai.conf"

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
_GPU_DRIVER = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia-caps", "/dev/dxg")

_FOLDERS = (sandbox.JOB, sandbox.TEMPORARY, sandbox.HOME, sandbox.SHARED_MEMORY, sandbox.QUEUES, sandbox.TERMINALS)
_NOTHING_BELOW = (sandbox.JOB, sandbox.GATE, "/proc")
_MOST_LINKS = 40
_STANDARD_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

_Mount = tuple[str, str, str]
"""One of bubblewrap's options, its source if it has one, and a place in the view."""


class View:
    def __init__(self, folder: str, shares: Sequence[Path], secrets: Sequence[Path]) -> None:
        """Raises InvalidError. `folder` is the worker's."""
        self._folder = folder
        self._shares = [os.path.realpath(share) for share in shares]
        self._hidden = {folder, *map(os.path.realpath, secrets), *map(os.path.realpath, _own_folders())}
        _check_place(folder, "--dir")
        for share in self._shares:
            _check_place(share, "--share")
            if is_within(share, [folder]) or share in map(os.path.realpath, secrets):
                raise InvalidError(f"--share {share} is the worker's own, and jobs may not see it; share a copy")
        self._typed = list(map(str, shares))
        self._links = self._links_to_shares()

    def _links_to_shares(self) -> list[_Mount]:
        """What makes each share's path work as it was typed."""
        tops = {*self._shares, *(top for _, source, place in _system(Kind(network=True)) for top in (source, place))}
        links = {}
        for path, share in zip(self._typed, self._shares, strict=True):
            # A link that jobs see anyway cannot be replaced, so it is followed.
            for _ in range(_MOST_LINKS):
                if not (link := _first_link(path)) or _nearest(link, tops | self._hidden) not in tops:
                    break
                path = os.path.normpath(Path(link).parent / os.readlink(link) / Path(path).relative_to(link))
            if path != share and _nearest(path, tops | self._hidden) not in tops:
                _check_place(path, "--share")
                links[path] = share
        return [("--symlink", links[path], path) for path in links if not _nearest(path, links.keys() - {path})]

    def arguments(self, root: str, kind: Kind) -> list[str]:
        """They build the view at `root`."""
        shown = [*_system(kind), *(("--ro-bind-try", share, share) for share in self._shares)]
        masks = list(self._masks(shown))
        # A module is shown at its own path, and the runner can add to any folder but the root.
        folders = ("/etc", *_FOLDERS, f"/{self._folder.split('/')[1]}")
        placed = [*_devices(kind), *shown, *masks, *self._links]
        # Left to itself, bubblewrap makes these for their owner alone, and root's jobs run as another.
        above = {str(folder) for _, _, place in placed for folder in Path(place).parents[:-1]}
        placed = [*(("--dir", "", folder) for folder in sorted(above.union(folders))), *placed]
        mounts = [
            ("--tmpfs", "", ""),
            *sorted(placed, key=lambda mount: mount[2].count("/")),
            *(("--remount-ro", "", place) for option, _, place in masks if option == "--tmpfs"),
            ("--proc", "", "/proc"),
            *([("--ro-bind", os.devnull, "/proc/keys")] if os.path.exists("/proc/keys") else []),
            ("--bind", self._folder, sandbox.WORKER_FOLDER),
            *[("--dev-bind", "/dev/fuse", sandbox.FUSE)] * kind.has_mounts,
        ]
        return [word for option, source, place in mounts for word in (option, source, root + place) if word]

    def environment(self, outside: Mapping[str, str]) -> dict[str, str]:
        """The same variables, made true for the inside."""
        inside = {**outside, "HOME": sandbox.HOME, "USER": sandbox.USER, "LOGNAME": sandbox.USER, "SHELL": "/bin/sh"}
        inside["PATH"] = self._visible([*outside.get("PATH", "").split(":"), *_STANDARD_PATH])
        if libraries := self._visible(inside.pop("LD_LIBRARY_PATH", "").split(":")):
            inside["LD_LIBRARY_PATH"] = libraries
        return inside

    def _visible(self, folders: list[str]) -> str:
        return ":".join(dict.fromkeys(folder for folder in folders if self.shows(folder)))

    def shows(self, path: str) -> bool:
        roots = [*_SOFTWARE.split(), *self._shares, *self._typed]
        real_roots = {*map(os.path.realpath, roots)}
        nearest = _nearest(os.path.realpath(path), real_roots | self._hidden)
        return nearest in real_roots and is_within(path, roots)

    def _masks(self, shown: list[_Mount]) -> Iterator[_Mount]:
        """For what is private, but lies inside something that is shown."""
        covered: list[str] = []
        for path in sorted(filter(os.path.exists, self._hidden - {*self._shares}), key=len):
            for option, source, top in shown:
                if option == "--symlink" or not is_within(path, [source]):
                    continue
                place = top + path.removeprefix(source)
                if not any(is_within(place, [mask]) and not is_within(top, [mask]) for mask in covered):
                    covered.append(place)
                    yield ("--tmpfs", "", place) if os.path.isdir(path) else ("--ro-bind", os.devnull, place)


def _check_place(path: str, option: str) -> None:
    taken = [each for each in _FOLDERS if is_within(each, [path])]
    taken += [each for each in _NOTHING_BELOW if is_within(path, [each])]
    if taken:
        raise InvalidError(
            f"{option} {path} cannot be used with the sandbox, where a job has its own {taken[0]};"
            " name a folder inside it, or another one"
        )


def _own_folders() -> list[str]:
    """A service's account may have a home, such as /usr/sbin, that is not its own."""
    homes = [home for home in (os.path.expanduser("~"), os.environ.get("IDLEGRID_HOME", "")) if os.path.isdir(home)]
    return [home for home in homes if os.stat(home).st_uid == os.getuid() and home not in ("/", *_SOFTWARE.split())]


def _system(kind: Kind) -> Iterator[_Mount]:
    settings = _SETTINGS.split() + (_NETWORK_SETTINGS.split() if kind.network else [])
    hardware = "/sys" if kind.gpus else _HARDWARE_FOR_RANKS if kind.has_ranks else _HARDWARE
    paths = [*_SOFTWARE.split(), *hardware.split()]
    for path in paths + [path for pattern in settings for path in sorted(glob.glob(f"/etc/{pattern}"))]:
        # /etc/localtime tells the time zone's name by where it leads.
        if is_within(real := os.path.realpath(path), ["/usr"]) and os.path.islink(path):
            yield "--symlink", real, path
        elif os.access(real, os.R_OK):
            yield "--ro-bind-try", real, path


def _devices(kind: Kind) -> Iterator[_Mount]:
    gpus = [*_GPU_DRIVER, *gpu_nodes(kind.gpus, "/proc/driver/nvidia/gpus")] if kind.gpus else []
    yield from (("--dev-bind-try", path, path) for path in (*(f"/dev/{name}" for name in _DEVICES), *gpus))
    yield from (("--symlink", target, f"/dev/{name}") for name, target in _DEVICE_LINKS.items())


def gpu_nodes(wanted: Sequence[str], listing: str) -> list[str]:
    """The devices of these cards, by the driver's listing. It does not say whose a MIG slice is, so that gets all."""
    nodes = {}
    for path in sorted(glob.glob(f"{listing}/*/information")):
        with contextlib.suppress(OSError, KeyError), open(path, errors="replace") as lines:
            facts = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
            nodes[facts["GPU UUID"]] = f"/dev/nvidia{facts['Device Minor']}"
    return [nodes[id] for id in wanted] if nodes.keys() >= {*wanted} else sorted(glob.glob("/dev/nvidia[0-9]*"))


def _first_link(path: str) -> str | None:
    return next((str(each) for each in (*reversed(Path(path).parents), Path(path)) if os.path.islink(each)), None)


def _nearest(path: str, folders: Iterable[str]) -> str:
    return max((folder for folder in folders if is_within(path, [folder])), key=len, default="")
