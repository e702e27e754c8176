"""What a release has stored: stored/VERSION/data.tar.xz, which holds

home/       a local grid's home, less its servers' files: settings, secrets, the warehouse, and a worker's folder
databases/  that grid's MongoDB as it was when the grid was killed; the coordinator's log has never been cut
backup/     what `idlegrid backup` made of it just before
client/     the home of the user ada, with her login and receipts
study/      her folder, with the files that she submitted
shown.json  the applications' ids, and what the release answered about everything

A release's archive never changes, and this module must go on opening it as that release laid it out.
"""

import hashlib
import json
import re
import tarfile
from pathlib import Path

import bson

STORED = Path(__file__).with_name("stored")
ARCHIVE = "data.tar.xz"
RELEASES = sorted(path.parent.name for path in STORED.glob(f"*/{ARCHIVE}"))

MADE_IN = Path("/tmp/idlegrid-data-set")
"""The same on every machine, since paths are among what is stored."""

SPARE = ("--attr", "Spare=true", "--cpus", "4")
"""The options of a worker that takes the unfinished jobs."""

ANYWHERE = 'Spare =?= true && OpSys != "" && Arch != ""'
"""What those require. Naming OpSys frees a job from the submitter's platform."""

_FLEETING = re.compile(
    r"/users.*\.(usage|cpus|running|queued)|/groups.*\.(workers|open)|.*\.(now|prediction|seconds_left)|/usage.*\.until"
)
"""The parts of answers that say how things are at the moment."""


class DataSet:
    def __init__(self, release, folder):
        with tarfile.open(STORED / release / ARCHIVE) as archive:
            archive.extractall(folder, filter="data")
        self.folder = folder
        self.home, self.backup, self.client, self.study = (folder / n for n in ("home", "backup", "client", "study"))
        shown = json.loads((folder / "shown.json").read_bytes())
        self.ids, self.answers, self.contents = shown["ids"], shown["answers"], shown["contents"]
        self.login = json.loads((self.client / "login.json").read_bytes())

    def load_databases(self, mongo, prefix, *, only_the_log):
        """With `only_the_log`, as if the coordinator had never folded it."""
        for path in self.folder.glob("databases/*/*.bson"):
            is_folded = path.parent.name == "coordinator" and path.stem in ("marks", "records", "history")
            if (documents := bson.decode_all(path.read_bytes())) and not (is_folded and only_the_log):
                mongo[f"{prefix}_{path.parent.name}"][path.stem].insert_many(documents)

    def free_the_ports(self):
        """They may be taken here."""
        path = self.home / "local/settings.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"ports": {}}))

    def move_the_client(self, url):
        """To this grid's address, and to where the study now lies."""
        (self.client / "login.json").write_text(json.dumps(self.login | {"url": url}))
        (receipts,) = (self.client / "receipts").iterdir()
        for path in receipts.iterdir():
            path.write_text(path.read_text().replace(str(MADE_IN), str(self.folder)))
        receipts.rename(receipts.with_name(hashlib.sha256(url.encode()).hexdigest()[:16]))


def contents_of(application, folder):
    """Its jobs' streams and outputs, as the client gives them."""
    found = {}
    for job in application.jobs():
        if job.attempts:
            files = {path.name: path.read_bytes() for path in job.fetch(folder / job.id, overwrite=True)}
            parts = {"stdout": job.stdout(), "stderr": job.stderr(), **files}
            found[job.id] = {name: hashlib.sha256(data).hexdigest() for name, data in parts.items()}
    return found


def differences(then, now, path=""):
    """Where `now` lacks or alters what `then` has. It may have more keys."""
    if _FLEETING.fullmatch(path):
        return
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(value, now[key], f"{path}.{key}") if key in now else [f"{path}.{key} is gone"]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for place, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{place}]")
    elif then != now:
        yield f"{path} was {then!r:.200}, and is {now!r:.200}"
