"""What a workflow's jobs will need of the submit folder, and where outside it they may leave files."""

import itertools
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec.structs import replace

from idlegrid._places import ANY_NUMBER, has_wildcard
from idlegrid._submission.condor import DiskFolder
from idlegrid._submission.folder_files import FolderFiles
from idlegrid._submission.local_files import LocalFolder
from idlegrid._submission.stand_in_folders import AsSent, Watched, WithItems, with_one_item
from idlegrid_condor.folders import Folder, MissingError, Reading
from idlegrid_model.checks import check_depth, check_step_count
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.nodes import Node
from idlegrid_model.paths import is_glob
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.routing import Route
from idlegrid_model.spec import ITERATION, Step, Workflow
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.transfers import CLUSTER, Transfer, is_outside, locate
from idlegrid_model.units import format_size
from idlegrid_model.words import count

_MAY_LEAD_OUT = re.compile(r"\.\.|^[/\\]|^.:")
_NUMBERS = {CLUSTER: str(ANY_NUMBER), ITERATION: str(ANY_NUMBER)}


class _Listing(NamedTuple):
    """A node whose jobs may depend on what is in some folders."""

    node: Node
    reading: Reading
    folders: dict[str, Mapping[str, bool]]


class Survey:
    """`is_late` says of a step that another may run before it, and make what is missing now."""

    def __init__(self, disk: DiskFolder, known: Collection[str] = ()) -> None:
        self.disk = disk
        self.files = FolderFiles(disk, known)
        self.places: set[str] = set()
        self.warnings: dict[str, None] = {}
        self._why_everything: str | None = None
        self._listings: list[_Listing] = []
        self._nodes = 0

    def add_workflow(self, workflow: Workflow, *, is_late: bool = False, depth: int = 1) -> None:
        check_depth(depth)
        for name, step in as_swept(workflow.steps).items():
            comes_later = is_late or bool(step.needs or step.always or step.until)
            if step.workflow is not None:
                self.add_workflow(step.workflow, is_late=comes_later, depth=depth + 1)
            elif step.node is not None:
                self._add_node(replace(step.node, name=step.node.name or name), comes_later, depth)
            elif step.transfer is not None:
                with naming("" if _is_description(name) else f"step {name!r}: "):
                    self._add_jobs(step, step.transfer, comes_later)
                if step.transfer.whole:
                    self._why_everything = self._why_everything or f"step {name!r} may need any file"

    def finish(self) -> None:
        """Adds what no job names."""
        for path in self.disk.files_read:
            self.files.add(path)
        if self._why_everything:
            self.files.add_everything(self._why_everything)
        self._add_what_is_matched()

    def describe_everything(self) -> str | None:
        """If the whole folder is sent: why, and how much that is."""
        size = format_size(sum(source.size for source in self.files.sources.values()))
        return self._why_everything and (
            f"{self._why_everything}, so all of {self.disk.base} goes with it, but for what is hidden:"
            f" {count(len(self.files.sources), 'file')}, {size}"
        )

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
            if not node.noop and (reading := self._read_ahead(node, is_late)):
                self.warnings.update(dict.fromkeys(reading.warnings))
                self.add_workflow(reading.workflow, is_late=is_late, depth=depth + (node.dag is not None))

    def _add_script(self, node: Node, which: Literal["pre", "post"], is_late: bool) -> None:
        from idlegrid_condor.stages import Facts, script_step

        step = script_step(node, which, self.disk.root, Facts(node.name, cluster=ANY_NUMBER))
        if step.transfer is not None:
            self._add_jobs(step, step.transfer, is_late)
        self._why_everything = self._why_everything or "scripts may need any file"

    def _read_ahead(self, node: Node, is_late: bool) -> Reading | None:
        try:
            reading = _read(node, watched := Watched(self.disk))
        except MissingError:
            if not is_late:
                raise
            self._why_everything = self._why_everything or f"what node {node.name} needs is not known until it is ready"
        else:
            if watched.listed:
                self._listings.append(_Listing(node, reading, watched.listed))
            return reading
        # This still tells its warnings, its variables, and the inputs that lie outside or that all its jobs share.
        with suppress(InvalidError):
            return _read(replace(node, text=node.text and with_one_item(node.text)), WithItems(self.disk))
        return None

    def _add_what_is_matched(self) -> None:
        """A `queue` may match files that are no job's inputs."""
        as_sent = AsSent(self.disk, self.files.paths() if self._listings else ())
        added: set[str] = set()
        for node, reading, folders in self._listings:
            if not added.issuperset(folders) and not _reads_as(node, as_sent, reading):
                for folder in folders.keys() - added:
                    self.files.add_mark(folder)
                    self.files.add_entries(folder, folders[folder], f"node {node.name} matches files by their names")
                added.update(folders)

    def _add_jobs(self, step: Step, transfer: Transfer, is_late: bool) -> None:
        root = self.disk.root
        needed = (transfer.initialdir, transfer.program or "", transfer.stdin or "", *transfer.inputs)
        for values in _distinct_values(step, needed):
            route = Route(replace(transfer, whole=False), root, values)
            self._need_folder(route.path(""), is_late)
            for source in route.sources():
                if not (self.files.add(source.path) or is_late):
                    raise self._missing(source.path)
                if source.is_program and source.path not in self.files.sources and not is_late:
                    raise InvalidError(f"the executable {str(self.disk.local(source.path))!r} is a folder")
        self._note_places(step, transfer)

    def _need_folder(self, path: str, is_late: bool) -> None:
        if not (self.files.add_mark(path) or is_late):
            raise InvalidError(f"there is no folder {str(self.disk.local(path))!r} to start from")

    def _missing(self, path: str) -> InvalidError:
        shown = str(self.disk.local(path)) if is_outside(path) else path
        if has_wildcard(path):
            return InvalidError(f"{shown.replace(str(ANY_NUMBER), '$(Cluster)')!r} cannot exist before the submit")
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


def _read(node: Node, folder: Folder) -> Reading:
    from idlegrid_condor.stages import Facts, read_node

    return read_node(node, folder, Facts(node.name, cluster=ANY_NUMBER))


def _reads_as(node: Node, folder: Folder, reading: Reading) -> bool:
    try:
        return _read(node, folder).workflow == reading.workflow
    except InvalidError:
        return False


def _is_description(name: str) -> bool:
    """The steps of a submit file have names that its user has never seen."""
    return re.fullmatch(r"main\d*", name) is not None


def _distinct_values(step: Step, texts: Iterable[str], open: Mapping[str, str] = _NUMBERS) -> Iterator[dict[str, str]]:
    """Of enough jobs to fill the texts in every way. `open` stands in for placeholders that the step does not give."""
    sweep, joined = sweep_of(step), "\n".join(texts)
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
