"""What an environment gives each job: worked out when it is set up, and kept beside its root."""

import functools
import os
import posixpath
import shutil
import sys

import msgspec

from idlegrid_model.environments import Variables
from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MIB

_LARGEST = MIB
_VARIABLES, _SCRIPTS = "etc/conda/env_vars.d", "etc/conda/activate.d"
_WINDOWS_PATH = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")

# In a function, so that no script can change the command; and away from the job's own input and output.
_SOURCE_AND_EXECUTE = (
    f'activate() {{ for script in "$CONDA_PREFIX"/{_SCRIPTS}/*.sh; do . "$script"; done; }};'
    ' activate </dev/null >&2; exec "$@"'
)
# Many scripts are written for bash, and only inside an image can one tell whether it has that.
_SHELL_OF_IMAGE = ["/bin/sh", "-c", '[ -x /bin/bash ] && exec /bin/bash "$@"; exec /bin/sh "$@"', "sh"]


class Activation(msgspec.Struct):
    variables: dict[str, str]
    has_scripts: bool


def search_path(root: str) -> list[str]:
    return [root, *(f"{root}/{folder}" for folder in (_WINDOWS_PATH if sys.platform == "win32" else ("bin",)))]


def prepare(root: str, own_variables: Variables) -> None:
    variables: Variables = {}
    for name in _names(f"{root}/{_VARIABLES}", ".json"):
        with open(f"{root}/{_VARIABLES}/{name}", "rb") as file:
            try:
                variables |= msgspec.json.decode(file.read(_LARGEST), type=Variables)
            except msgspec.DecodeError as error:
                raise InvalidError(f"its {_VARIABLES}/{name} is damaged: {error}") from None
    scripts = _names(f"{root}/{_SCRIPTS}", ".bat" if sys.platform == "win32" else ".sh")
    encoded = msgspec.json.encode(Activation(variables | own_variables, bool(scripts)))
    if len(encoded) > _LARGEST:
        raise InvalidError("its variables are too large")
    with open(_beside(root), "wb") as kept:
        kept.write(encoded)


@functools.lru_cache(maxsize=16)
def activation_of(root: str) -> Activation:
    """A root is never used for another environment. Raises OSError or msgspec.DecodeError."""
    with open(_beside(root), "rb") as kept:
        return msgspec.json.decode(kept.read(), type=Activation)


def is_prepared(root: str) -> bool:
    try:
        activation_of(root)
    except (OSError, msgspec.DecodeError):
        return False
    return True


@functools.cache
def wrapper(in_image: bool) -> list[str]:
    """What goes before a job's command, to run the packages' scripts."""
    if sys.platform == "win32":
        return [sys.executable, "-I", "-S", f"{os.path.dirname(__file__)}/batch_files.py"]
    shell = _SHELL_OF_IMAGE if in_image else [shutil.which("bash", path="/bin:/usr/bin") or "/bin/sh"]
    return [*shell, "-c", _SOURCE_AND_EXECUTE, "activate"]


def _beside(root: str) -> str:
    return f"{posixpath.dirname(root)}/activation.json"


def _names(folder: str, suffix: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if name.endswith(suffix) and not name.startswith("."))
