"""Which batches must go to the database before they take effect."""

from types import SimpleNamespace

import pytest

from idlegrid_coordinator.core.state.changes import Changes, Record
from idlegrid_coordinator.owner import _Batch, _Event
from idlegrid_model import routes
from idlegrid_model.messages import Outgoing, Tick

NOTICE, REQUEST = (_Event(Tick(), SimpleNamespace(reply_to=to)) for to in (None, "asker"))


@pytest.mark.parametrize(
    ("batch", "changes", "if_fresh", "if_stale"),
    [
        (_Batch(), Changes(), False, False),
        (_Batch(), Changes([Record("key")]), True, True),
        (_Batch(queries=[REQUEST]), Changes(), False, True),
        (_Batch([(NOTICE, None)]), Changes(), False, True),
        (_Batch([(NOTICE, None)]), Changes(outgoing=[Outgoing(routes.SCHEDULER, Tick())]), True, True),
        (_Batch([(REQUEST, None)]), Changes(), True, True),
    ],
)
def test_only_a_batch_that_promises_nothing_relies_on_a_fresh_look_for_a_fence(batch, changes, if_fresh, if_stale):
    assert batch.needs_commit(changes, SimpleNamespace(is_freshly_confirmed=True)) is if_fresh
    assert batch.needs_commit(changes, SimpleNamespace(is_freshly_confirmed=False)) is if_stale
