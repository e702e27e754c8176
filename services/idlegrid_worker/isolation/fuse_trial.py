"""Whether this machine can mount a submitter's folder."""

import os
import sys

assert sys.platform == "linux"

DEVICE = "/dev/fuse"


def can_mount(folder: str) -> bool:
    """Tried on `folder` by a child, in a namespace that ends with it, so that the worker itself loads nothing."""
    if not os.access(DEVICE, os.R_OK | os.W_OK):
        return False
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = int(not _try(folder))
        finally:
            os._exit(status)
    try:
        return os.waitpid(child, 0)[1] == 0
    except ChildProcessError:
        return False


def _try(folder: str) -> bool:
    import ctypes
    from importlib.util import find_spec

    from idlegrid_worker.mounts import LIBRARY
    from idlegrid_worker.runner import fuse

    ctypes.CDLL(LIBRARY)
    has_binding = find_spec("mfusepy") is not None
    if os.getuid():
        fuse.enter_user_namespace()
    fuse.enter_mount_namespace()
    os.close(fuse.mount(DEVICE, folder, writable=False))
    return has_binding
