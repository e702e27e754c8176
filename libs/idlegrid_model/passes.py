"""What an assignment lets its worker do in the warehouses. The gateway gives a *pass* for each such thing."""

from idlegrid_model.files import log_name
from idlegrid_model.protocol import Assignment, Purpose

PASS_BYTES = 16


def subject(owner: str, purpose: Purpose, name: str) -> str:
    """What a request needs a pass for. Outputs cannot be named beforehand, and one pass serves both streams."""
    if purpose == "downloads":
        return name
    if purpose == "mounts":
        return f"{owner}/mounts/{name}"
    return f"{owner}/" if purpose == "uploads" else f"{owner}/{name.partition('.')[0]}"


def subjects_of(assignment: Assignment) -> list[str]:
    """In the order of its passes."""
    owner, application = assignment.owner, assignment.application
    return [
        subject(owner, "uploads", ""),
        *(subject(owner, "logs", log_name(application, task.job, task.attempt, "stdout")) for task in assignment.tasks),
        *(file.sha256 for file in assignment.files()),
        *(subject(owner, "mounts", mount.id) for mount in assignment.template.mount),
    ]
