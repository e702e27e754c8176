"""Compiles Python here. A worker may not run the environment's Python, and a job may not write to the environment."""

import logging
import os
import subprocess
from pathlib import Path

from idlegrid._environments.packing import Files, files_in
from idlegrid._environments.pythons import find_python
from idlegrid_model.errors import UnavailableError

log = logging.getLogger("idlegrid")

# For Python 3.7 and later. Byte code that is checked by hash is right whatever a worker does to its source's time.
_COMPILE = """
import importlib.util, os, py_compile, struct, sys

def is_compiled(source):
    try:
        with open(importlib.util.cache_from_source(source), "rb") as file:
            magic, flags, *stamp = struct.unpack("<4sIII", file.read(16))
    except (OSError, struct.error):
        return False
    status = os.stat(source)
    return magic == importlib.util.MAGIC_NUMBER and (flags or stamp == [int(status.st_mtime), status.st_size])

for root in sys.stdin.buffer.read().decode().splitlines():
    os.chdir(root)
    for folder, folders, names in os.walk("."):
        folders[:] = sorted(set(folders) - {"test", "tests"})
        for source in sorted(os.path.join(folder, name)[2:] for name in names if name.endswith(".py")):
            if not is_compiled(source):
                compiled = os.path.join(sys.argv[1], importlib.util.cache_from_source(source))
                mode = py_compile.PycInvalidationMode.CHECKED_HASH
                py_compile.compile(source, compiled, source.replace(os.sep, "/"), invalidation_mode=mode)
"""


def compile_sources(roots: list[Path], version: str, into: Path) -> Files:
    """Each root is laid out as on a worker. A file that does not compile is left for its import to complain of."""
    if not (roots := [root for root in roots if root.exists()]):
        return {}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        subprocess.run(
            [find_python(version), "-S", "-B", "-c", f"import sys; del sys.path[0]{_COMPILE}", into],
            input="\n".join(map(str, roots)).encode(),
            env=environment | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
            capture_output=True,
            check=True,
        )
    except (UnavailableError, subprocess.CalledProcessError) as error:
        cause = error if isinstance(error, UnavailableError) else f"Python {version} could not compile it"
        log.warning("the environment has no byte code of its own, so its imports will be slower: %s", cause)
        return {}
    return files_in(into)
