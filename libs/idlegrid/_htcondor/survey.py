"""What a workflow's jobs will need of the submit folder, and where outside it they may leave files."""

import itertools
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Literal

from msgspec.structs import replace

from idlegrid._htcondor.files import DiskFolder
from idlegrid._htcondor.folder_files import FolderFiles
from idlegrid._htcondor.places import ANY_NUMBER, has_wildcard
from idlegrid._htcondor.stand_in_folders import WithItems, with_one_item
from idlegrid._submission.local_files import LocalFolder
from idlegrid_condor.folders import Folder, MissingError, Reading
from idlegrid_model.checks import check_depth, check_step_count
from idlegrid_model.errors import InvalidError, TooLargeError, naming
from idlegrid_model.gangs import RANK
from idlegrid_model.nodes import Node
from idlegrid_model.paths import is_glob
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.routing import Route, Source
from idlegrid_model.spec import ITERATION, Step
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.transfers import CLUSTER, Transfer, is_outside, locate

_MAY_LEAD_OUT = re.compile(r"\.\.|^[/\\]|^.:")
_MAY_MAKE_DOTS = re.compile(r"\.\.|^\.|\.$|^$")
_RETRY = re.compile(r"\([ \t]*retry\b", re.IGNORECASE)
_MOST_RETRIES_READ = 100
_NUMBERS = {CLUSTER: str(ANY_NUMBER), ITERATION: str(ANY_NUMBER)}


