"""The agent's part in WebAssembly jobs. It never loads wasmtime itself; `runner.wasm` has the rest.

In the cache, such a module's root has the module's own files in FILES, and its programs as native code in COMPILED.
They are apart, so that no file of a user's is ever taken for native code.
"""

import os
import sys
from importlib.util import find_spec

from idlegrid_model.platforms import this_platform

FILES = "files"
COMPILED = "compiled"


def wasmtime_folder() -> str | None:
    """Of its native library, if it has one for this machine."""
    spec = find_spec("wasmtime")
    if spec is None or spec.origin is None or sys.maxsize < 2**32:
        return None
    folder = os.path.join(os.path.dirname(spec.origin), f"{sys.platform}-{this_platform().partition('-')[2]}")
    return folder if os.path.isdir(folder) else None
