from idlegrid_worker.machine.gpus import Device, gpu_attributes

__all__ = ["Device", "gpu_attributes"]
