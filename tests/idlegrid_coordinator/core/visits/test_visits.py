"""Another grid's assignments, in their host's partition."""

import random

import msgspec
import pytest

from idlegrid_coordinator.core.jobs import pins, quotas
from idlegrid_coordinator.core.visits import visit_news
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.checks.visits import admitted, workflow_of
from idlegrid_model.errors import ConflictError, ForbiddenError
from idlegrid_model.files import Stream
from idlegrid_model.ids import Target
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.messages import Expire, Quarantine, Tick
from idlegrid_model.modules import Build
from idlegrid_model.protocol import Origin, Seal, Standing, Started, Stop
from idlegrid_model.quotas import QueueLimits
from idlegrid_model.requests import Submit
from idlegrid_model.storage import Release
from idlegrid_model.tokens import Caller, Role
from idlegrid_model.transfers import Transfer
from idlegrid_model.visit_requests import GetNews, ListVisits, OrderVisits
from idlegrid_model.visits import ABANDONED_AFTER, News, VisitOrders, VisitsQuery
from tests.support.books import CHEAP, report
from tests.support.sim import PLATFORM, USER, A, B, Sim, file
from tests.support.visits import APPLICATION, ATTEMPT, BRIDGE, FIRST_JOB, HOME, changed, new_visit


class Host(Sim):
    cursor = None

    def request_for(self, visit):
        visit = admitted(visit, USER if visit.assignment.shape.has_flocked else Caller(USER.user, Role.ADMIN))
        return Submit(USER, f"{visit.bridge}-{visit.assignment.id}", "visit", workflow_of(visit), {}, visit=visit)

    def post(self, visit):
        return int(self.send(self.request_for(visit)).id)

    def ask(self, kind, cursor=None, caller=USER, bridge=BRIDGE):
        self.partition.now = self._now()
        return visit_news.answer(self.partition, kind(caller, VisitsQuery(home=HOME, bridge=bridge, cursor=cursor)))

    def news(self):
        news = msgspec.json.decode(msgspec.json.encode(self.ask(GetNews, self.cursor)), type=News)
        self.cursor = news.cursor
        return news

    def progress(self):
        (only,) = self.news().visits
        return only.progress

    def order(self, caller=USER, **orders):
        self.send(OrderVisits(caller, VisitOrders(home=HOME, bridge=BRIDGE, **orders)))


@pytest.fixture
def host():
    return Host()


def test_worker_is_sent_what_the_home_sent_with_its_origin(host):
    build, seal = Build(file("solver")), Seal(file("document"), b"signature", "certificates", ["search"])
    visit = changed(
        new_visit(2, inputs=[file("shared")], unpack=[file("a.zip")], env={"A": "{index}"}, checkpoint="state"),
        task={"inputs": [file("own")], "stdin": "own", "checkpoint": Checkpoint(2, 5, [file("state")])},
        template={"repetition": 4, "success_code": 7},
        shape={"platforms": (PLATFORM,)},
        module=build,
        seal=seal,
    )
    id, brought = host.post(visit), visit.assignment
    host.restart()

    (sent,) = host.assign(slots=2)

    assert (sent.application, sent.owner, sent.guest) == (id, USER.user, brought.shape.guest)
    assert sent.origin == Origin("ada", APPLICATION, ((HOME, "ada"),))
    for name in ("template", "inputs", "unpack", "module", "seal"):
        assert getattr(sent, name) == getattr(brought, name)
    assert sent.tasks == [
        msgspec.structs.replace(task, job=at, attempt=1, origin=(task.job, ATTEMPT))
        for at, task in enumerate(brought.tasks)
    ]
    claimed = {claim.path: claim.keeping.owner for claim in pins.claims_of(host.partition, host.request_for(visit))}
    assert claimed == dict.fromkeys(["shared", "a.zip", "solver", "document", "own", "state"], USER.user)


def test_guest_that_is_passed_down_keeps_its_first_origin(host):
    origin = Origin("ada", 17, (("root", "ada"),))
    host.post(changed(new_visit(), task={"origin": (5, 1)}, origin=origin, owner="relay"))

    (sent,) = host.assign()

    assert sent.origin == Origin("ada", 17, (("root", "ada"), (HOME, "relay")))
    assert sent.tasks[0].origin == (5, 1)


