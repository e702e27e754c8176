"""The client's side of encryption, without a grid."""

import hashlib
import random

import pytest

from idlegrid._files.transfers import Content
from idlegrid._security.encryption import EncryptedFiles, LogDecryption, decrypted
from idlegrid_model.blueprints import Blueprint
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import GridError, InvalidError
from idlegrid_model.hosted import NewHosted, check_hosted
from idlegrid_model.limits import MIB
from idlegrid_model.spec import Step, Workflow
from tests.idlegrid_worker.encrypted_jobs import CIPHER, encrypt

KEY_ID = "0" * 32


def encrypted_files(path, content):
    plain = {hashlib.sha256(content).hexdigest(): Content(path, len(content))}
    return EncryptedFiles(CIPHER, plain, progress=False)


@pytest.mark.parametrize("offset", [0, 5, MIB + 7, 2 * MIB + 12 + 33 * 21])
def test_an_upload_can_go_on_from_anywhere(write, offset):
    path = write("data", content := random.Random(1).randbytes(2 * MIB))
    [(sha256, stored)] = encrypted_files(path, content).contents.items()
    whole = encrypt(content)
    assert (sha256, stored.size) == (hashlib.sha256(whole).hexdigest(), len(whole))
    with path.open("rb") as local, stored.through(local) as file:
        file.seek(offset)
        assert b"".join(iter(lambda: file.read(100_000), b"")) == whole[offset:]


def test_a_file_that_changes_before_it_is_encrypted_is_refused(write):
    with pytest.raises(InvalidError, match="changed while it was being read"):
        encrypted_files(write("data", "new"), b"old")


def test_a_damaged_copy_gives_way_to_another_warehouses():
    good = encrypt(b"text")
    bad = good[:-1] + b"?"
    assert list(decrypted(CIPHER, [bad, b"more", None, good], "'out'")) == [None, b"text"]
    with pytest.raises(GridError, match="'out' cannot be decrypted: it is damaged"):
        list(decrypted(CIPHER, [bad], "'out'"))


def test_only_an_attempt_that_did_not_succeed_may_have_a_log_with_no_end():
    writer = CIPHER.encryptor()
    live = writer.add(b"one two") + writer.flush()
    log = LogDecryption(CIPHER, "the stdout of 17_0")
    assert list(log.of_kept(len(live), [live], 4, may_be_cut=True)) == [b"two"]
    with pytest.raises(GridError, match="cut short"):
        list(log.of_kept(len(live), [live], 4, may_be_cut=False))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --encrypt --cache -- true", "cache does not go with encrypt"),
        ("submit --encrypt --no-cache plain.yaml", "cache does not go with encrypt"),
        ("submit cached.yaml", "cached.yaml:3: step 'a': cache does not go with encrypt"),
        ("submit --encrypt job.sub", "transfer or node) does not go with encrypt"),
        ("submit --encrypt transfer.yaml", "transfer or node) does not go with encrypt"),
        ("submit misplaced.yaml", "it belongs at the top of the workflow"),
    ],
)
def test_what_cannot_be_encrypted_is_refused_before_a_grid_is_asked(cli, write, words, cause):
    write("plain.yaml", "steps: {a: {shell: date}}")
    write("cached.yaml", "encrypt: true\nsteps:\n  a: {shell: date, cache: true}")
    write("transfer.yaml", "steps: {a: {shell: date, transfer: {}}}")
    write("misplaced.yaml", "steps: {a: {shell: date, encrypt: true}}")
    write("job.sub", "executable = /bin/true\nqueue")
    status, _, errors = cli(*words.split())
    assert status in (2, 125) and cause in errors


def test_a_dry_run_says_whether_it_would_encrypt(cli):
    assert "to be encrypted" in cli("run", "--dry-run", "--encrypt", "--", "true")[1]
    assert "encrypted" not in cli("run", "--dry-run", "--", "true")[1]


def test_the_grid_refuses_a_key_where_it_would_not_be_honoured():
    keyed = Workflow(steps={"a": Step(run=["true"])}, key_id=KEY_ID)
    with pytest.raises(InvalidError, match="only the outermost workflow has a key_id"):
        check_workflow(Workflow(steps={"outer": Step(workflow=keyed)}))
    with pytest.raises(InvalidError, match="cache does not go with encrypt"):
        check_workflow(Workflow(steps={"a": Step(run=["true"], cache=True)}, key_id=KEY_ID))
    with pytest.raises(InvalidError, match="not for a hosted application"):
        check_hosted(NewHosted(name="tool", blueprint=Blueprint(keyed)))
