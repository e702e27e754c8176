"""Where the files of a shared folder are written. Empty files need no warehouse."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from idlegrid import FileConflictError, GridError
from idlegrid._htcondor.returns import Returns
from idlegrid._network.connection import Connection
from idlegrid._receipts import Receipt, save_receipt
from idlegrid_model.files import File
from idlegrid_model.states import ApplicationState, JobState, Outcome
from idlegrid_model.transfers import EMPTY_SHA256, OUTSIDE, mark_of
from idlegrid_model.views import ApplicationStatus, Attempt, JobStatus

UNUSED = Connection("http://127.0.0.1", "unused")
NOW = datetime.now(UTC)
APPLICATION = ApplicationStatus(
    id="17", name="", owner="ann", state=ApplicationState.FAILED, counts={}, stalled=False, submitted=NOW, ended=NOW,
    revision=9,
)  # fmt: skip


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("IDLEGRID_HOME", str(tmp_path / "home"))


def attempt(*outputs, number=1, delivery=1, **keys):
    files = [File(each, EMPTY_SHA256, 0) if isinstance(each, str) else each for each in outputs]
    return Attempt(
        number=number,
        worker="pc",
        started=NOW,
        ended=NOW,
        outcome=Outcome.FAILED,
        outputs=files,
        delivery=delivery,
        **keys,
    )


def job(number, *attempts, **keys):
    return JobStatus(
        id=f"17_{number}", name="", step="", index=0, params={}, command=[], state=JobState.FAILED,
        attempts=list(attempts), **keys,
    )  # fmt: skip


def bring(*jobs, to=None, overwrite=False):
    returns = Returns(UNUSED, APPLICATION)
    returns.add(jobs)
    return sorted(map(str, returns.write(to, overwrite=overwrite)))


def remember(root, application=APPLICATION, **keys):
    save_receipt(UNUSED.url, application, Receipt(root=str(root.resolve()), **keys))


def test_later_deliveries_lie_over_earlier_ones(write):
    mine = write("gone", "mine")
    stale = File("out", "1" * 64, 1)
    assert bring(
        job(0, attempt("out", mark_of("empty"), delivery=3, removed=["gone", "tmp"])),
        job(1, attempt(stale, "gone", "tmp/x", delivery=2), attempt("never", number=2, delivery=None)),
    ) == ["out"]
    assert (sorted(os.listdir()), os.listdir("empty"), mine.read_text()) == (["empty", "gone", "out"], [], "mine")


def test_files_go_to_the_submit_folder_and_an_edit_outlasts_the_next_fetch(write, here, caplog):
    out = write("../root/out", "old")
    remember(out.parent)
    assert bring(job(0, attempt("out"))) == [str(out.resolve())]
    assert (out.read_text(), os.listdir()) == ("", [])
    out.write_text("edited")
    bring(job(0, attempt("out")))
    assert (out.read_text(), "--overwrite (in Python, overwrite=True)" in caplog.text) == ("edited", True)
    bring(job(0, attempt("out")), overwrite=True)
    assert out.read_text() == ""


def test_a_file_that_a_retry_sent_is_newer_than_what_was_delivered_before(write, here):
    mended = write("out", "mended")
    remember(here, replaced={"out": 5})
    bring(job(0, attempt("out", delivery=4)))
    assert mended.read_text() == "mended"
    bring(job(0, attempt("out", delivery=6)))
    assert mended.read_text() == ""


def test_the_receipt_of_an_earlier_grid_is_not_used(here):
    remember(here.parent, replace(APPLICATION, submitted=NOW - timedelta(days=1)))
    assert bring(job(0, attempt("out"))) == ["out"]


def test_only_a_place_that_the_user_named_is_written_outside(here, caplog):
    named, other = (here.resolve().parent / name for name in ("logs", "logs-other"))
    remember(here, places=[f"{OUTSIDE}{named}"])
    outputs = job(0, attempt(f"{OUTSIDE}{named}/a", f"{OUTSIDE}{other}/a"))
    bring(outputs, to=here / "to")
    assert (named.exists(), (here / f"to/{OUTSIDE}{named}/a").exists()) == (False, True)
    bring(outputs)
    assert ((named / "a").exists(), other.exists(), (here / f"{OUTSIDE}{other}/a").exists()) == (True, False, True)
    assert f"{other}/a" in caplog.messages[-1]


@pytest.mark.parametrize("path", ["../out", f"{OUTSIDE}/../../out", "{outside}/out"])
def test_a_path_from_the_server_cannot_leave_the_folder(here, path):
    with pytest.raises(GridError, match="unsafe output"):
        bring(job(0, attempt(path.format(outside=here.parent))))
    assert os.listdir(here.parent) == ["here"]


def test_links_are_followed_but_one_that_was_an_input_is_replaced(write, here):
    reference, log = write("../scratch/reference", "shared"), write("../scratch/log", "stale")
    remember(here, sent={"reference": "1" * 64})
    os.symlink(log, "log")
    os.symlink(reference.parent, "results")
    os.symlink(reference, "reference")
    os.mkfifo("pipe")
    bring(job(0, attempt("results/out", "reference", "log", "pipe")))
    assert (sorted(os.listdir(reference.parent)), reference.read_text()) == (["log", "out", "reference"], "shared")
    assert ((here / "pipe").is_fifo(), (here / "log").is_symlink(), log.read_text()) == (True, True, "")


def test_a_private_file_stays_private(write):
    (err := write("err", "old")).chmod(0o600)
    bring(job(0, attempt("err")))
    assert (err.read_text(), err.stat().st_mode & 0o777) == ("", 0o600)


def test_what_no_script_has_seen_is_left(write, here, caplog):
    hidden, touched, plain = write(".history", "precious"), write("notes", "edited since"), write("out", "stale")
    remember(here, has_everything=True, sent={"notes": EMPTY_SHA256, "out": "1" * 64})
    bring(job(0, attempt(".history", "notes", "out")))
    assert [each.read_text() for each in (hidden, touched, plain)] == ["precious", "edited since", ""]
    assert ".history and notes" in caplog.text


def test_what_a_script_deletes_goes_only_if_it_was_fetched_and_is_unchanged(write, here):
    write("mine")
    remember(here, sent={"mine": EMPTY_SHA256})
    made = job(0, attempt("parts/a", "parts/b", "mine", "again"))
    bring(made)
    write("parts/b", "edited")
    bring(made, job(1, attempt(delivery=2, removed=["parts", "mine", "again"])), job(2, attempt("again", delivery=3)))
    assert (sorted(os.listdir()), os.listdir("parts")) == (["again", "mine", "parts"], ["b"])


def test_a_folder_in_the_way_keeps_back_only_its_own_file(write):
    write("out/mine")
    with pytest.raises(FileConflictError) as caught:
        bring(job(0, attempt("out", "other")))
    assert (caught.value.paths, sorted(os.listdir())) == (["out"], ["other", "out"])
