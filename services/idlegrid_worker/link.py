from idlegrid_worker.connection.link import Link, redial_pause

__all__ = ["Link", "redial_pause"]
