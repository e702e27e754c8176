"""A connection to a display server."""

import socket
import sys

assert sys.platform == "linux"

_PATIENCE = 2.0


class Wire:
    """All but `close` raise OSError, as when the server hangs or has gone."""

    def __init__(self, address: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_PATIENCE)
        try:
            self._socket.connect(address)
        except OSError:
            self.close()
            raise

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._socket.recv(size - len(data))):
                raise OSError("it has closed the connection")
            data += more
        return data

    def close(self) -> None:
        self._socket.close()
