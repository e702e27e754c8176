"""A submit file as a workflow.

`statements` goes through its `lines`, setting `macros`, to each of its `queues`. There a `description` gives each
job's `settings`, which make its `traits` and its texts (`jobs`). `grouping` puts like jobs together as steps.
"""

import platform
import random
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from idlegrid_condor.explanations import ExplainedJob, Explanation, explained
from idlegrid_condor.folders import Folder, MissingError, Reading
from idlegrid_condor.language import marks
from idlegrid_condor.language.commands import command_names, command_of, why_ignored
from idlegrid_condor.language.context import TOO_MUCH_WORK, Context, at, is_on_windows, placed
from idlegrid_condor.language.descriptions import Description
from idlegrid_condor.language.lines import Lines
from idlegrid_condor.language.macros import Macros
from idlegrid_condor.language.quoting import unquoted
from idlegrid_condor.language.statements import queues_in
from idlegrid_condor.steps.grouping import Grouper, Inspector
from idlegrid_condor.steps.texts import step_of
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import MAX_JOBS_PER_APPLICATION
from idlegrid_model.spec import MAIN_STEP, Workflow
from idlegrid_model.words import shortened, suggestion

MOST_LISTED = 1_000_000

_NAMING_FILES = ("executable", "initialdir", "input", "transfer_input_files")
_NAME_LENGTH = 200
_MOST_SUGGESTIONS = 20
_FROM_DAG = frozenset({"job", "retry", "dag_status", "failed_count", "dagmanjobid", "dag_parent_names", "node_name"})


@dataclass(frozen=True)
class _Source:
    folder: Folder
    file: str
    text: str | None
    first_line: int
    dir: str
    vars: Mapping[str, str]
    appended_vars: Mapping[str, str]
    cluster: int | None
    most_listed: int


def read_submit(
    folder: Folder,
    file: str,
    *,
    text: str | None = None,
    first_line: int = 1,
    dir: str = "",
    vars: Mapping[str, str] = {},
    appended_vars: Mapping[str, str] = {},
    cluster: int | None = None,
    most_listed: int = MOST_LISTED,
) -> Reading:
    """`file` is relative to `dir`, where condor_submit would be run; with `text` it only names the place in errors.

    With no `cluster`, `$(Cluster)` is left as a placeholder. `most_listed` bounds the jobs that are not ranges, and
    with them all the work: about 0.1 ms for each.
    """
    source = _Source(folder, file, text, first_line, dir, vars, appended_vars, cluster, most_listed)
    try:
        return _Reader(source).read()
    except marks.ClusterNeededError:
        reader = _Reader(replace(source, cluster=(number := random.randrange(100_000, 1_000_000))))
        reader.context.warn(
            reader.name, f"the cluster's number is needed before the application has its id, so $(Cluster) is {number}"
        )
        return reader.read()


def explain_submit(
    folder: Folder, file: str, *, vars: Mapping[str, str] = {}, appended_vars: Mapping[str, str] = {}
) -> Explanation:
    """The cluster is 1. Whatever is wrong with the file is raised here, before any job is shown."""
    source = _Source(folder, file, None, 1, "", vars, appended_vars, 1, MOST_LISTED)
    reader = _Reader(source, tolerates_urls=True)
    warnings = reader.read().warnings
    jobs = _Reader(replace(source, most_listed=MAX_JOBS_PER_APPLICATION), tolerates_urls=True).jobs()
    return Explanation(jobs, reader.count, warnings)


