"""The workers that operators have promoted, by name. Each names its parent, so they form a tree."""

from msgspec.structs import replace

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_model.errors import ConflictError
from idlegrid_model.promotions import MAX_DEPTH, Promotion
from idlegrid_model.requests import DemoteWorker, PromoteWorker


class Promotions:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.workers = desk.stored("promotion", Promotion)
        self.handlers: Handlers = {PromoteWorker: self._promote, DemoteWorker: self._demote}

    def _promote(self, request: PromoteWorker) -> None:
        """One that is promoted already keeps its parent, so no loop can form."""
        if (known := self.workers.get(request.worker)) is not None:
            parent = known.parent
        else:
            parent = request.parent if request.parent in self.workers else None
        if self._depth(parent) >= MAX_DEPTH:
            raise ConflictError(
                f"{request.worker} works for {parent}, and masters cannot be more than {MAX_DEPTH} deep;"
                f" first promote {parent} again with a --recruit that leaves it out"
            )
        promotion = Promotion(by=request.caller.user, since=self._desk.now, recruit=request.recruit, parent=parent)
        self._keep(request.worker, promotion)

    def _demote(self, request: DemoteWorker) -> None:
        if (ended := self.workers.pop(request.worker, None)) is None:
            return
        self._desk.remove("promotion", request.worker)
        for name, promotion in self.workers.items():
            if promotion.parent == request.worker:
                self._keep(name, replace(promotion, parent=ended.parent))

    def _depth(self, name: str | None) -> int:
        return 0 if name is None else 1 + self._depth(self.workers[name].parent)

    def _keep(self, name: str, promotion: Promotion) -> None:
        self.workers[name] = promotion
        self._desk.store("promotion", name, promotion)
