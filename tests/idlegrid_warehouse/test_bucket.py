"""A warehouse that keeps its files in SeaweedFS."""

import hashlib
import json
import os
import signal
import socket
import subprocess
from types import SimpleNamespace

import aiohttp
import pytest
from yarl import URL

from idlegrid_local.conda import provide
from idlegrid_local.ports import LOOPBACK, accepts, pick_ports
from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_runtime.settings import Settings
from idlegrid_warehouse.storage.bucket import Bucket, connect
from tests.idlegrid_warehouse.depot import MIB, OWNER, hash_of
from tests.support.waiting import wait_until, wait_until_async

KEYS = {"S3_ACCESS_KEY": "the-access-key", "S3_SECRET_KEY": "the-secret-key-of-these-tests"}


def settings_of(**values):
    return Settings({f"IDLEGRID_{name}": value for name, value in values.items()})


@pytest.fixture
def seaweed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweed")
    credentials = {"accessKey": KEYS["S3_ACCESS_KEY"], "secretKey": KEYS["S3_SECRET_KEY"]}
    identity = {"name": "grid", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = pick_ports(f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc"))
    command = [
        *(provide("seaweedfs") / "bin" / "weed", "server", f"-dir={folder}", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"),
        *("-master.telemetry=false", "-master.electionTimeout=1s", "-master.volumeSizeLimitMB=512", "-volume.max=20"),
        *("-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    settings = {**KEYS, "S3_URL": f"http://{LOOPBACK}:{ports['s3.port']}", "S3_BUCKET": "grid"}
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or accepts(LOOPBACK, ports["s3.port"]), 120)
            assert server.poll() is None, (folder / "log").read_text()
            client = connect(settings_of(**settings))
            client.create_bucket(Bucket="grid")
            yield SimpleNamespace(settings=settings, client=client, process=server)
        finally:
            server.kill()


def test_only_the_settings_credentials_are_ever_used(monkeypatch, tmp_path):
    (tmp_path / "config").write_text("not a configuration [")
    with socket.create_server((LOOPBACK, 0)) as metadata:
        for name, value in {
            "EC2_METADATA_SERVICE_ENDPOINT": f"http://{LOOPBACK}:{metadata.getsockname()[1]}",
            "DEFAULTS_MODE": "auto",
            "PROFILE": "no-such-profile",
            "CONFIG_FILE": str(tmp_path / "config"),
            "ACCESS_KEY_ID": "of-the-environment",
            "SECRET_ACCESS_KEY": "of-the-environment",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        url = f"http://{LOOPBACK}:{metadata.getsockname()[1]}"
        with pytest.raises(InvalidError, match="set IDLEGRID_S3_ACCESS_KEY"):
            connect(settings_of(S3_URL=url))
        signed = connect(settings_of(S3_URL=url, **KEYS)).generate_presigned_url("list_buckets")
        assert KEYS["S3_ACCESS_KEY"] in signed
        metadata.setblocking(False)
        with pytest.raises(BlockingIOError):
            metadata.accept()


@pytest.mark.slow
async def test_a_warehouse_in_a_bucket_does_all_that_one_in_a_folder_does(depot, seaweed, tmp_path):
    (disk,), (s3,) = (
        await depot.start("disk"),
        await depot.start("s3", COLLECT_AFTER="1s", COLLECT_UPLOADS_AFTER="1h", **seaweed.settings),
    )

    def key(data):
        return {"Bucket": "grid", "Key": f"s3/files/{hash_of(data)}"}

    def in_bucket(data):
        try:
            return seaweed.client.get_object(**key(data))["Body"].read() == data
        except seaweed.client.exceptions.NoSuchKey:
            return False

    uploaded, copied, empty = files = [await s3.upload(), await disk.upload(), await s3.upload(b"")]
    assert await depot.pin_patiently(*files, replicas=2) == []
    assert all(in_bucket(data) and disk.has(data) and not s3.has(data) for data in files)
    assert [await s3.download(data) for data in files] == [(200, data) for data in files]
    for asked, answer in {"990-": (206, copied[990:]), "5-9": (206, copied[5:10]), "1000-": (416, b"")}.items():
        assert await s3.download(copied, headers={"Range": f"bytes={asked}"}) == answer
    assert (await depot.status("s3")).storage == "s3"

    seaweed.client.put_object(**key(uploaded), Body=uploaded[::-1])
    seaweed.client.delete_object(**key(copied))
    assert [await s3.download(data) for data in files] == [(200, data) for data in files]
    await wait_until_async(lambda: all(map(in_bucket, files)))

    assert (done := await s3.run("backup", tmp_path / "backup")).returncode == 0, done.stderr
    restored = depot.plan("restored", **seaweed.settings)
    assert (done := await restored.run("restore", tmp_path / "backup")).returncode == 0, done.stderr
    assert seaweed.client.get_object(Bucket="grid", Key=f"restored/files/{hash_of(copied)}")["Body"].read() == copied

    await passes_a_large_file_in_flat_memory(depot, s3)

    await depot.release()
    await wait_until_async(lambda: not any(map(in_bucket, (uploaded, copied, empty))))

    with pytest.raises(UnavailableError, match="SignatureDoesNotMatch"):
        Bucket(settings_of(**seaweed.settings | {"S3_SECRET_KEY": "a wrong secret key"}), "s3").read_label()
    seaweed.process.send_signal(signal.SIGKILL)
    await depot.until("s3", lambda status: "cannot use its bucket" in status.problem)
    assert await depot.pin_patiently(await disk.upload(), holder="receipt/ada/later") == []
    assert KEYS["S3_SECRET_KEY"] not in s3.log.read_text()


async def passes_a_large_file_in_flat_memory(depot, s3):
    block, blocks = os.urandom(MIB), 200
    sent, received = hashlib.sha256(), hashlib.sha256()
    for _ in range(blocks):
        sent.update(block)

    async def body():
        for _ in range(blocks):
            yield block

    def peak():
        with open(f"/proc/{s3.popen.pid}/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

    before = peak()
    assert (await s3.request("PUT", sent.hexdigest(), data=body()))[0] == 201
    url = next(each for each in depot.warehouses.addresses("read", "files", sent.hexdigest(), OWNER) if s3.url in each)
    async with aiohttp.request("GET", URL(url, encoded=True)) as response:
        async for piece in response.content.iter_any():
            received.update(piece)
    assert received.digest() == sent.digest()
    assert peak() - before < 60 * MIB
