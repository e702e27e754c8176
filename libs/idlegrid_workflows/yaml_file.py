"""A file of YAML 1.2, as nodes that know their lines. Every scalar stays the text that was typed."""

from functools import cached_property
from pathlib import PurePath

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.nesting import TOO_DEEP
from idlegrid_workflows.disks import Disk
from idlegrid_workflows.text import decode

_REMEDIES = {
    "\u00a0": "the lines near it have a no-break space, as pasted text often does; type a plain one",
    "```": "remove the lines of backticks",
    " // ": "comments start with #, not //",
    "'\\t'": "indent with spaces, not tabs",
    "undefined alias": "put text that starts with * in quotes",
    "scanning an alias": "put text that starts with * in quotes",
    "mapping values are not allowed": "check the indentation, and put text that contains ': ' in quotes",
    "escape character": "inside double quotes a backslash starts an escape; use single quotes",
    "": "check the indentation, and put text that has { } [ ] or quotes of its own in quotes",
}


class YamlFile:
    def __init__(self, disk: Disk, path: PurePath, kind: str) -> None:
        """`kind` is what the file should hold, such as `workflow`."""
        self.name = str(path)
        self._kind = kind
        try:
            self.text = decode(disk.read(path), self.name)
        except OSError as error:
            raise InvalidError(f"cannot read the {kind} file {self.name!r}: {error.strerror}") from None

    @cached_property
    def root(self) -> Node:
        try:
            documents = list(YAML(typ="base", pure=True).compose_all(self.text))
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except ReaderError as error:
            line = self.text.count("\n", 0, error.position) + 1
            raise InvalidError(f"{self.name}:{line}: YAML does not allow the character {error.character:#x}") from None
        except RecursionError:
            raise self.too_deep() from None
        roots: list[Node] = [root for root in documents if root.value]
        if not roots:
            raise InvalidError(f"{self.name} is empty: there is no {self._kind} in it")
        if len(roots) > 1:
            raise self.error(roots[1], f"a second document starts here; a file holds one {self._kind}")
        return roots[0]

    def place(self, node: Node) -> str:
        return f"{self.name}:{node.start_mark.line + 1}"

    def error(self, node: Node, message: str, kind: type[InvalidError] = InvalidError) -> InvalidError:
        return kind(f"{self.place(node)}: {message}")

    def too_deep(self) -> TooLargeError:
        return TooLargeError(f"{self.name}: this is nested too deeply: {TOO_DEEP}")

    def _syntax_error(self, error: MarkedYAMLError) -> InvalidError:
        line = (error.problem_mark or error.context_mark).line + 1
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        evidence = " ".join([f"{error.problem}{context}", *self.text.split("\n")[max(0, line - 2) : line]])
        remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign in evidence)
        return InvalidError(f"{self.name}:{line}: {error.problem}{context}; {remedy}")


def text_of(node: ScalarNode) -> str:
    # JSON writes an emoji as two escapes, which YAML leaves apart.
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
