"""Holds in the cache what jobs need, and says how it is laid out in their folders."""

import asyncio
import posixpath
from collections.abc import Callable, Iterable
from functools import cached_property

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.modules import Build
from idlegrid_model.paths import parents
from idlegrid_model.protocol import Assignment
from idlegrid_model.states import Reason
from idlegrid_model.transfers import is_mark
from idlegrid_worker.connection.transfers import AT_ONCE
from idlegrid_worker.errors import JobError
from idlegrid_worker.inputs.cache import Cache, Entry
from idlegrid_worker.inputs.contents import Content, Member, Tree, root_of
from idlegrid_worker.inputs.forms import Form, Want
from idlegrid_worker.jobs import Job
from idlegrid_worker.portable import local_path
from idlegrid_worker.runner.messages import Layout
from idlegrid_worker.tasks import for_each, spawn

# A larger module is checked when it comes into use, rather than before every job.
_MOST_WATCHED_FILES = 500


class Claim:
    """Cache entries that are pinned for some jobs: those that an assignment shares, or one job's own."""

    def __init__(self, cache: Cache, owner: str, wants: list[Want], module: Want | None, jobs: Iterable[Job]) -> None:
        self.jobs = dict.fromkeys(jobs)
        self.error: JobError | None = None
        self._cache = cache
        self._owner = owner
        self._placed = [(want, cache.pin(want)) for want in wants]
        self._module = cache.pin(module) if module else None
        self._is_set_up = module is not None and module.needs_set_up
        self._all = self._placed + ([(module, self._module)] if module and self._module else [])
        self._task: asyncio.Task[None] | None = None

    @property
    def settled(self) -> bool:
        """Everything is there, or there is an error."""
        return self._task is None

    @property
    def spoiled(self) -> bool:
        return any(entry.spoiled for _, entry in self._all)

    @cached_property
    def module_root(self) -> str | None:
        """Asked only once the claim has settled."""
        if self._module is None:
            return None
        return root_of(self._module.path) + ("" if self._is_set_up else _lone_folder(self._module.content))

    def fetch(self, on_settled: Callable[["Claim"], None]) -> None:
        """Calls back only if there was something to wait for."""
        if any(entry.content is None for _, entry in self._all):
            self._task = spawn(self._fetch(on_settled))

    def release(self, job: Job) -> None:
        del self.jobs[job]
        if not self.jobs:
            if self._task is not None:
                self._task.cancel()
            for _, entry in self._all:
                self._cache.unpin(entry)

    def holding(self, paths: Iterable[str]) -> set[Entry]:
        """The entries that these cached files are part of."""
        places = {place for path in paths for place in (path, *parents(path))}
        return {entry for _, entry in self._all if entry.path in places}

    @cached_property
    def layout(self) -> Layout:
        """A later file takes the place of an earlier one with its path."""
        layout = Layout(folders=[], files={}, links={}, watched=[])
        for want, entry in self._placed:
            lay_over(layout, _layout_of(want, entry))
        layout["folders"] = list(dict.fromkeys(layout["folders"]))
        module = self._module.content if self._module else None
        if self._module and isinstance(module, Tree) and len(module.files) <= _MOST_WATCHED_FILES:
            root = root_of(self._module.path)
            layout["watched"] = [member.at(f"{root}/{path}") for path, member in module.files.items()]
        return layout

    async def _fetch(self, on_settled: Callable[["Claim"], None]) -> None:
        try:
            await for_each(self._all, lambda pair: self._cache.ready(pair[1], pair[0], self._owner), AT_ONCE)
        except JobError as error:
            self.error = error
        self._task = None
        on_settled(self)


def claim_inputs(cache: Cache, assignment: Assignment, jobs: list[Job]) -> list[Claim]:
    """The claim that the jobs share, if they share anything, and then one for each that has inputs of its own."""
    shared = _as_archives(assignment) + _as_files(assignment.inputs)
    module = _as_module(assignment.module) if assignment.module else None
    claims = [Claim(cache, assignment.owner, shared, module, jobs)] if jobs and (shared or module) else []
    own = [Claim(cache, assignment.owner, _as_files(job.task.inputs), None, [job]) for job in jobs if job.task.inputs]
    return claims + own


def claim_checkpoint(cache: Cache, job: Job) -> Claim | None:
    if job.restored is None:
        return None
    return Claim(cache, job.assignment.owner, _as_files(job.restored.files), None, [job])


def layout_of(claims: list[Claim]) -> Layout | None:
    """Raises JobError if the inputs could not be had."""
    for claim in claims:
        if claim.error is not None:
            raise JobError(claim.error.reason, str(claim.error))
    if len(claims) < 2:
        return claims[0].layout if claims else None
    layout = Layout(folders=[], files={}, links={}, watched=[])
    for claim in claims:
        lay_over(layout, claim.layout)
    return layout


def lay_over(lower: Layout, upper: Layout) -> None:
    for path in upper["files"] if lower["links"] else ():
        lower["links"].pop(path, None)
    for path in upper["links"]:
        lower["files"].pop(path, None)
    lower["folders"] += upper["folders"]
    lower["files"] |= upper["files"]
    lower["links"] |= upper["links"]
    lower["watched"] += upper["watched"]
    if "archives" in upper:
        lower.setdefault("archives", []).extend(upper["archives"])


def _lone_folder(module: Content | None) -> str:
    """`/NAME` if all is in one folder other than bin/, as in most releases. macOS adds a second to its ZIPs."""
    paths = (*module.files, *module.links) if isinstance(module, Tree) else ()
    tops = {path[: path.find("/") + 1] for path in paths} - {"__MACOSX/"}
    return f"/{tops.pop()[:-1]}" if len(tops) == 1 and tops.isdisjoint({"", "bin/"}) else ""


def _as_module(build: Build) -> Want:
    if build.wasm:
        return Want(build.file, Form.WASM, build.archive)
    return Want(build.file, Form.ENVIRONMENT if build.environment else Form.UNPACKED if build.archive else Form.PROGRAM)


def _as_archives(assignment: Assignment) -> list[Want]:
    if assignment.template.key_id is None:
        return [Want(file, Form.UNPACKED) for file in assignment.unpack]
    return [Want(file, Form.PLAIN, is_archive=True) for file in assignment.unpack]


def _as_files(files: list[File]) -> list[Want]:
    return [Want(file, Form.EXECUTABLE if file.executable else Form.PLAIN) for file in files]


def _layout_of(want: Want, entry: Entry) -> Layout:
    file, content = want.file, entry.content
    if isinstance(content, Tree):
        files = {path: member.at(f"{root_of(entry.path)}/{path}") for path, member in content.files.items()}
        return Layout(folders=content.folders, files=files, links=content.links, watched=[])
    assert isinstance(content, Member)
    if want.is_archive:
        return Layout(folders=[], files={}, links={}, watched=[], archives=[(file.path, content.at(entry.path))])
    try:
        path = local_path(file.path)
    except InvalidError as error:
        raise JobError(Reason.INPUT_INVALID, f"the input {error}") from None
    folders = [posixpath.dirname(path)] if "/" in path else []
    files = {} if not file.size and is_mark(path) else {path: content.at(entry.path)}
    return Layout(folders=folders, files=files, links={}, watched=[])
