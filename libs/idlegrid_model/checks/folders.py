"""What makes a shared folder acceptable, and the steps that use it."""

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import check_paths, merge_files
from idlegrid_model.graphs import given_keys
from idlegrid_model.spec import Step, Workflow

NODE_KEYS = ("node", "needs", "after", "always", "priority", "reservation")
"""All that a step which is a node can have."""


def check_folder(workflow: Workflow) -> None:
    for name, step in workflow.walk():
        if step.workflow is not None and step.workflow.folder is not None:
            raise InvalidError(f"step {name!r}: only the outermost workflow has a shared folder")
        if workflow.folder is None and (step.transfer is not None or step.node is not None):
            raise InvalidError(f"step {name!r}: it uses the shared folder, and the workflow has none")
    if workflow.folder is not None:
        check_paths(workflow.folder.files)
        merge_files(workflow.folder.files)


def check_node(step: Step) -> None:
    assert step.node is not None
    if stray := next((key for key in given_keys(step) if key not in NODE_KEYS), None):
        raise InvalidError(f"a step that is a node cannot have {stray}; its submit description decides that")
    if sum(each is not None for each in (step.node.submit, step.node.text, step.node.dag)) != 1:
        raise InvalidError("node: give one of submit, text and dag")


def check_transfer(step: Step) -> None:
    if step.transfer and step.transfer.whole and (step.transfer.outputs is not None or step.transfer.remaps):
        raise InvalidError("transfer: with whole, all that changes comes back, so there are no outputs or remaps")
