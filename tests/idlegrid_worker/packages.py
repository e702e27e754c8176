"""Tiny conda packages, channels, wheels and environments. Members are described as in `archives`."""

import hashlib
import json

import zstandard

from idlegrid_model.platforms import this_platform
from tests.idlegrid_worker.archives import tar_of, zip_of

PLACEHOLDER = (b"/build" + b"_placehold" * 30)[:255]
SITE = "lib/python3/site-packages"


def conda_package(members, *, name="tool", old=False, index=None, entry_points=(), info=None):
    """`old` makes a .tar.bz2. Files that hold PLACEHOLDER are listed as such, and are binary if they hold a NUL."""
    described = {
        "info/index.json": {"name": name, "version": "1", "build": "0", **(index or {})},
        "info/paths.json": {"paths": [_path_entry(path, content) for path, content in members.items()]},
        "info/link.json": {"noarch": {"type": "python", "entry_points": entry_points}},
    }
    files = {path: json.dumps(content).encode() for path, content in described.items()} | (info or {})
    files = {path: content for path, content in files.items() if content is not None}
    if old:
        return tar_of(members | files, "bz2")
    sections = {"pkg": members, "info": files}
    return zip_of({f"{kind}-{name}.tar.zst": zstandard.compress(tar_of(each, "")) for kind, each in sections.items()})


def _path_entry(path, content):
    if isinstance(content, bytes) and PLACEHOLDER in content:
        mode = "binary" if b"\0" in content else "text"
        return {"_path": path, "prefix_placeholder": PLACEHOLDER.decode(), "file_mode": mode}
    return {"_path": path}


def environment_of(*packages, **fields):
    named = {f"p{at}.{'conda' if each.startswith(b'PK') else 'tar.bz2'}": each for at, each in enumerate(packages)}
    python = {"site_packages": SITE, "scripts": "bin"}
    manifest = {"platform": this_platform(), "packages": list(named), "python": python, **fields}
    return tar_of({"manifest.json": json.dumps(manifest).encode(), **named}, "")


class Channel:
    def __init__(self, folder):
        self._folder = folder
        self._records = {subdir: {} for subdir in ("noarch", "linux-64", "linux-aarch64", "osx-arm64", "win-64")}
        for subdir in self._records:
            (folder / subdir).mkdir(parents=True)
            self._index(subdir)

    def add(self, name, version, members, *, build="0", subdir="noarch", depends=(), **more):
        index = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir}
        index |= {"depends": list(depends), **more}
        content, file_name = conda_package(members, name=name, index=index), f"{name}-{version}-{build}.conda"
        (self._folder / subdir / file_name).write_bytes(content)
        self._records[subdir][file_name] = index | {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
        self._index(subdir)
        return self._folder / subdir / file_name

    def _index(self, subdir):
        listing = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": self._records[subdir]}
        (self._folder / subdir / "repodata.json").write_text(json.dumps(listing))


def metadata(name, version, *more):
    return "\n".join(["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *more, ""]).encode()


def add_wheel(folder, name, version, members=None, *, headers=(), tag="py3-none-any", commands=""):
    info = f"{name}-{version}.dist-info"
    files = {
        **(members or {f"{name}.py": f"VERSION = {version!r}".encode()}),
        f"{info}/METADATA": metadata(name, version, *headers),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n".encode(),
        f"{info}/entry_points.txt": f"[console_scripts]\n{commands}\n".encode(),
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]).encode()
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"{name}-{version}-{tag}.whl").write_bytes(zip_of(files))
    return path
