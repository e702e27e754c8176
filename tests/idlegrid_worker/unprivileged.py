"""`python unprivileged.py COMMAND...` runs a command as an ordinary user, even if Python lives in root's home."""

import os
import sys
from pathlib import Path

from idlegrid_worker.runner.sandbox import kernel

USER = 4242
_PRIVATE_TREE = 0x44000


def main(command, user=USER, shown=()):
    kernel.call("unshare", kernel.NEW_MOUNTS)
    kernel.call("mount", None, "/", None, _PRIVATE_TREE, None)
    needed = {Path(each).resolve() for each in (sys.base_prefix, sys.prefix, Path(__file__).parents[2], *shown)}
    held = {path: os.open(path, os.O_PATH) for path in sorted(needed)}
    for locked in {above for path in needed for above in path.parents if not above.stat().st_mode & 0o001}:
        if locked.exists():
            kernel.mount("tmpfs", str(locked), "mode=755")
    for path, descriptor in held.items():
        if not path.exists():
            path.mkdir(parents=True)
            kernel.bind(f"/proc/self/fd/{descriptor}", str(path))
    os.chdir("/")
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
