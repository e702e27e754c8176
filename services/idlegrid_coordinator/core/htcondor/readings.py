"""What the shell is asked to read for the nodes that are ready, and how one stage is read from the shared folder."""

from typing import NamedTuple

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from idlegrid_condor.folders import Folder, MissingError, Reading
from idlegrid_condor.stages import Facts, read_node, script_step
from idlegrid_coordinator.core.htcondor import node_lines
from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import NodeRun, Unreadable
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model.checks import check_depth, check_workflow
from idlegrid_model.errors import ConflictError, InvalidError, TooLargeError
from idlegrid_model.limits import MAX_READING_BYTES
from idlegrid_model.messages import Message
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.states import Reason, Verdict
from idlegrid_model.transfers import SharedFolder
from idlegrid_model.units import format_size

# An application has one errand at a time, so that a wide DAG does not keep other applications waiting.
_NODES_AT_ONCE = 32
_CLUSTERS_APART = 1000
_MOST_WARNINGS = 20
_LONGEST_MESSAGE = 2000
_SCRIPTS = (Stage.PRE.value, Stage.POST.value)


class Question(NamedTuple):
    step: str
    spec: Step
    stage: Stage
    facts: Facts
    depth: int


class Request(NamedTuple):
    id: tuple[int, int]
    application: Application
    questions: list[Question]


class Description(Struct):
    """One stage of a node."""

    workflow: Workflow
    size: int
    cluster: int
    warnings: list[str]


class Read(Message):
    """The shell's answer, by the nodes' steps."""

    id: tuple[int, int]
    application: int
    descriptions: dict[str, Description] = field(default_factory=dict)
    errors: dict[str, Unreadable] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.descriptions.values())

    def add(self, step: str, answer: Description | Unreadable) -> None:
        if isinstance(answer, Unreadable):
            self.errors[step] = answer
        else:
            self.descriptions[step] = answer


def begin(partition: Partition) -> None:
    """At the end of a batch, so that of all the nodes which it made ready the most urgent go first."""
    readings = partition.readings
    due, readings.due = readings.due, {}
    for application in due:
        intake = application.intake
        node_lines.admit(intake)
        if intake.errand is None and intake.line and application.id in partition.applications:
            nodes = [intake.line.pop() for _ in range(min(len(intake.line), _NODES_AT_ONCE))]
            readings.count += 1
            intake.errand, intake.asked = (partition.epoch, readings.count), set(nodes)
            readings.new.append(Request(intake.errand, application, list(map(_question, nodes))))


def read(question: Question, folder: Folder) -> Description | Unreadable:
    """It uses nothing that the reactor changes, but for the folder."""
    try:
        reading = _read(question, folder)
        workflow, size = _as_stored(reading.workflow)
        check_workflow(replace(workflow, folder=SharedFolder(root=folder.root)))
    except (InvalidError, ConflictError) as error:
        reason = Reason.INPUT_MISSING if isinstance(error, MissingError) else Reason.INPUT_INVALID
        return Unreadable(reason, _storable(str(error)))
    if question.stage is Stage.JOB:
        workflow.steps = _with_limits(question.spec, _apart_from_scripts(workflow.steps))
    return Description(workflow, size, question.facts.cluster, list(map(_storable, reading.warnings[:_MOST_WARNINGS])))


def _question(node: NodeRun) -> Question:
    step, progress, dag = node.step, node.progress, node.dag
    assert progress.stage is not None
    jobs = node.latest(Stage.JOB) if progress.cluster else None
    tables = [each.jobs for each in jobs.steps.values()] if jobs and jobs.dag is None else []
    facts = Facts(
        name=node.name,
        retry=progress.retry,
        cluster=_new_cluster(step.application) if progress.stage is Stage.JOB else progress.cluster,
        application=step.application.id,
        dag_status=int(dag.status),
        failed_count=len(dag.failed),
        priority=step.spec.priority,
        parents=[need.node.name if need.node else need.key for need in step.needs],
        node_count=dag.size,
        queued_count=len(dag.out),
        done_count=step.round.verdicts[Verdict.SUCCEEDED],
        futile_count=step.round.verdicts[Verdict.UNSUCCESSFUL] - len(dag.failed),
        pre_status=progress.pre_status,
        job_status=progress.job_status,
        job_count=sum(map(len, tables)),
        aborted_count=sum(table.counts[Phase.CANCELLED] for table in tables),
        exit_codes=dict(progress.exit_codes),
    )
    return Question(step.name, step.spec, progress.stage, facts, len(step.ancestry))


def _new_cluster(application: Application) -> int:
    application.intake.clusters += 1
    return (application.id * _CLUSTERS_APART + application.intake.clusters) % 2**31


def _read(question: Question, folder: Folder) -> Reading:
    node = question.spec.node
    assert node is not None
    if question.stage is not Stage.JOB:
        script = script_step(node, "pre" if question.stage is Stage.PRE else "post", folder.root, question.facts)
        return Reading(Workflow(steps={question.stage.value: script}), [])
    if node.dag is not None:
        check_depth(question.depth + 1)
    return read_node(node, folder, question.facts)


def _as_stored(workflow: Workflow) -> tuple[Workflow, int]:
    """What could not be loaded again must never be stored."""
    try:
        encoded = msgspec.json.encode(workflow)
        if len(encoded) > MAX_READING_BYTES:
            raise TooLargeError(f"the limit on what one node's description gives is {format_size(MAX_READING_BYTES)}")
        return msgspec.json.decode(encoded, type=Workflow), len(encoded)
    except (msgspec.ValidationError, UnicodeError, OverflowError) as error:
        raise InvalidError(f"its description gives a value that the grid cannot take: {error}") from None


def _storable(message: str) -> str:
    return message[:_LONGEST_MESSAGE].encode(errors="replace").decode()


def _apart_from_scripts(steps: dict[str, Step]) -> dict[str, Step]:
    """`S.post` is the script of the sub-DAG S, so a node of that name in it becomes `S.post_`."""
    for key in filter(steps.__contains__, _SCRIPTS):
        free = key
        while free in steps:
            free += "_"
        if (node := steps[key].node) is not None:
            node.name = node.name or key
        for step in steps.values():
            step.needs = [free if need == key else need for need in step.needs]
        steps = {free if name == key else name: step for name, step in steps.items()}
    return steps


def _with_limits(node: Step, steps: dict[str, Step]) -> dict[str, Step]:
    """Those that a retry has given the node."""
    limits = {key: value for key in ("memory", "disk", "timeout") if (value := getattr(node, key))}
    return {name: replace(step, **limits) for name, step in steps.items()} if limits else steps
