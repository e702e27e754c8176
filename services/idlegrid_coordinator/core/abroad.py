"""What is different about an assignment to a bridge."""

from msgspec.structs import replace

from idlegrid_coordinator.core.application import OpenAssignment
from idlegrid_model.messages import Whereabouts
from idlegrid_model.modules import Build
from idlegrid_model.shapes import Shape


def shape_for_host(assignment: OpenAssignment, build: Build | None) -> Shape | None:
    """The host gets one build of a module, so only that one's platform will do."""
    shape, module = assignment.abroad, assignment.step.module
    if shape is None or module is None:
        return shape
    platforms = [name for name, each in module.builds.items() if each == build]
    return replace(
        shape, platforms=(assignment.platform,) if assignment.platform in platforms else tuple(platforms[:1])
    )


def title_of(to: Whereabouts) -> str:
    if to.bridge is None:
        return to.worker
    return f"a worker of the grid {to.worker}" if to.bridge == "flock" else f"a worker below {to.worker}"
