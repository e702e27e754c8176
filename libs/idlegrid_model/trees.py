"""Files by their paths, as a folder holds them."""

from collections.abc import Iterable, Iterator

from idlegrid_model.files import File
from idlegrid_model.paths import parents


class Tree:
    def __init__(self, files: Iterable[File] = ()) -> None:
        self._files: dict[str, File] = {}
        self._folders: dict[str, dict[str, None]] = {"": {}}
        """The paths that lie directly in each."""

        for file in files:
            self.put(file)

    def __len__(self) -> int:
        return len(self._files)

    def file(self, path: str) -> File | None:
        return self._files.get(path)

    def is_folder(self, path: str) -> bool:
        return path in self._folders

    def children(self, folder: str) -> list[str]:
        """The paths of its files and folders, sorted."""
        return sorted(self._folders.get(folder, ()))

    def under(self, folder: str) -> Iterator[File]:
        for path in self.children(folder):
            yield from [self._files[path]] if path in self._files else self.under(path)

    def put(self, file: File) -> None:
        """It replaces whatever is in its way: a file or a folder of its path, or a file where its folder goes."""
        if file.path in self._folders:
            self.remove(file.path)
        self._files[file.path] = file
        child = file.path
        for folder in (*parents(file.path), ""):
            self._files.pop(folder, None)
            self._folders.setdefault(folder, {})[child] = None
            child = folder

    def remove(self, path: str) -> None:
        """A file, or a folder with all that is in it. The folder that it lay in stays."""
        for child in self._folders.pop(path, ()):
            self.remove(child)
        self._files.pop(path, None)
        self._folders.get(path.rpartition("/")[0], {}).pop(path, None)
