"""HTCondor's rules for a job whose files pass through a shared folder: how it starts, and what it gives back."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

from idlegrid_model import words
from idlegrid_model.paths import parents
from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner import programs
from idlegrid_worker.runner.files import outputs
from idlegrid_worker.runner.files.outputs import Found, Walk
from idlegrid_worker.runner.files.scratch import Scratch
from idlegrid_worker.runner.files.streams import add_transcripts
from idlegrid_worker.runner.messages import Layout, Reply, Request, Transfer

_NO_INPUTS = Layout(folders=[], files={}, links={}, watched=[])


class _Search(Walk):
    """Goes on past what cannot be an output, and keeps the reasons."""

    def __init__(self, scratch: Scratch, unmatched: dict[str, str] | None = None) -> None:
        """With `unmatched`, a named output that is absent is put there, and is no fault."""
        super().__init__(scratch)
        self.faults: list[JobError] = []
        self._unmatched = unmatched

    def at(self, path: str, source: str | None = None, above: tuple[str, ...] = ()) -> Iterator[Found]:
        with self._noting_faults(path):
            outputs.final_path(path)
            yield from super().at(path, source, above)

    def named(self, paths: list[str]) -> Iterator[Found]:
        absent = [path for path in paths if not os.path.lexists(path)]
        if self._unmatched is not None:
            self._unmatched.update((path, _not_written([path])) for path in absent)
        elif absent:
            self.faults.append(JobError(Reason.OUTPUT_MISSING, _not_written(absent)))
        for path in paths:
            if path == ".":
                yield from self.everything()
            elif path not in absent:
                yield from self.at(path)

    def changed_at_top(self) -> Iterator[Found]:
        for name in self._names():
            if not (os.path.isdir(name) or self._scratch.is_unchanged_input(name)):
                yield from self.at(name)

    def everything(self) -> Iterator[Found]:
        for name in self._names():
            yield from self.at(name, above=(self._scratch.folder,))

    def _names(self) -> list[str]:
        with self._noting_faults("."):
            return sorted(os.listdir())
        return []

    @contextlib.contextmanager
    def _noting_faults(self, path: str) -> Iterator[None]:
        try:
            yield
        except JobError as error:
            self.faults.append(error)
        except OSError as error:
            self.faults.append(outputs.invalid(f"the output {path!r} cannot be read: {error.strerror}"))


def prepare(request: Request, environment: dict[str, str], scratch: Scratch) -> None:
    """The job's variables may be copies of the submitter's, which name that machine's folders. Raises JobError."""
    environment |= dict.fromkeys(("PWD", "_CONDOR_SCRATCH_DIR", "_CONDOR_JOB_IWD"), scratch.folder)
    environment |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), scratch.temporary)
    with scratch.as_job():
        _check_line_ending(request.get("program", request["command"][0]))
        if "HOME" in environment and not os.path.isdir(environment["HOME"]):
            environment["HOME"] = request["transfer"]["home"] or scratch.temporary


def collect(request: Request, scratch: Scratch, reply: Reply) -> None:
    """Its files, and all of each stream that an earlier attempt began."""
    spool = request["spool"]
    give_back(scratch, request["transfer"], request["layout"], spool, reply)
    if "saving" in request and (resumed := [each for each in request["saving"]["transcripts"] if each[2]]):
        add_transcripts(resumed, scratch, spool, spool, reply.setdefault("outputs", []))


def give_back(scratch: Scratch, transfer: Transfer, layout: Layout | None, spool: str, reply: Reply) -> None:
    """Moves the outputs to the spool. One that was not asked for by name, and cannot be had, only gets a note."""
    search, mark = _Search(scratch, reply.get("unmatched")), transfer["folder_mark"]
    with scratch.as_job():
        found = islice(_wanted(search, scratch, transfer, layout or _NO_INPUTS), outputs.MOST_OUTPUTS + 1)
        sources = {path if source else f"{path}/{mark}": source for path, source in found if path != mark}
        removed = _removed(layout) if layout and transfer["whole"] else []
    faults = search.faults
    if transfer["outputs"] is None and faults:
        others = f"; nor were {len(faults) - 1:,} more" * (len(faults) > 1)
        reply.setdefault("notes", []).append(f"a file was not returned, since {faults[0]}{others}")
        faults = []
    try:
        if sources:
            reply["outputs"] = outputs.spool_all(scratch, sources, spool)
        if removed:
            reply["removed"] = removed
    except JobError as error:
        faults = [error]
    if faults:
        reply["output_fault"] = (faults[0].reason.value, str(faults[0]))


def changed_files(scratch: Scratch) -> list[str]:
    """The new or changed files at the top, with the links that lead to one in the job's folder."""
    return [path for path, _ in _Search(scratch).changed_at_top()]


def _check_line_ending(program: str) -> None:
    """Beforehand, since an interpreter with options, or a container's engine, would fail in words of its own."""
    is_sent = "/" in program and not program.startswith("/")
    if is_sent and sys.platform != "win32" and (fault := programs.line_ending_fault(program)):
        raise fault


def _not_written(paths: list[str]) -> str:
    return f"it did not write {words.listing(map(repr, paths))}, which it was to return"


def _wanted(search: _Search, scratch: Scratch, transfer: Transfer, layout: Layout) -> Iterable[Found]:
    if transfer["outputs"] is not None:
        return search.named(transfer["outputs"])
    if not transfer["whole"]:
        return (found for found in search.changed_at_top() if found[0] != transfer["program"])
    were_empty = set(layout["folders"]) - _holders(layout)
    return (
        (path, source)
        for path, source in search.everything()
        if not (_is_as_given(scratch, layout, path, source) if source else path in were_empty)
    )


def _is_as_given(scratch: Scratch, layout: Layout, path: str, source: str) -> bool:
    if not outputs.is_input(scratch, path, source):
        return False
    given = layout["files"].get(path)
    return sys.platform == "win32" or given is None or not (given[3] ^ os.lstat(source).st_mode) & stat.S_IXUSR


def _removed(layout: Layout) -> list[str]:
    """A folder that is gone stands for all that was in it."""
    gone = {path for path in layout["files"] if _is_gone(path, was_folder=False)}
    gone |= {path for path in {*layout["folders"], *_holders(layout)} if _is_gone(path, was_folder=True)}
    return sorted(path for path in gone if gone.isdisjoint(parents(path)))


def _is_gone(path: str, *, was_folder: bool) -> bool:
    """In doubt it is not, since the submitter's own copy would go too."""
    try:
        mode = os.lstat(path).st_mode
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return stat.S_ISREG(mode) if was_folder else stat.S_ISDIR(mode)


def _holders(layout: Layout) -> set[str]:
    """The folders that have something in them."""
    return {folder for path in (*layout["folders"], *layout["files"], *layout["links"]) for folder in parents(path)}
