"""DAGs' nodes. The coordinator is restarted after each thing that happens."""

import cProfile
import pstats

import pytest

from idlegrid_coordinator.core.htcondor import stages
from idlegrid_coordinator.core.plans import outlines
from idlegrid_coordinator.core.predictions import time_left
from idlegrid_coordinator.core.views import job_reasons, job_views, step_views
from idlegrid_coordinator.core.workflows import openings
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError
from idlegrid_model.ids import parse_target
from idlegrid_model.limits import GIB, MIB
from idlegrid_model.messages import Tick
from idlegrid_model.protocol import Stop
from idlegrid_model.spec import Overrides, Step, Workflow
from idlegrid_model.states import Reason
from tests.support.dags import JOB, Dag, dag_workflow
from tests.support.sim import Sim

DIAMOND = "".join(f"JOB {name} job.sub\n" for name in "ABCD") + "PARENT A B CHILD C\nPARENT C CHILD D\n"
SCRIPTED = "JOB C job.sub\nSCRIPT PRE C script $RETRY\nSCRIPT POST C script $RETURN\n"
THREE = {"three.sub": f"{JOB}arguments = $(Process)\nqueue 3\n"}
INNER = {"inner.dag": "JOB X job.sub\nJOB Y job.sub\nPARENT X CHILD Y\n"}
FINAL = "FINAL F final.sub\n"
FINAL_SUB = {"final.sub": f"{JOB}arguments = $(DAG_STATUS) $(FAILED_COUNT)\nqueue\n"}


def attempts(dag):
    return {name: len(job.attempts) for name, job in dag.jobs().items()}


def arguments(dag, name):
    return dag.jobs()[name].command[1:]


def why(dag, step):
    return job_reasons.explain(dag.application, parse_target(f"{dag.id}:{step}"))[0]


def job(dag, name):
    return job_views.draft_job(dag.application, parse_target(f"{dag.id}:{name}")).page.jobs[0]


def test_a_retry_reruns_only_the_failed_node_and_those_after_it_as_further_attempts(sim):
    dag = Dag(sim, DIAMOND)
    assert dag.start() == ["A", "B"]
    dag.end_all("A", "B")
    dag.end("C", 1)
    assert (dag.state, list(dag.states().values())) == ("failed", ["succeeded", "succeeded", "failed", "skipped"])
    assert dag.act("retry") == 2
    dag.end_all("C", "D")
    assert (dag.state, sim.status(dag.id).counts) == ("succeeded", {"succeeded": 4})
    assert attempts(dag) == {"A": 1, "B": 1, "C": 2, "D": 1}
    assert [each.step for each in sim.jobs(dag.id)] == list("ABCD")


def test_each_stage_is_read_from_what_the_one_before_left(sim):
    dag = Dag(sim, "JOB C made.sub\nSCRIPT PRE C script\nSCRIPT POST C script $JOB_COUNT $EXIT_CODES\n")
    assert dag.start() == ["C.pre"]
    dag.end("C.pre", files={"made.sub": f"{JOB}arguments = $(f)\nqueue f matching *.fa\n", "a.fa": "a", "b.fa": ""})
    assert [arguments(dag, name) for name in dag.start()] == [["a.fa"], ["b.fa"]]
    dag.end_all("C[0]", "C[1]")
    assert arguments(dag, "C.post") == ["2", "0"]
    dag.end("C.post")
    assert (dag.state, list(dag.states())) == ("succeeded", ["C.pre", "C[0]", "C[1]", "C.post"])


def test_retry_repeats_the_whole_try_with_the_same_jobs(sim):
    dag = Dag(sim, SCRIPTED + "RETRY C 2\n")
    dag.end("C.pre", 1)
    dag.end("C.pre")
    dag.end("C", -9)
    assert (arguments(dag, "C"), arguments(dag, "C.post")) == (["C", "1"], ["-9"])
    assert dag.jobs()["C"].provisional
    dag.end("C.post", 1)
    assert arguments(dag, "C.pre") == ["2"]
    dag.end_all("C.pre", "C", "C.post")
    assert (dag.state, set(dag.states().values())) == ("succeeded", {"succeeded"})
    assert attempts(dag) == {"C.pre": 3, "C": 2, "C.post": 2}
    assert not any(each.provisional for each in dag.jobs().values())
    assert any("retry 2 of 2" in (event.message or "") for event in sim.events(f"{dag.id}:C"))


