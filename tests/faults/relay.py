"""A TCP relay between workers and a grid, which can drop a frame, crawl, stall, block or forget its connections."""

import itertools
import math
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

_BLOCK = 64 * 1024
_hosts = (f"127.0.0.{number}" for number in itertools.cycle(range(2, 250)))


class Relay:
    """It has the grid's own ports on another loopback address, so the URLs that a worker is given lead here too."""

    def __init__(self, grid):
        host, gateway = next(_hosts), urlsplit(grid.worker_url).port
        self.url = f"http://{host}:{gateway}"
        self.dials = 0
        self.dropped = []
        self.blocked = False
        self.download_rate = math.inf
        """Bytes a second."""

        self.upload_limit = math.inf
        self.uploaded = 0
        self._to_drop = None
        self._sockets, self._forgotten = [], set()
        warehouse = urlsplit(grid.url_of("warehouse")).port
        gateways = {gateway, urlsplit(grid.url_of("worker-gateway")).port}
        self._listeners = [socket.create_server((host, port)) for port in (warehouse, *gateways)]
        _in_thread(self._serve, self._listeners[0], self._pass_uploads, self._pass_downloads)
        for listener in self._listeners[1:]:
            _in_thread(self._serve, listener, self._pass_frames, self._pass_frames)

    def drop_once(self, text):
        """The next WebSocket frame with this in it, in either direction."""
        self._to_drop = text

    def block(self):
        """Closes every connection, and new ones until `blocked` is cleared."""
        self.blocked = True
        _hang_up(*self._sockets)

    def forget_connections(self):
        """As a firewall does: nothing more passes on them, not even their end."""
        self._forgotten.update(self._sockets)

    def close(self):
        self.block()
        _hang_up(*self._listeners)
        for each in self._listeners + self._sockets:
            each.close()

    def _serve(self, listener, upwards, downwards):
        with suppress(OSError):
            while True:
                worker, _ = listener.accept()
                if self.blocked:
                    worker.close()
                    continue
                grid = socket.create_connection(("127.0.0.1", listener.getsockname()[1]))
                self._sockets += (worker, grid)
                _in_thread(self._pump, worker, grid, upwards)
                _in_thread(self._pump, grid, worker, downwards)

    def _pump(self, source, target, passing):
        with suppress(OSError), source.makefile("rb") as stream:
            for data in passing(stream):
                if source not in self._forgotten:
                    target.sendall(data)
        if source not in self._forgotten:
            _hang_up(source, target)

    def _pass_uploads(self, stream):
        while data := stream.read1(_BLOCK):
            if self.uploaded < self.upload_limit:
                self.uploaded += len(data)
                yield data

    def _pass_downloads(self, stream):
        while data := stream.read1(_BLOCK):
            yield data
            time.sleep(len(data) / self.download_rate)

    def _pass_frames(self, stream):
        for line in stream:
            self.dials += line.startswith(b"GET ")
            yield line
            if line == b"\r\n":
                break
        while len(head := stream.read(2)) == 2:
            extended = stream.read({126: 2, 127: 8}.get(head[1] & 127, 0))
            mask = stream.read(4 if head[1] & 128 else 0)
            payload = stream.read(int.from_bytes(extended) if extended else head[1] & 127)
            if self._to_drop and self._to_drop in (plain := _unmasked(payload, mask)):
                self._to_drop = None
                self.dropped.append(plain)
            else:
                yield head + extended + mask + payload


def _unmasked(payload, mask):
    return bytes(byte ^ key for byte, key in zip(payload, itertools.cycle(mask or b"\0")))


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _in_thread(work, *args):
    threading.Thread(target=work, args=args, daemon=True).start()
