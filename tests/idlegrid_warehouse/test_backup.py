"""The formats, and the tools `backup` and `restore`."""

import json

import bson
import pytest

from idlegrid_warehouse.storage.folder import Folder
from idlegrid_warehouse.storage.locks import Locks
from tests.idlegrid_warehouse.depot import HOLDER, hash_of
from tests.support.waiting import wait_until_async

pytestmark = pytest.mark.slow

NEWER = {"format": 9, "readable_by": 9}


def refusal(done):
    assert done.returncode in (2, 3), done.stderr
    return done.stderr.splitlines()[-1]


async def test_a_warehouse_comes_back_from_a_backup_made_while_it_ran(depot, tmp_path):
    (a,) = await depot.start("a", COLLECT_AFTER="1s", COLLECT_UPLOADS_AFTER="1h")
    kept, rotten, deleted_meanwhile = [await a.upload() for _ in range(3)]
    await depot.pin(kept, rotten)
    await depot.pin(deleted_meanwhile, holder="receipt/ada/other")
    await a.request("PUT", "16-0-1.stdout", shelf="logs", data=b"a line")
    a.rot(rotten)
    backup = tmp_path / "backup"
    async with Locks(Folder(a.folder)).backing_up():
        await depot.release("receipt/ada/other")
        await wait_until_async(lambda: "being backed up" in a.log.read_text())
        done = await a.run("backup", backup)
    assert (done.returncode, done.stderr.count("left out of the backup")) == (0, 1), done.stderr
    assert (backup / "omitted.txt").read_text().split() == [hash_of(rotten)]
    assert "has data" in refusal(await a.run("restore", backup))

    a.kill()
    a.wipe_catalogue()
    assert "has files" in refusal(await a.run("restore", backup))
    a.wipe_folder()
    saved = backup / a.path(kept).relative_to(a.folder)
    saved.write_bytes(b"damaged")
    assert "is damaged" in refusal(await a.run("restore", backup))
    assert "a restore was interrupted" in refusal(await a.run())
    saved.write_bytes(kept)
    stamp = (backup / "format.bson").read_bytes()
    (backup / "format.bson").write_bytes(bson.encode({"_id": 0, **NEWER}))
    assert "has format 9" in refusal(await a.run("restore", backup))
    (backup / "format.bson").write_bytes(stamp)
    assert (await a.run("restore", backup)).returncode == 0

    await a.start()
    assert [await a.download(data) for data in (kept, deleted_meanwhile)] == [(200, kept), (200, deleted_meanwhile)]
    assert (a.pins(kept), a.pins(deleted_meanwhile)) == ({(HOLDER, None)}, {("receipt/ada/other", None)})
    assert await a.request("GET", "16-0-1.stdout", shelf="logs") == (200, b"a line")
    await depot.until("a", lambda status: (status.lost, status.stray) == (1, 0))


async def test_a_newer_format_another_warehouses_folder_and_half_a_backup_are_refused(depot, tmp_path):
    a = depot.plan("a")
    a.folder.mkdir()
    (a.folder / "format.json").write_text(json.dumps(NEWER))
    assert "folder has format 9" in refusal(await a.run())
    assert (len(list(a.folder.iterdir())), a.database.list_collection_names()) == (1, [])

    (a.folder / "format.json").unlink()
    a.database.format.insert_one({"_id": 0, **NEWER})
    assert "catalogue of warehouse a has format 9" in refusal(await a.run())
    assert a.database.list_collection_names() == ["format"]

    a.wipe_catalogue()
    (a.folder / "files" / "label").write_text("b 1234")
    assert "belongs to the warehouse 'b'" in refusal(await a.run())
    assert "not a whole backup" in refusal(await a.run("restore", tmp_path))
