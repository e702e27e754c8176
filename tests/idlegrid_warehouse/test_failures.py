"""Warehouses that die, freeze, fill up or come back empty."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_runtime.signing import GRID_OWNER
from tests.idlegrid_warehouse.depot import HOLDER, MIB, OWNER, hash_of
from tests.support.waiting import wait_until_async

pytestmark = pytest.mark.slow

OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")


async def test_work_goes_on_while_one_of_two_is_away_and_nothing_is_called_missing(depot):
    a, b = await depot.start("a", "b")
    only_in_b = await b.upload()
    await depot.pin(only_in_b, replicas=1)

    b.freeze()
    written_meanwhile = [await a.upload() for _ in range(3)]
    assert await depot.pin_patiently(written_meanwhile[0]) == []
    assert depot.warehouses.contacts.sound() == {"a"}
    assert await depot.pin(*written_meanwhile) == []
    assert all(a.url in depot.warehouses.addresses("write", "files", f"{number}")[0] for number in range(20))
    assert await depot.warehouses.collect(await depot.warehouses.deposit(b"a long message")) == b"a long message"
    strict, unsure, status = await asyncio.gather(
        depot.pin(written_meanwhile[0], replicas=2), depot.pin(only_in_b), depot.status("a"), return_exceptions=True
    )
    assert (type(strict), type(unsure), status.short_of_copies) == (UnavailableError, UnavailableError, 3)
    assert "only 1 of 2 copies" in str(strict)
    assert "warehouse b: it is not answering" in str(strict)
    b.thaw()
    await wait_until_async(lambda: all(map(b.has, written_meanwhile)))
    await depot.until("a", lambda status: status.short_of_copies == 0)

    # Only a's catalogue can tell it, once it has restarted, that there is a b.
    b.kill()
    a.kill()
    await a.start()
    assert (await a.download(b"possibly in b", owner=GRID_OWNER))[0] == 503
    assert [(each.name, each.answers) for each in await depot.warehouses.describe()] == [("a", True), ("b", False)]
    # As in an api that has restarted, and so has never heard from b.
    async with depot.newcomer() as warehouses:
        await wait_until_async(lambda: warehouses.contacts.sound() == warehouses.contacts.known() == {"a"})
        await warehouses.check_replicas(2)
        await depot.warehouses.forget("b")
        with pytest.raises(InvalidError, match="the grid has 1"):
            await warehouses.check_replicas(2)
    assert await depot.pin_patiently(b"possibly in b") == [hash_of(b"possibly in b")]
    assert [each.name for each in await depot.warehouses.describe()] == ["a"]


async def test_copies_pins_and_owners_come_back_to_a_warehouse_that_is_wiped_while_it_runs(depot):
    (a,) = await depot.start("a")
    files = [await a.upload() for _ in range(5)]
    await depot.pin(*files, jobs=list(range(5)))
    (b,) = await depot.start("b")

    async def is_whole():
        pinned = all(b.has(data) and b.pins(data) == {(HOLDER, job)} for job, data in enumerate(files))
        return pinned and b.database.files.count_documents({"owners": OWNER, "stray": None, "need": None}) == 5

    await wait_until_async(is_whole, 60)
    for wipes in ([b.wipe_folder], [b.wipe_catalogue], [b.wipe_folder, b.wipe_catalogue]):
        b.freeze()
        for wipe in wipes:
            wipe()
        b.thaw()
        assert [await b.download(data, owner=GRID_OWNER) for data in files] == [(200, data) for data in files]
        await wait_until_async(is_whole, 60)


async def test_a_third_warehouse_takes_over_from_one_that_is_gone_for_good(depot):
    a, b, c = await depot.start("a", "b", "c", WAREHOUSE_GONE_AFTER="5s")
    files = [await a.upload() for _ in range(20)]
    only_in_b = await b.upload()
    await depot.pin_patiently(*files)
    await depot.pin(only_in_b, replicas=1)
    assert any(b.has(data) and not c.has(data) for data in files)
    b.kill()
    await wait_until_async(lambda: all(c.has(data) and c.pins(data) for data in files), 60)
    assert await depot.pin_patiently(only_in_b) == [hash_of(only_in_b)]
    assert not (await depot.status("b")).answers


async def test_a_long_repair_does_not_hold_up_an_urgent_one(depot):
    a, b = await depot.start("a", "b")
    data = await a.upload()
    await depot.pin(data)
    a.database.files.insert_many({"_id": f"{number:064x}", "size": 1} for number in range(100_000))
    await depot.warehouses.begin_repair()
    await wait_until_async(lambda: b.database.notes.find_one("repair done"))
    a.path(data).unlink()
    assert await a.download(data) == (200, data)
    await wait_until_async(lambda: a.has(data), 60)
    assert a.database.notes.find_one("repair done") is None


async def test_the_scrub_finds_rot_that_has_left_no_other_trace(depot):
    a, b = await depot.start("a", "b", SCRUB_EVERY="1s")
    data = await a.upload()
    await depot.pin(data)
    b.freeze()
    b.rot(data)
    status = b.path(data).stat()
    b.database.files.update_one({}, {"$set": {"stamp": f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"}})
    b.thaw()
    await wait_until_async(lambda: b.has(data))
    assert await b.metric("rotten_files_total") == 1


async def test_a_full_disk_is_named_shows_nothing_short_stops_no_work_and_recovers(depot):
    if subprocess.run([*OWN_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs a mount namespace")
    (depot.folder / "b").mkdir()
    mount = ("sh", "-c", 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"', depot.folder / "b")
    (a,), b = await asyncio.gather(depot.start("a"), depot.plan("b", prefix=(*OWN_MOUNTS, *mount)).start())
    b.folder = Path(f"/proc/{b.popen.pid}/root{b.folder}")
    (ballast := b.folder / "ballast").write_bytes(bytes(7 * MIB))
    data = os.urandom(3 * MIB)

    async def of_unknown_length():
        yield data

    for body in (data, of_unknown_length()):
        status, answer = await b.request("PUT", hash_of(data), data=body)
        assert (status, b"storage full" in answer) == (507, True)
        assert (b.path(data).exists(), list((b.folder / "incoming").iterdir())) == (False, [])
    assert (await b.request("PUT", "16-0-1.stdout", shelf="logs", data=data))[0] == 507
    assert (await depot.status("b")).full

    await a.upload(data)
    with pytest.raises(UnavailableError, match="warehouse b: storage full"):
        await depot.pin(data, replicas=2)
    assert await depot.pin(data) == []
    ballast.unlink()
    await wait_until_async(lambda: b.has(data))
    await depot.until("b", lambda status: not status.full)


async def test_a_file_is_not_certainly_lacking_while_the_warehouse_that_may_have_it_is_silent(depot):
    """A signed submit would be refused for good, just after its document was uploaded."""
    _, b = await depot.start("a", "b")
    only_in_b, warehouses = hash_of(await b.upload()), depot.warehouses
    assert await warehouses.certainly_lack(OWNER, hash_of(b"never uploaded"))

    b.freeze()
    with pytest.raises(UnavailableError, match=r"not answering \(b\)"):
        await warehouses.certainly_lack(OWNER, only_in_b)
    b.thaw()
    assert not await warehouses.certainly_lack(OWNER, only_in_b)
