"""What is different about an assignment to a bridge."""

from msgspec.structs import replace

from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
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


def why_missing(to: Whereabouts) -> str:
    """A bridge reports every end, and drops a job without a word only when its host has long been out of reach."""
    if to.bridge is None:
        return f"worker {to.worker} no longer has this job"
    return f"the grid {'' if to.bridge == 'flock' else 'below '}{to.worker} could not be reached"
