"""An HTTP proxy on loopback that notes each request, and can tamper with the answers of a real grid."""

import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Exchange:
    method: str
    path: str
    request_headers: dict
    request_body: bytes
    status: int = 0
    body: bytes = b""
    headers: dict | None = None
    """Of an answer that the proxy makes up."""

    cut_at: int | None = None
    """Close the connection after this much of the answer's body; below zero, before any answer."""


class Proxy(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.port_of_grid = None
        """Where requests go that name no address, from a client that takes the proxy for the grid."""

        self._faults = []

    def once(self, method, part, *, before=None, after=None):
        """Tampers with the next such exchange, `before` it is forwarded or `after` the grid has answered."""
        self._faults.append((method, part, before, after))

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def matching(self, method, part):
        return [each for each in self.seen if each.method == method and part in each.path]

    def take_fault(self, exchange):
        for fault in self._faults:
            if fault[0] == exchange.method and fault[1] in exchange.path:
                self._faults.remove(fault)
                return fault[2:]
        return None, None


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        target = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        exchange = Exchange(self.command, f"{target.path}?{target.query}", dict(self.headers), body)
        self.server.seen.append(exchange)
        before, after = self.server.take_fault(exchange)
        if before:
            before(exchange)
        port = target.port or self.server.port_of_grid
        headers = exchange.headers or {} if exchange.status else self.forward(port, exchange)
        if after:
            after(exchange)
        if (exchange.cut_at or 0) >= 0:
            self.send_response(exchange.status)
            for name, value in {**headers, "Content-Length": len(exchange.body), "Connection": "close"}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(exchange.body[: exchange.cut_at])

    def forward(self, port, exchange):
        upstream = HTTPConnection("127.0.0.1", port)
        try:
            headers = {**exchange.request_headers, "Content-Length": str(len(exchange.request_body))}
            upstream.request(exchange.method, exchange.path, exchange.request_body, headers)
            response = upstream.getresponse()
            exchange.status, exchange.body = response.status, response.read()
            return {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
        finally:
            upstream.close()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = relay  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def running_proxy():
    with Proxy() as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
