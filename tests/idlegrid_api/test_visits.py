"""A grid as a host, with the test as the bridge."""

import base64
import itertools
from datetime import UTC, datetime
from urllib.parse import urlencode

import msgspec
import pytest

from idlegrid_model.protocol import Seal, Task
from idlegrid_model.signatures import Document
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.visits import Arrival, News, VisitOrders, VisitPage
from idlegrid_security.keys import SigningKey
from tests.support.grid import new_name
from tests.support.rest import Rest
from tests.support.sim import file
from tests.support.visits import APPLICATION, ATTEMPT, FIRST_JOB, HOME, changed, new_visit
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

KEY = SigningKey(b"k" * 32)


class Bridge:
    def __init__(self, rest):
        self.rest, self.name, self.cursor = rest, new_name("bridge"), None
        self._sequences = itertools.count(1)

    def visit(self, jobs=1, **keys):
        return new_visit(jobs, next(self._sequences), bridge=self.name, **keys)

    def signed_visit(self, certificates, owner):
        steps = {"search": Step(run=["true"], array="100-1099")}
        document = Document(format=1, owner=owner, time=datetime.now(UTC), workflow=Workflow(steps=steps))
        self.rest.upload("document", data := msgspec.json.encode(document))
        seal = Seal(file("document", data.decode()), KEY.sign("workflow", data), certificates, ["search"])
        return changed(self.visit(owner=owner), seal=seal)

    def send(self, path, body):
        return self.rest.request("POST", path, body=msgspec.json.encode(body))

    def post(self, visit):
        response = self.send("/visits", visit)
        assert response.status == 200, response.data
        return msgspec.json.decode(response.data, type=Arrival)

    def order(self, **orders):
        assert self.send("/visits/orders", VisitOrders(home=HOME, bridge=self.name, **orders)).status == 204

    def get(self, path, kind, **query):
        query = {"home": HOME, "bridge": self.name} | {name: value for name, value in query.items() if value}
        return msgspec.json.decode(self.rest.request("GET", f"{path}?{urlencode(query)}").data, type=kind)

    def news(self, wait=50):
        news = self.get("/visits/news", News, cursor=self.cursor, wait=wait)
        self.cursor = news.cursor
        return news

    def gather(self, part, count):
        """By job, each with its lodging."""
        found = {}
        while len(found) < count:
            for news in self.news().visits:
                found |= {each.job: (each, news.lodgings[each.job]) for each in getattr(news.progress, part)}
        return found


@pytest.fixture
def bridge(grid):
    made = Bridge(Rest(grid.url, grid.token))
    yield made
    made.order(delete=[each.assignment.id for each in made.get("/visits", VisitPage).visits])


def test_guests_run_as_at_home_once_their_files_are_here(bridge):
    text = new_name("shared")
    script = 'cat shared; echo " $IDLEGRID_JOB $IDLEGRID_ATTEMPT $IDLEGRID_INDEX" {word}; echo made > out'
    tasks = [Task(FIRST_JOB, ATTEMPT, 100, {"word": "one"}), Task(FIRST_JOB + 5, 1, 7, {"word": "two"})]
    visit = bridge.visit(tasks=tasks, shell=script, inputs=[file("shared", text)], outputs=["out"])

    assert bridge.post(visit) == Arrival(None, [file("shared", text).sha256])
    bridge.rest.upload("shared", text.encode())
    arrival = bridge.post(visit)
    ended = {job: each for job, (each, _) in bridge.gather("ended", 2).items()}

    assert bridge.post(visit) == arrival
    assert {job: each.stdout.data.decode() for job, each in ended.items()} == {
        FIRST_JOB: f"{text} {APPLICATION}_{FIRST_JOB} {ATTEMPT} 100 one\n",
        FIRST_JOB + 5: f"{text} {APPLICATION}_{FIRST_JOB + 5} 1 7 two\n",
    }
    (output,) = ended[FIRST_JOB].outputs
    assert output.path == "search/100/out" and bridge.rest.request("GET", f"/files/{output.sha256}").data == b"made\n"

    bridge.order(delete=[visit.assignment.id])
    assert bridge.send("/visits", visit).status == 409
    assert bridge.post(bridge.visit(inputs=[file("shared", text)])).id, "its shared input is still here"


def test_running_guest_is_followed_recovered_and_stopped(bridge):
    visit = msgspec.structs.replace(bridge.visit(shell="echo alive; sleep 600"), memo=b"\xffpasses")
    id = bridge.post(visit).id
    _, lodging = bridge.gather("started", 1)[FIRST_JOB]
    log = f"/jobs/{lodging.job}/logs?attempt={lodging.attempt}"
    wait_until(lambda: bridge.rest.request("GET", log).data == b"alive\n", 60, "the live log")

    (listed,) = bridge.get("/visits", VisitPage).visits
    assert (listed.id, listed.memo, listed.assignment.tasks) == (id, visit.memo, visit.assignment.tasks)

    bridge.order(stop=[(visit.assignment.id, [FIRST_JOB])])
    assert bridge.gather("ended", 1)[FIRST_JOB][0].outcome == "cancelled"


def test_guest_that_fits_nowhere_is_withdrawn(bridge):
    visit = bridge.visit(requirements="false")
    bridge.post(visit)
    bridge.news(wait=0)

    bridge.order(withdraw=[(visit.assignment.id, [FIRST_JOB])])

    assert bridge.news().visits[0].progress.returned == [FIRST_JOB]


def test_user_brings_neither_anothers_files_nor_anothers_name(bridge):
    secret = new_name("secret")
    bridge.rest.upload("secret", secret.encode())
    other = Bridge(bridge.rest.as_new("user", new_name("other")))
    wanted = file("secret", secret)

    assert other.post(changed(other.visit(), task={"inputs": [wanted]})) == Arrival(None, [wanted.sha256])
    assert other.send("/visits", other.visit(flocked=False)).status == 403
    assert other.send("/visits", changed(other.visit(), template={"cpus": 9})).status == 400
    assert other.get("/visits", VisitPage).visits == []


def test_signature_of_one_of_the_hosts_users_comes_only_with_their_token(bridge):
    signer, reader = (Bridge(bridge.rest.as_new("user", name)) for name in ("signer", "reader"))
    asked = {"public_key": base64.b64encode(KEY.public).decode()}
    certificates = signer.rest.json("POST", "/signing/certificates", asked)["pem"]

    assert reader.send("/visits", reader.signed_visit(certificates, "signer")).status == 403
    own = signer.signed_visit(certificates, "signer")
    assert signer.post(own).id
    signer.order(delete=[own.assignment.id])
