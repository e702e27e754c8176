"""The jobs that a workflow would have, as far as that is known before it runs."""

from collections.abc import Iterator
from typing import NamedTuple

from idlegrid_model.drafts import Draft, DraftStep
from idlegrid_model.errors import InvalidError
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.template import Template

_STEPS_SHOWN = 100
_CHARACTERS_SHOWN = 4000


class _Command(NamedTuple):
    name: str
    step: Step

    @property
    def jobs(self) -> int | None:
        return None if isinstance(self.step.each_file, str) else len(sweep_of(self.step))

    def shown(self) -> DraftStep:
        template = Template.of(self.name, self.step)
        try:
            command = template.command(sweep_of(self.step).values(0) if self.jobs else {})
        except InvalidError:
            command = []
        return DraftStep(name=self.name, needs=self.step.needs, jobs=self.jobs, command=_cut_short(command))


def summarize(draft: Draft, workflow: Workflow) -> None:
    commands = list(_commands(workflow))
    counts = [command.jobs for command in commands]
    draft.hashes = list(dict.fromkeys(file.sha256 for file in workflow.files()))
    draft.jobs = sum(filter(None, counts))
    draft.jobs_may_grow = None in counts or any(step.until for _, step in workflow.walk())
    draft.step_count = len(commands)
    draft.steps = [command.shown() for command in commands[:_STEPS_SHOWN]]


def _cut_short(command: list[str]) -> list[str]:
    room = _CHARACTERS_SHOWN
    for at, argument in enumerate(command):
        if len(argument) > room:
            return [*command[:at], argument[: max(0, room)] + "…"]
        room -= len(argument) + 1
    return command


def _commands(workflow: Workflow, prefix: str = "") -> Iterator[_Command]:
    for name, step in as_swept(workflow.steps).items():
        if step.workflow is None:
            yield _Command(prefix + name, step)
        else:
            yield from _commands(step.workflow, f"{prefix}{name}.")
