"""Following a promotion or a demotion through the list of workers."""

from collections.abc import Callable

from idlegrid_model.errors import ConflictError
from idlegrid_model.views import WorkerStatus
from idlegrid_model.words import count


class Promoting:
    def __init__(self, name: str, on_progress: Callable[[str], None]) -> None:
        self._name, self._on_progress = name, on_progress
        self._stage = ""

    def over(self, workers: list[WorkerStatus]) -> WorkerStatus | None:
        """Raises ConflictError if it will not lead."""
        # A scheduler that has just started lists no worker for a moment.
        if not (named := [each for each in workers if each.name == self._name]):
            return None
        if (promotion := named[-1].promotion) is None or promotion.state == "ending":
            raise ConflictError(f"someone has demoted {self._name}")
        if promotion.state in ("failed", "paused"):
            raise ConflictError(
                f"{self._name} does not lead: {promotion.message}\nIt stays promoted, and will try again;"
                " `idlegrid workers demote` ends that"
            )
        if promotion.state == "leading":
            return named[-1]
        if (stage := promotion.message or "it has yet to hear of it") != self._stage:
            self._stage = stage
            self._on_progress(self.lag())
        return None

    def lag(self) -> str:
        return f"{self._name} is promoted; {self._stage or 'it is not listed now'}"


class Demoting:
    def __init__(self, name: str, on_progress: Callable[[str], None]) -> None:
        self._name, self._on_progress = name, on_progress
        self._below = -1

    def over(self, workers: list[WorkerStatus]) -> list[WorkerStatus] | None:
        named = [each for each in workers if each.name == self._name]
        promotions = [each.promotion for each in named if each.promotion]
        if any(each.state != "ending" for each in promotions):
            raise ConflictError(f"someone has promoted {self._name} again")
        below = sum(each.master == self._name for each in workers)
        if not (promotions or below):
            return named
        if below != self._below:
            self._below = below
            self._on_progress(self.lag())
        return None

    def lag(self) -> str:
        recruits = f", and has {count(self._below, 'recruit')} still" if self._below > 0 else ""
        return f"{self._name} is returning its work{recruits}"
