"""Puts an environment's root in the place of the folder that a package was built in."""

import mmap
import os
import posixpath
import subprocess
import sys
import time

from idlegrid_model.conda_packages import PathEntry
from idlegrid_model.errors import InvalidError
from idlegrid_worker.inputs.archives import Expansion

# Linux before 5.1 cuts a longer line off.
_LONGEST_SHEBANG = 127
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def relocate(path: str, entry: PathEntry, root: str, expansion: Expansion) -> None:
    old, new = (entry.prefix_placeholder or "").encode(), os.fsencode(root)
    if entry.file_mode != "binary":
        _relocate_text(path, old, new, expansion)
    # Programs for Windows find their files by where they are.
    elif sys.platform != "win32" and os.path.getsize(path):
        if len(new) > len(old):
            raise InvalidError(
                f"{entry.path!r} has room for a path of {len(old)} bytes, and this worker needs {len(new)};"
                " use a newer build of the package, or give the worker a shorter --dir"
            )
        _relocate_binary(path, old, new)
    # A time in the past, so that even an immediate write changes it.
    os.utime(path, (time.time(), time.time() - 2))


def with_usable_shebang(script: bytes, root: bytes) -> bytes:
    """Where the system could not read the interpreter's path, it is found on PATH, which starts with the root."""
    line, newline, rest = script.partition(b"\n")
    named = line[2:].strip()
    if not line.startswith(b"#!") or not named.startswith(root + b"/"):
        return script
    if len(line) <= _LONGEST_SHEBANG and len(root.split()) == 1:
        return script
    interpreter, *arguments = named[len(root) :].split()
    words = [b"#!/usr/bin/env", *([b"-S"] if arguments else []), posixpath.basename(interpreter), *arguments]
    return b" ".join(words) + newline + rest


def _relocate_text(path: str, old: bytes, new: bytes, expansion: Expansion) -> None:
    with open(path, "r+b") as file:
        text = file.read()
        expansion.add(0, text.count(old) * (len(new) - len(old)))
        text = text.replace(old, new)
        file.seek(0)
        file.write(text if sys.platform == "win32" else with_usable_shebang(text, new))
        file.truncate()


def _relocate_binary(path: str, old: bytes, new: bytes) -> None:
    """Each C string is padded to the length that it had, so that nothing after it moves."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        end = 0
        while (start := data.find(old, end)) >= 0:
            terminator = data.find(b"\0", start + len(old))
            end = terminator if terminator >= 0 else len(data)
            data[start:end] = data[start:end].replace(old, new).ljust(end - start, b"\0")
        is_signed = data[:4] in _MACH_O
    if is_signed and sys.platform == "darwin":
        # macOS kills a program whose signature no longer fits it.
        subprocess.run(["/usr/bin/codesign", "--sign", "-", "--force", path], capture_output=True)
