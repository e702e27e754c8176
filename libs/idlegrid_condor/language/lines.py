"""A submit description's lines, without comments and with continued lines joined."""

from collections.abc import Iterator

from idlegrid_model.errors import InvalidError

BLANKS = " \t\n\r\f\v"
"""Other kinds of space are letters to HTCondor."""


class Lines:
    def __init__(self, text: str, name: str, first_line: int = 1) -> None:
        self._name = name
        self._numbered = enumerate(text.split("\n"), start=first_line)
        self._number = first_line

    @property
    def place(self) -> str:
        """Where the latest line began."""
        return f"{self._name}:{self._number}"

    def __iter__(self) -> Iterator[str]:
        """Several loops may take turns."""
        begun: list[str] = []
        for number, raw in self._numbered:
            line = raw.strip(BLANKS)
            if line.startswith("#"):
                continue
            if not begun:
                self._number = number
            if line.endswith("\\"):
                begun.append(line[:-1])
                continue
            whole, begun = "".join([*begun, line]).rstrip(BLANKS), []
            if whole:
                yield whole
        if whole := "".join(begun).rstrip(BLANKS):
            yield whole

    def until_tag(self, tag: str) -> str:
        """The value of `name @=tag`."""
        taken: list[str] = []
        for line in self:
            if line == f"@{tag}":
                return "\n".join(taken)
            taken.append(line)
        raise InvalidError(f"the value has no end: add a line @{tag}")

    def until_parenthesis(self) -> list[str]:
        taken: list[str] = []
        for line in self:
            if line.startswith(")"):
                return taken
            taken.append(line)
        raise InvalidError("the list has no end: add a line that starts with )")
