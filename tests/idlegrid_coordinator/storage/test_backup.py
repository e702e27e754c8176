import itertools
from datetime import UTC, datetime

import pytest

from idlegrid_coordinator.core.state.changes import Changes, Erasure, Record, encoded
from idlegrid_coordinator.storage.backup import back_up_tables, restore_tables
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model.errors import ConflictError, FormatError, InvalidError
from idlegrid_runtime import dumps
from idlegrid_runtime.migrations import Stamp
from idlegrid_runtime.store import Store
from tests.idlegrid_coordinator.storage.test_journal import ending, take_over, writing


@pytest.fixture
async def empty(backends, tables):
    await tables.keeper.open()
    store = Store(backends.mongo_url, f"{backends.database}_restored")
    yield Tables(store)
    store.close()


async def test_a_backup_is_one_moment_even_if_the_log_is_folded_between_any_two_copies(
    tables, empty, tmp_path, monkeypatch
):
    journal, _ = await take_over(tables)
    turns = itertools.count()

    async def work():
        turn = next(turns)
        changes = writing(**{f"key{turn}": turn, "latest": turn})
        changes.history = ending(turn).history
        await journal.commit(changes)
        await journal.fold()

    async def dump_then_work(table, folder, real=dumps.dump):
        await real(table, folder)
        await work()

    monkeypatch.setattr(dumps, "dump", dump_then_work)
    await work()
    await back_up_tables(tables, tmp_path)
    await restore_tables(empty, tmp_path)
    restored, values = await take_over(empty)
    latest = values.pop("latest")
    assert latest >= 4
    assert values == {f"key{turn}": turn for turn in range(latest + 1)}
    assert len(await restored.read_history(19, [0])) == latest + 1
    await work()
    assert len(await tables.log.find({})) == 1


async def test_the_hold_of_a_backup_that_died_lapses(tables):
    journal, _ = await take_over(tables)
    await tables.holds.insert({"_id": "dead", "until": datetime.now(UTC)})
    await journal.commit(writing(a=1))
    await journal.fold()
    assert len(await tables.log.find({})) == 1


async def test_a_restore_refuses_a_used_database_and_leaves_nothing_of_a_bad_backup(tables, empty, tmp_path):
    await take_over(tables)
    await back_up_tables(tables, tmp_path)
    with pytest.raises(ConflictError, match="restore into a new one"):
        await restore_tables(tables, tmp_path)
    log = tmp_path / "log.bson"
    log.write_bytes(log.read_bytes()[:-3])
    with pytest.raises(InvalidError, match=r"log\.bson cannot be read"):
        await restore_tables(empty, tmp_path)
    assert [await table.find({}) for table in (empty.format, *empty.data)] == [[]] * 6
    await tables.store.write_stamp(Stamp(9, 9))
    with pytest.raises(FormatError):
        await back_up_tables(tables, tmp_path / "newer")


async def test_a_large_record_that_is_deleted_during_a_backup_is_whole_in_it(tables, empty, tmp_path, monkeypatch):
    journal, _ = await take_over(tables)
    large = "x" * 9_000_000
    await journal.commit(Changes([Record("table", encoded(large), application=19, live=True)]))
    await journal.fold()

    async def delete_before_the_parts(table, folder, real=dumps.dump):
        if table is tables.parts:
            await journal.commit(Changes([Record("summary/19")], erasures=[Erasure(19)]))
            await journal.fold()
        await real(table, folder)

    monkeypatch.setattr(dumps, "dump", delete_before_the_parts)
    await back_up_tables(tables, tmp_path)
    await restore_tables(empty, tmp_path)
    assert (await take_over(empty))[1] == {"table": large}
    await journal.commit(writing(a=1))
    await journal.fold()
    assert await tables.parts.find({}, fields=["_id"]) == []
