import base64
import hashlib
import ssl
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import expect

from idlegrid import Grid
from tests.support.browser import Tab, chromium
from tests.support.rest import Rest

pytestmark = pytest.mark.slow

UPLOAD = """async (text) => {
    const { upload } = await import("./lib/uploads.js");
    return (await upload([{ path: "count", file: new File([text], "count") }]))[0];
}"""


def test_files_and_logs_work_under_the_grids_own_authority(make_grid):
    grid = make_grid(workers=1, cpus=1, listen="0.0.0.0", advertise="localhost")
    done = grid.cli("console", "--print")
    assert grid.url.startswith("https:") and "tls-authority" in done.stderr
    address = urlsplit(grid.url)
    certificate = x509.load_pem_x509_certificate(ssl.get_server_certificate((address.hostname, address.port)).encode())
    key = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    trust = f"--ignore-certificate-errors-spki-list={base64.b64encode(hashlib.sha256(key).digest()).decode()}"
    with chromium(trust) as trusting:
        page = (tab := Tab(trusting, grid.url)).page
        page.goto(done.stdout.strip().replace("#/?", "#/health?"))
        expect(page.get_by_role("listitem").filter(has_text="warehouse main")).to_contain_text("ok")
        file = page.evaluate(UPLOAD, "#!/bin/sh\nseq 50000\n")
        with Grid(grid.url, grid.token) as client:
            rest = Rest(grid.url, grid.token, client.tls_authority())
        tab.open(f"/jobs/{rest.submit(run=['./count'], inputs=[file])}_0")
        expect(page.get_by_role("region", name="stdout")).to_contain_text("49999 50000")
        assert tab.errors == []
