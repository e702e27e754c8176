"""As much of an image registry as a pull needs, on loopback."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OCI = "application/vnd.oci.image"
_UNKNOWN = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'


class Registry:
    def __init__(self, address):
        self.address = address
        self.requests = []
        self.answering = threading.Event()
        self.answering.set()
        self.documents = {"/v2/": ("application/json", b"{}")}

    def add(self, name, root, environment):
        """Returns the name by which the image is pulled."""
        layer = packed(root)
        settings = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": [f"{variable}={value}" for variable, value in environment.items()]},
            "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._store(f"{name}/blobs", f"{_OCI}.config.v1+json", json.dumps(settings).encode()),
            "layers": [self._store(f"{name}/blobs", f"{_OCI}.layer.v1.tar+gzip", gzip.compress(layer, 1))],
        }
        stored = self._store(f"{name}/manifests", manifest["mediaType"], json.dumps(manifest).encode())
        self.documents[f"/v2/{name}/manifests/1"] = self.documents[f"/v2/{name}/manifests/{stored['digest']}"]
        return f"{self.address}/{name}:1"

    def _store(self, shelf, kind, content):
        self.documents[f"/v2/{shelf}/{_digest(content)}"] = (kind, content)
        return {"mediaType": kind, "digest": _digest(content), "size": len(content)}


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        registry = self.server.registry
        registry.requests.append(self.path)
        registry.answering.wait()
        kind, content = registry.documents.get(self.path, ("application/json", _UNKNOWN))
        self.send_response(200 if self.path in registry.documents else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Docker-Content-Digest", _digest(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@contextmanager
def running_registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.registry = Registry(f"127.0.0.1:{server.server_port}")
        # Engines try TLS first, and cancelled ones hang up.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.registry
        finally:
            server.registry.answering.set()
            server.shutdown()


def packed(root):
    def as_roots(member):
        member.uid = member.gid = 0
        return member

    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.add(root, ".", filter=as_roots)
    return buffer.getvalue()


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
