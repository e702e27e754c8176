"""A service for tests, whose database has a migration that can be undone and one that cannot, unless it is FIRST."""

import os

from idlegrid_runtime import service as frame
from idlegrid_runtime.launch import run_service
from idlegrid_runtime.migrations import FormatKeeper, Migration
from idlegrid_runtime.store import Store


def setup(service):
    store = Store.from_settings(service.settings, "archive")

    def step(summary, undoable):
        return Migration(summary, lambda: store.collection("steps").insert({"step": summary}), undoable)

    migrations = [] if "FIRST" in os.environ else [step("add a field", True), step("drop a field", False)]
    service.keep_format(FormatKeeper("the archive", store, migrations))


if __name__ == "__main__":
    if "FIRST" in os.environ:
        frame.VERSION = "0.0.1"
    run_service("archivist", setup)
