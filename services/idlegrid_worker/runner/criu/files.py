"""The files that go with a process image: all that the job has written, anywhere. `tar` handles them, as the job."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator, Mapping

from idlegrid_worker.runner.criu import rights, tools
from idlegrid_worker.runner.files.scratch import Scratch
from idlegrid_worker.runner.sandbox import HOME, JOB, SHARED_MEMORY, TEMPORARY

assert sys.platform == "linux"

_PLACES = (JOB, TEMPORARY, HOME, SHARED_MEMORY)


class Files:
    def __init__(self, scratch: Scratch) -> None:
        """Before the job starts."""
        self._scratch = scratch
        self._shown = {f"{place}/{name}" for place in _PLACES[1:] for name in os.listdir(place)}

    def pack(self, archive: str) -> dict[str, int]:
        """Leaves out the inputs that are as they were, and returns their modes."""
        inputs = {}
        with open(os.memfd_create("listing"), "r+b") as listing, open(archive, "xb") as output:
            with self._scratch.as_job():
                for path in self._paths(*_PLACES):
                    if self._scratch.is_unchanged_input(name := path.removeprefix(f"{JOB}/")):
                        inputs[name] = os.lstat(path).st_mode
                    else:
                        listing.write(os.fsencode(path[1:]) + b"\0")
            listing.seek(0)
            options = ("--format=posix", "--sparse", "--no-recursion", "--null", "--files-from=-")
            tools.run(["tar", "--create", "--file=-", *options], rights.as_job, stdin=listing, stdout=output)
        return inputs

    def unpack(self, archive: str, inputs: Mapping[str, int]) -> None:
        """Into a folder that has all of its inputs. Those that the job had changed or removed go first."""
        with self._scratch.as_job():
            for path in reversed(list(self._paths(JOB))[1:]):
                name, mode = path.removeprefix(f"{JOB}/"), os.lstat(path).st_mode
                if stat.S_ISDIR(mode):
                    with contextlib.suppress(OSError):
                        os.rmdir(path)
                elif name not in inputs:
                    os.unlink(path)
                    self._scratch.count_as_written([name])
                elif stat.S_ISREG(mode):
                    os.chmod(path, inputs[name] & 0o777)
        with open(archive, "rb") as source:
            options = ("--preserve-permissions", "--warning=no-timestamp")
            tools.run(["tar", "--extract", "--file=-", *options], rights.as_job, stdin=source)

    def _paths(self, *tops: str) -> Iterator[str]:
        """Each folder comes before what it holds."""
        pending = list(tops)
        while pending:
            if (path := pending.pop()) not in self._shown:
                yield path
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    pending += [f"{path}/{name}" for name in os.listdir(path)]
