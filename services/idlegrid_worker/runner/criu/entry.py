"""Such a runner's start. It has the same view as any sandboxed runner."""

import sys
from functools import partial

from idlegrid_worker.runner.criu.saver import ImageSaver
from idlegrid_worker.runner.criu.tree import MovableTree, leave_low_numbers_free
from idlegrid_worker.runner.main import serve
from idlegrid_worker.runner.posix.tree import prepare
from idlegrid_worker.runner.sandbox import kernel
from idlegrid_worker.runner.sandbox.entry import become_nobody, move_in
from idlegrid_worker.runner.sandbox.room import Room

assert sys.platform == "linux"


def main(scratch: str, worker_folder: str, criu: str, platform: str) -> None:
    wakeup = prepare()
    try:
        move_in(scratch)
        leave_low_numbers_free()
        become_nobody()
        kernel.set_option(kernel.DUMPABLE, 0)
        room = Room(scratch, worker_folder, kernel.Capabilities(), counts_processes=False)
    except OSError as error:
        sys.exit(f"the sandbox cannot be set up: {error}")
    serve(room, lambda _, out, err: MovableTree(wakeup, out, err), partial(ImageSaver, criu, platform))
