"""The forms in which the cache holds a file, and how each is made and checked."""

import os
import shutil
import zlib
from enum import StrEnum
from typing import NamedTuple

from idlegrid_model.files import File
from idlegrid_worker.inputs import contents
from idlegrid_worker.inputs.contents import Content


class Form(StrEnum):
    """One hash may be wanted in several forms. All but the first are made from the first."""

    PLAIN = "plain"
    EXECUTABLE = "executable"
    UNPACKED = "unpacked"
    PROGRAM = "program"
    """A module's root, with this one file in it."""

    ENVIRONMENT = "environment"
    """A module's root, with the packages in this file installed."""

    WASM = "wasm"
    """A module's root, with the WebAssembly programs that are in this file compiled."""


class Want(NamedTuple):
    file: File
    form: Form
    is_archive: bool = False
    """It holds WebAssembly programs; or it is encrypted, and is unpacked for each job by its runner."""

    @property
    def needs_set_up(self) -> bool:
        """By a child process, into something several times its size."""
        return self.form in (Form.ENVIRONMENT, Form.WASM)

    @property
    def key(self) -> str:
        if self.form is Form.WASM:
            from idlegrid_worker.wasm.use import compiler_mark

            mark = zlib.crc32(f"{self.is_archive} {self.file.path}".encode(), compiler_mark())
            return f"{self.file.sha256}.{self.form}{mark:x}"
        suffix = f"{zlib.crc32(self.file.path.encode()):x}" if self.form is Form.PROGRAM else ""
        return f"{self.file.sha256}.{self.form}{suffix}"


def inspect(path: str, want: Want, thorough: bool, settled_at: int | None) -> Content | None:
    if want.form is Form.ENVIRONMENT:
        from idlegrid_worker.environments.activation import is_prepared

        return contents.inspect_tree(path, thorough) if is_prepared(contents.root_of(path)) else None
    if want.form in (Form.UNPACKED, Form.PROGRAM, Form.WASM):
        return contents.inspect_tree(path, thorough)
    return contents.inspect_file(path, want.file.sha256, want.form is Form.EXECUTABLE, None if thorough else settled_at)


def copy_or_unpack(source: str, draft: str, want: Want) -> Content:
    if want.form is Form.EXECUTABLE:
        shutil.copyfile(source, draft)
        return contents.seal_file(draft, want.file.sha256, executable=True)
    os.mkdir(draft)
    if want.form is Form.PROGRAM:
        contents.place_program(source, contents.root_of(draft), want.file)
    else:
        # Many workers never see an archive, and need not carry the code for one.
        from idlegrid_worker.inputs.archives import unpack

        unpack(source, contents.root_of(draft), want.file.path)
    return contents.seal_tree(draft)
