"""What passes between the api and a child that reads for it: a header, then so many bytes.

Between WRITTEN and the answer, the child may ask for a FILE or about MODULES, and gets one reply to each.
"""

import struct
from enum import IntEnum

HEADER = struct.Struct("!BQ")


class Kind(IntEnum):
    WRITTEN = 0
    DRAFT = 1
    OUT_OF_MEMORY = 2
    TRACEBACK = 3
    FILE = 4
    MODULES = 5
    GRANTED = 6
    NOT_UPLOADED = 7
    REFUSED = 8
