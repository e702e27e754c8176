"""Whoever posts a visit writes its signed document too, so no coordinator need have checked that."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from idlegrid_model.protocol import Origin, Seal
from idlegrid_model.signatures import Document
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.states import Reason
from idlegrid_security.issuing import Issuer
from idlegrid_security.keys import SigningKey
from idlegrid_security.master_key import MasterKey
from idlegrid_worker.errors import JobError
from idlegrid_worker.inputs import signatures
from idlegrid_worker.jobs import jobs_of
from tests.support.sim import file
from tests.support.visits import APPLICATION, HOME, changed, new_visit

KEY, ELSEWHERE = SigningKey(b"k" * 32), Issuer(MasterKey("the master key of another grid"), "users")
SEARCH = Step(run=["true"], array="100-1099")


async def check(folder, step):
    now = datetime.now(UTC)
    data = msgspec.json.encode(Document(format=1, owner="ada", time=now, workflow=Workflow(steps={"search": step})))
    certificates = ELSEWHERE.certify_user("ada", KEY.public, now)
    seal = Seal(file("document", data.decode()), KEY.sign("workflow", data), certificates, ["search"])
    assignment = changed(new_visit(), seal=seal, origin=Origin("ada", APPLICATION, ((HOME, "ada"),))).assignment

    class Warehouse:
        async def download(self, owner, file, path):
            Path(path).write_bytes(data)

    await signatures.SignatureCheck(Warehouse(), str(folder), None).check(assignment, jobs := jobs_of(assignment))
    return jobs


async def test_guest_of_a_sound_workflow_is_let_through(tmp_path):
    assert all(job.given for job in await check(tmp_path, SEARCH))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (Step(run=["true"], each_job="nowhere"), "each_job names 'nowhere'"),
        (Step(run=["true"], needs=["search"], each_job="search"), "cycle|itself"),
        (Step(run=["true"], param={f"p{n}": list("0123456789") for n in range(30)}), "limit on jobs"),
        (Step(run=["true"], array="100-1099", cache=True), "has cache"),
    ],
)
async def test_workflow_that_no_grid_would_have_taken_is_refused(tmp_path, step, cause):
    with pytest.raises(JobError, match=cause) as refusal:
        await check(tmp_path, step)

    assert refusal.value.reason is Reason.BAD_SIGNATURE


async def test_error_that_nobody_foresaw_costs_the_job_and_not_the_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(signatures, "SignedStep", lambda document, path: 1 / 0)

    with pytest.raises(JobError, match="cannot be checked"):
        await check(tmp_path, SEARCH)
