"""Makes a release's data set, by using a real grid as people do. data_set.py says what it holds."""

import json
import os
import re
import shutil
import signal
import socket
import sys
import tarfile
import tempfile
from contextlib import ExitStack, chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import bson
from msgspec.structs import replace

from idlegrid import Grid
from idlegrid_local import certificates, settings
from tests.compatibility import study
from tests.compatibility.data_set import ARCHIVE, MADE_IN, SPARE, contents_of
from tests.compatibility.surface.settings import ROOT
from tests.support.grid import RunningGrid
from tests.support.rest import Rest
from tests.support.servers import Servers
from tests.support.waiting import wait_until

_LEFT_OUT = {
    "flock": "a grid that opened it would dial an address at which anything might listen",
    "departures": "it is kept only for the moment that another grid's jobs are here",
    "reservation-charged": "a reservation becomes one weeks after its end",
}
_NO_RECORD = {"build"}
_KIND_IN_THE_SOURCE = re.compile(r'(?:"([a-z-]+)/[{"]|(?:store|stored|_record)\("([a-z-]+)"|KIND\w* = "([a-z-]+)")')
_OUTCOMES = {"succeeded", "failed", "lost", "evicted", "cancelled"}
_OF_THE_HOME = ("settings.json", "access.json", "secrets", "warehouse", "workers")
_PATIENCE = 300
_MOST_BYTES = 300_000


def make(target):
    MADE_IN.mkdir(0o700)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, MADE_IN)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(Servers(scratch / "servers").running())
        backends = stack.enter_context(servers.backends())
        grid = stack.enter_context(RunningGrid(MADE_IN / "home", backends))
        study.write(MADE_IN / "study")
        stack.enter_context(chdir(MADE_IN / "study"))
        stack.enter_context(patch.dict(os.environ, IDLEGRID_HOME=str(MADE_IN / "client")))
        _Maker(grid, servers.mongo, scratch).make()
        _pack(scratch / "data", target / ARCHIVE)
        _check_is_anonymous(scratch / "data")