def test_runners_are_shared_only_within_one_user_of_one_home(host):
    host.submit(main={})
    for sequence, owner in enumerate(["ada", "ada", "grace", USER.user]):
        host.post(new_visit(sequence=sequence, owner=owner))

    tenants = [host.assign()[0].tenant for _ in range(5)]

    assert sorted(map(tenants.count, set(tenants))) == [1, 1, 1, 2]


def test_news_has_each_change_once_in_the_homes_numbers(host):
    visit = new_visit(2)
    id = host.post(visit)
    assert (first := host.news()).present == [visit.assignment.id] and not first.visits

    sent = host.run()
    host.wait(4)
    (news,) = host.news().visits
    assert (news.progress.assignment, news.progress.application) == (visit.assignment.id, APPLICATION)
    assert news.progress.started == [Started(FIRST_JOB, ATTEMPT, 4.0)]
    assert msgspec.to_builtins(news.lodgings) == {FIRST_JOB: ["a", f"{id}_0", 1]}

    host.end(sent, outputs=[file("out")], rewritten=[file("old")], seconds=4.0)
    host.wait(2)
    (ended,) = host.progress().ended
    assert (ended.job, ended.attempt, ended.ago, ended.outcome) == (FIRST_JOB, ATTEMPT, 2.0, "succeeded")
    assert (ended.outputs, ended.rewritten) == ([file("out")], [file("old")])
    assert host.news() == News(cursor=host.cursor)


def test_ended_visit_outlasts_a_reload_and_the_retention_period(host):
    visit = new_visit(2)
    host.post(visit)
    host.finish(outputs=[file("out")])
    host.finish("failed")
    before = host.progress()
    host.wait(100)
    host.send(Expire(1))

    host.restart()

    assert [key for key, record in host.records.items() if key.startswith("summary/") and record.live]
    assert not any(record.ended for record in host.records.values()), "it would take the turn of one that can expire"
    after = host.news()
    assert after.present == [visit.assignment.id]
    assert [msgspec.structs.replace(each, ago=0) for each in after.visits[0].progress.ended] == before.ended


@pytest.mark.parametrize("ending", ["evicted", "lost", "failed", "vanished"])
def test_job_that_has_started_goes_home_however_it_ends_with_its_checkpoint(host, ending):
    host.post(new_visit(checkpoint="state"))
    sent = host.run()
    standing = Standing(3, True, 9.0, 8.0, Checkpoint(1, 6, [file("state")]))
    host.report(sent, started=[Started(0, 1, 0, standing)])
    at_home = Checkpoint(ATTEMPT, 6, [file("state")])
    assert host.progress().started[0].standing == msgspec.structs.replace(standing, checkpoint=at_home)

    host.lose() if ending == "vanished" else host.end(sent, ending)

    (ended,) = host.progress().ended
    assert (ended.outcome, ended.checkpoint) == (ending.replace("vanished", "lost"), at_home)
    assert not host.demand.backlogs


def test_job_that_never_started_is_queued_again_and_the_home_is_not_told(host):
    host.post(new_visit())
    host.report(host.assign()[0], returned=[0])
    host.assign()
    host.lose()

    assert not host.news().visits
    host.end(host.run(B), on=B)
    assert [(each.job, each.attempt) for each in host.progress().ended] == [(FIRST_JOB, ATTEMPT)]


def test_withdrawing_takes_only_what_is_on_no_worker(host):
    visit = new_visit(4)
    host.post(visit)
    host.run()
    host.assign(B)
    host.news()

    host.order(withdraw=[(visit.assignment.id, [FIRST_JOB, FIRST_JOB + 1, FIRST_JOB + 2, 0])])

    assert host.progress().returned == [FIRST_JOB + 2]
    assert not host.take(Stop) and host.demand.backlogs[0].count == 1


def test_stopped_jobs_leave_once_their_workers_have_let_go(host):
    visit = new_visit(3)
    host.post(visit)
    running, (waiting,) = host.run(), host.assign(B)
    host.news()

    host.order(stop=[(visit.assignment.id, [FIRST_JOB, FIRST_JOB + 1, FIRST_JOB + 2])])

    assert host.progress().returned == [FIRST_JOB + 2]
    assert sorted(stop.jobs for stop in host.take(Stop)) == [[0], [1]]
    host.end(running, "cancelled")
    host.report(waiting, B, returned=[1])
    progress = host.progress()
    assert ([each.outcome for each in progress.ended], progress.returned) == (["cancelled"], [FIRST_JOB + 1])


