"""`python -m idlegrid._environments.solver` reads a Question, and writes an Answer."""

import asyncio
import hashlib
import os
import re
import signal
import sys
from pathlib import Path
from urllib.request import urlretrieve

import msgspec
import platformdirs
import rattler
from rattler import exceptions
from rattler.package.build_string import BuildString
from rattler.package_streaming import download_to_path

from idlegrid._display.progress import Bar, bytes_bar
from idlegrid._environments.conda import Answer, Download, Question
from idlegrid._environments.recipes import Line
from idlegrid_model.errors import GridError, InvalidError, UnavailableError

_FORGE = "conda-forge"
_DEFAULTS = re.compile(r"defaults|main|pkgs/\w+")
_SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-\w+)$")
_DOWNLOADS_AT_ONCE = 6
_VERSIONS_LISTED = 5
_LONGEST_EXPLANATION = 2000


class Solver:
    def __init__(self, question: Question) -> None:
        self.warnings: list[str] = []
        self._question = question
        self._subdirs = [rattler.Subdir(question.target.conda_subdir), rattler.Subdir("noarch")]
        self._cache = platformdirs.user_cache_path("idlegrid", appauthor=False) / "packages"
        self._client = rattler.Client.default_client()
        self._gateway = rattler.Gateway(cache_dir=self._cache / "index", client=self._client)
        self._channels: dict[str, rattler.Channel] = {}
        self._told_of_defaults = False

    async def run(self) -> list[Download]:
        specs = [(self._spec(line), line) for line in self._read_channels()]
        records = await self._solve(await self._available(specs))
        ordered = rattler.PackageRecord.sort_topologically(sorted(records, key=lambda each: each.name.normalized))
        by_name = {record.name.normalized: record for record in records}
        turns = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        with bytes_bar(self._question.progress, "downloading", sum(record.size or 0 for record in records)) as bar:
            return await asyncio.gather(*(self._fetch(by_name[each.name.normalized], turns, bar) for each in ordered))

    def _read_channels(self) -> list[Line]:
        """Returns the specs, with their own channels spelled out."""
        listed = self._question.channels
        for line in listed:
            if line.text != "nodefaults":
                self._channel(line)
        if not self._channels or all(line.text != "nodefaults" for line in listed):
            self._channel(Line(_FORGE, self._question.name))
        specs = []
        for line in self._question.specs:
            channel, _, spec = line.text.rpartition("::")
            address = channel and self._channel(Line(_SUBDIR.sub("", channel), line.origin))
            specs.append(line._replace(text=f"{address}::{spec}") if channel else line)
        return specs

    def _channel(self, line: Line) -> str:
        name = _FORGE if _DEFAULTS.fullmatch(line.text) else line.text
        if name != line.text and not self._told_of_defaults:
            self._told_of_defaults = True
            self.warnings.append(f"{line.origin}: {_FORGE} is used in the place of the channel {line.text!r}")
        alias = {"channel_alias": f"{url.rstrip('/')}/"} if (url := os.environ.get("CONDA_CHANNEL_ALIAS")) else {}
        try:
            channel = rattler.Channel(name, rattler.ChannelConfig(root_dir=self._question.folder, **alias))
        except (exceptions.InvalidChannelError, exceptions.InvalidUrlError) as error:
            raise InvalidError(f"{line.origin}: {name!r} is not a channel: {error}") from None
        self._channels.setdefault(channel.base_url, channel)
        return channel.base_url.rstrip("/")

    def _spec(self, line: Line) -> rattler.MatchSpec:
        try:
            return rattler.MatchSpec(line.text)
        except (exceptions.InvalidMatchSpecError, exceptions.PackageNameMatcherParseError) as error:
            raise InvalidError(
                f"{line.origin}: {line.text!r} is not a conda package, such as `numpy` or `numpy>=2`: {error}"
            ) from None

    async def _available(self, specs: list[tuple[rattler.MatchSpec, Line]]) -> list[rattler.MatchSpec]:
        """Builds that were exported from another channel or platform are not here, and their versions must do."""
        names = [_name_of(spec) for spec, _ in specs]
        found: dict[str, list[rattler.RepoDataRecord]] = {name: [] for name in names}
        for records in await self._gateway.query(self._channels.values(), self._subdirs, names, recursive=False):
            for record in records:
                found.setdefault(record.name.normalized, []).append(record)

        def missing() -> list[tuple[rattler.MatchSpec, Line]]:
            real = ((spec, line) for spec, line in specs if not _name_of(spec).startswith("__"))
            return [(spec, line) for spec, line in real if not any(map(spec.matches, found[_name_of(spec)]))]

        if lost := next((line for spec, line in missing() if _is_exact_build(spec)), None):
            self.warnings.append(
                f"{lost.origin}: there is no build {lost.text!r}, so only the file's versions are kept"
            )
            specs = [(_without_build(spec), line) for spec, line in specs]
        if faults := [self._why_missing(spec, line, found[_name_of(spec)]) for spec, line in missing()]:
            if any(_is_exact_build(self._spec(line)) for _, line in specs):
                faults.append("`conda env export --from-history` writes a file that suits any channel and platform")
            raise InvalidError("\n".join(faults))
        return [spec for spec, _ in specs]

    def _why_missing(self, spec: rattler.MatchSpec, line: Line, records: list[rattler.RepoDataRecord]) -> str:
        channels = " or ".join(str(channel.name) for channel in self._channels.values())
        where = f"for {self._question.target.platform} in {channels}"
        if not records:
            return f"{line.origin}: there is no package {_name_of(spec)!r} {where}; if pip has it, list it under `pip:`"
        versions = dict.fromkeys(str(record.version) for record in sorted(records, key=lambda each: each.version))
        newest = ", ".join(list(versions)[-_VERSIONS_LISTED:])
        return f"{line.origin}: nothing matches {line.text!r} {where}; the newest versions are {newest}"

    async def _solve(self, specs: list[rattler.MatchSpec]) -> list[rattler.RepoDataRecord]:
        target = self._question.target
        try:
            system = [_virtual(name, version) for name, version in target.system.items()]
            system.append(_virtual("archspec", "1", target.platform.partition("-")[2]))
        except exceptions.InvalidVersionError as error:
            raise InvalidError(f"a CONDA_OVERRIDE_ variable does not hold a version: {error}") from None
        try:
            return await rattler.solve(
                list(self._channels.values()),
                specs,
                gateway=self._gateway,
                platforms=self._subdirs,
                virtual_packages=system,
                channel_priority=rattler.ChannelPriority.Flexible,
            )
        except exceptions.SolverError as error:
            summary = f"{self._question.name}: its packages cannot all be had for {target.platform}"
            raise InvalidError(f"{summary}. {str(error).strip()[:_LONGEST_EXPLANATION]}") from None

    async def _fetch(self, record: rattler.RepoDataRecord, turns: asyncio.Semaphore, bar: Bar) -> Download:
        file_name = record.file_name.replace("\\", "/").rpartition("/")[2]
        algorithm, digest = ("sha256", record.sha256) if record.sha256 else ("md5", record.md5)
        path = self._cache / f"{(digest or os.urandom(8)).hex()[:16]}-{file_name}"
        if not _is_whole(path, algorithm, digest):
            draft = path.with_name(f"{path.name}.{os.getpid()}.part")
            try:
                async with turns:
                    await self._download(record.url, draft)
                if not _is_whole(draft, algorithm, digest):
                    raise UnavailableError(f"{file_name} does not have the hash that its channel lists")
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
        bar.advance(record.size or 0)
        return Download(record.name.normalized, str(record.version), str(record.build), file_name, str(path))

    async def _download(self, url: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if url.startswith("file:"):
                urlretrieve(url, path)
            else:
                await download_to_path(self._client, url, path)
        except Exception as error:  # rattler's errors share no root.
            raise UnavailableError(f"could not download {url.rpartition('/')[2]}: {error}") from None


def _virtual(name: str, version: str, build: str = "0") -> rattler.GenericVirtualPackage:
    return rattler.GenericVirtualPackage(rattler.PackageName(f"__{name}"), rattler.Version(version), BuildString(build))


def _name_of(spec: rattler.MatchSpec) -> str:
    return str(spec.name.normalized)


def _is_exact_build(spec: rattler.MatchSpec) -> bool:
    return spec.build is not None and "*" not in spec.build


def _without_build(spec: rattler.MatchSpec) -> rattler.MatchSpec:
    channel = f"{spec.channel.base_url.rstrip('/')}::" if spec.channel else ""
    return rattler.MatchSpec(f"{channel}{_name_of(spec)} {spec.version or '*'}") if _is_exact_build(spec) else spec


def _is_whole(path: Path, algorithm: str, digest: bytes | None) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return digest in (None, hashlib.file_digest(file, algorithm).digest())


def answer(question: Question) -> Answer:
    solver = Solver(question)
    try:
        return Answer(asyncio.run(solver.run()), solver.warnings)
    except GridError as error:
        return Answer([], solver.warnings, str(error), may_pass=isinstance(error, UnavailableError))
    except (exceptions.GatewayError, OSError) as error:
        return Answer([], solver.warnings, f"{question.name}: could not read its channels: {error}", may_pass=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.stdout.buffer.write(msgspec.json.encode(answer(msgspec.json.decode(sys.stdin.buffer.read(), type=Question))))
    sys.stdout.flush()
    # rattler's threads can crash an interpreter that shuts down under them.
    os._exit(0)
