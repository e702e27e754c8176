import random

from idlegrid_coordinator.core.state.changes import Changes, Record, encoded
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_coordinator.storage.receipts import Receipts
from idlegrid_model.ids import application_holder, idempotency_key


async def new_tenure(tables):
    journal = Journal(tables, 3)
    await journal.take_over()
    return journal, Receipts(journal)


async def test_a_key_is_found_just_if_it_was_used_through_folds_and_takeovers(tables):
    chance, used = random.Random(1), set()
    journal, receipts = await new_tenure(tables)
    for turn in range(60):
        keys = {(chance.choice(["ada", "ada0", "ad"]), f"{chance.randrange(turn + 1):02}") for _ in range(3)}
        holders = {application_holder(*each) for each in keys}
        assert {record.key for record in await receipts.find(keys)} == holders & used
        await journal.commit(Changes([Record(holder, encoded(turn)) for holder in holders]))
        used |= holders
        if turn % 7 == 0:
            await journal.fold()
        if turn % 5 == 0:
            journal, receipts = await new_tenure(tables)


async def test_rising_keys_need_no_database(tables, monkeypatch):
    _, receipts = await new_tenure(tables)
    await receipts.find([("ada", "ffffffff-ffff")])
    monkeypatch.delattr(tables, "records")
    for moment in (9, 10, 16, 2**60):
        assert await receipts.find([("ada", idempotency_key(moment, "0"))]) == []
