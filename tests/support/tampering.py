"""What someone who can write to a grid's database might do."""

import os
import signal

import bson


def change_database(grid, servers, old, new):
    """Wherever it stands, and while the coordinator cannot write. That then starts again."""
    assert len(old) == len(new)
    os.kill(coordinator := grid.pid("coordinator"), signal.SIGSTOP)
    database, changed = servers.mongo[f"{grid.backends.database}_coordinator"], 0
    for name in database.list_collection_names():
        for document in database[name].find():
            if old in (stored := bson.encode(document)):
                changed += (
                    database[name]
                    .replace_one({"_id": document["_id"]}, bson.decode(stored.replace(old, new)))
                    .modified_count
                )
    os.kill(coordinator, signal.SIGKILL)
    assert changed
