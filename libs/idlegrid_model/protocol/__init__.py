"""What a worker and its gateway say to each other, as JSON in the binary frames of one WebSocket.

A *session* is one run of a worker process. It outlives its sockets: each dial is a new *connection* of the same
session, and nothing that the worker holds is disturbed by one.

Either end passes over fields and frames that it does not know, so adding one that can be ignored needs no new version.
Any other change does, and a gateway must then go on speaking the previous release's version to the workers that ask.
"""

from idlegrid_model.protocol.assignments import Assignment, Gauge, Origin, Seal, Stop, Task, Vacate
from idlegrid_model.protocol.capacity import ANY_DISK, READINGS, Ad, Capacity, Load, Terms, Withheld
from idlegrid_model.protocol.frames import Attributes, Count, Frame, Partition, Seconds
from idlegrid_model.protocol.peers import Listen, Overflow, Posting, Wanted
from idlegrid_model.protocol.reports import Acknowledgement, Ended, Progress, Report, Standing, Started
from idlegrid_model.protocol.sessions import (
    CLOSE_REFUSED,
    PROTOCOL,
    PROTOCOL_VERSION,
    Heartbeat,
    Hello,
    Holding,
    Inventory,
    Proof,
    Refusal,
    Welcome,
    ad_statement,
    machine_id,
)
from idlegrid_model.protocol.urls import Purpose, SignUrls, Urls

__all__ = [
    "ANY_DISK",
    "CLOSE_REFUSED",
    "PROTOCOL",
    "PROTOCOL_VERSION",
    "READINGS",
    "Acknowledgement",
    "Ad",
    "Assignment",
    "Attributes",
    "Capacity",
    "Count",
    "Ended",
    "Frame",
    "FromWorker",
    "Gauge",
    "Heartbeat",
    "Hello",
    "Holding",
    "Inventory",
    "Listen",
    "Load",
    "Order",
    "Origin",
    "Overflow",
    "Partition",
    "Posting",
    "Progress",
    "Proof",
    "Purpose",
    "Refusal",
    "Report",
    "Seal",
    "Seconds",
    "SignUrls",
    "Standing",
    "Started",
    "Stop",
    "Task",
    "Terms",
    "ToWorker",
    "Urls",
    "Vacate",
    "Wanted",
    "Welcome",
    "Withheld",
    "ad_statement",
    "machine_id",
]

FromWorker = Hello | Capacity | Inventory | Report | SignUrls
Order = Assignment | Stop | Gauge | Acknowledgement | Terms | Vacate | Listen | Overflow | Posting
ToWorker = Welcome | Refusal | Heartbeat | Urls | Order
