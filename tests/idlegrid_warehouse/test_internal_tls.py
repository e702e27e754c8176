"""Warehouses that serve TLS themselves, as on machines of their own."""

import asyncio

import pytest

from idlegrid_local.ports import pick_ports
from idlegrid_model.errors import UnavailableError
from idlegrid_runtime.signing import Signer
from idlegrid_runtime.trust import Trust
from idlegrid_runtime.warehouses import Warehouses
from tests.idlegrid_warehouse.depot import KEY
from tests.support.tls import certificate_file
from tests.support.waiting import wait_until_async


async def test_copies_and_long_messages_travel_over_tls_to_a_trusted_warehouse_only(depot, tmp_path):
    certificate = str(certificate_file(tmp_path / "server.pem", "127.0.0.1"))
    files = {"TLS_CERT_FILE": certificate, "TLS_CA_FILE": certificate}
    trusting = Warehouses(depot.bus, depot.directory, Signer(KEY), Trust(ca_file=certificate))
    a, b = (
        depot.plan(name, SHARED_LISTEN=f"127.0.0.1:{port}", INTERNAL_URL=f"https://127.0.0.1:{port}", **files)
        for name, port in pick_ports("ab").items()
    )
    await asyncio.gather(a.start(), b.start())

    data = await a.upload()
    assert await depot.pin_patiently(data) == []
    await wait_until_async(lambda: b.has(data))
    assert await trusting.collect(await trusting.deposit(b"long")) == b"long"
    with pytest.raises(UnavailableError, match="Certificate"):
        await depot.warehouses.deposit(b"long")