def test_a_reading_with_other_jobs_makes_new_ones(sim):
    dag = Dag(sim, "JOB C list.sub\nRETRY C 1\n", {"list.sub": f"{JOB}queue x from items\n", "items": "1\n"})
    dag.end("C[0]" if "C[0]" in dag.jobs() else "C", 1, files={"items": "1\n2\n"})
    dag.end_all("C.2[0]", "C.2[1]")
    assert (dag.state, sim.status(dag.id).counts) == ("succeeded", {"succeeded": 2, "failed": 1})
    assert job(dag, "C.2[1]").id == f"{dag.id}_2"


@pytest.mark.parametrize("files", [{}, {"all.txt": ""}])
def test_a_script_runs_again_if_another_has_changed_the_file_that_it_wrote(sim, files):
    dag = Dag(sim, "".join(f"JOB {name} job.sub NOOP\n" for name in "ABC") + "SCRIPT POST ALL_NODES script", files)
    dag.start()
    dag.end("A.post", files={"all.txt": "A"})
    dag.end("C.post", files={"own.txt": "C"})
    dag.end("B.post", 1, files={"all.txt": "B"})
    assert [dag.states()[name] for name in ("A.post", "B.post", "C.post")] == ["succeeded", "queued", "succeeded"]
    assert dag.application.folder.file("all.txt") == sim.upload("all.txt", "A")
    dag.end("B.post", files={"all.txt": "AB"})
    assert (dag.state, dag.application.folder.file("all.txt").size) == ("succeeded", 2)


def test_a_failure_that_may_be_the_workers_leaves_the_other_jobs_of_its_node(sim):
    dag = Dag(sim, "JOB A a.sub", {"a.sub": f"{JOB}queue 3"})
    sim.finish("failed", reason=Reason.PROGRAM_NOT_FOUND, exit_code=None)
    assert list(dag.states().values()) == ["failed", "queued", "queued"]
    sim.finish("failed")
    assert list(dag.states().values()) == ["failed", "failed", "cancelled"]


def test_a_wrong_description_is_not_read_again_unless_a_script_may_mend_it(sim):
    dag = Dag(sim, "JOB A a.sub\nRETRY A 1000", {"a.sub": "no such thing"})
    assert (dag.state, dag.application.intake.clusters) == ("failed", 1)


def test_releasing_a_nodes_job_releases_what_follows_it(sim):
    dag = Dag(sim, "JOB A job.sub\nSCRIPT POST A script")
    dag.act("hold", "A")
    sim.act("release", dag.jobs()["A"].id)
    dag.end("A")
    assert dag.states()["A.post"] == "queued"


def test_a_script_is_not_sent_more_files_than_any_job_can_be(sim, monkeypatch):
    monkeypatch.setattr(openings, "MAX_LISTING_BYTES", 2000)
    dag = Dag(sim, "JOB A job.sub\nSCRIPT POST A script")
    dag.end("A", files={f"out{number}": "" for number in range(50)})
    assert (dag.state, dag.jobs()["A.post"].reason) == ("failed", "input-invalid")


def test_clusters_differ_for_each_reading(sim):
    dag = Dag(sim, "JOB A c.sub\nJOB B c.sub\nRETRY A 1\n", {"c.sub": f"{JOB}arguments = $(Cluster)\nlog = l\nqueue\n"})
    seen = arguments(dag, "A") + arguments(dag, "B")
    dag.end("A", 1)
    assert [int(each) - 1000 * dag.id for each in seen + arguments(dag, "A")] == [1, 2, 3]
    retried = dag.jobs()["A"]
    assert [each.event_log.cluster - 1000 * dag.id for each in (*retried.attempts, retried)] == [1, 3]


