"""Ended applications leave memory, and come back from a real database when they are wanted."""

import time

import pytest

from idlegrid_coordinator import stewards
from idlegrid_model.errors import NotFoundError
from idlegrid_model.ids import AssignmentId, Target, application_holder, partition_of_user
from idlegrid_model.messages import Announcement, Proposal, Proposals, SocketsClosed
from idlegrid_model.protocol import Holding, Inventory
from idlegrid_model.requests import Act, Delete, GetApplication, ListApplications, ListJobs, Submit
from idlegrid_model.routes import Grace
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Action
from idlegrid_model.storage import FindDeleted, FindReleased
from idlegrid_model.tokens import Caller, Role
from tests.support.sim import PLATFORM, USER, A, worker, workflow


async def test_an_application_that_left_memory_can_be_read_repeated_and_retried(take_over, monkeypatch):
    monkeypatch.setattr(stewards, "_ENDED_KEPT_SECONDS", 0)
    journal, steward = await take_over()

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


async def test_a_deleted_application_stays_gone_and_only_it_and_this_grids_orphans_are_released(tables, take_over):
    number = partition_of_user(USER.user)

    async def send(message):
        await steward.prepare([message])
        if steward.is_query(message):
            return await steward.query(message)
        answer = steward.handle(message)
        await journal.commit(steward.take_changes())
        return answer

    journal, steward = await take_over()
    now = time.time()
    holders = {application_holder(USER.user, key): now for key in ("doomed", "kept", "failed")}
    assert await send(FindReleased(holders)) == []
    assert await send(FindDeleted({number: now})) == []
    doomed, kept = [
        await send(Submit(USER, key, "", workflow(main={"array": "1-3"}), {})) for key in ("doomed", "kept")
    ]
    target = Target(int(doomed.id))
    await send(Act(USER, target, Action.HOLD))
    frozen, (journal, steward) = journal, await take_over()
    await send(Delete(USER, target))
    with pytest.raises(NotFoundError):
        await send(ListJobs(USER, target, 10))
    await journal.fold()
    assert [await table.find({"application": target.application}) for table in tables.data] == [[]] * 5

    await frozen.fold()
    journal, steward = await take_over()
    for query in (GetApplication(USER, target), ListJobs(USER, target, 10)):
        with pytest.raises(NotFoundError):
            await send(query)
    assert len((await send(ListApplications(USER, 10))).applications) == 1
    await send(Act(USER, Target(int(kept.id)), Action.CANCEL))
    logs = {target.application: now, int(kept.id): now, target.application + 1600: now - 3600}
    assert await send(FindDeleted(logs)) == [target.application]
    await journal.fold()
    journal, steward = await take_over()
    assert await send(FindDeleted(logs)) == [target.application]
    holders[application_holder(USER.user, "another grid's")] = now - 3600
    assert [holder.split("/")[-1] for holder in await send(FindReleased(holders))] == ["doomed", "failed"]


async def test_an_attempt_that_is_lost_and_adopted_in_one_batch_is_known_to_the_next_owner(take_over):
    journal, steward = await take_over()
    partition = steward._partition

    async def send(*messages):
        await steward.prepare(messages)
        answers = [steward.handle(message) for message in messages]
        await journal.commit(steward.take_changes())
        return answers[0]

    id = int((await send(Submit(USER, "key", "", workflow(main={}), {}))).id)
    await send(Proposals([Proposal("1", Shape(USER.user), A, PLATFORM, 1, 0.0, 1)]))
    assignment = partition.applications[id].open_attempts[0, 1]
    holding = Holding(AssignmentId(partition.number, assignment.sequence), id, [(0, 1)])
    back = (worker("a", connection=2), Inventory(version=1, holdings=[holding]))
    partition.loaded_at -= 100
    await send(Announcement(A.gateway, 100, []), SocketsClosed(Grace.SHORT, [A]), Announcement(A.gateway, 100, [back]))
    assert partition.applications[id].open_attempts[0, 1] is not assignment

    await journal.fold()
    _, successor = await take_over()
    assert list(successor._partition.applications[id].open_attempts) == [(0, 1)]
