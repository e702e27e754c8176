from idlegrid_worker.decisions.state import WorkerState

__all__ = ["WorkerState"]
