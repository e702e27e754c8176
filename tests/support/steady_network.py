"""Chromium fails its requests when any interface of the machine changes, so tests of the two take turns."""

import fcntl
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

_LOCK = Path(tempfile.gettempdir()) / f"idlegrid-tests-network-{os.getuid()}"


def steady_network():
    return _locked(fcntl.LOCK_SH)


def no_browser_open():
    return _locked(fcntl.LOCK_EX)


@contextmanager
def _locked(kind):
    # Whoever waits does so at the gate, so that a run of browser tests cannot keep the others out for ever.
    with open(f"{_LOCK}.gate", "a") as gate, open(_LOCK, "a") as lock:
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(lock, kind)
        fcntl.flock(gate, fcntl.LOCK_UN)
        yield
