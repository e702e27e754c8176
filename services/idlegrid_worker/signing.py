from idlegrid_worker.connection.signing import sign_here

__all__ = ["sign_here"]