class _Reader:
    def __init__(self, source: _Source, tolerates_urls: bool = False) -> None:
        self.context = Context(source.folder, source.dir, source.most_listed)
        self.name = source.file if source.text is not None else self.context.name_of(source.file)
        self.count = 0
        self._source = source
        self._cluster = source.cluster
        self._process = 0
        self._place = self.name
        self._executable = ""
        self._has_parallel = False
        self._macros = Macros(self.context, _built_in(source) | _cluster_macros(source.cluster))
        self._inspector = Inspector(self.context, tolerates_urls)

    def read(self) -> Reading:
        try:
            return self._read()
        except TooLargeError as error:
            # The work may run out anywhere, also where no one line is at hand.
            raise (placed(self._place, error) if str(error) == TOO_MUCH_WORK else error) from None

    def _read(self) -> Reading:
        grouper, name = Grouper(self.context, self._inspector), ""
        places: dict[str, str] = {}
        for description in self._descriptions():
            first = description.settings(next(description.queue.jobs(description.first)))
            self._inspector.check_first(first)
            grouper.add(description)
            for command in _NAMING_FILES:
                place = first.place(command)
                places[command] = place if places.get(command, place) == place else self.name
            name = name or _batch_name(first.get("batch_name", ""))
        self._warn_of_unused()
        steps = {
            f"{MAIN_STEP}{number if number > 1 else ''}": step_of(group)
            for number, group in enumerate(grouper.groups(self.name), start=1)
        }
        return Reading(Workflow(name=name, steps=steps), self.context.warnings, self.context.found, places)

    def jobs(self) -> Iterator[ExplainedJob]:
        for description in self._descriptions():
            for process, values in enumerate(description.queue.jobs(description.first), start=description.first):
                settings = description.settings(values)
                yield explained(process, self._inspector.job(settings), self._inspector.traits(settings), settings)

    def _descriptions(self) -> Iterator[Description]:
        """Of the statements that make any jobs."""
        source, empty = self._source, None
        for name, text in source.vars.items():
            with at(self.name):
                self._macros.define(name, text.strip(), self.name)
        for queue in queues_in(self._lines(), self._macros, source.appended_vars, self.name):
            self._place = queue.place
            if self.count + queue.size > MAX_JOBS_PER_APPLICATION:
                raise TooLargeError(f"{queue.place}: the limit on jobs per application is {MAX_JOBS_PER_APPLICATION:,}")
            if queue.size:
                self._follow_executable()
                description = Description(queue, self._cluster, self._process, self._macros)
                self._check_alone(description)
                yield description
                self.count += queue.size
                self._process += queue.size
                continue
            kind, message = (InvalidError, "queue 0 makes no jobs")
            if queue.repeats:
                kind, message = MissingError, f"queue finds no items {queue.source}"
            self.context.warn(queue.place, message)
            empty = empty or kind(f"{queue.place}: {message}")
        if not self.count:
            raise empty or InvalidError(f"{self.name}: there is no queue statement, so no jobs; add a last line: queue")

    def _check_alone(self, description: Description) -> None:
        self._has_parallel |= description.is_parallel
        if self._has_parallel and self.count + description.queue.size > 1:
            raise InvalidError(
                f"{description.queue.place}: in the parallel universe all that a file queues is one job, and one whose"
                " nodes differ is not supported; queue it once, with all of its nodes in machine_count. For several"
                " jobs, submit the file several times, or use a DAG"
            )

    def _follow_executable(self) -> None:
        """Another executable starts another cluster."""
        definition = self._macros.definitions.get("executable")
        earlier, self._executable = self._executable, definition.text if definition else ""
        if self.count and self._executable != earlier:
            if self._cluster is None:
                raise marks.ClusterNeededError
            self._cluster, self._process = self._cluster + 1, 0
            self._macros.built_in |= _cluster_macros(self._cluster)

    def _lines(self) -> Lines:
        source = self._source
        text = self.context.text_of(source.file) if source.text is None else source.text
        with at(self.name):
            self.context.spend(text.count("\n") // 10)
            if marks.EDGE in text:
                raise InvalidError("this is not text: it has a NUL character")
        return Lines(text, self.name, source.first_line)

    def _warn_of_unused(self) -> None:
        macros, suggestions = self._macros, _MOST_SUGGESTIONS
        late = set(macros.since_queue)
        for key, (name, _, place) in macros.definitions.items():
            if key in late:
                self.context.warn(place, f"{shortened(name)} comes after the last queue statement, so it is ignored")
            elif not (key in macros.used or key in _FROM_DAG or command_of(key) or why_ignored(key)):
                near = suggestion(shortened(key), command_names()) if (suggestions := suggestions - 1) >= 0 else ""
                self.context.warn(place, f"{shortened(name)} is ignored: it is no command, and no macro in use{near}")


def _cluster_macros(cluster: int | None) -> dict[str, str]:
    return dict.fromkeys(("cluster", "clusterid", "joblistid"), marks.CLUSTER_MARK if cluster is None else str(cluster))


def _built_in(source: _Source) -> dict[str, str]:
    now, processor = time.localtime(), platform.machine().lower()
    system = "WINDOWS" if is_on_windows(source.folder) else "macOS" if sys.platform == "darwin" else "LINUX"
    return {
        **dict.fromkeys(("item", "node"), ""),
        "jobid": "$(ClusterId).$(ProcId)",
        "submit_file": source.file,
        "submit_time": str(int(time.time())),
        "year": f"{now.tm_year}",
        "month": f"{now.tm_mon:02}",
        "day": f"{now.tm_mday:02}",
        "arch": "X86_64" if processor in ("x86_64", "amd64") else processor,
        "opsys": system,
        "islinux": str(int(system == "LINUX")),
        "iswindows": str(int(system == "WINDOWS")),
    }


def _batch_name(text: str) -> str:
    """The application's id is shown beside its name, and so can be left out of it."""
    name = unquoted(text)
    if marks.CLUSTER_MARK in name:
        name = name.replace(marks.CLUSTER_MARK, "").strip(" _-.+")
    return name[:_NAME_LENGTH]
