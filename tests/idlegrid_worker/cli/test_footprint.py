"""The worker loads much late, to save memory. With certificate authorities, that must not change whom it trusts."""

import os
import ssl
import subprocess
import sys

import pytest
from aiohttp import web

from idlegrid_model.addresses import WORKER_SOCKET_PATH
from idlegrid_model.protocol import Hello
from tests.idlegrid_worker.owner.stand_ins import need


@pytest.mark.parametrize(
    ("named", "is_authority", "complaint"),
    [("127.0.0.1", True, None), ("127.0.0.1", False, "self-signed"), ("127.0.0.2", True, "mismatch")],
)
async def test_a_worker_joins_only_a_grid_whose_certificate_is_good(scripted, tmp_path, named, is_authority, complaint):
    need("openssl")
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=grid", "-keyout", key]
    subprocess.run([*command, "-addext", f"subjectAltName=IP:{named}", "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    (app := web.Application()).add_routes([web.get(WORKER_SOCKET_PATH, scripted.connect)])
    await (server := web.AppRunner(app, shutdown_timeout=0.1)).setup()
    try:
        await web.TCPSite(server, "127.0.0.1", 0, ssl_context=context).start()
        env = {"SSL_CERT_FILE": str(certificate) if is_authority else os.devnull}
        scripted.launch("--url", f"https://127.0.0.1:{server.addresses[0][1]}", env=env)
        await scripted.until(lambda: complaint in scripted.log if complaint else scripted.sent(Hello))
        assert bool(scripted.dials) == (complaint is None)
    finally:
        await server.cleanup()


def test_an_idle_worker_loads_nothing_that_only_some_jobs_need():
    code = "import sys, idlegrid_runtime, idlegrid_worker.cli.start, idlegrid_worker.cli.launch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    unwanted = {
        "cryptography",
        "difflib",
        "greenlet",
        "rich",
        "idlegrid_worker.gang",
        "idlegrid_worker.peers.listening",
    }
    unwanted |= {"idlegrid_local", "idlegrid_worker.promotion"}
    assert not unwanted.intersection(loaded)
