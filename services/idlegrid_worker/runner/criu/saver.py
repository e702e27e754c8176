"""Saves a job's processes and files as one checkpoint, and brings them back."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial

from idlegrid_model.limits import MAX_CHECKPOINT_FILES
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.criu.clocks import Clocks
from idlegrid_worker.runner.criu.files import Files
from idlegrid_worker.runner.criu.program import Criu
from idlegrid_worker.runner.criu.tools import MoveError
from idlegrid_worker.runner.criu.tree import MovableTree
from idlegrid_worker.runner.files.scratch import Scratch, try_link
from idlegrid_worker.runner.messages import Cached, Output, Reply, Saving
from idlegrid_worker.runner.sandbox.room import Room
from idlegrid_worker.runner.saving import Saver
from idlegrid_worker.runner.tree import Tree

assert sys.platform == "linux"

_FACTS, _FILES = "job.json", "files.tar"
_NAME = re.compile(rf"[\w-]+\.img|{_FACTS}|{_FILES}")

# A process that comes or goes at the wrong moment spoils a dump.
_TRIES = 3


class ImageSaver(Saver):
    def __init__(
        self, criu: str, platform: str, saving: Saving, tree: Tree, spool: str, reply: Reply, scratch: Scratch
    ) -> None:
        assert isinstance(tree, MovableTree) and isinstance(scratch, Room)
        super().__init__(saving, tree, spool, reply)
        os.mkdir(probes := f"{scratch.root}/probes")
        self._criu = Criu(criu, probes)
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
        for _ in range(_TRIES):
            folder = self._next_folder()
            try:
                self._keep(self._dump(folder), self._platform)
                return True
            except (MoveError, OSError) as error:
                cause = str(error)
            remove_quietly(folder)
            self._tree.resume()
            if self._movable.has_ended():
                return False
        self._note(f"its process image could not be taken, so a move would lose its work: {cause}")
        return False

    def _dump(self, folder: str) -> list[Output]:
        copier = self._room.copier
        if copier.is_plain:
            return _numbered(folder, self._dump_into(folder), folder, os.rename)
        os.mkdir(plain := f"{self._room.root}/dump")
        try:
            return _numbered(plain, self._dump_into(plain), folder, copier.take_out)
        finally:
            remove_quietly(plain)

    def _dump_into(self, folder: str) -> list[str]:
        self._check()
        self._criu.dump(folder, self._movable.first_process())
        self._check()
        clocks, inputs = self._clocks.read(), self._files.pack(f"{folder}/{_FILES}")
        with open(f"{folder}/{_FACTS}", "x") as facts:
            json.dump({"streams": self._movable.streams, "clocks": clocks, "inputs": inputs}, facts)
        if len(names := sorted(filter(_NAME.fullmatch, os.listdir(folder)))) > MAX_CHECKPOINT_FILES:
            raise MoveError("it has too many threads")
        return names

    def _check(self) -> None:
        """For what CRIU would leave behind without a word."""
        self._movable.first_process()
        if self._room.has_ipc_objects():
            raise MoveError("it uses System V IPC or a message queue")

    def _restore(self, folder: str, image: Mapping[str, Cached]) -> None:
        for name, cached in image.items():
            if not _NAME.fullmatch(name):
                raise ValueError(name)
            source, copier = self._room.reach(cached[0]), self._room.copier
            if not (copier.is_plain and try_link(source, f"{folder}/{name}")):
                copier.bring_in(source, f"{folder}/{name}", 0o444)
        with open(f"{folder}/{_FACTS}", "rb") as file:
            facts = json.load(file)
        self._files.unpack(f"{folder}/{_FILES}", facts["inputs"])
        self._clocks.set(facts["clocks"])
        self._movable.restore(partial(self._criu.restore, folder, facts["streams"]))


def _numbered(dump: str, names: list[str], folder: str, move: Callable[[str, str], None]) -> list[Output]:
    for at, name in enumerate(names):
        move(f"{dump}/{name}", f"{folder}/{at}")
    return [(name, os.stat(f"{folder}/{at}").st_size, False) for at, name in enumerate(names)]
