"""Installs what pip would, for the workers' Python and platform, and lays it out for one conda package.

It is uv that does it, because pip would judge `sys_platform == "win32"` and the like by this machine.
"""

import configparser
import os
import re
import shutil
import subprocess
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from idlegrid._environments.conda import Download
from idlegrid._environments.packing import Files, files_in
from idlegrid._environments.pythons import find_python, version_of
from idlegrid._environments.recipes import Line, Recipe
from idlegrid._environments.surveys import Survey
from idlegrid._environments.targets import Target, layout_of
from idlegrid_model.conda_packages import DEFAULT_PLACEHOLDER
from idlegrid_model.errors import InvalidError
from idlegrid_model.platforms import this_platform

_STAND_IN = "idlegrid-stand-in"
_PYTHON_SHEBANG = re.compile(rb"#!(/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")
_LONGEST_SHEBANG = 5000
_PIP_SETTINGS = {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL": "UV_INDEX"}
_SETTINGS = {
    "UV_NO_INSTALLER_METADATA": "1",
    "UV_COMPILE_BYTECODE": "0",
    "UV_NO_WRAP": "1",
    # The earliest time that a wheel can hold, so that one built from source is the same each time.
    "SOURCE_DATE_EPOCH": "315532800",
}
_LINES_OF_COMPLAINT = 30


class Installed(NamedTuple):
    root: Path
    files: Files
    """By their paths on a worker."""

    scripts: list[str]
    """Those of the files that start with a placeholder for the environment's Python."""

    entry_points: list[str]
    replaced: list[Survey]
    """Conda packages of which pip's part needs another version."""


def install_wheels(recipe: Recipe, target: Target, python: Download, surveys: list[Survey], scratch: Path) -> Installed:
    prefix, root = scratch / "prefix", scratch / "root"
    here, there = layout_of(this_platform(), version_of(python)), layout_of(target.platform, version_of(python))
    site = prefix / here.site_packages
    site.mkdir(parents=True)
    stand_ins = [(_stand_in(site, metadata), each) for each in surveys for metadata in each.distributions]
    _run_uv(recipe, target, python, prefix)
    replaced = [each for folder, each in stand_ins if folder and not (folder / _STAND_IN).exists()]
    for marker in list(site.glob(f"*/{_STAND_IN}")):
        shutil.rmtree(marker.parent)
    entry_points = _tidy_metadata(site)
    scripts = _portable_scripts(prefix / here.scripts, entry_points)
    (prefix / ".lock").unlink(missing_ok=True)
    moves = {here.site_packages: there.site_packages, here.scripts: there.scripts, "": ""}
    for path, local in files_in(prefix).items():
        old = next(folder for folder in moves if not folder or path.startswith(f"{folder}/"))
        os.renames(local, root / (moves[old] + path[len(old) :]))
    return Installed(root, files_in(root), [f"{there.scripts}/{name}" for name in scripts], entry_points, replaced)


def _stand_in(site: Path, metadata: bytes) -> Path | None:
    """Makes it look as if a conda package's distribution were installed, so that it is kept if it will do."""
    headers = BytesHeaderParser().parsebytes(metadata)
    name, version = re.sub(r"\W+", "_", str(headers["Name"])).lower(), str(headers["Version"])
    if not re.fullmatch(r"\d[\w.+!]*", version):
        return None
    folder = site / f"{name}-{version}.dist-info"
    folder.mkdir(exist_ok=True)
    files = {"METADATA": metadata, _STAND_IN: b"", "RECORD": b""}
    files["RECORD"] = "".join(f"{folder.name}/{each},,\n" for each in files).encode()
    for each, content in files.items():
        (folder / each).write_bytes(content)
    return folder


def _run_uv(recipe: Recipe, target: Target, python: Download, prefix: Path) -> None:
    lists = {prefix.with_name("requirements.txt"): recipe.pip, prefix.with_name("limits.txt"): recipe.pip_constraints}
    command = [
        *(find_uv_bin(), "pip", "install", "--quiet", "--color=never", "--system-certs", "--link-mode=copy"),
        *("--index-strategy=unsafe-best-match", "--no-editable", "--no-sources", f"--prefix={prefix}"),
        *(f"--python={find_python(version_of(python))}", f"--python-version={python.version}"),
        f"--python-platform={target.wheel_platform}",
    ]
    for option, (path, lines) in zip(("--requirements", "--constraints"), lists.items(), strict=True):
        path.write_text("".join(f"{line.text}\n" for line in lines), encoding="utf-8")
        command += [f"{option}={path}"] if lines else []
    of_pip = {ours: os.environ[pips] for pips, ours in _PIP_SETTINGS.items() if pips in os.environ}
    done = subprocess.run(
        command,
        cwd=recipe.folder,
        env={**of_pip, **os.environ, **_SETTINGS},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        raise InvalidError(_explain(done.stderr, recipe, lists, target, version_of(python)))


def _explain(complaint: str, recipe: Recipe, lists: dict[Path, list[Line]], target: Target, python: str) -> str:
    origin = next((line.origin for line in recipe.pip if _is_named(line, complaint)), recipe.name)
    for path, lines in lists.items():
        # uv names our copy of the lines, by its whole path or from the current folder.
        copy = rf"(?:{re.escape(str(path.parent))}|[^\s`]*)[/\\]{re.escape(path.name)}"
        if at := re.search(rf"(?: at|:) {copy}:(\d+):\d+| in `{copy}` at position (\d+)", complaint):
            number = int(at[1]) - 1 if at[1] else path.read_bytes().count(b"\n", 0, int(at[2]))
            origin, complaint = lines[min(number, len(lines) - 1)].origin, complaint.replace(at[0], "")
    said = complaint.strip().removeprefix("error: ").splitlines()
    if len(said) > _LINES_OF_COMPLAINT:
        said[5 : 5 - _LINES_OF_COMPLAINT] = ["..."]
    if "Failed to build" in complaint or "built wheel" in complaint:
        elsewhere = target.platform != this_platform()
        remedy = f"add this build from a {target.platform} machine" if elsewhere else "install what its build needs"
        said.append(f"It has no wheel, so it had to be built on this machine: {remedy}, or take it from conda-forge.")
    if "Distribution not found at" in complaint:
        said.append("If `pip freeze` wrote that path, `pip list --format=freeze` writes versions in its place.")
    return "\n".join([f"{origin}: pip's packages cannot be had for Python {python} on {target.platform}:", *said])


def _is_named(line: Line, complaint: str) -> bool:
    if (path := re.search(r"(?:^\.|file:/)(/\S+)", line.text)) and path[1].rstrip("/") in complaint:
        return True
    name = re.match(r"[A-Za-z0-9][\w.-]*", line.text)
    spellings = name and re.sub(r"[-_.]+", "[-_.]", name[0])
    return bool(spellings and re.search(rf"(?i)(?<![\w-]){spellings}(?![\w-])", complaint))


def _tidy_metadata(site: Path) -> list[str]:
    """Removes what tells of this machine. Returns the commands that a worker must make."""
    commands = []
    for folder in sorted(site.glob("*.dist-info")):
        rows = (folder / "RECORD").read_bytes().splitlines()
        (folder / "RECORD").write_bytes(b"".join(row + b"\n" for row in sorted(rows) if not row.startswith(b"../")))
        parser = configparser.ConfigParser(delimiters=["="], interpolation=None, strict=False)
        parser.optionxform = str  # type: ignore[assignment, method-assign]
        parser.read(folder / "entry_points.txt", encoding="utf-8")
        for section in filter(parser.has_section, ("console_scripts", "gui_scripts")):
            commands += [f"{name} = {function}" for name, function in parser[section].items()]
    return commands


def _portable_scripts(folder: Path, entry_points: list[str]) -> list[str]:
    """Removes the commands that were made for this machine's Python. Returns the other scripts that named it."""
    for entry_point in entry_points:
        for suffix in ("", ".exe"):
            (folder / f"{entry_point.partition(' = ')[0]}{suffix}").unlink(missing_ok=True)
    scripts = []
    for name, path in files_in(folder).items():
        with path.open("rb") as file:
            shebang = _PYTHON_SHEBANG.match(file.read(_LONGEST_SHEBANG))
        if shebang:
            path.write_bytes(f"#!{DEFAULT_PLACEHOLDER}/bin/python\n".encode() + path.read_bytes()[shebang.end() :])
            scripts.append(name)
    return scripts
