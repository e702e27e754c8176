"""Python rules on a worker that has Python and nothing else: their values are pickled, and Snakemake's code sent."""

import importlib
import io
import os
import pickle
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
from snakemake.io import AnnotatedString, _IOFile

from idlegrid._executor.runtime import archive
from idlegrid._executor.sources import is_own
from idlegrid._snakemake.errands import Command
from idlegrid._snakemake.places import JOB_MARK, ROOT_MARK, TMP_MARK, Relocation
from idlegrid._snakemake.wrapper import PYTHON_VARIABLE
from snakemake_executor_plugin_idlegrid._refusals import UnsupportedError

LIBRARY = "snakemake.zip"

_PACKAGES = (
    "cloudpickle",
    "snakemake",
    "snakemake_interface_common",
    "snakemake_interface_logger_plugins",
    "snakemake_interface_storage_plugins",
)
"""All that `snakemake.shell` and `snakemake.io` need. They are pure Python."""

_ONLY_HERE = {
    "Workflow": "workflow",
    "Rules": "rules",
    "Rule": "rules",
    "RuleProxy": "rules",
    "Checkpoints": "checkpoints",
}
"""Snakemake's classes, and what a Snakefile knows them as."""

_FIELD = re.compile(r"\{([A-Za-z_]\w*)")


class Wanted(NamedTuple):
    description: str
    test: str
    version: str | None


_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
THIS_VERSION = Wanted(f"Python {_VERSION}, as Snakemake has", f"== {sys.version_info[:2]}", _VERSION)
"""A `run:` travels as byte code."""

ANY_VERSION = Wanted("Python 3.11 or later", ">= (3, 11)", None)


def version_for(wanted: Wanted, offered: Counter[str]) -> str:
    """Of the workers' own Pythons: this one if it will be found, or else the most common."""
    if wanted.version or offered[_VERSION] or not offered:
        return _VERSION
    return offered.most_common(1)[0][0]


def command(wanted: Wanted, call: str) -> Command:
    """`call` is the path of a pickle."""
    arguments = f'"{JOB_MARK}/{LIBRARY}" "{call}" "{ROOT_MARK}" "{TMP_MARK}"'
    advice = "give the rule an environment with the resource idlegrid_module, or make it a localrule"
    return Command(
        ("bash",),
        f'for python in "${PYTHON_VARIABLE}" python3 python python{_VERSION}; do\n'
        f"    \"$python\" -S -c 'import sys; sys.exit(not sys.version_info[:2] {wanted.test})' 2>/dev/null &&\n"
        f'        exec "$python" {arguments}\n'
        "done\n"
        f"echo 'this rule needs {wanted.description}, and there is none on its PATH here: {advice}' >&2\n"
        "exit 127\n",
        quotes_marks=True,
    )


def library() -> bytes:
    """Python can run it. It has the same bytes each time, so that workers keep it."""
    members = {"__main__.py": Path(__file__).with_name("_on_worker.py")}
    for name in _PACKAGES:
        folder = Path(importlib.import_module(name).__path__[0])
        members |= {file.relative_to(folder.parent).as_posix(): file for file in folder.rglob("*.py")}
    return archive({name: file.read_bytes() for name, file in members.items()})


def constants_in(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from constants_in(constant)
        elif isinstance(constant, str):
            yield constant


def portable(function: FunctionType) -> tuple[FunctionType, dict[str, Any]]:
    """With the globals that it names only in text, as in `shell("sort {OPTIONS}")`, which pickling would not see."""
    names = {name for text in constants_in(function.__code__) for name in _FIELD.findall(text)}
    names -= {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    return function, {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}


def pickled(call: object, relocate: Relocation) -> bytes:
    with ExitStack() as stack:
        try:
            _Pickler(written := io.BytesIO(), relocate, stack).dump(call)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise UnsupportedError(f"it uses a value that cannot be sent to a worker ({error})") from None
    return written.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Texts that the worker must change go as persistent ids. So do Snakemake's own, which hold the whole workflow."""

    def __init__(self, file: io.BytesIO, relocate: Relocation, stack: ExitStack) -> None:
        super().__init__(file, protocol=4)
        self._relocate = relocate
        self._stack = stack
        self._seen: set[str] = set()

    def persistent_id(self, value: object) -> tuple[bool, bytes] | None:
        if not isinstance(value, str | PurePath):
            return None
        text = self._relocate(str(value)) if "/" in str(value) else str(value)
        if isinstance(value, _IOFile | AnnotatedString | PurePath) or ROOT_MARK in text or TMP_MARK in text:
            return isinstance(value, PurePath), os.fsencode(text)
        return None

    def reducer_override(self, value: object) -> Any:
        if value is os.environ or value is os.environb:
            # The job's own is meant, and this one has secrets.
            return getattr, (os, "environ" if value is os.environ else "environb")
        is_snakemakes = str(type(value).__module__).startswith("snakemake.")
        if is_snakemakes and (name := _ONLY_HERE.get(type(value).__name__)):
            raise UnsupportedError(f"it uses `{name}`, which exists only here; pass what it needs of that in `params:`")
        if isinstance(value, FunctionType | type) and value.__module__ is None:
            # So it is for what a Snakefile defines, which must go by value as a script's own does.
            self._stack.callback(setattr, value, "__module__", None)
            value.__module__ = "__main__"
        elif isinstance(value, ModuleType | FunctionType | type):
            self._send_if_local(value.__name__ if isinstance(value, ModuleType) else value.__module__)
        return super().reducer_override(value)

    def _send_if_local(self, name: str) -> None:
        """A module of the workflow's own goes by value, since no worker could import it."""
        if name in self._seen:
            return
        self._seen.add(name)
        file = getattr(module := sys.modules.get(name), "__file__", None)
        if not file or not is_own(Path(file)):
            return
        if name.partition(".")[0] not in (*_PACKAGES, *cloudpickle.list_registry_pickle_by_value()):
            cloudpickle.register_pickle_by_value(module)
            self._stack.callback(cloudpickle.unregister_pickle_by_value, module)
