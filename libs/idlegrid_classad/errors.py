"""What is raised for text that is not ClassAd."""

_SHOWN_ON_EACH_SIDE = 40


class ClassAdSyntaxError(ValueError):
    def __init__(self, problem: str, text: str, offset: int) -> None:
        super().__init__(problem, text, offset)
        self.problem = problem
        self.text = text
        self.offset = offset
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)

    def __str__(self) -> str:
        line = f"line {self.line}, " if "\n" in self.text.rstrip() else ""
        return f"{line}column {self.column}: {self.problem}"

    def pointer(self) -> str:
        """The line of the source, and a caret under the fault."""
        source = self.text.split("\n")[self.line - 1].rstrip("\r")
        before, after = source[: self.column - 1], source[self.column - 1 :]
        if len(before) > _SHOWN_ON_EACH_SIDE:
            before = "..." + before[-_SHOWN_ON_EACH_SIDE:]
        if len(after) > _SHOWN_ON_EACH_SIDE:
            after = after[:_SHOWN_ON_EACH_SIDE] + "..."
        shown = "".join(character if character.isprintable() else " " for character in before + after)
        return f"{shown}\n{' ' * _width(shown[: len(before)])}^"


def _width(text: str) -> int:
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(each) else 2 if east_asian_width(each) in "WF" else 1 for each in text)
