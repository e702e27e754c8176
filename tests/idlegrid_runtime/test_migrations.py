"""Formats of a real database, across made-up releases."""

import subprocess
import sys

import pytest

from idlegrid_model.errors import FormatError
from idlegrid_runtime.migrations import FormatKeeper, Migration, Stamp
from idlegrid_runtime.store import Store


async def opened(store, migrations=(), allowed=False, first=1):
    keeper = FormatKeeper("the database", store, migrations, first=first)
    await keeper.open(allowed=allowed)
    return keeper.status()


async def test_a_migration_that_cannot_be_undone_waits_and_then_shuts_older_releases_out(store):
    applied = []

    def step(summary, undoable):
        async def apply():
            applied.append(summary)

        return Migration(summary, apply, undoable)

    later = [step("add a field", True), step("drop a field", False), step("add an index", True)]
    assert (await opened(store)).format == 1
    status = await opened(store, later)
    assert (status.format, status.pending, applied) == (2, ["drop a field", "add an index"], ["add a field"])
    assert (await opened(store)).pending == []
    assert ((await opened(store, later, allowed=True)).format, len(applied)) == (4, 3)
    with pytest.raises(FormatError, match=r"the database has format 3, but idlegrid \S+ knows only up to 1"):
        await opened(store)
    await store.write_stamp(Stamp(2, 1))
    assert await store.read_stamp() == Stamp(4, 3)


async def test_an_interrupted_migration_runs_again_and_a_new_store_needs_none(store, backends):
    async def crash():
        raise ConnectionError

    await opened(store)
    for _ in range(2):
        with pytest.raises(ConnectionError):
            await opened(store, [Migration("crashes", crash, True)])
    new = Store(backends.mongo_url, f"{backends.database}_new")
    assert (await opened(new, [Migration("crashes", crash, False)])).format == 2
    new.close()


async def test_migrations_are_numbered_from_the_first_format(store):
    step = Migration("drop a field", lambda: store.collection("steps").insert({}), False)
    assert (await opened(store, first=2)).format == 2
    with pytest.raises(FormatError, match="knows only up to 1"):
        await opened(store)
    assert (await opened(store, [step], first=2)).pending == ["drop a field"]
    assert (await opened(store, [step], allowed=True, first=2)).format == 3


@pytest.mark.parametrize(
    ("service", "database", "format", "refusal"),
    [
        ("coordinator", "coordinator", 9, "the coordinator's database has format 9, but"),
        ("coordinator", "coordinator", 1, "the coordinator's database has format 1, which"),
        ("warehouse", "warehouse_a", 1, "the catalogue of warehouse a has format 1, which"),
    ],
)
async def test_a_service_refuses_a_database_that_it_cannot_use_and_writes_nothing(
    servers, backends, tmp_path, service, database, format, refusal
):
    database, stamp = servers.mongo[f"{backends.database}_{database}"], {"format": format, "readable_by": format}
    database.format.insert_one({"_id": 0, **stamp})
    settings = {"AMQP_URL": backends.amqp_url, "MONGO_URL": backends.mongo_url, "DATABASE": backends.database}
    settings |= {"LISTEN": "127.0.0.1:0", "SIGNING_KEY": "k" * 16, "MASTER_KEY": "m" * 32}
    settings |= {"WAREHOUSE_NAME": "a", "WAREHOUSE_DIR": str(tmp_path)}
    env = {f"IDLEGRID_{name}": value for name, value in settings.items()}
    done = subprocess.run([sys.executable, "-m", f"idlegrid_{service}"], env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert refusal in done.stderr.splitlines()[-1]
    assert (database.list_collection_names(), database.format.find_one({}, {"_id": False})) == (["format"], stamp)


async def test_data_without_a_stamp_is_refused_unless_the_database_was_wiped_beneath_its_user(store, backends):
    await store.collection("pins").index("holder")
    await opened(store)
    await store.collection("pins").insert({"_id": 1})
    await store.collection("format").delete({})
    newcomer = Store(backends.mongo_url, f"{backends.database}_coordinator")
    with pytest.raises(FormatError, match="has data but no format: a restore was interrupted"):
        await opened(newcomer)
    assert await store.collection("format").find({}) == []
    await opened(store)
    assert (await opened(newcomer)).format == 1
    newcomer.close()
