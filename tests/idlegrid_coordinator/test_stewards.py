"""Ended applications leave memory, and come back from a real database when they are wanted."""

import pytest

from idlegrid_coordinator import stewards
from idlegrid_coordinator.journal import Journal
from idlegrid_model.errors import NotFoundError
from idlegrid_model.ids import Target, partition_of_user
from idlegrid_model.requests import Act, GetApplication, ListJobs, Submit
from idlegrid_model.states import Action
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import USER, workflow


async def test_an_application_that_left_memory_can_be_read_repeated_and_retried(tables, monkeypatch):
    monkeypatch.setattr(stewards, "_ENDED_KEPT_SECONDS", 0)
    number = partition_of_user(USER.user)
    journal = Journal(tables, number)
    steward = stewards.steward_for(number, journal, await journal.take_over())

    async def after_eviction(message):
        await journal.fold()
        await steward.prepare([])
        assert all(each.is_live for each in steward._partition.applications.values())
        await steward.prepare([message])
        if isinstance(message, GetApplication | ListJobs):
            return await steward.query(message)
        answer = steward.handle(message)
        await journal.commit(steward.take_changes())
        return answer

    submit = Submit(USER, "key", "fingerprint", workflow(main={"array": "1-3"}), {})
    first = Target(int((await after_eviction(submit)).id))
    await after_eviction(Act(USER, first, Action.CANCEL))
    assert (await after_eviction(GetApplication(USER, first))).counts == {"cancelled": 3}
    with pytest.raises(NotFoundError):
        await after_eviction(GetApplication(Caller("other", Role.USER), first))
    assert len((await after_eviction(ListJobs(USER, first, 10))).jobs) == 3
    assert (await after_eviction(submit)).id == str(first)

    dependant = await after_eviction(Submit(USER, "next", "", workflow(main={"after": [str(first)]}), {}))
    assert dependant.counts == {"skipped": 1}
    assert (await after_eviction(Act(USER, Target(int(dependant.id)), Action.RETRY))).changed == 0
    assert (await after_eviction(Act(USER, first, Action.RETRY))).counts == {"queued": 3}