class Survey:
    """`is_late` says of a step that another may run before it, and make what is missing now."""

    def __init__(self, disk: DiskFolder, known: Collection[str] = ()) -> None:
        self.disk = disk
        self.files = FolderFiles(disk, known)
        self.places: set[str] = set()
        self.warnings: dict[str, None] = {}
        self._why_everything: str | None = None
        self._why_more: str | None = None
        """As that, but the whole folder is only a precaution."""

        self._found: dict[str, bool] = {}
        self._logged: list[tuple[Step, Transfer]] = []
        self._nodes = 0

    def add(self, reading: Reading, *, is_late: bool = False, depth: int = 1) -> None:
        check_depth(depth)
        for name, step in as_swept(reading.workflow.steps).items():
            comes_later = is_late or bool(step.needs or step.always or step.until)
            if step.workflow is not None:
                self.add(Reading(step.workflow, []), is_late=comes_later, depth=depth + 1)
            elif step.node is not None:
                self._add_node(replace(step.node, name=step.node.name or name), comes_later, depth)
            elif step.transfer is not None:
                with naming("" if reading.places else f"step {name!r}: "):
                    self._add_jobs(step, step.transfer, comes_later, reading.places)
                if step.transfer.whole:
                    self._why_everything = self._why_everything or f"step {name!r} may need any file"

    def finish(self) -> None:
        """Adds what no job names."""
        for path in self.disk.files_read:
            self.files.add(path)
        if reason := self._why_everything or self._why_more:
            try:
                self.warnings[self.files.add_everything(reason, but=set(self._event_logs()))] = None
            except TooLargeError:
                if self._why_everything:
                    raise
                self.warnings[f"{reason}, but the folder is too large to send whole, so only their files go"] = None
        self.files.add_found(self._found, "a node's queue statement matches files by their names")

    def _event_logs(self) -> Iterator[str]:
        """They are written only here, so a job would find an earlier run's."""
        for step, transfer in self._logged:
            for values in _distinct_values(step, (transfer.initialdir, transfer.log or "")):
                yield Route(transfer, self.disk.root, values).path(transfer.log or "")

    def _add_node(self, node: Node, is_late: bool, depth: int) -> None:
        self._nodes += 1
        check_step_count(self._nodes)
        if node.done:
            return
        with naming(f"node {node.name}: "):
            self._note_place(locate(self.disk.root, node.dir))
            self._need_folder(locate(self.disk.root, node.dir), is_late or bool(node.pre))
            if node.pre is not None:
                self._add_script(node, "pre", is_late)
            if node.post is not None:
                self._add_script(node, "post", True)
            is_late |= node.pre is not None
            for retry in range(0 if node.noop else self._tries_that_differ(node)):
                if reading := self._read_ahead(node, retry, is_late or retry > 0):
                    self.warnings.update(dict.fromkeys(reading.warnings))
                    self.add(reading, is_late=is_late or retry > 0, depth=depth + (node.dag is not None))

    def _tries_that_differ(self, node: Node) -> int:
        if not node.retries or node.dag is not None:
            return 1
        data = self.disk.read(locate(self.disk.root, node.dir, node.submit)) if node.submit else None
        texts = (node.text or (data or b"").decode("latin-1"), *node.vars.values(), *node.appended_vars.values())
        differ = any(map(_RETRY.search, texts))
        return 1 + min(node.retries, _MOST_RETRIES_READ) * differ

    def _add_script(self, node: Node, which: Literal["pre", "post"], is_late: bool) -> None:
        from idlegrid_condor.stages import Facts, script_step

        step = script_step(node, which, self.disk.root, Facts(node.name, cluster=ANY_NUMBER))
        if step.transfer is not None:
            self._add_jobs(step, step.transfer, is_late, {})
        self._why_everything = self._why_everything or "scripts may need any file"

    def _read_ahead(self, node: Node, retry: int, is_late: bool) -> Reading | None:
        try:
            reading = _read(node, self.disk, retry)
        except MissingError:
            if not is_late:
                raise
            self._why_everything = self._why_everything or f"what node {node.name} needs is not known until it is ready"
        else:
            self._found |= reading.found
            if reading.found and is_late:
                self._why_more = self._why_more or f"node {node.name} may come to have other items than it has now"
            return reading
        # This still tells its warnings, its variables, and the inputs that lie outside or that all its jobs share.
        with suppress(InvalidError):
            return _read(replace(node, text=node.text and with_one_item(node.text)), WithItems(self.disk), retry)
        return None

    def _add_jobs(self, step: Step, transfer: Transfer, is_late: bool, places: Mapping[str, str]) -> None:
        def blaming(command: str) -> AbstractContextManager[None]:
            return naming(f"{places[command]}: " if places else "")

        needed = (transfer.initialdir, transfer.program or "", transfer.stdin or "", *transfer.inputs)
        for values in _distinct_values(step, needed):
            route = Route(replace(transfer, whole=False), self.disk.root, values)
            with blaming("initialdir"):
                self._need_folder(route.path(""), is_late)
            for source in route.sources():
                if not self.files.has_file(source.path):
                    is_stdin = transfer.stdin is not None and source.path == route.path(transfer.stdin)
                    with blaming(
                        "executable" if source.is_program else "input" if is_stdin else "transfer_input_files"
                    ):
                        self._need(source, is_late)
        self._check_ways_up(step, transfer)
        self._note_places(step, transfer)
        if transfer.log is not None:
            self._logged.append((step, transfer))

    def _need(self, source: Source, is_late: bool) -> None:
        if not (self.files.add(source.path) or is_late):
            raise self._missing(source.path)
        if source.is_program and not (self.files.has_file(source.path) or is_late):
            raise InvalidError(f"{str(self.disk.local(source.path))!r} is a folder")

    def _check_ways_up(self, step: Step, transfer: Transfer) -> None:
        """The grid knows no links, so it would take `link/..` for the folder that the link is in."""
        if not (any(".." in text for text in transfer.texts()) or any(map(_MAY_MAKE_DOTS.search, _values_of(step)))):
            return
        single = (transfer.stdin, transfer.stdout, transfer.stderr, transfer.log)
        texts = ("", *transfer.inputs, *transfer.remaps.values(), *filter(None, single))
        for way in (("", transfer.program or ""), *((transfer.initialdir, text) for text in texts)):
            for values in _distinct_values(step, way, _NUMBERS | {"index": "0"}):
                if ".." in (typed := posixpath.join(*(fill(text, values) for text in way))).split("/"):
                    self.disk.check_way(typed)

    def _need_folder(self, path: str, is_late: bool) -> None:
        if not (self.files.add_mark(path) or is_late):
            shown = str(self.disk.local(path)).replace(str(ANY_NUMBER), "$(Cluster)")
            raise InvalidError(f"there is no folder {shown!r} to start from")

    def _missing(self, path: str) -> InvalidError:
        shown = str(self.disk.local(path)) if is_outside(path) else path
        if has_wildcard(path):
            return InvalidError(f"{shown.replace(str(ANY_NUMBER), '$(Cluster)')!r} cannot exist before the submit")
        if " " in shown and os.path.exists(self.disk.base / shown.split()[0]):
            return InvalidError(f"{shown!r} does not exist; put commas between the files")
        if is_glob(shown):
            return InvalidError(f"{shown!r} does not exist; a job's inputs are names, and never patterns")
        return LocalFolder(self.disk.base).missing(shown)

    def _note_places(self, step: Step, transfer: Transfer) -> None:
        remapped = (to + posixpath.basename(name) if to.endswith("/") else to for name, to in transfer.remaps.items())
        typed = ["", *remapped, *filter(None, (transfer.stdout, transfer.stderr, transfer.log))]
        texts = (transfer.initialdir, *typed)
        for values in _distinct_values(step, texts, _NUMBERS | {"index": str(ANY_NUMBER)}):
            if any(_MAY_LEAD_OUT.search(fill(text, values)) for text in texts):
                route = Route(transfer, self.disk.root, values)
                for path in map(route.path, typed):
                    self._note_place(path)

    def _note_place(self, path: str) -> None:
        if is_outside(path):
            self.places.add(path)


