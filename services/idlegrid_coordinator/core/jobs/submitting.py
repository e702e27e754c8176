"""Taking a new application. It checks everything before it changes anything."""

from idlegrid_coordinator.core.jobs import quotas, seals
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import UNFINISHED
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.submission import Receipt, Submission
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.goals import check_deadline
from idlegrid_model.ids import application_holder, application_id
from idlegrid_model.requests import FindSubmitted, Submit
from idlegrid_model.spec import Workflow
from idlegrid_model.views import ApplicationStatus


def on_submit(partition: Partition, request: Submit) -> ApplicationStatus:
    if (earlier := find_submitted(partition, request)) is not None:
        return earlier
    owner = request.caller.user
    key = application_holder(owner, request.key)
    awaited = {id: _own_application(partition, id, owner).state for id in awaited_by(request.workflow)}
    head, now = partition.head, partition.now.wall
    submission = Submission(
        owner, request.key, now, request.workflow, request.modules, 0, request.signed, request.visit
    )
    if (sealing := seals.examine(submission, partition.trusted)) and sealing.fault:
        raise InvalidError(f"the signature is refused: {sealing.fault}")
    partition.outrun_other_grids()
    id = application_id(partition.number, head.serial + 1)
    submission.sequence = head.sequence
    application = Application(id, submission, sealing)
    check_deadline(application.level.view if application.level else None, now)
    quotas.check(partition, owner, application.counts.among(UNFINISHED))
    head.serial += 1
    head.since = head.since or now.timestamp()
    application.awaited = awaited
    partition.applications[id] = application
    if application.visit is not None:
        submission.charged_to = partition.guestbooks.enter(application.visit, partition.now.monotonic)
    partition.receipts[key] = partition.pending.receipts[key] = Receipt(id, request.fingerprint)
    partition.pending.head = True
    partition.pending.submissions[application] = partition.pending.applications[application] = None
    flow.review(partition, application)
    flow.settle(partition)
    return application.status()


def find_submitted(partition: Partition, request: Submit | FindSubmitted) -> ApplicationStatus | None:
    if (receipt := partition.receipts.get(application_holder(request.caller.user, request.key))) is None:
        return None
    if receipt.deleted:
        raise ConflictError(f"that Idempotency-Key was used for application {receipt.application}, now deleted")
    if receipt.fingerprint != request.fingerprint:
        raise ConflictError(f"that Idempotency-Key was used for another request, now application {receipt.application}")
    return partition.applications[receipt.application].status()


def awaited_by(workflow: Workflow) -> set[int]:
    return {int(id) for step in workflow.steps.values() for id in step.after}


def _own_application(partition: Partition, id: int, owner: str) -> Application:
    application = partition.applications.get(id)
    if application is None or application.owner != owner:
        raise InvalidError(f"after: you have no application {id}")
    return application
