from prometheus_client import Counter, Gauge

FREE_BYTES = Gauge("idlegrid_warehouse_free_bytes", "Room on the disk of the warehouse's folder")
SHORT = Gauge("idlegrid_warehouse_files_short_of_copies", "Pinned files with fewer copies than they should have")
LOST = Gauge("idlegrid_warehouse_files_lost", "Pinned files of which no warehouse that answers has a good copy")
REPAIRS = Counter("idlegrid_warehouse_repairs", "Copies that repair has brought here")
ROTTEN = Counter("idlegrid_warehouse_rotten_files", "Copies that were found not to have their hash")
COLLECTED = Counter("idlegrid_warehouse_collected_files", "Files removed because nothing kept them")
_BYTES = Counter("idlegrid_warehouse_bytes", "Bytes of files and live logs", ["direction"])
BYTES_IN, BYTES_OUT = _BYTES.labels("in"), _BYTES.labels("out")
MOUNT_BYTES = Counter("idlegrid_warehouse_mount_bytes", "Bytes relayed for mounted folders, both ways")


def total(counter: Counter) -> int:
    return int(sum(sample.value for metric in counter.collect() for sample in metric.samples))
