"""What a step's keys are read against: its folder, its parameters, and the files that earlier steps give it."""

import posixpath
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from idlegrid_model.blueprints import Blanks
from idlegrid_model.errors import InvalidError
from idlegrid_model.parameters import Scope
from idlegrid_model.paths import escape_glob
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import sweep_of
from idlegrid_workflows import patterns
from idlegrid_workflows.disks import Source
from idlegrid_workflows.folders import Folder
from idlegrid_workflows.keys import Keys
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import local_path


@dataclass
class StepContext:
    name: str
    step: Step
    """It has no inputs, and if it follows another item by item it has that one's sweep."""

    keys: Keys
    blanks: Blanks
    folder: Folder
    origin: Origin
    scope: Scope
    made: Sequence[str] = ()
    """Globs for the outputs of the needed steps."""

    earlier: Sequence[str] = ()
    """Those, and globs for what its workflow gives it."""

    def at(self, key: str) -> AbstractContextManager[None]:
        return self.origin.at("steps", self.name, key)

    def about(self, message: str) -> str:
        return str(self.origin.error(("steps", self.name), message))

    def example(self, pattern: str, escape: Callable[[str], str] = str) -> str:
        """As it is in the first job, if that is known."""
        sweep = sweep_of(self.step)
        own = sweep.values(0) if sweep else {name: f"{{{name}}}" for name in patterns.placeholder_names(self.step)}
        return fill(pattern, self.step.values | own, escape)

    def varies(self, pattern: str) -> bool:
        return has_placeholder(pattern, patterns.placeholder_names(self.step))

    def is_earlier(self, text: str) -> bool:
        """Whether a file, folder or glob could mean outputs of the needed steps. An absolute path cannot."""
        if not self.earlier or is_absolute(text) or text.startswith("~/"):
            return False
        if matches := self.folder.matches(text):
            return any(patterns.fits(posixpath.normpath(match), self.earlier) for match in matches)
        path = posixpath.normpath(text)
        return patterns.fits(path, self.earlier) or any(patterns.fits(glob, [path]) for glob in self.earlier)

    def refuse_earlier(self, text: str, advice: str) -> None:
        if self.is_earlier(text):
            raise InvalidError(
                f"{text!r} fits the outputs of a needed step, but this key is read at submit, before that step runs;"
                f" {advice}. For a local file, give its absolute path"
            )

    def missing(self, text: str, *, suggest: bool) -> InvalidError:
        if self.is_earlier(text):
            return InvalidError(f"{text!r} is an output of a needed step and arrives by itself; take it out of inputs")
        return self.folder.missing(text, suggest=suggest)

    def find_files(self, pattern: str) -> list[Source]:
        text, glob = local_path(pattern, self.scope), fill(pattern, self.scope.values, escape_glob)
        if found := self.folder.find_files(text, glob):
            return found
        if self.folder.matches(text, glob):
            raise InvalidError(f"{text!r} matches only folders; for the files in one, write FOLDER/*")
        raise self.folder.missing(text)


def is_absolute(path: str) -> bool:
    """On any platform, since the worker's may not be this one."""
    return path.startswith(("/", "\\")) or path[1:2] == ":"
