"""Keeps out of the owner's memory what libraries would load, or keep, to no purpose."""

import gc
import os
import sys
from importlib import import_module

# aiohttp reads every certificate authority as it loads, twice; `web` does it when one is needed. The compiled
# frozenlist, which only aiohttp's tracing uses, brings the C++ library with it.
_WHILE_AIOHTTP_LOADS = {"SSL_CERT_FILE": os.devnull, "FROZENLIST_NO_EXTENSIONS": "1"}
_DONE_WITH = ("ruamel", "idlegrid_worker.owner.policy_file", "idlegrid_worker.owner.policy_keys")


def slim_down() -> None:
    """Once the options have been read, and before the agent is imported."""
    for name in [name for name in sys.modules if name.startswith(_DONE_WITH)]:
        package, _, child = name.rpartition(".")
        del sys.modules[name]
        if package in sys.modules:
            vars(sys.modules[package]).pop(child, None)
    gc.collect()
    before = {name: os.environ[name] for name in _WHILE_AIOHTTP_LOADS if name in os.environ}
    os.environ.update(_WHILE_AIOHTTP_LOADS)
    import_module("aiohttp")
    for name in _WHILE_AIOHTTP_LOADS:
        del os.environ[name]
    os.environ.update(before)
    gc.collect()
