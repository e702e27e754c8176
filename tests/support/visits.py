"""Assignments as a bridge would bring them."""

from msgspec.structs import replace

from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import Assignment, Task
from idlegrid_model.shapes import Guest, shape_of
from idlegrid_model.spec import Step
from idlegrid_model.template import Template
from idlegrid_model.visits import NewVisit

HOME, BRIDGE = "home-grid", "flock-away"
APPLICATION, FIRST_JOB, ATTEMPT = 4242, 70, 3


def new_visit(jobs=1, sequence=1, *, owner="ada", bridge=BRIDGE, flocked=True, tasks=None, **keys):
    """`keys` are those of its step at home. Job FIRST_JOB + N has the index 100 + N."""
    step = Step(**{"run": None if "shell" in keys else ["true"], "array": "100-1099", **keys})
    assignment = Assignment(
        id=AssignmentId(2, sequence),
        application=APPLICATION,
        owner=owner,
        template=Template.of("search", step),
        tasks=tasks or [Task(FIRST_JOB + each, ATTEMPT, 100 + each) for each in range(jobs)],
        inputs=step.inputs,
        unpack=step.unpack,
        shape=replace(shape_of(owner, step, None, None), guest=Guest(owner, flocked=flocked)),
    )
    return NewVisit(home=HOME, bridge=bridge, assignment=assignment)


def changed(visit, *, template=None, shape=None, task=None, **fields):
    """Each of the three is a dictionary of fields; `task` is the first."""
    old = visit.assignment
    fields = {
        "template": replace(old.template, **template or {}),
        "shape": replace(old.shape, **shape or {}),
        "tasks": [replace(old.tasks[0], **task or {}), *old.tasks[1:]],
        **fields,
    }
    return replace(visit, assignment=replace(old, **fields))