class _Maker:
    def __init__(self, grid, mongo, scratch):
        self._grid, self._mongo, self._scratch, self._data = grid, mongo, scratch, scratch / "data"
        self._database = mongo[f"{grid.backends.database}_coordinator"]

    def make(self):
        grid = self._grid
        self._start()
        with Grid(grid.url, grid.token) as admin, Grid(grid.url, study.set_up(admin)) as ada:
            ada.login()
            desk = grid.start_worker("desk", *SPARE, "--group", "library")
            ended = study.run_to_the_end(ada, admin)
            self._promote(admin)
            unfinished = study.leave_unfinished(ada, desk, self._switch_desk)
            ids = {name: each.id for name, each in (ended | unfinished).items()}
            shown = {"ids": ids, "answers": self._answers(ended, unfinished), "contents": self._contents(ended)}
            running = study.start_one_more(admin)
            ids["unacknowledged"] = running.id
            wait_until(self._is_folded, _PATIENCE)
            grid.cli("backup", self._data / "backup")
        self._check_is_whole(shown["answers"])
        self._kill_with_a_result_unacknowledged()
        (self._data / "shown.json").write_text(json.dumps(shown, indent=1))
        self._copy()

    def _start(self):
        grid = self._grid
        names = settings.Secrets.__struct_fields__
        secrets = settings.Secrets(**{name: f"throwaway-{name.replace('_', '-')}-for-tests-only" for name in names})
        with grid.local.in_turn():
            new = settings.load(grid.local.settings_file)
            settings.save(
                grid.local.settings_file, replace(new, secrets=secrets, authority=certificates.new_authority())
            )
        urls = {name: getattr(grid.backends, name) for name in ("amqp_url", "mongo_url", "management_url")}
        grid.local.up(workers=0, cpus=2, **urls)
        # As a backup does, this keeps the log from being cut.
        self._database.holds.insert_one({"_id": "data set", "until": datetime.now(UTC) + timedelta(days=1)})
        grid.local.scale({"worker": 1})

    def _switch_desk(self, verb):
        self._grid.cli("worker", verb, "--dir", self._grid.home / "extra-workers/desk")

    def _promote(self, admin):
        """The worker is stopped first, so that it never starts a grid of its own."""
        hub = self._grid.start_worker("hub", "--policy", "policy.yaml")
        wait_until(lambda: admin.workers(name="hub"), _PATIENCE)
        hub.send_signal(signal.SIGSTOP)
        admin.admin.promote("hub", recruit="false", wait=False)
        admin.admin.drain("hub")
        hub.kill()

    def _answers(self, ended, unfinished):
        rest = Rest(self._grid.url, self._grid.token)
        paths = list(study.GRID_ROUTES)
        for application in ended.values():
            own = f"/applications/{application.id}"
            paths += [own, *(f"{own}/{part}" for part in ("steps", "jobs", "events", "failures", "timeline"))]
            paths += [f"/jobs/{job.id}/events" for job in application.jobs() if ":" not in job.id]
            paths.append(f"/usage?application={application.id}&by=application,group")
        paths += [f"/applications/{application.id}/jobs" for application in unfinished.values()]
        paths.append(f"/audit?until={datetime.now(UTC):%Y-%m-%dT%H:%M:%S}Z")
        return {path: rest.json("GET", path) for path in paths}

    def _contents(self, ended):
        # An HTCondor file's outputs would be noted as fetched.
        return {each.id: contents_of(each, self._scratch / "fetched") for name, each in ended.items() if name != "dag"}

    def _is_folded(self):
        marks = {each["_id"]: each["sequence"] for each in self._database.marks.find()}
        entries = (divmod(each["_id"], 10**15) for each in self._database.log.find({"body": {"$regex": "assignment/"}}))
        return all(marks.get(partition, 0) >= sequence for partition, sequence in entries)

    def _check_is_whole(self, answers):
        made = {each["_id"].partition("/")[0] for each in self._database.records.find({"gone": {"$exists": False}})}
        texts = (path.read_text() for path in (ROOT / "services/idlegrid_coordinator").rglob("*.py"))
        known = {"".join(found) for text in texts for found in _KIND_IN_THE_SOURCE.findall(text)} - _NO_RECORD
        assert len(known & made) > 30, "the search of the source no longer finds the kinds of record"
        assert not (lacking := known - made - _LEFT_OUT.keys()), f"study.py makes no record of the kinds {lacking}"
        jobs = [job for path, page in answers.items() if path.endswith("/jobs") for job in page["jobs"]]
        assert {attempt["outcome"] for job in jobs for attempt in job["attempts"]} >= _OUTCOMES
        assert answers["/usage?by=user,group&user=ada"]["total"]["reservation_cost"]
        assert self._database.history.find_one({"labels": {"$exists": True}})
        print("kinds of record:", *sorted(made))

    def _kill_with_a_result_unacknowledged(self):
        grid = self._grid
        journal = grid.local.folder / "workers/local-1/results.log"
        coordinator = grid.pid("coordinator")
        os.kill(coordinator, signal.SIGSTOP)
        try:
            (MADE_IN / study.GATE).touch()
            wait_until(lambda: journal.exists() and journal.read_bytes().endswith(b"\n"), _PATIENCE)
            for name in _OF_THE_HOME:
                _copy(grid.local.folder / name, self._data / "home/local" / name)
            self._dump_databases()
        finally:
            os.kill(coordinator, signal.SIGKILL)

    def _dump_databases(self):
        prefix = f"{self._grid.backends.database}_"
        for name in (name for name in self._mongo.list_database_names() if name.startswith(prefix)):
            (folder := self._data / "databases" / name.removeprefix(prefix)).mkdir(parents=True)
            for collection in set(self._mongo[name].list_collection_names()) - {"holds"}:
                documents = self._mongo[name][collection].find()
                (folder / f"{collection}.bson").write_bytes(b"".join(map(bson.encode, documents)))

    def _copy(self):
        for name in ("client", "study"):
            _copy(MADE_IN / name, self._data / name)


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        # A running job's folder and the owner's socket are not kept from one start to the next.
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("slots", "owner"))
    else:
        shutil.copy(source, target)


def _check_is_anonymous(folder):
    paths = {str(ROOT), sys.prefix, sys.base_prefix, f"{Path.home()}/"} - {"/usr"}
    # A short name also comes by chance, in keys and in encrypted files.
    names = [rf'["@ ]{re.escape(name)}[\\":. ]' for name in {socket.gethostname()} - {"localhost"}]
    own = re.compile("|".join([*names, *map(re.escape, paths)]).encode())
    for path in filter(Path.is_file, folder.rglob("*")):
        assert not (found := own.search(path.read_bytes())), f"do not commit the archive: {path} has {found[0]}"


def _pack(folder, archive):
    def anonymous(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w:xz") as file:
        for path in sorted(folder.iterdir()):
            file.add(path, path.name, filter=anonymous)
    assert archive.stat().st_size < _MOST_BYTES
