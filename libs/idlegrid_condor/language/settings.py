"""The commands that bear on one job, with their macros expanded."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from idlegrid_classad import Expression
from idlegrid_condor.language.context import Context, placed
from idlegrid_condor.language.macros import Definition
from idlegrid_condor.language.quantities import checked_expression, integer_of, truth_of
from idlegrid_model.errors import InvalidError
from idlegrid_model.words import listing, shortened

T = TypeVar("T")


class Settings:
    """By the commands' usual names. One that is empty is not set."""

    def __init__(
        self, texts: Mapping[str, str], definitions: Mapping[str, Definition], place: str, context: Context
    ) -> None:
        self.texts = texts
        self.get = texts.get
        self.context = context
        self._definitions = definitions
        self._place = place

    def spelling(self, command: str) -> str:
        return self._definitions[command].name

    def place(self, command: str) -> str:
        """With the command as it was typed. One that was not is blamed on the queue statement."""
        definition = self._definitions.get(command)
        return self._place if definition is None else f"{definition.place}: {shortened(definition.name)}"

    def error(self, command: str, message: str) -> InvalidError:
        return InvalidError(f"{self.place(command)}: {message}")

    def warn(self, command: str, message: str) -> None:
        self.context.warn(self.place(command), message, topic=command)

    def read(self, command: str, reader: Callable[[str], T]) -> T | None:
        if (text := self.texts.get(command)) is None:
            return None
        try:
            return reader(text)
        except InvalidError as error:
            raise placed(self.place(command), error) from None

    def truth(self, command: str, default: bool = False) -> bool:
        if command not in self.texts:
            return default
        return bool(self.read(command, lambda text: truth_of(text, self.context)))

    def integer(self, command: str, least: int, most: int = 2**31) -> int | None:
        if self.texts.get(command, "undefined").lower() == "undefined":
            return None
        number = self.read(command, lambda text: integer_of(text, self.context))
        if number is not None and not least <= number <= most:
            raise self.error(command, f"it must be from {least:,} to {most:,}, not {number:,}")
        return number

    def choice(self, command: str, *choices: str) -> str:
        """By default the first."""
        text = self.texts.get(command, choices[0])
        if (chosen := next((each for each in choices if each.lower() == text.lower()), None)) is None:
            raise self.error(command, f"{shortened(text)!r} is not {listing(choices, 'or')}")
        return chosen

    def expression(self, command: str) -> Expression | None:
        return self.read(command, lambda text: checked_expression(text, self.context))