def test_done_noop_and_pre_skip_succeed_without_a_job(sim):
    text = "JOB A none.sub DONE\nJOB B none.sub NOOP\nJOB N none.sub NOOP\nSCRIPT POST N script $RETURN\n"
    dag = Dag(sim, f"{text}{SCRIPTED}PRE_SKIP C 7\nPARENT A CHILD B\nPARENT B CHILD N\nPARENT N CHILD C\n")
    dag.end("N.post")
    dag.end("C.pre", 7)
    assert (dag.state, dag.states()) == ("succeeded", dict.fromkeys(["A", "B", "N.post", "C.pre"], "succeeded"))


def test_a_job_that_fails_takes_the_others_of_its_node_with_it(sim):
    dag = Dag(sim, "JOB C three.sub\nSCRIPT POST C script $RETURN $JOB_ABORT_COUNT\n", THREE)
    dag.end("C[0]")
    dag.end("C[2]", 5)
    assert [stop.jobs for stop in sim.take(Stop)] == [[1]]
    assert (dag.jobs()["C[1]"].state, dag.jobs()["C[1]"].message) == (
        "cancelled",
        "another job of its node did not succeed",
    )
    assert arguments(dag, "C.post") == ["5", "1"]
    dag.end("C.post")
    assert (dag.state, dag.act("retry")) == ("succeeded", 0)


def test_a_job_that_its_policy_removes_fails_its_node(sim):
    files = {"r.sub": f"{JOB}periodic_remove = JobStatus == 2\nqueue\n"}
    dag = Dag(sim, "JOB C r.sub\nJOB D r.sub\nSCRIPT POST C script $RETURN\n", files)
    dag.start()
    sim.send(Tick())
    assert arguments(dag, "C.post") == ["-1002"]
    dag.end("C.post")
    assert dag.state == "failed"


def test_an_unreadable_description_fails_its_node_until_a_retry_brings_another(sim):
    dag = Dag(sim, "JOB C bad.sub\nJOB D none.sub\nRETRY C 3\n", {"bad.sub": f"{JOB}nonsense\nqueue\n"})
    assert (dag.state, dag.jobs()["C"].reason, dag.jobs()["D"].reason) == ("failed", "input-invalid", "input-missing")
    assert "bad.sub:3" in dag.jobs()["C"].message
    inputs = [sim.upload(name, f"{JOB}queue\n") for name in ("bad.sub", "none.sub")]
    dag.act("retry", overrides=Overrides(inputs=inputs, memory=GIB))
    assert [each.shape.memory for each in sim.demand.backlogs] == [GIB]
    dag.end_all("C", "D")
    assert sim.status(dag.id).counts == {"succeeded": 2}


def test_post_is_told_of_an_unreadable_description_and_warnings_become_events(sim):
    files = {"w.sub": f"{JOB}notification = always\nqueue\n"}
    dag = Dag(sim, "JOB C none.sub\nSCRIPT POST C script $RETURN\nJOB W w.sub\n", files)
    assert arguments(dag, "C.post") == ["-1001"]
    assert [event.message[:7] for event in sim.events(f"{dag.id}:W") if event.event == "noted"] == ["w.sub:3"]
    dag.end("C.post", 1)
    pages = [sim.page(dag.id, limit=1)]
    while pages[-1].next_cursor:
        pages.append(sim.page(dag.id, pages[-1].next_cursor, limit=1))
    assert [page.jobs[0].name for page in pages] == ["C.post", "C", "W"]


def test_what_would_pass_the_applications_limits_fails_its_node(sim, monkeypatch):
    monkeypatch.setattr(stages, "MAX_JOBS_PER_APPLICATION", 5)
    dag = Dag(sim, "JOB A three.sub\nJOB B three.sub\n", THREE)
    assert "limit of 5 jobs" in dag.jobs()["B"].message


