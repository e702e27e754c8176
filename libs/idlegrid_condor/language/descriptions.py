"""The commands as they stand at one queue statement, and the jobs that they make."""

from collections.abc import Mapping

from idlegrid_condor.language import marks
from idlegrid_condor.language.commands import command_of, why_ignored
from idlegrid_condor.language.context import CHARACTERS_PER_UNIT, placed
from idlegrid_condor.language.lines import BLANKS
from idlegrid_condor.language.macros import Definition, Macros
from idlegrid_condor.language.queues import Queue
from idlegrid_condor.language.settings import Settings
from idlegrid_condor.steps import parallel
from idlegrid_model.errors import InvalidError
from idlegrid_model.words import shortened

_UNITS_PER_JOB = 15


class Description:
    """It is good only until the reading goes on past its statement."""

    def __init__(self, queue: Queue, cluster: int | None, first: int, macros: Macros) -> None:
        self.queue = queue
        self.cluster = cluster
        self.first = first
        """The ProcId of its first job."""

        self.context = macros.context
        self._macros = macros
        self._definitions: dict[str, Definition] = {}
        self.stand_ins = self._stand_ins()
        self.context.spend(len(macros.definitions) + len(queue.variables))
        variables = {name.lower(): Definition(name, f"$({name})", queue.place) for name in queue.variables}
        for key, definition in (macros.definitions | variables).items():
            self._take(key, definition, is_variable=key in variables)
        universe = self._expand("universe", self.stand_ins) if "universe" in self._definitions else ""
        self.is_parallel = parallel.is_parallel(universe)
        macros.built_in["node"] = marks.NODE * self.is_parallel
        self._sketch = {command: self._expand(command, self.stand_ins) for command in self._definitions}
        self._varying = [command for command, text in self._sketch.items() if marks.varies(text)]

    def settings(self, job: Mapping[str, str]) -> Settings:
        """`job` has one job's numbers and variables, or marks for some of them."""
        texts = self._sketch | {command: self._expand(command, job) for command in self._varying}
        self.context.spend(_UNITS_PER_JOB + len(texts) // 4 + sum(map(len, texts.values())) // CHARACTERS_PER_UNIT)
        given = {command: text for command, text in texts.items() if text}
        return Settings(given, self._definitions, self.queue.place, self.context)

    def _stand_ins(self) -> dict[str, str]:
        """Numbers that never change, or that change as the ProcId does, need no marks of their own."""
        queue, process = self.queue, marks.mark(marks.PROCESS)
        step, row = marks.mark(marks.STEP), marks.mark(marks.ROW)
        if queue.repeats == 1:
            step, row = "0", process if self.first == 0 and queue.rows == range(queue.size) else row
        if len(queue.rows) == 1:
            step, row = process if self.first == 0 else step, str(queue.rows[0])
        return {marks.PROCESS: process, marks.STEP: step, marks.ROW: row} | {key: marks.mark(key) for key in queue.keys}

    def _take(self, key: str, definition: Definition, is_variable: bool) -> None:
        if (command := command_of(key)) is not None:
            # Of a command's spellings, an attribute outweighs the usual one, and that the rest.
            earlier = self._definitions.get(command)
            if earlier is None or _weight(definition, command) > _weight(earlier, command):
                self._definitions[command] = definition
        elif (why := why_ignored(key)) is not None and not is_variable and self._text(definition, self.stand_ins):
            self.context.warn(definition.place, f"{shortened(definition.name)} is ignored: {why}", topic=key)

    def _expand(self, command: str, job: Mapping[str, str]) -> str:
        definition = self._definitions[command]
        text = self._text(definition, job)
        if "$$(" in text and not command.startswith("my.") and command != "batch_name":
            raise InvalidError(
                f"{definition.place}: {definition.name}: $$(...) is not supported where it needs the machine that the"
                " job is matched with; let a script find that out when it runs"
            )
        return text

    def _text(self, definition: Definition, job: Mapping[str, str]) -> str:
        try:
            return self._macros.expand(definition.text, definition.place, job).strip(BLANKS)
        except InvalidError as error:
            raise placed(f"{definition.place}: {shortened(definition.name)}", error) from None


def _weight(definition: Definition, command: str) -> int:
    name = definition.name.lower()
    return 0 if not definition.text else 3 if name.startswith(("+", "my.")) else 2 if name == command else 1
