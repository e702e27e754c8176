"""The archive that jobs run: `remote` and this machine's cloudpickle, so that workers need only Python."""

import importlib.util
import io
import marshal
import sys
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib.abc import InspectLoader
from types import CodeType
from typing import cast

from idlegrid._executor import remote

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
RUNTIME = "runtime.zip"

_MODULES = {
    "_idlegrid_calls.pyc": remote.__name__,
    "cloudpickle/__init__.pyc": "cloudpickle",
    "cloudpickle/cloudpickle.pyc": "cloudpickle.cloudpickle",
}

# Any Python can read this much.
_MAIN = f"""import os, sys
if getattr(getattr(sys, "implementation", None), "cache_tag", None) != {sys.implementation.cache_tag!r}:
    sys.exit("the calls need Python {PYTHON_VERSION}, like their client, but %s is %s" % (sys.executable, sys.version))
if __name__ == "__main__":
    sys.path[0] = os.path.abspath(sys.path[0])
    import _idlegrid_calls
    _idlegrid_calls.main()
"""


@cache
def runtime_archive() -> bytes:
    """Compiled, because compiling would cost each job more than all the rest of its start."""
    return archive({"__main__.py": _MAIN.encode(), **{path: _compiled(name) for path, name in _MODULES.items()}})


def archive(members: Mapping[str, bytes]) -> bytes:
    """Without dates, so that the same members have the same hash."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as file:
        for path in sorted(members):
            file.writestr(zipfile.ZipInfo(path), members[path])
    return packed.getvalue()


def _compiled(name: str) -> bytes:
    code = cast(InspectLoader, importlib.import_module(name).__loader__).get_code(name)
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshalled(cast(CodeType, code))


def marshalled(code: CodeType) -> bytes:
    # Later formats depend on reference counts, and so give one code different hashes. But 3.14 needs its own.
    return marshal.dumps(code, 2 if sys.version_info < (3, 14) else 5)
