"""The bounds that keep any expression from stalling whoever evaluates it."""

MAX_LENGTH = 65_536
"""Characters in an expression's text, and in any string that it builds."""

MAX_AD_LENGTH = 4 * MAX_LENGTH
MAX_TERMS = 10_000
"""Nodes in an expression's tree, and items in any list that it builds."""

# These three keep parsing and evaluation within about 600 of Python's 1,000 frames.
MAX_NESTING = 64
"""Brackets, prefix operators and branches inside one another."""

MAX_HEIGHT = 150
"""Levels in an expression's tree: `a + b + c` has three."""

MAX_DEPTH = 250
"""Levels in all the expressions that an evaluation is in the middle of."""

MAX_STEPS = 10_000
"""For one evaluation. A step is about a microsecond of work."""

CHARACTERS_PER_STEP = 64

MAX_PATTERN_WEIGHT = 20_000
"""The steps to compile all the regular expressions of one evaluation: those of about 2,000 characters."""

MAX_SEARCH_STEPS = MAX_STEPS // 4
"""For one search with a regular expression."""

MAX_SEARCH_AREA = 100_000
"""A pattern's length times its subject's. The library may do that much many times before it looks at its clock."""


class BudgetSpentError(Exception):
    """The `Budget` that the caller passed has run out."""


class Budget:
    """Steps that many evaluations share."""

    __slots__ = ("left",)

    def __init__(self, steps: int) -> None:
        self.left = steps


class LimitError(Exception):
    """Ends an evaluation as a whole, so that `isError` cannot catch it and carry on."""


class Meter:
    """What one evaluation has left, and what it is in the middle of."""

    __slots__ = ("depth", "left", "overdraft", "pattern_weight", "pending")

    def __init__(self, steps: int) -> None:
        self.left = steps
        self.depth = 0
        self.pending: list[tuple[int, int, str]] = []
        self.pattern_weight = 0
        # Charged to the budget alone: work such as compiling a pattern, on which the value must not depend.
        self.overdraft = 0

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise LimitError

    def steps_for(self, value: object) -> int:
        """What it takes to go through a value once more."""
        return len(value) // CHARACTERS_PER_STEP if isinstance(value, str) else 0

    def require_depth(self, levels: int) -> None:
        if self.depth + levels > MAX_DEPTH:
            raise LimitError

    def require_length(self, characters: int) -> None:
        """Called before a string is built."""
        if characters > MAX_LENGTH:
            raise LimitError
