"""What a node runs once it is ready: its scripts, and between them its submit description or its sub-DAG."""

import posixpath
import re
from collections.abc import Mapping

from idlegrid_condor.dag import parse_dag
from idlegrid_condor.dags.facts import Facts as Facts
from idlegrid_condor.dags.facts import submit_macros
from idlegrid_condor.dags.graph import Member, empty_node
from idlegrid_condor.dags.scripts import script_step as script_step
from idlegrid_condor.folders import Folder, FolderView, Reading
from idlegrid_condor.steps.jobs import SYSTEM_FOLDERS
from idlegrid_condor.submit import read_submit
from idlegrid_model.limits import MIB
from idlegrid_model.nodes import Node
from idlegrid_model.spec import Step
from idlegrid_model.transfers import locate

MOST_LISTED = 100_000
"""Jobs of one node that are worked out one by one: a coordinator does nothing else meanwhile."""

MOST_WRITTEN_OUT = 24 * MIB
"""Likewise for a sub-DAG: about 30,000 nodes with a few lines each."""

_QUEUE = re.compile(r"^[ \t]*queue(?![ \t]*=)(?!\S)", re.IGNORECASE | re.MULTILINE)
_OWN_MACRO = re.compile(r"\$\((JOB|NODE_NAME|RETRY)\)", re.IGNORECASE)


def read_node(node: Node, folder: Folder, facts: Facts) -> Reading:
    folder = _WithVariables(folder, node.env) if node.env else folder
    if node.dag is not None:
        return _read_sub_dag(node.dag, node, folder, facts)
    macros = submit_macros(node, facts)
    file, first_line = (node.submit, 1) if node.submit is not None else _origin(node, facts)
    reading = read_submit(
        folder,
        file,
        text=None if node.text is None else node.text + "\nqueue\n" * (not _QUEUE.search(node.text)),
        first_line=first_line,
        dir=node.dir,
        vars={name: value for name, value in macros.items() if name not in node.vars} | _filled(node.vars, macros),
        appended_vars=_filled(node.appended_vars, macros),
        cluster=facts.cluster,
        most_listed=MOST_LISTED,
    )
    for step in reading.workflow.steps.values():
        _use_workers_program(step, folder)
    return reading


def _use_workers_program(step: Step, folder: Folder) -> None:
    """A description that a job or a script wrote may name a system program, which nothing can then have sent."""
    if step.transfer is None or not step.run or not (program := step.transfer.program or "").startswith(SYSTEM_FOLDERS):
        return
    parent, name = posixpath.split(locate(folder.root, program))
    if "{" not in program and step.run[0] == f"./{name}" and name not in (folder.entries(parent) or ()):
        step.run[0], step.transfer.program = program, None


def _read_sub_dag(file: str, node: Node, folder: Folder, facts: Facts) -> Reading:
    dag = parse_dag(folder, file, dir=node.dir, may_be_empty=True, most_written_out=MOST_WRITTEN_OUT)
    # An earlier node that finds nothing left to do writes an empty one.
    dag.members = dag.members or {"nothing": Member("nothing", "", empty_node())}
    for member in dag.members.values():
        member.priority += facts.priority
        member.node.env = node.env | member.node.env
    return Reading(dag.workflow(), dag.warnings)


def _origin(node: Node, facts: Facts) -> tuple[str, int]:
    if found := re.fullmatch(r"(.+):([0-9]{1,9})", node.text_origin):
        return found[1], int(found[2])
    return node.text_origin or f"the text of {node.name or facts.name}", 1


def _filled(variables: Mapping[str, str], macros: Mapping[str, str]) -> dict[str, str]:
    """At once, so that `job="$(JOB).x"` does not refer to itself."""
    return {name: _OWN_MACRO.sub(lambda found: macros[found[1].upper()], text) for name, text in variables.items()}


class _WithVariables(FolderView):
    """A folder whose environment has what ENV gave."""

    def __init__(self, folder: Folder, variables: Mapping[str, str]) -> None:
        super().__init__(folder)
        self._variables = variables

    def variable(self, name: str) -> str | None:
        return self._variables[name] if name in self._variables else self._folder.variable(name)

    def variable_names(self) -> list[str]:
        return list(dict.fromkeys([*self._folder.variable_names(), *self._variables]))
