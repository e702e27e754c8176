from idlegrid_worker.peers.probing import worth_dialling

__all__ = ["worth_dialling"]
