"""The archive of an environment: a plain tar of a manifest and the conda packages that it names."""

from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.formats import Format

FORMAT = Format("the environment", current=1, oldest=1)
MANIFEST = "manifest.json"

VARIABLE_NAME = r"^[^=\x00]+$"
Variables = dict[Annotated[str, Meta(pattern=VARIABLE_NAME)], Annotated[str, Meta(pattern=r"^[^\x00]*$")]]


class Layout(Struct, frozen=True):
    """Where an environment keeps its Python's things."""

    site_packages: str
    scripts: str

    def place(self, path: str) -> str:
        """Where a file goes that comes from a package for any Python."""
        top, _, rest = path.partition("/")
        folder = {"site-packages": self.site_packages, "python-scripts": self.scripts}.get(top)
        return f"{folder}/{rest}" if folder else path


class Manifest(Struct, kw_only=True):
    format: int = FORMAT.current
    platform: str
    packages: list[str]
    """Members of the tar. Where two have a file with one path, the later wins."""

    python: Layout | None = None
    variables: Variables = {}
