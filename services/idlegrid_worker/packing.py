from idlegrid_worker.decisions.packing import Packer

__all__ = ["Packer"]
