"""Where ready nodes wait: for a place in their category, and then to be read."""

from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import Category, Intake, NodeRun
from idlegrid_coordinator.core.state.partition import Partition


def join(partition: Partition, node: NodeRun) -> None:
    application = node.step.application
    if node.category is not None or node in application.intake.asked:
        return
    node.category = _category_of(node) if node.progress.stage is Stage.JOB else None
    if node.category is None:
        application.intake.line.add(node)
    else:
        node.category.waiting.add(node)
        application.intake.due[node.category] = None
    partition.readings.due[application] = None


def leave(partition: Partition, node: NodeRun) -> None:
    """It is not to be read, and gives up its place in its category."""
    application = node.step.application
    application.intake.line.discard(node)
    application.intake.asked.discard(node)
    if (category := node.category) is not None:
        node.category = None
        category.waiting.discard(node)
        category.out.discard(node)
        application.intake.due[category] = None
        partition.readings.due[application] = None


def admit(intake: Intake) -> None:
    for category in intake.due:
        while category.waiting and not category.is_full:
            category.out.add(node := category.waiting.pop())
            intake.line.add(node)
    intake.due.clear()


def take_up(node: NodeRun) -> None:
    """Once its progress and its stages have been loaded."""
    node.dag.count(node)
    if node in node.dag.out and (category := _category_of(node)) is not None:
        node.category = category
        category.out.add(node)


def _category_of(node: NodeRun) -> Category | None:
    name, workflow = node.spec.category, node.step.round.workflow
    if name is None or workflow is None or (limit := workflow.categories.get(name)) is None:
        return None
    if name not in node.dag.categories:
        node.dag.categories[name] = Category(name, limit)
    return node.dag.categories[name]