def _read(node: Node, folder: Folder, retry: int) -> Reading:
    from idlegrid_condor.stages import Facts, read_node

    return read_node(node, folder, Facts(node.name, retry, cluster=ANY_NUMBER))


def _values_of(step: Step) -> Iterator[str]:
    """All that its placeholders stand for, but for numbers."""
    sweep = sweep_of(step)
    rows = step.param.values() if step.param else map(sweep.row, range(len(sweep) if sweep.names else 0))
    return itertools.chain(step.values.values(), itertools.chain.from_iterable(rows))


def _distinct_values(step: Step, texts: Iterable[str], open: Mapping[str, str] = _NUMBERS) -> Iterator[dict[str, str]]:
    """Of enough jobs to fill the texts in every way. `open` stands in for placeholders that the step does not give."""
    joined = "\n".join(texts)
    if not step.mpi:
        return _of_jobs(step, joined, open)
    ranks = range(step.mpi if has_placeholder(joined, (RANK,)) else 1)
    return ({RANK: str(rank)} | values for values in _of_jobs(step, joined, open) for rank in ranks)


def _of_jobs(step: Step, joined: str, open: Mapping[str, str]) -> Iterator[dict[str, str]]:
    sweep = sweep_of(step)
    constants = {"index": "0", **dict.fromkeys(sweep.names, ""), **open, **step.values}
    used = [name for name in sweep.names if has_placeholder(joined, (name,))]
    rows: Iterable[Iterable[str]]
    if "index" not in open and has_placeholder(joined, ("index",)):
        yield from (constants | sweep.values(position) for position in range(len(sweep)))
        return
    if step.param is not None or not used:
        rows = itertools.product(*((step.param or {})[name] for name in used))
    else:
        columns = [sweep.names.index(name) for name in used]
        rows = dict.fromkeys(tuple(row[at] for at in columns) for row in map(sweep.row, range(len(sweep))))
    yield from (constants | dict(zip(used, row, strict=True)) for row in rows)
