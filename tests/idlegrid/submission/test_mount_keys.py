import pytest

from idlegrid._submission import prepare_command, prepare_workflow
from idlegrid._submission.hosted import prepare_hosted
from idlegrid_api.drafts.reading import read
from idlegrid_model.ads import job_party
from idlegrid_model.drafts import Written
from idlegrid_model.errors import InvalidError
from idlegrid_model.shapes import shape_of
from idlegrid_model.sweeps import sweep_of


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    for folder in ("here/data/inner", "here/odd:rw", "outside"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("here/data/a.txt", "here/data/b.txt", "here/plain"):
        (tmp_path / file).touch()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


def prepared(**keys):
    return prepare_command({"run": ["true"], **keys})


@pytest.mark.parametrize(
    ("typed", "path", "root", "writable"),
    [
        ("data", "data", "data", False),
        ("./data/inner/:rw", "data/inner", "data/inner", True),
        ("../outside:ro", "outside", "../outside", False),
        ("odd:rw/", "odd:rw", "odd:rw", False),
        (".:rw", ".", ".", True),
    ],
)
def test_a_mount_lies_where_an_input_would(here, typed, path, root, writable):
    submission = prepared(mount=typed)
    (mount,), (offer,) = submission.workflow.steps["main"].mount, submission.offers
    assert (mount.path, offer.path, mount.writable) == (path, path, writable)
    assert (offer.id, offer.root, offer.writable) == (mount.id, str((here / root).resolve()), writable)
    assert str(here.parent).encode() not in submission.body


def test_steps_share_an_offer_only_if_they_mount_alike(here):
    steps = "".join(
        f"  {name}: {{shell: ls, mount: '{typed}'}}\n"
        for name, typed in zip("abc", ["{d}", "inner/", "inner:rw"], strict=True)
    )
    (here / "data/flow.yaml").write_text(f"parameters: {{d: inner}}\nsteps:\n{steps}")
    submission = prepare_workflow("data/flow.yaml", {})
    a, b, c = (step.mount[0].id for step in submission.workflow.steps.values())
    assert a == b != c
    assert {offer.root for offer in submission.offers} == {str(here / "data/inner")}


def test_what_lies_in_a_mount_is_not_sent(caplog):
    submission = prepared(run=["data/tool", "data/a.txt"], mount="data", each_file="data/*.txt", stdin="{file}")
    assert (submission.contents, caplog.messages) == ({}, [])
    assert sweep_of(submission.workflow.steps["main"]).params(1) == {"file": "data/b.txt", "dir": "data", "stem": "b"}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"mount": "dato"}, "does not exist.*did you mean 'data'"),
        ({"mount": "data:w"}, "only :rw or :ro"),
        ({"mount": "plain"}, "is not a folder"),
        ({"mount": "/"}, "no name to go by"),
        ({"mount": ["data", "data/inner"]}, "would lie in the mount 'data'"),
        ({"mount": ["data", "data:rw"]}, "would lie in the mount 'data'"),
        ({"mount": ".", "inputs": "plain"}, "would hide each other"),
        ({"inputs": "data/a.txt"}, "would hide each other"),
        ({"outputs": "data/*.csv"}, "would lie in the mount"),
        ({"mount": "data/inner", "checkpoint": "data"}, "must lie apart"),
        ({"checkpoint": "auto"}, "cannot save a step with a mount"),
        ({"cache": True}, "cannot have cache"),
        ({"image": "debian"}, "cannot have image"),
        ({"mpi": 2}, "cannot have mpi"),
        ({"volunteers": True, "module": "sum"}, "cannot have volunteers"),
        ({"encrypt": True}, "does not go with encrypt"),
        ({"mount": "data:rw", "quorum": 2}, "writable mount cannot have quorum"),
        ({"mount": "data:rw", "speculate": True}, "writable mount cannot have speculate"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(keys, cause):
    with pytest.raises(InvalidError, match=cause):
        prepared(**{"mount": "data"} | keys)


def test_neither_a_hosted_application_nor_a_draft_has_a_folder_to_serve():
    with pytest.raises(InvalidError, match="cannot be hosted"):
        prepare_hosted("tool", {"steps": {"a": {"shell": "ls", "mount": "data"}}})

    class Api:
        fetch = None

    assert "served from your own machine" in read(Written(command={"shell": "ls", "mount": "."}), Api()).error


def test_its_jobs_need_fuse_and_cross_no_bridge():
    shape = shape_of("ada", prepared(mount="data", quorum=2).workflow.steps["main"], None, None)
    assert not shape.bridgeable
    assert "TARGET.HasFuse" in map(str, job_party(shape).clauses)
