"""Servers on loopback for tests of TLS: one that notes what it is told, and a proxy that tunnels."""

import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from idlegrid_security import tls


def certificate_file(path, *names, authority=None, issued=None):
    """With its key; by default from an authority that nobody trusts."""
    now = datetime.now(UTC)
    path.write_text("".join(tls.issue(authority or tls.make_authority(now), names, issued or now)))
    return path


def shown_by(port):
    return ssl.get_server_certificate(("127.0.0.1", port), timeout=30)


class _Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class _Listener(_Quiet):
    def answer(self):
        self.server.heard.append(f"{self.requestline}\n{self.headers}")
        self.send_response(307 if self.server.leads_to else 204)
        self.send_header("Location", self.server.leads_to)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST = answer  # noqa: N815


class _Tunnel(_Quiet):
    def do_CONNECT(self):
        """Whatever the host's name, it is this machine."""
        self.server.heard.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)


@contextmanager
def listening_server(certificate, leads_to="", host="127.0.0.1"):
    """`heard` has the head of each request."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = ThreadingHTTPServer((host, 0), _Listener)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.leads_to, server.url = leads_to, f"https://{host}:{server.server_port}"
    with _serving(server):
        yield server


def tunnelling_proxy():
    """`heard` has the target and the credentials of each CONNECT."""
    return _serving(ThreadingHTTPServer(("127.0.0.1", 0), _Tunnel))


@contextmanager
def _serving(server):
    server.heard = []
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