@pytest.mark.parametrize(("returned", "state"), [("", "failed"), ("RETURN 0", "succeeded")])
def test_an_abort_cancels_the_rest_and_is_not_retried(sim, returned, state):
    dag = Dag(sim, f"{DIAMOND}RETRY ALL_NODES 2\nSCRIPT POST B script\nABORT-DAG-ON A 3 {returned}\n")
    dag.end("A", 3)
    assert (dag.state, list(dag.states().values())) == (state, ["failed", "cancelled", "cancelled", "cancelled"])
    assert {dag.jobs()[name].message for name in "BCD"} == {"node 'A' aborted the DAG"}
    assert len(sim.take(Stop)) == 1
    dag.act("retry")
    dag.end_all("A", "B", "B.post", "C", "D")
    assert dag.state == "succeeded"


@pytest.mark.parametrize(("status", "told"), [(0, ["0", "0"]), (1, ["2", "1"]), (3, ["3", "1"])])
@pytest.mark.parametrize(("final", "state"), [(0, "succeeded"), (1, "failed")])
def test_the_final_node_is_told_how_it_went_and_decides(sim, status, told, final, state):
    dag = Dag(sim, f"JOB A job.sub\nABORT-DAG-ON A 3\n{FINAL}", FINAL_SUB)
    dag.end("A", status)
    assert arguments(dag, "F") == told
    dag.end("F", final)
    assert dag.state == state


@pytest.mark.parametrize("has_ended", [False, True])
def test_the_final_node_runs_again_after_a_retry(sim, has_ended):
    dag = Dag(sim, f"JOB A job.sub\n{FINAL}", FINAL_SUB)
    dag.end("A", 1)
    dag.end("F") if has_ended else dag.start()
    with pytest.raises(ConflictError):
        sim.delete(f"{dag.id}:A")
    dag.act("retry")
    assert dag.start() == ["A"]
    dag.end_all("A", "F")
    assert (arguments(dag, "F"), sim.status(dag.id).counts) == (["0", "0"], {"succeeded": 2})


@pytest.mark.parametrize("target", [None, "S", "S.C"])
def test_a_cancel_sets_off_no_retry_or_post_script_but_the_final_node(sim, target):
    files = {"inner.dag": "JOB C job.sub\nSCRIPT POST C script\nRETRY C 2\n", **FINAL_SUB}
    dag = Dag(sim, f"SUBDAG EXTERNAL S inner.dag\nRETRY S 2\nSCRIPT POST S script\n{FINAL}", files)
    dag.start()
    assert dag.act("cancel", target) == 1
    assert (dag.start(), arguments(dag, "F")) == (["F"], ["4", "0"])
    dag.end("F")
    assert dag.state == "cancelled"


def test_cancelling_one_job_is_a_failure_that_the_post_script_and_retry_follow(sim):
    dag = Dag(sim, "JOB A a.sub\nSCRIPT POST A script $RETURN\nRETRY A 1", {"a.sub": f"{JOB}queue 2"})
    dag.start()
    dag.act("cancel", "A[1]")
    assert (dag.start(), arguments(dag, "A.post")) == (["A.post"], ["-1002"])
    dag.end("A.post", 1)
    dag.end_all("A[0]", "A[1]", "A.post")
    assert dag.state == "succeeded"


def test_a_system_program_that_was_not_sent_is_the_workers(sim):
    files = {
        "a.sub": "executable = /bin/echo\nqueue",
        "b.sub": "executable = /bin/cat\nlog = l\nqueue",
        ".outside/bin/cat": "",
    }
    jobs = Dag(sim, "JOB A a.sub\nJOB b-1 b.sub", files).jobs()
    assert [job.command for job in jobs.values()] == [["/bin/echo"], ["./cat"]]
    assert jobs["b_1"].event_log.node == "b-1"


def test_deleting_a_dag_ends_it_for_those_that_wait(sim):
    dag = Dag(sim, "JOB C job.sub\nSCRIPT POST C script\n")
    waiter = sim.submit(main={"after": [str(dag.id)]})
    sim.delete(dag.id)
    assert (sim.states(waiter), sim.partition.readings.new) == (["skipped"], [])


