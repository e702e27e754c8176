"""A job's texts as a step has them, and the step that their marks and a table of values make."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from idlegrid_condor.language import marks
from idlegrid_condor.steps.jobs import Job
from idlegrid_condor.steps.traits import Traits
from idlegrid_model.gangs import RANK
from idlegrid_model.spec import ITERATION, OUTCOME, Step, Table
from idlegrid_model.transfers import CLUSTER, PROCESS, Transfer

_INDEX = "index"
_TAKEN = (_INDEX, CLUSTER, PROCESS, ITERATION, OUTCOME)
_BRACED = re.compile(r"\{([^{}]*)\}")


class Texts(NamedTuple):
    """Each field has as many texts as the job has of that kind. Its name is for a column that holds one."""

    arg: Sequence[str]
    env: Sequence[str]
    initialdir: Sequence[str]
    program: Sequence[str]
    input: Sequence[str]
    output: Sequence[str]
    remapped: Sequence[str]
    remap: Sequence[str]
    stdin: Sequence[str]
    stdout: Sequence[str]
    stderr: Sequence[str]
    log: Sequence[str]
    checkpoint: Sequence[str]

    @classmethod
    def of(cls, job: Job, dir: str) -> Self:
        initialdir = posixpath.join(dir, job.initialdir) if job.initialdir else dir
        return cls(
            job.run,
            tuple(job.environment.values()),
            _some(initialdir),
            _some(job.program and posixpath.join(dir, job.program)),
            job.inputs or (),
            job.outputs or (),
            tuple(job.remaps),
            tuple(job.remaps.values()),
            _some(job.stdin),
            _some(job.stdout),
            _some(job.stderr),
            _some(job.log),
            job.checkpoint or (),
        )


class Form(NamedTuple):
    """Jobs with one form can share a step."""

    cluster: int | None
    traits: Traits
    variables: tuple[str, ...]
    names_outputs: bool
    lengths: tuple[int, ...]

    @classmethod
    def of(cls, cluster: int | None, traits: Traits, job: Job, texts: Texts) -> Self:
        return cls(cluster, traits, tuple(job.environment), job.outputs is not None, tuple(map(len, texts)))


class Column(NamedTuple):
    name: str
    values: Sequence[str]


class Group(NamedTuple):
    """The jobs of one step."""

    processes: range
    form: Form
    texts: Texts
    columns: Mapping[str, Column]
    """By the names in their marks."""


def step_of(group: Group) -> Step:
    processes, traits = group.processes, group.form.traits
    writer = _Writer(group)
    texts, inherited = writer.texts()
    step = replace(
        traits.step,
        run=list(texts.arg),
        env=inherited | dict(zip(group.form.variables, texts.env, strict=True)),
        values=writer.values,
        checkpoint=list(texts.checkpoint),
        transfer=_transfer(texts, group.form),
    )
    if writer.columns:
        rows = list(map(list, zip(*writer.columns.values(), strict=True)))
        return replace(step, each_row=Table(list(writer.columns), rows))
    return step if processes == range(1) else replace(step, array=f"{processes[0]}-{processes[-1]}")


class _Writer:
    """Turns marks into placeholders, and guards text that only looks like one."""

    def __init__(self, group: Group) -> None:
        self.values = {} if group.form.cluster is None else {CLUSTER: str(group.form.cluster)}
        self.columns: dict[str, Sequence[str]] = {}
        self._group = group
        self._given = (_INDEX, CLUSTER, RANK) if group.form.traits.step.mpi else (_INDEX, CLUSTER)
        self._taken = {*_TAKEN, *self._given}
        self._names = {marks.CLUSTER: CLUSTER, marks.PROCESS: _INDEX, marks.NODE: RANK}
        for key, column in group.columns.items():
            self._names[key] = self._new_name(column.name)
            self.columns[self._names[key]] = column.values
        if self.columns and group.processes.start:
            self._names[marks.PROCESS] = PROCESS
            self.columns[PROCESS] = list(map(str, group.processes))

    def texts(self) -> tuple[Texts, dict[str, str]]:
        """With the variables that the jobs inherit."""
        traits = self._group.form.traits
        texts = self._group.texts._replace(input=[*self._group.texts.input, *traits.image_files])
        divided = [[self._parts(text) for text in field] for field in texts]
        inherited = {name: self._joined([value]) for name, value in traits.step.env.items()}
        return Texts(*([self._joined(parts) for parts in field] for field in divided)), inherited

    def _new_name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name = f"{wanted}_{(number := number + 1)}"
        self._taken.add(name)
        return name

    def _parts(self, text: str) -> list[str]:
        """Literal text at the even positions, and between them the names of placeholders."""
        if RANK in self._given:
            text = text.replace(marks.NODE, marks.mark(marks.NODE))
        literal, *rest = text.split(marks.EDGE)
        parts = []
        for key, following in zip(rest[::2], rest[1::2], strict=True):
            # Straight after $ or {, a placeholder would not be one; so those become a placeholder themselves.
            if (head := literal.rstrip("${")) != literal:
                parts += [head, self._constant(literal[len(head) :])]
                literal = ""
            parts += [literal, self._names[key]]
            literal = following
        return [*parts, literal]

    def _constant(self, text: str) -> str:
        name = next((name for name, value in self.values.items() if value == text), None) or self._new_name("sign")
        self.values[name] = text
        return name

    def _joined(self, parts: list[str]) -> str:
        return "".join(f"{{{part}}}" if at % 2 else _BRACED.sub(self._escaped, part) for at, part in enumerate(parts))

    def _escaped(self, braced: re.Match[str]) -> str:
        is_known = braced[1] in self._given or braced[1] in self.columns or braced[1] in self.values
        return f"{{{braced[0]}}}" if is_known else braced[0]


def _transfer(texts: Texts, form: Form) -> Transfer:
    return Transfer(
        initialdir=_one(texts.initialdir) or "",
        program=_one(texts.program),
        inputs=list(texts.input),
        stdin=_one(texts.stdin),
        outputs=list(texts.output) if form.names_outputs else None,
        remaps=dict(zip(texts.remapped, texts.remap, strict=True)),
        keep_paths=form.traits.keep_paths,
        stdout=_one(texts.stdout),
        stderr=_one(texts.stderr),
        log=_one(texts.log),
    )


def _some(text: str | None) -> tuple[str, ...]:
    return (text,) if text else ()


def _one(texts: Sequence[str]) -> str | None:
    return texts[0] if texts else None
