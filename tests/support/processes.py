"""Looking at processes that may end at any moment, even between being listed and being asked."""

import contextlib

import psutil


def name_of(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.name()
    return None


def command_of(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


def environment_of(process):
    with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
        return process.environ()
    return {}


def is_living(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