def test_a_hold_covers_the_stages_to_come(sim):
    dag = Dag(sim, SCRIPTED)
    assignment = sim.run()
    dag.act("hold", "C")
    sim.end(assignment)
    dag.restart()
    assert (dag.states(), sim.status(dag.id).stalled) == ({"C.pre": "succeeded", "C": "held"}, True)
    dag.act("release")
    dag.end_all("C", "C.post")
    assert dag.state == "succeeded"


def test_a_reading_is_asked_for_again_after_a_restart_and_a_stale_answer_is_ignored(sim):
    sim.looks_up = False
    dag = Dag(sim, "JOB A job.sub\nJOB B job.sub\n", restarts=False)
    stale = sim.read()
    sim.restart()
    sim.send(stale)
    assert dag.states() == {"A": "waiting", "B": "waiting"}
    assert "to be read" in why(dag, "A").message
    answer = sim.read()
    dag.act("hold", "B")
    assert not sim.status(dag.id).stalled
    sim.send(answer)
    sim.restart()
    assert (dag.states(), sim.partition.readings.new) == ({"A": "queued", "B": "held"}, [])


def test_a_category_lets_its_nodes_out_by_priority(sim):
    text = "".join(f"JOB {name} job.sub\n" for name in "ABCD") + "CATEGORY ALL_NODES big\nMAXJOBS big 2\n"
    dag = Dag(sim, f"{text}PRIORITY D 5\nSCRIPT POST D script\n")
    assert sorted(each.shape.priority for each in sim.demand.backlogs) == [0, 5]
    assert dag.start() == ["D", "A"]
    assert (why(dag, "B").reason, "'big'" in why(dag, "B").message) == ("step-limit", True)
    dag.act("hold", "B")
    dag.end("D")
    assert sorted(dag.start()) == ["A", "C", "D.post"]


def test_a_sub_dag_goes_on_from_its_failures_but_begins_afresh_after_it_succeeded(sim):
    dag = Dag(sim, "SUBDAG EXTERNAL S inner.dag\nSCRIPT POST S script $RETURN\nRETRY S 1\n", INNER)
    dag.end("S.X")
    dag.end("S.Y", 9)
    assert arguments(dag, "S.post") == ["1"]
    dag.end("S.post", 1)
    dag.end("S.Y")
    dag.end("S.post", 1)
    assert dag.state == "failed"
    dag.act("retry")
    dag.end_all("S.X", "S.Y", "S.post")
    assert (dag.state, attempts(dag)) == ("succeeded", {"S.X": 2, "S.Y": 3, "S.post": 3})


def test_a_changed_sub_dag_keeps_the_nodes_that_succeeded(sim):
    dag = Dag(sim, "SUBDAG EXTERNAL S inner.dag\nSCRIPT POST S script\n", INNER)
    dag.end("S.X")
    dag.end("S.Y", 1)
    dag.end("S.post", 1, files={"inner.dag": "JOB X job.sub\nJOB post job.sub\nPARENT X CHILD post\n"})
    dag.act("retry", "S.Y")
    assert (dag.start(), arguments(dag, "S.2.post_")) == (["S.2.post_"], ["post", "0"])


def test_a_node_of_a_sub_dag_can_be_retried_while_that_runs(sim):
    dag = Dag(sim, "SUBDAG EXTERNAL S inner.dag\n", {"inner.dag": "JOB X job.sub\nJOB Y job.sub\n"})
    dag.end("S.X", 1)
    assert dag.act("retry", overrides=Overrides(timeout=60)) == 1
    assert [each.shape.timeout for each in sim.demand.backlogs] == [60]
    dag.end_all("S.X", "S.Y")
    assert dag.state == "succeeded"


