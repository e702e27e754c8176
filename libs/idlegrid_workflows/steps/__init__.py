"""One step on its way from keys to the form that the grid is sent."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from idlegrid_model.blueprints import FILE_KEYS, Blanks, texts_in, values_for
from idlegrid_model.images import is_in_job_folder
from idlegrid_model.parameters import Scope
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import SWEEP_KEYS
from idlegrid_workflows.disks import Hashed
from idlegrid_workflows.folders import Folder
from idlegrid_workflows.keys import Keys
from idlegrid_workflows.mounts import Offers
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles, local_path
from idlegrid_workflows.steps.context import StepContext
from idlegrid_workflows.steps.inputs import InputsDraft
from idlegrid_workflows.steps.sweeps import SweepDraft
from idlegrid_workflows.steps.warnings import warnings_of

_LOCAL_KEYS = (*FILE_KEYS, "stdin", "each_line", "each_row", "image", "each_job", "workflow", "set", "mount")
_NO_PARAMETERS = Scope()


class StepDraft:
    """Goes through `read_sweep`, `inputs.find` and `finish`, all steps abreast.

    Meanwhile `step` has no inputs, and if it follows another item by item it has that one's sweep.
    """

    def __init__(self, name: str, keys: Keys, blanks: Blanks, folder: Folder, origin: Origin, scope: Scope) -> None:
        self.step = Step(**{key: value for key, value in keys.items() if key not in _LOCAL_KEYS})
        self.step.image = keys.get("image")
        if self.step.image is not None and self.step.transfer is None:
            self.step.image = _image_in_job(self.step.image, folder)
        if "workflow" in keys:
            # It is handed down to that workflow's steps.
            self.step.cache = False
        self.follows: str | None = keys.get("each_job")
        self.blanks = blanks
        if scope.values:
            if clash := next((name for name in self.step.values if name in scope.values), None):
                raise origin.error(("steps", name, "values"), f"{{{clash}}} is a parameter too; rename one of them")
            self.step.values = self.step.values | values_for([*texts_in(keys), *self.step.templates()], scope)
        self.out_of_reach = _NO_PARAMETERS
        """The parameters of the workflow that names its file."""

        self._context = StepContext(name, self.step, keys, blanks, folder, origin, scope)
        self._sweep = SweepDraft(self._context)
        self.inputs = InputsDraft(self._context, self._sweep)

    def find_mounts(self, offers: Offers) -> None:
        if typed := self._context.keys.get("mount"):
            with self._context.at("mount"):
                found = (offers.mount(local_path(text, self._context.scope), self._context.folder) for text in typed)
                self.step.mount = list(dict.fromkeys(found))

    def read_sweep(
        self, made: Sequence[str], given: Sequence[str], leader: "StepDraft | None", arguments: ArgumentFiles
    ) -> None:
        """`made` holds globs for the outputs of the needed steps, and `given` for what its workflow gives it."""
        self._context.made, self._context.earlier = made, [*made, *given]
        if leader is None:
            self._sweep.read(arguments)
        else:
            self._sweep.follow(leader._sweep)

    def warnings(self) -> Iterator[str]:
        return warnings_of(self._context, self.inputs, self.out_of_reach)

    def finish(self, hashed: Hashed | None) -> Step:
        step = replace(self.step) if hashed is None else self.inputs.finished(hashed)
        step.values = self._context.keys.get("values", {})
        if self.blanks.each_file:
            step.each_file = None
        if self.follows is None:
            return step
        return replace(step, **dict.fromkeys(SWEEP_KEYS) | {"each_job": self.follows})


def _image_in_job(image: str, folder: Folder) -> str:
    return f"./{folder.job_path(image)}" if is_in_job_folder(image) else image
