"""MongoDB's operations when writers race."""

import asyncio


async def test_the_newer_document_wins_when_writers_race_to_be_the_first_to_store_it(store):
    """As when a former owner's fold goes on beside the new owner's, once a frozen database has thawed."""
    records = store.collection("records")
    for first in range(0, 1000, 50):
        writes = ([{"_id": first + id, "version": version} for id in range(50)] for version in range(1, 9))
        await asyncio.gather(*(records.replace_older(each, "version") for each in writes))

    assert await records.count({"version": 8}) == await records.count({}) == 1000


async def test_an_older_or_equal_document_replaces_nothing(store):
    records = store.collection("records")
    for version, body in [(2, "kept"), (1, "older"), (2, "equal")]:
        await records.replace_older([{"_id": 0, "version": version, "body": body}], "version")

    assert await records.find({}) == [{"_id": 0, "version": 2, "body": "kept"}]
