from idlegrid_worker.connection.identity import Identity

__all__ = ["Identity"]
