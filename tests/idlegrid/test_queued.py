from types import SimpleNamespace

import pytest

from idlegrid._queued import why_queued
from idlegrid_model.states import WorkerState


@pytest.mark.parametrize(
    ("states", "words"), [([], "no worker"), (["offline"], "no worker"), (["busy", "idle"], "idle"), (["busy"], None)]
)
def test_busy_workers_need_no_explanation(states, words):
    why = why_queued("admin", [SimpleNamespace(state=WorkerState(state)) for state in states])
    assert words in why if words else why is None
