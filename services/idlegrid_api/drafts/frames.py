"""What passes between the api and a child that reads for it: a header, then so many bytes."""

import struct
from enum import IntEnum

HEADER = struct.Struct("!BQ")


class Kind(IntEnum):
    WRITTEN = 0
    DRAFT = 1
    OUT_OF_MEMORY = 2
    TRACEBACK = 3
