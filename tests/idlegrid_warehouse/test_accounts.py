"""What counts towards a user's quota, on a real catalogue."""

import asyncio
import hashlib
import itertools
import os
import random
import time

import pytest

from idlegrid_model.errors import TooLargeError, UnavailableError
from idlegrid_model.grants import Grant
from idlegrid_model.storage import FilePin
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.store import Collection
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.storage.base import Seen

FILES = {hashlib.sha256(bytes(size)).hexdigest(): size for size in (1, 10, 100, 1000)}
USERS = ("ada", "bob")


@pytest.fixture
async def stock(backends, tmp_path):
    values = {"MONGO_URL": backends.mongo_url, "DATABASE": backends.database, "WAREHOUSE_DIR": str(tmp_path)}
    opened = Stock(Settings({f"IDLEGRID_{name}": value for name, value in values.items()}))
    for sha256, size in FILES.items():
        await opened.catalogue.add(sha256, Seen(size, ""), [], until=0)
    yield opened
    opened.store.close()


async def test_each_user_pays_once_for_each_pinned_file_wherever_the_books_are_interrupted(stock, monkeypatch):
    chance, held, writes_left = random.Random(1), {}, itertools.repeat(1)

    def interruptible(real):
        async def write(self, *arguments):
            done = await real(self, *arguments)
            if not next(writes_left):
                raise UnavailableError("cut short")
            return done

        return write

    for name in ("put", "update", "delete"):
        monkeypatch.setattr(Collection, name, interruptible(getattr(Collection, name)))
    for _ in range(40):
        user = chance.choice(USERS)
        holder = f"receipt/{user}/{chance.randrange(2)}"
        if chance.random() < 0.6:
            hashes = chance.sample(list(FILES), 2)
            await stock.pins.add(FilePin(each, holder, None, None, time.time(), user) for each in hashes)
            held.setdefault((user, holder), set()).update(hashes)
        else:
            await stock.pins.release_holder(holder)
            held.pop((user, holder), None)
        writes_left = itertools.count(chance.randrange(7), -1)
        await stock.accounts.stored(user)
        writes_left = itertools.repeat(1)
        if chance.random() < 0.5:
            owed = set().union(*(hashes for (whose, _), hashes in held.items() if whose == user))
            assert await stock.accounts.stored(user) == sum(FILES[each] for each in owed)


async def test_an_upload_that_nothing_pins_counts_until_it_may_be_collected(stock, monkeypatch):
    sha256, size = next(iter(FILES.items()))
    stock.accounts.note_upload("ada", sha256, size)
    assert (await stock.accounts.stored("ada"), await stock.accounts.stored("bob")) == (size, 0)
    later = time.time() + stock.options.collect_uploads_after + 1
    monkeypatch.setattr("idlegrid_warehouse.records.accounts.time.time", lambda: later)
    assert await stock.accounts.stored("ada") == 0


async def test_uploads_under_way_and_other_warehouses_take_room(stock):
    grant = Grant("ada", max_stored=100, stored={"other": 30, stock.options.name: 99})
    async with stock.accounts.room_for(grant, "a", 50):
        with pytest.raises(TooLargeError, match="ada has 80 B, and may have 100 B"):
            async with stock.accounts.room_for(grant, "b", 21):
                pass
    async with stock.accounts.room_for(grant, "b", 70):
        pass


async def send_all_but_a_byte(stock, user, name, size):
    async with (
        stock.accounts.room_for(Grant(user, max_stored=100), name, size),
        stock.receiving(user, name, 0, size) as upload,
    ):
        upload.write(bytes(size - 1))


async def test_unfinished_uploads_take_room_until_they_have_long_been_idle(stock, tmp_path):
    sent = (send_all_but_a_byte(stock, "ada", name, 45) for name in "abcdefgh")
    assert [type(each) for each in await asyncio.gather(*sent, return_exceptions=True)][2:] == [TooLargeError] * 6
    assert (await stock.accounts.stored("ada"), await stock.accounts.stored("bob")) == (88, 0)
    await send_all_but_a_byte(stock, "bob", "c", 100)
    await send_all_but_a_byte(stock, "ada", "a", 45)
    with pytest.raises(TooLargeError, match="Unfinished uploads take 88 B"):
        await send_all_but_a_byte(stock, "ada", "c", 45)
    for path in tmp_path.glob("incoming/[ac].*"):
        os.utime(path, (0, 0))
    await send_all_but_a_byte(stock, "ada", "c", 45)
    assert [stock.folder.uploads.unfinished(user) for user in USERS] == [{"b": 44, "c": 44}, {"c": 99}]
