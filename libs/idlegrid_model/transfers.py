"""Steps that pass files through one shared folder, as HTCondor's jobs do through their submit folder.

A *folder path* names a file there: it is clean and relative, and "" is the folder itself.
"""

import posixpath
import re
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.files import File, StreamName

CLUSTER = "cluster"
"""A placeholder in a step with `transfer`. Unless the step's values have it, it is the application's id."""

PROCESS = "process"
"""The column, if there is one, with a job's number in its cluster. Otherwise that is its `{index}`."""

OUTSIDE = ".outside"
"""What lies outside the folder is under this name, by its absolute path."""

FOLDER_MARK = ".idlegrid-folder"
"""An empty file of this name stands for its folder, which may have nothing else. Only the folder is ever made."""

EMPTY_SHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
"""No warehouse need have it."""

_DRIVE = re.compile(r"/?[A-Za-z]:[/\\]")


class Transfer(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Paths are as typed: relative to `initialdir`, or absolute. They may have placeholders, and are never globs."""

    initialdir: Annotated[str, Meta(description="Relative to the shared folder")] = ""
    program: Annotated[str, Meta(description="Relative to the shared folder. It arrives with its run bit")] | None = (
        None
    )
    inputs: Annotated[list[str], Meta(description="Each arrives by its base name; `dir/` is what is in dir")] = []
    stdin: str | None = None
    outputs: (
        Annotated[list[str], Meta(description="In the job's folder. If null, all new or changed files at its top")]
        | None
    ) = None
    remaps: Annotated[dict[str, str], Meta(description="Where outputs go instead")] = {}
    keep_paths: Annotated[bool, Meta(description="Relative inputs and outputs keep their folders")] = False
    stdout: str | None = None
    stderr: str | None = None
    log: Annotated[str, Meta(description="An HTCondor event log, which the client writes")] | None = None
    whole: Annotated[bool, Meta(description="The job gets the whole folder, and all that it changes comes back")] = (
        False
    )

    def streams(self) -> dict[StreamName, str]:
        """Those that go to files."""
        typed: dict[StreamName, str | None] = {"stdout": self.stdout, "stderr": self.stderr}
        return {name: path for name, path in typed.items() if path is not None}

    def texts(self) -> list[str]:
        single = (self.initialdir, self.program, self.stdin, self.stdout, self.stderr, self.log)
        return [*filter(None, single), *self.inputs, *(self.outputs or ()), *self.remaps, *self.remaps.values()]


class SharedFolder(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    root: Annotated[str, Meta(pattern="^/", description="Where it is on the submitter's machine; `/C:/x` on Windows")]
    files: Annotated[list[File], Meta(description="Those that jobs may need, as they were at submit")] = []
    environment: Annotated[dict[str, str], Meta(description="The submitter's variables that nodes' files name")] = {}


def locate(root: str, *parts: str) -> str:
    """The folder path of typed paths, each of which is relative to the one before it, or absolute."""
    if _DRIVE.match(root):
        parts = tuple(("/" + part.lstrip("/") if _DRIVE.match(part) else part).replace("\\", "/") for part in parts)
    absolute = "/" + posixpath.normpath(posixpath.join(root, *parts)).lstrip("/")
    inside = root.rstrip("/") + "/"
    if (absolute + "/").startswith(inside) and not (absolute + "/").startswith(f"{inside}{OUTSIDE}/"):
        return absolute[len(inside) :]
    return (OUTSIDE + absolute).rstrip("/")


def is_outside(path: str) -> bool:
    return path.partition("/")[0] == OUTSIDE


def typed_path(path: str) -> str:
    """A folder path as its user knows it: relative inside the folder, and absolute outside."""
    return path.removeprefix(OUTSIDE) if is_outside(path) else path


def absolute_path(root: str, path: str) -> str:
    """Of a folder path."""
    top, _, rest = path.partition("/")
    return "/" + rest if top == OUTSIDE else posixpath.normpath(posixpath.join(root, path))


def mark_of(folder: str) -> File:
    return File(posixpath.join(folder, FOLDER_MARK), EMPTY_SHA256, 0)


def is_mark(path: str) -> bool:
    return path.rpartition("/")[2] == FOLDER_MARK
