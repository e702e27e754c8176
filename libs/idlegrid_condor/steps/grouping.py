"""Puts jobs into steps. Many that differ only by plain words are worked out once, and any others one by one."""

import re
from collections.abc import Mapping

from idlegrid_condor.folders import MissingError
from idlegrid_condor.language import marks
from idlegrid_condor.language.context import CHARACTERS_PER_UNIT, Context, at
from idlegrid_condor.language.descriptions import Description
from idlegrid_condor.language.settings import Settings
from idlegrid_condor.steps.fitting import NUMBER_COLUMNS, Listing
from idlegrid_condor.steps.jobs import (
    INPUT_COMMANDS,
    JOB_COMMANDS,
    PLAIN_COMMANDS,
    Job,
    is_java,
    is_saved,
    is_url,
    job_of,
)
from idlegrid_condor.steps.texts import Column, Form, Group, Texts
from idlegrid_condor.steps.traits import Traits, traits_of
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import MAX_STEPS_PER_APPLICATION
from idlegrid_model.words import shortened

MANY = 50
"""A statement with fewer jobs may share a step with its neighbours."""

# A word that no quoting, list or path treats in a special way.
_PLAIN = re.compile(r"(?!(?i:nul|auto|.*null|.*\.\..*|\./*|/+)$)[\w./+%@-]+")
_UNITS_PER_TRAITS = 20
_UNITS_PER_STEP = 50


