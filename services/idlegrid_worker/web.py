from idlegrid_worker.connection.web import describe, new_session

__all__ = ["describe", "new_session"]