def test_visit_is_posted_once_and_not_again_after_its_deletion(host):
    visit = new_visit(2)
    id = host.post(visit)
    assert host.post(new_visit(1)) == id
    host.run()
    host.news()

    host.order(delete=[visit.assignment.id] * 2)

    assert host.take(Stop) and host.take(Release) and not host.demand.backlogs
    assert host.news() == News(cursor=host.cursor)
    assert not [record for record in host.records.values() if record.application == id]
    with pytest.raises(ConflictError, match="deleted"):
        host.post(visit)


def test_operator_can_cancel_or_delete_it_and_the_bridge_learns_of_that(host):
    kept = new_visit(sequence=2)
    first, second = host.post(new_visit()), host.post(kept)
    host.news()
    for action in ("hold", "release", "retry"):
        with pytest.raises(ConflictError, match="guests from another grid"):
            host.act(action, first)
    with pytest.raises(ConflictError, match="guests from another grid"):
        host.delete(Target(first, 0))

    host.act("cancel", second)
    assert host.progress().returned == [FIRST_JOB]
    host.delete(first)
    assert host.news().present == [kept.assignment.id]


def test_operator_sees_whose_it_is_and_what_it_runs(host):
    id = host.post(new_visit(2, run=["solve", "{index}"]))

    assert host.status(id).name == f"guest: ada's {APPLICATION}, from grid {HOME}"
    assert [job.command for job in host.jobs(id)] == [["solve", "100"], ["solve", "101"]]


def test_other_users_and_bridges_have_no_part_in_it(host):
    visit, stranger = new_visit(), Caller("stranger", Role.ADMIN)
    id = host.post(visit)

    host.order(stranger, delete=[visit.assignment.id])

    assert host.status(id).state == "active"
    assert host.ask(GetNews, caller=stranger).present == host.ask(GetNews, bridge="other").present == []
    assert host.ask(ListVisits, caller=stranger).visits == []


def test_visits_are_deleted_when_their_bridge_has_long_been_silent(host):
    asked_after, forgotten = host.post(new_visit()), host.post(new_visit(bridge="other"))
    host.wait(ABANDONED_AFTER - 1)
    host.news()
    host.wait(2)

    host.send(Tick())

    assert set(host.partition.applications) == {asked_after} != {forgotten}


def test_guests_count_against_their_tokens_user(host):
    host.send(QueueLimits(default=2))
    host.post(new_visit(2))
    with pytest.raises(ForbiddenError):
        host.post(new_visit(sequence=2))

    host.finish(seconds=30.0)

    assert host.partition.usage.usages.keys() == {USER.user}


def test_ended_visit_counts_as_a_queued_job_while_it_is_kept_in_memory(host):
    host.send(QueueLimits(default=2))
    first, second = new_visit(2), new_visit(sequence=2)
    for visit in (first, second):
        host.act("cancel", host.post(visit))
    host.restart()
    with pytest.raises(ForbiddenError):
        host.post(new_visit(sequence=3))

    host.order(delete=[first.assignment.id, second.assignment.id])

    assert quotas.queued(host.partition, USER.user) == 0


def test_ledger_has_a_row_for_each_application_at_home_and_not_for_each_visit(host):
    ids = []
    for sequence in range(20):
        visit = changed(new_visit(sequence=sequence), application=APPLICATION + sequence % 2)
        ids.append(host.post(visit))
        host.end(host.assign(tariff=CHEAP)[0], seconds=3.0)
        host.order(delete=[visit.assignment.id])

    assert [(row.application, row.name, row.attempts, row.cost) for row in report(host, "application").rows] == [
        (str(ids[at]), f"guest: ada's {APPLICATION + at}, from grid {HOME}", 10, 30) for at in range(2)
    ]


def test_visit_is_charged_to_one_row_across_a_reload(host):
    earlier = new_visit()
    first = host.post(earlier)
    host.post(new_visit(sequence=2))
    host.order(delete=[earlier.assignment.id])
    host.restart()
    host.post(new_visit(sequence=3))

    host.finish(seconds=1.0)
    host.finish(seconds=1.0)

    assert [(row.application, row.attempts) for row in report(host, "application").rows] == [(str(first), 2)]


