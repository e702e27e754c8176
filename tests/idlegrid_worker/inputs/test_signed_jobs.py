"""A real worker against a grid that lies."""

from datetime import UTC, datetime

import msgspec

from idlegrid_model.protocol import Seal
from idlegrid_model.signatures import Document
from idlegrid_model.spec import Step, Workflow
from idlegrid_security.issuing import Issuer
from idlegrid_security.keys import SigningKey
from idlegrid_security.master_key import MasterKey

TRUSTED, STRANGER = (Issuer(MasterKey(secret), "users") for secret in ("one master key", "another"))


def seal_for(scripted, step, issuer=TRUSTED):
    key, now = SigningKey(b"k" * 32), datetime.now(UTC)
    data = msgspec.json.encode(Document(format=1, owner="ada", time=now, workflow=Workflow(steps={"main": step})))
    certificate = issuer.certify_user("ada", key.public, now)
    return Seal(scripted.warehouse.add("document", data), key.sign("workflow", data), certificate, ["main"])


async def test_any_worker_runs_a_signed_job_only_as_it_was_signed(scripted, tmp_path):
    await scripted.start_worker()
    given = scripted.warehouse.add("a", b"right")
    seal = seal_for(scripted, Step(shell="cat a", inputs=[given]))
    honest = await scripted.run("cat a", inputs=[given], seal=seal)
    assert honest.stdout.data == b"right" and len(honest.attestation.signature) == 64

    other_command = await scripted.run(f"touch {tmp_path}/ran", inputs=[given], seal=seal)
    other_input = await scripted.run("cat a", inputs=[scripted.warehouse.add("a", b"wrong")], seal=seal)
    forged = await scripted.run("cat a", inputs=[given], seal=msgspec.structs.replace(seal, signature=bytes(64)))
    for ended, words in ((other_command, "its command"), (other_input, "its input 'a'"), (forged, "does not match")):
        assert (ended.outcome, ended.reason) == ("failed", "bad-signature") and words in ended.message
    assert not (tmp_path / "ran").exists()
    assert (await scripted.run("true")).attestation is None


async def test_a_policy_demands_a_signature_under_its_authority(scripted, tmp_path):
    (tmp_path / "trusted people.pem").write_text(TRUSTED.certificate.replace("\n", "\r\n"), encoding="utf-16")
    (tmp_path / "policy.yaml").write_text("base: dedicated\nsigned_by: trusted people.pem\n")
    await scripted.start_worker("--policy", tmp_path / "policy.yaml")
    step = Step(shell="true")
    assert (await scripted.run("true", seal=seal_for(scripted, step))).outcome == "succeeded"
    assert "no valid authority" in (await scripted.run("true", seal=seal_for(scripted, step, STRANGER))).message
    assert "takes only signed jobs" in (await scripted.run("true")).message
