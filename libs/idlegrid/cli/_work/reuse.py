"""What `run` says at its end of the jobs with `cache`: how many were reused, and why the others ran."""

from collections import Counter

from idlegrid.cli._output import count, printable
from idlegrid_model.views import ApplicationStatus, JobStatus

_CAUSES_TOLD = 5


class ReuseSummary:
    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        """By cause, the name of the first job that ran for it."""

        self._ran: Counter[str | None] = Counter()

    def add(self, job: JobStatus) -> None:
        if (cause := job.ran_because) is not None:
            if len(self._first) < _CAUSES_TOLD:
                self._first.setdefault(cause, job.name)
            self._ran[cause if cause in self._first else None] += 1

    def text(self, status: ApplicationStatus) -> str | None:
        if not (status.reused or self._ran):
            return None
        parts = [f"reused {status.reused:,} of {count(sum(status.counts.values()), 'job')}"]
        for cause, name in self._first.items():
            others = self._ran[cause] - 1
            parts.append(f"ran {name}{f' and {others:,} more' * bool(others)}: {cause}")
        if others := self._ran[None]:
            parts.append(f"`idlegrid jobs {status.id}` says why {others:,} more ran")
        return printable("; ".join(parts))
