import itertools

import msgspec
import pytest

from idlegrid_coordinator.core.state.changes import Changes, Erasure, HistoryChunk, Record, encoded
from idlegrid_coordinator.core.state.history import PastAttempt, decode_attempts
from idlegrid_coordinator.storage.journal import FencedError, Journal
from idlegrid_model.views import Attempt


async def take_over(tables, partition=3):
    journal = Journal(tables, partition)
    records = await journal.take_over()
    return journal, {record.key: msgspec.json.decode(record.body) for record in records}


def writing(**values):
    return Changes(
        [Record(key) if value is None else Record(key, encoded(value), live=True) for key, value in values.items()]
    )


def ending(job):
    past = PastAttempt(job, Attempt(number=1, worker="a", started=None, ended=None))
    return Changes(history=[HistoryChunk(19, 0, encoded([past]))])


async def test_the_next_owner_finds_what_was_committed_whether_folded_or_not(tables):
    journal, _ = await take_over(tables)
    await journal.commit(writing(a=1, b=1, c=1))
    await journal.fold()
    await journal.commit(writing(b=2, c=None))
    assert (await take_over(tables))[1] == {"a": 1, "b": 2}
    assert (await take_over(tables, partition=4))[1] == {}


async def test_a_batch_is_one_insert_and_folding_cuts_the_log(tables):
    journal, _ = await take_over(tables)
    await journal.commit(writing(**{f"key{number}": number for number in range(100)}))
    await journal.commit(Changes())
    assert (len(await tables.log.find({})), len(await tables.records.find({}))) == (2, 0)
    await journal.fold()
    assert (len(await tables.log.find({})), len(await tables.records.find({}))) == (1, 100)


async def test_a_deleted_record_leaves_a_marker_only_if_some_fold_may_have_it(tables):
    def new(key):
        return Changes([Record(key, encoded(1), live=True, is_new=True)])

    frozen, _ = await take_over(tables)
    await frozen.commit(new("folded"))
    await frozen.fold()
    await frozen.commit(new("brief"))
    await frozen.commit(writing(folded=None, brief=None))
    await frozen.fold()
    await frozen.commit(new("inherited"))
    successor, _ = await take_over(tables)
    await successor.commit(writing(inherited=None))
    await successor.fold()
    await frozen.fold()
    assert {each["_id"] for each in await tables.records.find({})} == {"folded", "inherited"}
    assert (await take_over(tables))[1] == {}


async def test_a_new_record_ends_as_its_last_value_however_often_one_batch_writes_it(tables):
    stories = {str(values): values for values in itertools.product([None, 2], repeat=3)}
    journal, _ = await take_over(tables)
    await journal.commit(Changes([Record(key, encoded(1), live=True, is_new=True) for key in stories]))
    turns = [writing(**{key: values[turn] for key, values in stories.items()}) for turn in range(3)]
    await journal.commit(Changes([record for turn in turns for record in turn.records]))
    await journal.fold()
    assert (await take_over(tables))[1] == {key: values[-1] for key, values in stories.items() if values[-1]}
    assert await tables.records.find({"gone": True}) == []


@pytest.mark.parametrize("changes", [writing(a="stale"), Changes()], ids=["writing", "only reading"])
async def test_an_owner_that_was_frozen_is_fenced_even_after_the_log_was_cut(tables, changes):
    frozen, _ = await take_over(tables)
    await frozen.commit(writing(a="old"))
    for _ in range(2):
        successor, _ = await take_over(tables)
        await successor.commit(writing(a="new"))
        await successor.fold()
    with pytest.raises(FencedError):
        await frozen.commit(changes)


async def test_a_late_fold_brings_back_neither_old_values_nor_deleted_ones(tables):
    frozen, _ = await take_over(tables)
    await frozen.commit(writing(a="old", b="old"))
    await frozen.commit(ending(0))
    successor, _ = await take_over(tables)
    await successor.commit(writing(a="new", b=None))
    await successor.fold()
    await frozen.fold()
    journal, values = await take_over(tables)
    assert values == {"a": "new"}
    assert len(await journal.read_history(19, [0])) == 1


async def test_history_is_read_as_of_the_call_across_a_fold(tables):
    journal, _ = await take_over(tables)
    await journal.commit(ending(0))
    await journal.fold()
    await journal.commit(ending(1))
    reading = journal.read_history(19, [0])
    await journal.commit(ending(2))
    await journal.fold()
    assert [past.job for chunk in await reading for past in decode_attempts(chunk)] == [0, 1]


async def test_a_value_larger_than_a_document_is_kept_whole(tables):
    journal, _ = await take_over(tables)
    large = "é" * 10_000_000
    await journal.commit(writing(table=large))
    assert (await take_over(tables))[1] == {"table": large}
    assert await tables.parts.find({"entry": {"$exists": True}}, fields=["_id"]) == []


@pytest.mark.parametrize("can_wait", [False, True])
async def test_a_deletion_removes_what_is_folded_and_what_is_not_and_hurries_the_fold_unless_it_can_wait(
    tables, can_wait
):
    journal, _ = await take_over(tables)
    await journal.commit(Changes([Record("old", encoded(1), 19), Record("other", encoded(1), 35)], ending(0).history))
    await journal.fold()
    await journal.commit(Changes([Record("new", encoded(1), 19)], ending(1).history))
    await journal.commit(Changes([Record("marker")], erasures=[Erasure(19, can_wait=can_wait)]))

    assert journal.is_due_to_fold is not can_wait
    assert await journal.read_applications([19]) == []
    await journal.fold()
    assert not journal.is_due_to_fold and not await tables.history.find({})
    assert [record.key for record in await journal.read_applications([19, 35])] == ["other"]
