"""Saves a job's processes and files as one checkpoint, and brings them back."""

import contextlib
import json
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping

from idlegrid_model.limits import MAX_CHECKPOINT_FILES, MIB
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.criu import rights, tools
from idlegrid_worker.runner.criu.clocks import Clocks
from idlegrid_worker.runner.criu.files import Files
from idlegrid_worker.runner.criu.tools import MoveError
from idlegrid_worker.runner.criu.tree import MovableTree
from idlegrid_worker.runner.messages import Cached, Reply, Saving
from idlegrid_worker.runner.sandbox.room import Room
from idlegrid_worker.runner.saving import Saver
from idlegrid_worker.runner.scratch import Scratch, copy_file, try_link
from idlegrid_worker.runner.tree import Tree

assert sys.platform == "linux"

_FACTS, _FILES, _LOG = "job.json", "files.tar", "criu.log"
_NAME = re.compile(rf"[\w-]+\.img|{_FACTS}|{_FILES}")
_OPTIONS = (
    "--unprivileged",
    "--no-default-config",
    "--manage-cgroups=ignore",
    "--network-lock=skip",
    "--file-locks",
    "-v1",
)
_LARGEST_UNNAMED_FILE = "--ghost-limit=1G"

# CRIU reads for ever from a file that is too short.
_CPU_TO_RESTORE = 5.0
_RESTORED_PER_SECOND = 10 * MIB

_ERROR = re.compile(r"Error \(\S+\): (.*)")
_HARMLESS = re.compile(r"create tun|RLIMIT_NOFILE|suspend\w* seccomp|exited, status|execvp|iptables")


class ImageSaver(Saver):
    def __init__(
        self, criu: str, platform: str, saving: Saving, tree: Tree, spool: str, reply: Reply, scratch: Scratch
    ) -> None:
        assert isinstance(tree, MovableTree) and isinstance(scratch, Room)
        super().__init__(saving, tree, spool, reply)
        self._program = criu
        self._platform = platform
        self._movable = tree
        self._room = scratch
        self._files = Files(scratch)
        self._clocks = Clocks()
        reply["spent"] = True

    def take_up(self) -> bool:
        if "image" not in self._saving:
            return True
        os.mkdir(folder := f"{self._room.root}/image")
        try:
            self._restore(folder, self._saving["image"])
        except (MoveError, OSError) as error:
            self._note(f"it started over, since its process image could not be restored: {error}")
        except (ValueError, LookupError, TypeError, RecursionError):
            self._note("it started over, since its process image is damaged")
        remove_quietly(folder)
        return self._tree.alive

    def save_running(self, ran: float) -> bool:
        began = time.monotonic()
        try:
            return self._save()
        finally:
            self.due = ran + time.monotonic() - began + self._saving["every"]
            self._tree.resume()

    def before_terminating(self) -> None:
        # What it did on SIGTERM, it would do again or undo.
        if self._save():
            self._tree.finish()

    def _save(self) -> bool:
        folder = self._next_folder()
        try:
            self._dump(folder)
            names = sorted(filter(_NAME.fullmatch, os.listdir(folder)))
            if len(names) > MAX_CHECKPOINT_FILES:
                raise MoveError("it has too many threads")
            files = [(name, os.stat(f"{folder}/{name}").st_size, False) for name in names]
            for at, name in enumerate(names):
                os.rename(f"{folder}/{name}", f"{folder}/{at}")
        except (MoveError, OSError) as error:
            remove_quietly(folder)
            # One that has just ended by itself has lost nothing.
            if not self._movable.has_ended():
                self._note(f"its process image could not be taken, so a move would lose its work: {error}")
            return False
        self._keep(files, self._platform)
        return True

    def _dump(self, folder: str) -> None:
        first = self._movable.hold()
        if self._room.has_ipc_objects():
            raise MoveError("it uses System V IPC or a message queue")
        self._criu(folder, rights.as_dumper, "dump", f"--tree={first}", "--leave-running", _LARGEST_UNNAMED_FILE)
        clocks, inputs = self._clocks.read(), self._files.pack(f"{folder}/{_FILES}")
        with open(f"{folder}/{_FACTS}", "x") as facts:
            json.dump({"streams": self._movable.streams, "clocks": clocks, "inputs": inputs}, facts)

    def _restore(self, folder: str, image: Mapping[str, Cached]) -> None:
        def criu(pipes: list[int]) -> None:
            given = [f"--inherit-fd=fd[{pipe}]:{name}" for pipe, name in zip(pipes, facts["streams"], strict=True)]
            cpu_seconds = _CPU_TO_RESTORE + sum(cached[1] for cached in image.values()) / _RESTORED_PER_SECOND
            options = ("--restore-detached", "--leave-stopped", *given)
            self._criu(folder, rights.as_restorer, "restore", *options, passing=tuple(pipes), cpu_seconds=cpu_seconds)

        for name, cached in image.items():
            if not _NAME.fullmatch(name):
                raise ValueError(name)
            if not try_link(source := self._room.reach(cached[0]), f"{folder}/{name}"):
                copy_file(source, f"{folder}/{name}", 0o444)
        with open(f"{folder}/{_FACTS}", "rb") as file:
            facts = json.load(file)
        self._files.unpack(f"{folder}/{_FILES}", facts["inputs"])
        self._clocks.set(facts["clocks"])
        self._movable.restore(criu)

    def _criu(
        self,
        folder: str,
        who: Callable[[], None],
        *arguments: str,
        passing: tuple[int, ...] = (),
        cpu_seconds: float = math.inf,
    ) -> None:
        with _opened(folder) as images:
            command = [self._program, *arguments, *_OPTIONS, f"--images-dir=/proc/self/fd/{images}", f"-o{_LOG}"]
            try:
                tools.run(command, who, passing=(images, *passing), cpu_seconds=cpu_seconds)
            except MoveError as error:
                with contextlib.suppress(OSError), open(f"{folder}/{_LOG}", errors="replace") as log:
                    error = MoveError(first_error(log.read(1 << 16)) or error)
                raise error from None


def first_error(log: str) -> str | None:
    return next((f"CRIU says: {text}" for text in _ERROR.findall(log) if not _HARMLESS.search(text)), None)


@contextlib.contextmanager
def _opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
