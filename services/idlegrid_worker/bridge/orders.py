"""What the host has yet to be ordered to do. No I/O, and no clock."""

from collections.abc import Iterable

from idlegrid_model.ids import AssignmentId
from idlegrid_model.visits import MAX_VISITS_PER_ORDER
from idlegrid_worker.bridge.visit import Job, Order

DELETIONS_KEPT_FOR = 120.0
"""Longer than any answer can be on its way."""


class Orders:
    def __init__(self) -> None:
        self._to_withdraw: dict[Job, None] = {}
        self._to_stop: dict[Job, None] = {}
        self._to_delete: dict[AssignmentId, None] = {}
        self._deleted: dict[AssignmentId, float] = {}

    @property
    def is_any_urgent(self) -> bool:
        return bool(self._to_withdraw or self._to_stop)

    @property
    def is_any(self) -> bool:
        return self.is_any_urgent or bool(self._to_delete)

    def withdraw(self, jobs: Iterable[Job]) -> None:
        self._to_withdraw |= dict.fromkeys(jobs)

    def stop(self, jobs: Iterable[Job]) -> None:
        self._to_stop |= dict.fromkeys(jobs)

    def delete(self, id: AssignmentId, now: float) -> None:
        self._to_delete[id] = None
        self._deleted.pop(id, None)
        self._deleted[id] = now
        while self._deleted[oldest := next(iter(self._deleted))] < now - DELETIONS_KEPT_FOR:
            del self._deleted[oldest]

    def delete_again(self, id: AssignmentId) -> None:
        self._to_delete[id] = None

    def has_deleted(self, id: AssignmentId) -> bool:
        return id in self._deleted

    def take(self) -> Order:
        """As much as one request may hold."""
        delete = list(self._to_delete)[:MAX_VISITS_PER_ORDER]
        for id in delete:
            del self._to_delete[id]
        return Order(_take_jobs(self._to_withdraw), _take_jobs(self._to_stop), delete)


def _take_jobs(jobs: dict[Job, None]) -> list[tuple[AssignmentId, list[int]]]:
    taken: dict[AssignmentId, list[int]] = {}
    for job in list(jobs):
        if job.key.assignment in taken or len(taken) < MAX_VISITS_PER_ORDER:
            del jobs[job]
            if not job.is_over:
                taken.setdefault(job.key.assignment, []).append(job.key.job)
    return list(taken.items())