def test_a_sub_dag_that_holds_itself_ends_at_the_limit_on_depth(sim):
    dag = Dag(sim, "SUBDAG EXTERNAL S flow.dag\n")
    (deepest,) = sim.jobs(dag.id)
    assert (dag.state, deepest.name.count("S"), "depth" in deepest.message) == ("failed", 10, True)


def test_memory_that_a_policy_raises_is_stored(sim):
    policy = "request_memory = ifThenElse(isUndefined(MemoryUsage), 100, 300)\nperiodic_release = NumHolds < 2\n"
    dag = Dag(sim, "JOB C m.sub\n", {"m.sub": f"{JOB}{policy}queue\n"})
    sim.finish("failed", reason=Reason.OUT_OF_MEMORY, peak_memory=101 * MIB)
    sim.send(Tick())
    dag.restart()
    assert [each.shape.memory for each in sim.demand.backlogs] == [300 * MIB]


def test_jobs_are_found_by_their_nodes_names_and_process_numbers(sim):
    mixed = {"mixed.sub": f"{JOB}queue 2\nrequest_cpus = 2\nqueue 2\n"}
    dag = Dag(sim, f"{SCRIPTED}JOB M mixed.sub\n", mixed)
    dag.end_all("C.pre", "C")
    assert [job(dag, name).name for name in ("C", "C.post", "M[1]", "M[3]")] == ["C", "C.post", "M[1]", "M[3]"]
    with pytest.raises(NotFoundError):
        job(dag, "M[4]")
    with pytest.raises(InvalidError, match=r"is 4 jobs; name one, such as \d+:M\[0\]"):
        job(dag, "M")
    steps = step_views.step_statuses(dag.application, None, sim.partition.predictor)
    assert [(step.name, sum(step.counts.values())) for step in steps] == [
        ("C.pre", 1),
        ("C.post", 1),
        ("C", 3),
        ("M.main2", 2),
        ("M", 4),
    ]


def test_an_unread_node_is_taken_to_be_one_job(sim):
    dag = Dag(sim, DIAMOND, {"job.sub": f"{JOB}queue\n"}, restarts=False)
    sim.finish(seconds=100)
    sim.run()
    sim.wait(10)
    outline, _ = outlines.of_application(sim.partition, dag.application, outlines.FAR)
    assert [part.step for part in outline.parts] == ["B.main", "C", "D"]
    assert time_left.status_now(sim.partition, dag.application).seconds_left == pytest.approx(290, abs=1)


def test_a_workflow_may_have_nodes_in_a_loop_and_beside_other_steps(sim):
    read = dag_workflow(sim, "JOB A job.sub\nJOB N job.sub NOOP\nPARENT A CHILD N\n")
    loop = Step(workflow=Workflow(steps=read.steps), until="iteration == 2")
    steps = {"loop": loop, "last": Step(run=["true"], needs=["loop"], when="true")}
    application = sim.submit_workflow(Workflow(steps=steps, folder=read.folder))
    for outcome in ("succeeded", "failed", "succeeded", "succeeded"):
        sim.finish(outcome)
        sim.restart()
        sim.act("retry", application)
    names = [each.name for each in sim.jobs(application) if each.state == "succeeded"]
    assert names == ["loop.1.A", "loop.1.N", "loop.2.A", "loop.2.N", "last"]


@pytest.mark.parametrize("line", ["", "PARENT n{0} CHILD n{1}", "CATEGORY n{1} c"], ids=["wide", "chain", "category"])
def test_a_node_of_a_large_dag_costs_no_more_than_one_of_a_small_dag(line):
    def calls(nodes):
        sim = Sim()
        sim._check_invariants = lambda: None
        lines = (f"JOB n{number + 1} job.sub\n{line.format(number, number + 1)}" for number in range(nodes))
        Dag(sim, "\n".join(["JOB n0 job.sub", "MAXJOBS c 2", *lines]), restarts=False)
        sim.finish()
        sim.records.clear()
        with cProfile.Profile() as profile:
            for _ in range(20):
                sim.finish()
        return pstats.Stats(profile).total_calls

    assert calls(400) < 1.1 * calls(40)