def test_failing_guests_are_final_and_get_no_worker_quarantined(host):
    id = host.post(new_visit(40))
    for _ in range(10):
        host.finish("failed")
        host.end(host.run(B), on=B)

    assert host.states(id)[:20] == ["failed", "succeeded"] * 10
    assert not host.take(Quarantine) and not host.demand.backlogs[0].shape.shunned


@pytest.mark.parametrize(("bridge", "told"), [(None, A.worker), ("master", "below")])
def test_the_home_is_told_the_machine_and_only_a_master_may_name_another(host, bridge, told):
    host.post(new_visit(flocked=False))
    on = msgspec.structs.replace(A, bridge=bridge)
    host.end(host.run(on), "failed", on, machine="below")

    assert host.progress().ended[0].machine == told


def test_outputs_for_a_shared_folder_are_left_for_the_home_to_route(host):
    host.post(new_visit(transfer=Transfer(remaps={"a": "b"}, stdout="out.txt")))

    assert host.finish(outputs=[file("a")]).template.transfer is not None
    assert host.progress().ended[0].outputs == [file("a")]


def test_job_with_a_process_image_is_assigned(host):
    host.post(changed(new_visit(flocked=False, checkpoint="auto"), shape={"checkpoint_platform": "criu-x"}))

    assert host.demand.backlogs[0].shape.checkpoint_platform == "criu-x"
    assert host.assign()


def test_long_news_and_long_lists_come_in_pages(host):
    visits = [msgspec.structs.replace(new_visit(300, each), memo=bytes(BATCH_BYTES // 2)) for each in range(3)]
    for visit in visits:
        host.post(visit)
    host.end(host.assign(slots=300)[0], stdout=Stream(4000, bytes(4000)))

    pages = [host.progress().ended, host.progress().ended]
    first = host.ask(ListVisits)
    second = host.ask(ListVisits, first.next_cursor)

    assert [each.job for page in pages for each in page] == list(range(FIRST_JOB, FIRST_JOB + 300))
    assert [each.assignment.id for each in first.visits + second.visits] == [each.assignment.id for each in visits]
    assert second.visits[0].memo == visits[2].memo and second.next_cursor is None


@pytest.mark.parametrize("seed", range(15))
def test_whatever_happens_each_job_starts_once_at_most_and_leaves_in_one_way(host, seed):
    chance, visit = random.Random(seed), new_visit(8)
    id, jobs = host.post(visit), [task.job for task in visit.assignment.tasks]
    held, lodgings, fates = [], {}, {}

    def follow():
        for news in host.news().visits:
            assert not fates.keys() & {each.job for each in news.progress.started}
            for each in news.progress.started:
                assert lodgings.setdefault(each.job, news.lodgings[each.job]) == news.lodgings[each.job]
            told = {each.job: each.outcome for each in news.progress.ended} | dict.fromkeys(news.progress.returned)
            assert all(fates.setdefault(job, fate) == fate for job, fate in told.items())
            assert not lodgings.keys() & set(news.progress.returned)

    for _ in range(60):
        event, at = chance.choice("aaasseeerlwxRnn"), chance.choice([A, B])
        if event == "a" and host.demand.backlogs:
            held += [(each, at, []) for each in host.assign(at)]
        elif event in "ser" and held:
            sent, at, starts = chance.choice(held)
            (task,) = sent.tasks
            if event == "s":
                starts.append(True)
                host.report(sent, at, started=[Started(task.job, task.attempt, 0)])
            elif event == "e":
                host.end(sent, chance.choice(["succeeded", "failed", "evicted", "lost"]), at)
            elif not starts:
                held.remove((sent, at, starts))
                host.report(sent, at, returned=[task.job])
        elif event == "l":
            host.wait(40)
            host.lose(at)
        elif event in "wx":
            host.order(**{"withdraw" if event == "w" else "stop": [(visit.assignment.id, [chance.choice(jobs)])]})
        elif event == "R":
            host.restart()
        else:
            follow()
    host.act("cancel", id)
    host.wait(40)
    host.lose(A)
    host.lose(B)
    follow()

    assert sorted(fates) == jobs
    assert {job for job, state in zip(jobs, host.states(id), strict=True) if state == "succeeded"} <= {
        job for job in jobs if fates[job] == "succeeded"
    }
