"""The user's own modules, which workers cannot have installed: those that calls refer to, and all that these import."""

import ast
import dis
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import CodeType

from idlegrid._executor.runtime import archive

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_PACKAGE_FILE = "__init__.py"
_CAN_BE_IMPORTED = (os.sep + _PACKAGE_FILE, *EXTENSION_SUFFIXES, ".py", "")


def sources_archive(names: Iterable[str]) -> bytes | None:
    found = _with_imports(names)
    # Half of a package would hide a whole one that the worker has.
    compiled = {_top(name) for name, path in found.items() if path.name.endswith(tuple(EXTENSION_SUFFIXES))}
    members = dict(_member(name, path) for name, path in found.items() if _top(name) not in compiled)
    return archive(members) if members else None


def own_search_path() -> list[str]:
    """Where this process finds modules, but for the standard library."""
    return [entry for entry in map(os.path.abspath, sys.path) if not _is_standard(entry)]


@lru_cache(maxsize=1024)
def imported_by(code: CodeType, package: str) -> frozenset[str]:
    """By the `import` statements within a function."""
    names: set[str] = set()
    operations = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, members, operation in zip(operations, operations[1:], operations[2:], strict=False):
        if operation.opname == "IMPORT_NAME":
            names.update(_named("." * level.argval + operation.argval, members.argval or (), package))
    return frozenset(
        names.union(*(imported_by(each, package) for each in code.co_consts if isinstance(each, CodeType)))
    )


def _with_imports(names: Iterable[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    pending, seen = list(names), {"", "__main__"}
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if _top(name) not in sys.stdlib_module_names and (path := _locate(name)) and is_own(path):
            found[name] = path
            package = name if path.name == _PACKAGE_FILE else name.rpartition(".")[0]
            pending.append(name.rpartition(".")[0])
            pending += _imports_in(path, package, path.stat().st_mtime_ns) if path.suffix == ".py" else ()
    return found


def _locate(name: str) -> Path | None:
    """Its file, or a namespace package's folder. Nothing is imported."""
    if isinstance(file := getattr(sys.modules.get(name), "__file__", None), str):
        return Path(file) if os.path.isfile(file) else None
    parent, _, last = name.rpartition(".")
    if not parent:
        return _locate_top(name)
    if (above := _locate(parent)) is None or not (above.is_dir() or above.name == _PACKAGE_FILE):
        return None
    stem = (above if above.is_dir() else above.parent) / last
    return next(filter(Path.exists, (Path(f"{stem}{ending}") for ending in _CAN_BE_IMPORTED)), None)


def _locate_top(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return Path(place) if place and os.path.exists(place) else None


@lru_cache(maxsize=4096)
def _imports_in(path: Path, package: str, modified: int) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(path.read_bytes()))
    except (SyntaxError, ValueError):
        return []  # Whoever imports it will be told.
    names: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            names += _named("." * node.level + (node.module or ""), [each.name for each in node.names], package)
    return names


def _named(module: str, members: Iterable[str], package: str) -> Iterator[str]:
    """A member may be a module too."""
    try:
        module = importlib.util.resolve_name(module, package)
    except ImportError:
        return
    yield module
    yield from (f"{module}.{member}" for member in members if member.isidentifier())


def _member(name: str, path: Path) -> tuple[str, bytes]:
    stem = name.replace(".", "/")
    if path.is_dir():
        return f"{stem}/", b""
    return f"{stem}/{_PACKAGE_FILE}" if path.name == _PACKAGE_FILE else stem + path.suffix, path.read_bytes()


def _top(name: str) -> str:
    return name.partition(".")[0]


def is_own(path: Path) -> bool:
    return _PACKAGE_FOLDERS.isdisjoint(path.parts) and not _is_standard(str(path))


@lru_cache(maxsize=4096)
def _is_standard(place: str) -> bool:
    path = Path(place)
    folders = (sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "DLLs"))
    return _PACKAGE_FOLDERS.isdisjoint(path.parts) and any(map(path.is_relative_to, folders))
