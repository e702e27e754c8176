"""Which of the shared folder's files one job gets, and where the files that it leaves go."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_model.checkpoints import TRANSCRIPTS
from idlegrid_model.files import File
from idlegrid_model.gangs import RANK, rank_stream
from idlegrid_model.paths import clean_path, parents
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.transfers import EMPTY_SHA256, OUTSIDE, Transfer, is_mark, is_outside, locate
from idlegrid_model.trees import Tree
from idlegrid_model.views import Result

_DISCARDED = f"{OUTSIDE}/dev/null"
_SET_ASIDE = re.compile(r"(.+)(\.rank-\d+)", re.DOTALL)


class Source(NamedTuple):
    """A file or folder that a job needs."""

    path: str
    """In the shared folder."""

    place: str
    """In the job's folder. What is in a folder goes under it, or at the top if it is empty."""

    is_program: bool = False


class Route:
    """One job's transfer, with its placeholders filled."""

    def __init__(self, transfer: Transfer, root: str, values: Mapping[str, str], ranks: int = 0) -> None:
        """With `ranks`, it has the files of them all. `path` and `stdin` leave `{rank}` as it is."""
        self._ranks = ranks
        self._transfer = transfer
        self._root = root
        self._values = values
        self._initialdir = fill(transfer.initialdir, values)

    def path(self, typed: str) -> str:
        """The folder path of one that is relative to `initialdir`."""
        return locate(self._root, self._initialdir, fill(typed, self._values))

    def sources(self) -> list[Source]:
        if not self._ranks:
            return self._own_sources()
        return list(dict.fromkeys(source for route in self._by_rank() for source in route._own_sources()))

    def _by_rank(self) -> list["Route"]:
        """One will do for all ranks if no path tells them apart."""
        if not self._ranks or RANK in self._values:
            return [self]
        ranks = range(self._ranks if self._is_by_rank("\n".join(self._transfer.texts())) else 1)
        return [Route(self._transfer, self._root, {**self._values, RANK: str(rank)}) for rank in ranks]

    def _is_by_rank(self, typed: str) -> bool:
        return bool(self._ranks) and RANK not in self._values and has_placeholder(typed, (RANK,))

    def _own_sources(self) -> list[Source]:
        transfer = self._transfer
        sources = [Source("", "")] * transfer.whole
        sources += (Source(self.path(typed), self._landing(typed)) for typed in transfer.inputs)
        if transfer.stdin is not None:
            sources.append(Source(self.path(transfer.stdin), self.stdin() or ""))
        if transfer.program is not None:
            path = locate(self._root, fill(transfer.program, self._values))
            # With the whole folder it stays where it is, so that it finds what lies beside it.
            stays = transfer.whole and not is_outside(path)
            sources.append(Source(path, path if stays else posixpath.basename(path), is_program=True))
        return sources

    def stdin(self) -> str | None:
        """In the job's folder."""
        return None if self._transfer.stdin is None else posixpath.basename(self.path(self._transfer.stdin))

    def delivered(self, result: Result) -> list[File]:
        """The outputs at their folder paths, and the streams that have one. Raises InvalidError for a bad path."""
        transfer = self._transfer
        outputs = {file.path: file for file in result.outputs}
        transcripts = {name: outputs.pop(path) for name, path in TRANSCRIPTS.items() if path in outputs}
        routes, of_ranks = self._by_rank(), []
        for name, typed in transfer.streams().items():
            for rank, route in enumerate(routes if self._is_by_rank(typed) else ()):
                if (own := outputs.pop(rank_stream(rank, name), None)) is not None:
                    of_ranks.append(replace(own, path=route.path(typed)))
        if transfer.whole:
            files = [file for path, file in outputs.items() if not is_outside(path)]
        else:
            files = list(self._returned(outputs.values(), routes))
        files += of_ranks
        # Where both streams have one path, the worker has joined them as standard output.
        for name in ("stderr", "stdout"):
            typed, stream = getattr(transfer, name), transcripts.get(name) or getattr(result, name)
            if typed is None or stream is None or self._is_by_rank(typed):
                continue
            if stream.sha256 or not stream.size:
                files.append(File(routes[0].path(typed), stream.sha256 or EMPTY_SHA256, stream.size))
        return list({clean_path(file.path): file for file in files if file.path != _DISCARDED}.values())

    def _returned(self, outputs: Iterable[File], routes: list["Route"]) -> Iterator[File]:
        """Only what was asked for, so that a worker cannot choose where a file goes."""
        named = self._transfer.outputs
        landings = {
            posixpath.normpath(fill(typed, route._values)): route._landing(typed)
            for route in routes
            for typed in named or ()
        }
        remaps = {
            posixpath.normpath(fill(name, route._values)): fill(typed, route._values)
            for route in routes
            for name, typed in self._transfer.remaps.items()
        }
        for file in outputs:
            if named is None:
                places = [] if "/" in clean_path(file.path) else [file.path]
            elif self._ranks and (aside := _SET_ASIDE.fullmatch(file.path)) and aside[1] in landings:
                places = [landings[aside[1]] + aside[2]]
            else:
                # It may be named by itself, and with a folder that it is in as well.
                names = (clean_path(file.path), *parents(file.path), ".")
                places = [_moved(file.path, {name: landings[name]}) or "" for name in names if name in landings]
            for landed in places:
                typed = _moved(landed, remaps) or _moved(file.path, remaps) or landed
                yield replace(file, path=locate(self._root, self._initialdir, typed))

    def _landing(self, typed: str) -> str:
        text = fill(typed, self._values)
        path = posixpath.normpath(text)
        if self._transfer.keep_paths and not (path.startswith("/") or path.split("/")[0] in (".", "..")):
            return path
        name = posixpath.basename(path)
        return "" if text.endswith("/") or name in (".", "..") else name


def placed_files(sources: Iterable[Source], folder: Tree) -> list[File]:
    """Those that are there, at their places, the later over the earlier."""
    placed: dict[str, File] = {}
    for source in sources:
        if (file := folder.file(source.path)) is not None:
            place = source.place or posixpath.basename(source.path)
            placed[place] = replace(file, path=place, executable=file.executable or source.is_program)
        elif folder.is_folder(source.path) and not source.is_program:
            for file in folder.under(source.path):
                inner = file.path[len(source.path) :].lstrip("/")
                if source.path or not is_outside(inner):
                    place = posixpath.join(source.place, inner)
                    placed[place] = file if place == file.path else replace(file, path=place)
    return [file for path, file in placed.items() if "/" in path or not is_mark(path)]


def _moved(path: str, moves: Mapping[str, str]) -> str | None:
    """Where it goes with the innermost of its folders that is moved, or by itself. None if neither is."""
    if (to := moves.get(path)) is not None:
        return to + posixpath.basename(path) if to.endswith("/") or not to else to
    for folder in parents(path):
        if folder in moves:
            return posixpath.join(moves[folder], path[len(folder) + 1 :])
    return posixpath.join(moves["."], path) if "." in moves else None
