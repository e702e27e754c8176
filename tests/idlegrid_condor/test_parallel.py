"""The parallel universe."""

import pytest

from idlegrid_condor.stages import Facts, read_node
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import Stream
from idlegrid_model.gangs import rank_stream, set_aside
from idlegrid_model.nodes import Node
from idlegrid_model.placeholders import fill
from idlegrid_model.routing import Route
from idlegrid_model.views import Result
from tests.support.sim import file
from tests.support.submit_files import MemoryFolder, jobs_of, read, step_of

PARALLEL = "universe = Parallel\nmachine_count = 3\n"


def route_of(text):
    step = step_of(PARALLEL + text)
    return Route(step.transfer, "/home/me/work", {"index": "0", "cluster": "9"}, step.mpi)


def test_nodes_are_ranks_with_the_requests_of_each():
    step = step_of(PARALLEL + "request_cpus = 2\narguments = -n $(Node) $(NODE).$(Cluster)\nenvironment = N=$(node)")
    assert (step.mpi, step.cpus, step.mpi_ends) == (3, 2, "rank-0")
    assert step.run == ["./run.sh", "-n", "{rank}", "{rank}.{cluster}"]
    assert step.env == {"N": "{rank}", "_CONDOR_PROCNO": "{rank}", "_CONDOR_NPROCS": "3"}


def test_in_other_universes_there_is_no_node():
    step = step_of("machine_count = 1\narguments = a$(Node)b {rank}")
    assert (step.mpi, step.run[1:], step.env) == (None, ["ab", "{rank}"], {})


def test_text_that_looks_like_the_placeholder_stays_as_typed():
    step = step_of(PARALLEL + "arguments = {rank} {$(Node)} $(DOLLAR)$(Node) $(r)\nqueue r in (x)")
    assert [fill(each, step.values | {"rank": "2"}) for each in step.run[1:]] == ["{rank}", "{2}", "$2", "x"]


@pytest.mark.parametrize(("policy", "ending"), [('"WAIT_FOR_ALL"', "all"), ('"wait_for_node0"', "rank-0")])
def test_the_shutdown_policy(policy, ending):
    reading = read(PARALLEL + f"+ParallelShutdownPolicy = {policy}")
    assert (reading.workflow.steps["main"].mpi_ends, reading.warnings) == (ending, [])


def test_explain_shows_the_nodes_and_the_macro():
    (job,) = jobs_of(PARALLEL + "arguments = $(Node)\noutput = out.$(Node)")
    assert (job.machine_count, job.arguments, job.stdout) == (3, ["$(Node)"], "out.$(Node)")


def test_a_dags_node_may_be_parallel():
    node = Node(
        text="universe = parallel\nexecutable = a\nmachine_count = $(n)\noutput = $(JOB).$(Node)", vars={"n": "5"}
    )
    (step,) = read_node(node, MemoryFolder({}), Facts("fit", cluster=4)).workflow.steps.values()
    assert (step.mpi, step.transfer.stdout) == (5, "fit.{rank}")


def test_the_grid_takes_the_place_of_mpichs_wrapper():
    text = "executable = /usr/share/condor/mp2script\narguments = solve 10\ntransfer_input_files = bin/solve, data"
    reading = read(PARALLEL + text + "\ninitialdir = sub", {"sub/data": ""})
    step = reading.workflow.steps["main"]
    assert (step.run, step.transfer.program, step.mpi_ends) == (["./solve", "10"], "sub/bin/solve", "any-failure")
    assert "mp2script is not run" in reading.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("machine_count =", "universe: the parallel universe needs machine_count"),
        ("machine_count = 0", "machine_count: it must be from 1 to 4,096"),
        ("queue 2", "all that a file queues is one job"),
        ("queue\nmachine_count = 1\nqueue", "job.sub:6: in the parallel universe all that a file queues is one job"),
        ("queue\nuniverse = vanilla\nqueue", "all that a file queues is one job"),
        ('+ParallelShutdownPolicy = "WAIT_FOR_ANY"', "'WAIT_FOR_ANY' is not supported"),
        ("executable = openmpiscript\narguments = a", "openmpiscript starts Open MPI over ssh"),
        ("executable = ../mp1script\narguments = a", "mp1script starts MPICH 1 over ssh"),
        ("executable = mp2script", "the first of mp2script's arguments must be the MPI program"),
        ("initialdir = run$(Node)", r"initialdir: \$\(Node\) is not supported here"),
        ("docker_image = debian", "docker_image: this is not supported in the parallel universe"),
        ("checkpoint_exit_code = 85", "checkpoint_exit_code: this is not supported in the parallel universe"),
        ("log = $(Node).log", r"log: \$\(Node\) is not supported here"),
        ("request_memory = $(Node)00", r"request_memory: \$\(Node\) is not supported here"),
        ("input = $(Node)/in", "input: the nodes that are on one worker share a folder"),
        ("transfer_input_files = $(Node)/in", "transfer_input_files: the nodes that are on one worker share"),
        ('transfer_output_remaps = "out = out.$(Node)"', "each must write out under a name of its own"),
        ("environment = A$(Node)=1", "not in its name"),
        ("transfer_output_files = o$(Node)\nwhen_to_transfer_output = ON_EXIT_OR_EVICT", "only node 0's worker saves"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(text, message):
    with pytest.raises(InvalidError, match=message):
        read(PARALLEL + text)


def test_every_worker_gets_every_nodes_inputs():
    route = route_of("input = in/$(Node).txt\ntransfer_input_files = db, part.$(Node)")
    places = ["0.txt", "1.txt", "2.txt", "db", "part.0", "part.1", "part.2", "run.sh"]
    assert (sorted(each.place for each in route.sources()), route.stdin()) == (places, "{rank}.txt")


def test_each_nodes_stream_goes_to_its_own_file_and_a_shared_name_gets_them_all():
    outputs = [file(rank_stream(rank, "stdout"), "x" * rank) for rank in range(4)]
    joint = Stream(size=7, sha256=file("joint").sha256)
    delivered = route_of("output = o/$(Node)\nerror = err").delivered(
        Result(outputs=outputs, stdout=joint, stderr=joint)
    )
    assert {each.path: each.size for each in delivered} == {"o/0": 0, "o/1": 1, "o/2": 2, "err": 7}


def test_named_outputs_come_back_from_all_nodes_and_no_others():
    route = route_of('transfer_output_files = r$(Node), sum\ntransfer_output_remaps = "r$(Node) = all/$(Node)"')
    outputs = map(file, ["r0", "r2", "r3", "sum", set_aside("sum", 2), set_aside("other", 2)])
    delivered = route.delivered(Result(outputs=list(outputs)))
    assert [each.path for each in delivered] == ["all/0", "all/2", "sum", "sum.rank-2"]
