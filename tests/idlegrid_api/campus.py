"""A real grid with people in every role, and things of the owner's for them to try."""

import hashlib
import secrets
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from idlegrid import Grid
from idlegrid_model.signatures import FORMAT, Document, NewCertificate, NewSigned
from idlegrid_model.spec import Workflow
from idlegrid_security.certificates import sign
from idlegrid_worker.folder import read_identities
from tests.support.grid import new_name, running_grid
from tests.support.rest import Rest
from tests.support.waiting import wait_until

GROUP, WORKER = "lab", "lab-1"
TRIVIAL = {"steps": {"main": {"run": ["true"]}}}
NOWHERE = {"run": ["true"], "cpus": 4000}


class Thing(str):
    """What names something of the owner's. `absent` names the like of it that does not exist."""

    def __new__(cls, core, absent_core, form="{}"):
        thing = super().__new__(cls, form.format(core))
        thing.core, thing.absent_core, thing.absent = core, absent_core, form.format(absent_core)
        return thing


class Person(Rest):
    def __init__(self, url, token, name):
        super().__init__(url, token)
        self.name, self.token = name, token
        self.client = Grid(url, token) if token else None


class Campus:
    """All that is the owner's is shared with the reader, unless it is made with `shared=False`."""

    def __init__(self, grid):
        self.grid = grid
        self.admin, self.nobody = Person(grid.url, grid.token, "admin"), Person(grid.url, None, "nobody")
        self.owner, self.reader, self.other, self.keeper, self.neighbour = map(
            self.new_user, ("owner", "reader", "other", "keeper", "neighbour")
        )
        self.admin.client.admin.set_group(GROUP, administrators=self.keeper.name)
        self.admin.client.admin.set_group("office", administrators=self.neighbour.name)
        self.joiner = Person(grid.url, self.admin.client.create_token("worker", group=GROUP).token, "joiner")
        self.new_machine(WORKER)
        (identity,) = wait_until(lambda: read_identities(str(grid.home / "extra-workers" / WORKER)))
        self.machine = Person(grid.url, identity.token, "machine")
        script = f"echo {secrets.token_hex()} | tee out"
        self.app = self._shared(self.owner.client.submit(shell=script, outputs="out", sign=True).wait(60).id)
        self.job = Thing(self.app.core, self.app.absent_core, "{}_0")
        (attempt,) = self.owner.json("GET", f"/jobs/{self.job}")["attempts"]
        self.output, self.machine_id = attempt["outputs"][0]["sha256"], attempt["attestation"]["machine"]
        self.encrypted = self._shared(self.owner.client.submit(**NOWHERE, encrypt=True).id)
        self.hosted = self.new_hosted()
        self.module = self.new_module()
        self.reservation, self.spare_reservation = self.new_reservation("+1d"), self.new_reservation("+2d")

    def new_user(self, stem):
        name = new_name(stem)
        return Person(self.grid.url, self.admin.json("POST", "/users", {"name": name})["token"], name)

    def new_app(self):
        return self._shared(self.owner.submit(**NOWHERE))

    def new_job(self):
        app = self.new_app()
        return Thing(app.core, app.absent_core, "{}_0")

    def new_module(self):
        return self._shared_by_name("module", self.owner.json("POST", "/modules", new_build(self.owner))["name"])

    def new_hosted(self):
        return self._shared_by_name("hosted", self.owner.json("POST", "/hosted", new_hosted())["name"])

    def new_token(self):
        return Thing(self.admin.client.create_token("user", user=self.owner.name).id, secrets.token_hex(6))

    def new_reservation(self, start):
        id = self.owner.client.reservations.request(cpus=1, start=start, duration="1h", confirm=True).id
        return Thing(id, str(int(id) + 16_000_000))

    def new_group(self):
        return self.admin.client.admin.set_group(new_name("group")).name

    def new_machine(self, name=None):
        name = name or new_name("machine")
        self.grid.start_worker(name, "--join", self.joiner.token)
        wait_until(lambda: name in [each.name for each in self.admin.client.workers()], 60)
        return name

    def _shared(self, id):
        self.owner.client.share(id, users=self.reader.name)
        return Thing(id, str(int(id) + 16_000_000))

    def _shared_by_name(self, kind, name):
        self.owner.client.share(**{kind: name}, users=self.reader.name)
        return Thing(name, new_name(kind), f"{self.owner.name}/{{}}")


def new_build(person, name=None, content=None):
    file = person.upload("tool", content or secrets.token_bytes(10)) | {"executable": True}
    return {"name": name or new_name("module"), "platform": "linux-x86_64", "build": {"file": file}}


def new_hosted(name=None, **step):
    workflow = {"steps": {"main": step}} if step else TRIVIAL
    return {"name": name or new_name("hosted"), "blueprint": {"workflow": workflow, "form": {}}}


def new_key(key=None):
    return msgspec.to_builtins(NewCertificate((key or Ed25519PrivateKey.generate()).public_key().public_bytes_raw()))


def new_signed(person):
    key, workflow = Ed25519PrivateKey.generate(), msgspec.convert(TRIVIAL, Workflow)
    certificate = person.json("POST", "/signing/certificates", new_key(key))["pem"]
    document = Document(format=FORMAT.current, owner=person.name, time=datetime.now(UTC), workflow=workflow)
    person.upload("document", data := msgspec.json.encode(document))
    return msgspec.to_builtins(NewSigned(hashlib.sha256(data).hexdigest(), sign(key, "workflow", data), certificate))


@contextmanager
def running_campus(servers, home):
    with running_grid(servers, home, workers=0) as grid:
        yield Campus(grid)