class Inspector:
    """Makes a job of its settings, and checks it."""

    def __init__(self, context: Context, tolerates_urls: bool) -> None:
        self._context = context
        self._tolerates_urls = tolerates_urls
        self._latest: tuple[dict[str, str], Traits] | None = None
        self._folders = {""}

    def traits(self, settings: Settings) -> Traits:
        texts = {command: text for command, text in settings.texts.items() if command not in JOB_COMMANDS}
        texts.pop("batch_name", None)
        if self._latest is None or self._latest[0] != texts:
            marks.without_cluster("".join(texts.values()))
            self._context.spend(_UNITS_PER_TRAITS + len(texts))
            self._latest = texts, traits_of(settings)
        return self._latest[1]

    def job(self, settings: Settings) -> Job:
        job = job_of(settings)
        if url := next(filter(is_url, job.inputs), None):
            self._refuse_url(url, settings)
        if job.initialdir not in self._folders:
            self._check_folder(marks.without_cluster(job.initialdir), settings)
        return job

    def check_first(self, settings: Settings) -> None:
        """Of a statement's jobs, which may never be looked at one by one."""
        self.traits(settings)
        job = self.job(settings)
        for command, typed in (("output", job.stdout), ("error", job.stderr), ("log", job.log)):
            path = typed and self._context.path(job.initialdir, typed)
            if path and marks.EDGE not in path and self._context.folder.entries(path):
                raise settings.error(command, f"{shortened(typed)} is a folder; name a file")
        for commands, is_idle, why in (
            (("executable", "arguments"), "shell" in settings.texts, "shell says what to run"),
            (("jar_files", "java_vm_args"), not is_java(settings), "the universe is not java"),
            (("transfer_checkpoint_files",), not is_saved(settings), "there is no checkpoint_exit_code"),
        ):
            for command in filter(settings.get, commands * is_idle):
                settings.warn(command, f"it is ignored, since {why}")

    def _refuse_url(self, url: str, settings: Settings) -> None:
        command = next((each for each in INPUT_COMMANDS if url in settings.get(each, "")), "jar_files")
        message = f"a URL such as {shortened(marks.shown(url))} is not supported; download it, and name the file"
        if not self._tolerates_urls:
            raise settings.error(command, message)
        settings.warn(command, f"the file cannot be submitted as it is: {message}")

    def _check_folder(self, typed: str, settings: Settings) -> None:
        entries = self._context.folder.entries(self._context.path(typed))
        if entries is None:
            name = shortened(self._context.name_of(typed))
            raise MissingError(f"{settings.place('initialdir')}: there is no folder {name}")
        self._context.spend(20 + len(entries) // 10)
        self._folders.add(typed)


class Grouper:
    def __init__(self, context: Context, inspector: Inspector) -> None:
        self._context = context
        self._inspector = inspector
        self._groups: list[Group] = []
        self._listing: Listing | None = None

    def add(self, description: Description) -> None:
        queue = description.queue
        if queue.size >= MANY:
            prefers_ranges = len(queue.items) == 1 or not self._context.can_list(queue.size)
            if groups := (prefers_ranges and self._as_ranges(description)) or self._as_table(description):
                self._end_listing(queue.place)
                for group in groups:
                    self._keep(group, queue.place)
                return
        self._count(description)
        for values in queue.jobs(description.first):
            self._list(description, values)

    def groups(self, place: str) -> list[Group]:
        self._end_listing(place)
        return self._groups

    def _as_ranges(self, description: Description) -> list[Group]:
        """One for each item."""
        queue, groups = description.queue, []
        if queue.repeats < MANY and len(queue.items) > 1:
            return []
        for number, (row, item) in enumerate(zip(queue.rows, queue.items, strict=True)):
            first = description.first + number * queue.repeats
            stand_ins = {
                marks.PROCESS: marks.mark(marks.PROCESS),
                marks.STEP: marks.mark(marks.STEP if first else marks.PROCESS),
                marks.ROW: str(row),
                **dict(zip(queue.keys, queue.fields(item), strict=True)),
            }
            if (exact := self._exact(description, stand_ins)) is None or marks.STEP in _marks_in(exact[1]):
                return []
            groups.append(Group(range(first, first + queue.repeats), *exact, {}))
        return groups

    def _as_table(self, description: Description) -> list[Group]:
        queue = description.queue
        if not self._context.can_list(queue.size) or (exact := self._exact(description, description.stand_ins)) is None:
            return []
        used = _marks_in(exact[1])
        self._context.spend(queue.size * (2 + len(queue.variables)) // 2)
        fields = zip(*map(queue.fields, queue.items), strict=True)
        by_item = {name.lower(): Column(name, values) for name, values in zip(queue.variables, fields, strict=True)}
        if not all(all(map(_PLAIN.fullmatch, by_item[key].values)) for key in used & set(by_item)):
            return []
        if marks.ROW in used:
            by_item[marks.ROW] = Column(NUMBER_COLUMNS[marks.ROW], list(map(str, queue.rows)))
        repeats = range(queue.repeats)
        columns = {
            key: Column(name, [each for each in values for _ in repeats]) for key, (name, values) in by_item.items()
        }
        if marks.STEP in used:
            columns[marks.STEP] = Column(NUMBER_COLUMNS[marks.STEP], list(map(str, repeats)) * len(queue.items))
        self._count(description)
        return [Group(range(description.first, description.first + queue.size), *exact, columns)]

    def _exact(self, description: Description, stand_ins: Mapping[str, str]) -> tuple[Form, Texts] | None:
        """With marks, if a job is what comes of putting plain words in their places."""
        settings = description.settings(stand_ins)
        for command, text in settings.texts.items():
            is_plain = command in PLAIN_COMMANDS and marks.OPAQUE not in text
            if marks.varies(text) and not is_plain and command != "batch_name":
                return None
        traits = self._inspector.traits(settings)
        try:
            job = self._inspector.job(settings)
        except InvalidError:
            # The error is better told of a real job.
            return None
        may_be_input = job.program is None and "/" not in job.executable and any(map(marks.varies, job.inputs))
        if may_be_input or any(map(marks.varies, job.environment)):
            return None
        texts = Texts.of(job, self._context.dir)
        return Form.of(description.cluster, traits, job, texts), texts

    def _count(self, description: Description) -> None:
        with at(description.queue.place):
            self._context.count_listed(description.queue.size)

    def _list(self, description: Description, values: Mapping[str, str]) -> None:
        settings = description.settings(values)
        traits, job = self._inspector.traits(settings), self._inspector.job(settings)
        texts = Texts.of(job, self._context.dir)
        form = Form.of(description.cluster, traits, job, texts)
        if self._listing is None or self._listing.form != form:
            self._end_listing(description.queue.place)
            first = int(values[marks.PROCESS])
            self._listing = Listing(first, form, description.queue.variables, self._sketch(description))
        self._listing.add(values, texts)

    def _sketch(self, description: Description) -> Texts | None:
        try:
            return Texts.of(job_of(description.settings(description.stand_ins)), self._context.dir)
        except InvalidError:
            return None

    def _end_listing(self, place: str) -> None:
        if self._listing is not None:
            self._keep(self._listing.group(), place)
        self._listing = None

    def _keep(self, group: Group, place: str) -> None:
        step = group.form.traits.step
        size = sum(map(len, (*step.env, *step.env.values(), *step.attr, *step.expressions())))
        with at(place):
            self._context.spend(_UNITS_PER_STEP + size // CHARACTERS_PER_UNIT)
            if len(self._groups) >= MAX_STEPS_PER_APPLICATION:
                raise TooLargeError(
                    f"the limit is {MAX_STEPS_PER_APPLICATION:,} runs of like jobs; put those with the same requests,"
                    " and as many arguments and files, next to each other"
                )
        self._groups.append(group)


def _marks_in(texts: Texts) -> set[str]:
    return {name for field in texts for text in field for name in marks.names_in(text)}
