"""Image names and engines' command lines, as plain functions. This is all the testing that Docker has."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.errors import InvalidError
from idlegrid_worker.errors import JobError
from idlegrid_worker.machine.engine_trials import UnusableError, check_shares, described_docker, docker_socket
from idlegrid_worker.machine.engines import detect_engine
from idlegrid_worker.runner.containers import apptainer, oci
from idlegrid_worker.runner.containers.images import Image, engine_for, locate, parse_image
from idlegrid_worker.runner.containers.layout import check_stdin, share_mounts, with_mounts_below
from idlegrid_worker.runner.containers.plan import Answer, Container, Mount

DOCKER = {
    "kind": "docker",
    "command": ["docker"],
    "environment": {},
    "folder": "/w/containers",
    "shares": [],
    "user": "1000:1000",
    "controllers": ["pids", "cpu"],
}
CONTAINER = Container(
    engine=DOCKER,
    name="box",
    image=parse_image("python:3.12"),
    command=["python", "--version"],
    environment={"PATH": "/module:$PATH", "TOKEN": "secret"},
    mounts=[Mount("/w/job", "/job", True), Mount("/a,b", "/a,b")],
    network=False,
    gpus=[],
    most_processes=10,
    work="/w/engine",
)
IMAGE = Answer(0, json.dumps([{"Id": "sha256:ab", "Config": {"Env": ["PATH=/opt/bin"]}}]))
CREATED = Answer(0, "c0ffee\n")
INFO = {"KernelVersion": "6.1", "PidsLimit": False, "CPUShares": True}


def state(**facts):
    usual = {"Running": False, "StartedAt": "2025-01-01", "ExitCode": 1}
    return Answer(0, json.dumps([{"State": usual | facts}]))


def play(*answers, engine=oci):
    """The steps that are asked for, and the job's status or error."""
    life = engine.life(CONTAINER)
    steps = [next(life)]
    with pytest.raises((StopIteration, JobError)) as end:
        for answer in answers:
            steps.append(life.send(answer))
    assert len(steps) == len(answers)
    return steps, end.value if isinstance(end.value, JobError) else end.value.value


def test_docker_fetches_creates_and_starts_a_confined_container():
    (_, pull, _, create, start), status = play(Answer(1), Answer(0), IMAGE, CREATED, Answer(0))
    assert pull.command == ["docker", "pull", "--quiet", "--", "docker.io/library/python:3.12"]
    assert create.command[-4:] == ["--", "sha256:ab", "python", "--version"]
    assert set(create.command) >= {
        *("--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--user=1000:1000"),
        *("--pids-limit=40", "--cpu-shares=2", "--entrypoint="),
        "--mount=type=bind,source=/w/job,destination=/job",
        '--mount=type=bind,"source=/a,b","destination=/a,b",readonly',
    }
    assert [word for word in create.command if "secret" in word or word.startswith(("--pid=", "--systemd"))] == []
    assert {"PATH=/module:/opt/bin", "TOKEN=secret"} <= set(create.files["/w/engine/environment"].split("\n"))
    assert (start.command, start.container_id) == (["docker", "start", "--attach", "--interactive", "box"], "c0ffee")
    assert (status, oci.removal(DOCKER, ["box"]).command) == (0, ["docker", "rm", "--force", "--volumes", "box"])


def test_docker_gives_the_network_and_gpus_only_to_a_job_that_has_them():
    step = oci.create_step(CONTAINER._replace(network=True, gpus=["GPU-a", "GPU-b"]), "id", {})
    assert [word for word in step.command if word.startswith(("--network", "--gpus"))] == [
        '--gpus="device=GPU-a,GPU-b"'
    ]
    asking = CONTAINER._replace(environment={"PATH": "/bin", "NVIDIA_VISIBLE_DEVICES": "all"})
    assert "NVIDIA_VISIBLE_DEVICES=void\n" in oci.create_step(asking, "id", {}).files["/w/engine/environment"]


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        ([IMAGE, CREATED, Answer(3), state(ExitCode=3)], 3),
        ([IMAGE, CREATED, Answer(139), state(ExitCode=139)], -11),
        ([IMAGE, CREATED, Answer(127, "", "[FATAL tini (7)] exec python failed: No such file\n")], "program-not-found"),
        ([IMAGE, CREATED, Answer(1), Answer(1, "", "no daemon")], "worker-error"),
        ([IMAGE, CREATED, Answer(1), state(StartedAt="0001-01-01"), Answer(0)], "image-unavailable"),
        ([Answer(1), Answer(1, "", "manifest unknown"), Answer(0)], "image-unavailable"),
        ([Answer(1), Answer(1, "", "no daemon"), Answer(1)], "worker-error"),
        ([Answer(1), Answer(1, "", "write: no space left on device")], "worker-error"),
    ],
)
def test_dockers_answers_become_a_status_or_a_reason(answers, outcome):
    _, end = play(*answers)
    assert getattr(end, "reason", end) == outcome


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (Answer(146), 146),
        (Answer(146, seen_status=0), 0),
        (Answer(146, seen_status=-15, was_stopped=True), -15),
        (Answer(146, seen_status=139), -11),
        (Answer(139, seen_status=0), -11),
        (Answer(146, was_stopped=True), "worker-error"),
        (Answer(3, was_stopped=True), 3),
    ],
)
def test_a_sigcont_that_apptainer_got_from_the_runner_is_not_taken_for_the_jobs_status(answer, outcome):
    _, end = play(answer, engine=apptainer)
    assert getattr(end, "reason", end) == outcome


def test_dockers_daemon_must_be_on_this_machine():
    def described(status=0, **facts):
        return described_docker(DOCKER, Answer(status, json.dumps(INFO | facts), "refused"), "6.1", "7:8")

    assert (described()["user"], described()["controllers"]) == ("7:8", ["cpu"])
    assert described(SecurityOptions=["name=rootless"])["user"] == "0:0"
    assert docker_socket({"DOCKER_HOST": "unix:///a/b"}) == "/a/b"
    for refusal, words in [
        (lambda: described(KernelVersion="6.6-linuxkit"), "virtual machine"),
        (lambda: described(ServerErrors=["cannot connect"]), "cannot connect"),
        (lambda: described(1), "refused"),
        (lambda: docker_socket({"DOCKER_HOST": "ssh://far"}), "not a socket on this machine"),
    ]:
        with pytest.raises(UnusableError, match=words):
            refusal()


def test_docker_is_left_alone_unless_it_is_named(tmp_path, monkeypatch):
    (tmp_path / "docker").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    assert detect_engine("auto", str(tmp_path), []).summary == "none"
    with pytest.raises(InvalidError, match="docker cannot be used: this account has no daemon"):
        detect_engine("docker", str(tmp_path), [])
    with pytest.raises(InvalidError, match="podman cannot be used: it is not on PATH"):
        detect_engine("podman", str(tmp_path), [])


@pytest.mark.parametrize(
    ("name", "meant", "engine"),
    [
        ("debian", "docker://docker.io/library/debian", "podman"),
        ("docker://lab/tool:1", "docker://docker.io/lab/tool:1", "podman"),
        ("example.org:5000/tool@sha256:ab", "docker://example.org:5000/tool@sha256:ab", "podman"),
        ("oras://example.org/tool.sif", "oras://example.org/tool.sif", "apptainer"),
        ("./my tools.sif", "./my tools.sif", "apptainer"),
        ("/images/root", "/images/root", "apptainer"),
    ],
)
def test_a_name_means_one_image_and_chooses_the_engine(name, meant, engine):
    image = parse_image(name)
    assert (str(image), engine_for(image, {kind: kind for kind in ("apptainer", "podman")})) == (meant, engine)


PIECES = [
    "-",
    "--",
    "docker://",
    "oras://",
    "oci:",
    "dir:",
    "instance://",
    "/",
    "./",
    "..",
    "a",
    ".sif",
    " ",
    ":",
    "\0",
]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_whatever_its_name_an_image_is_in_a_registry_or_in_the_jobs_folder(tmp_path_factory, name):
    os.makedirs(folder := f"{tmp_path_factory.getbasetemp().resolve()}/job/a", exist_ok=True)
    try:
        image = locate(parse_image(name), folder, [])
    except JobError as error:
        assert error.reason == "image-unavailable"
    else:
        assert image.target[0].isalnum() if image.transport else f"{image.target}/".startswith(f"{folder}/")


def test_no_link_takes_an_image_or_standard_input_out_of_the_jobs_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "job").mkdir()
    (tmp_path / "token").touch()
    (folder / "a.sif").symlink_to(tmp_path / "token")
    monkeypatch.chdir(folder)
    with pytest.raises(JobError, match="not in the job's folder"):
        locate(Image("", "./a.sif"), str(folder), [])
    with pytest.raises(JobError, match="not a file in the job's folder"):
        check_stdin("a.sif", str(folder))


def test_what_is_mounted_inside_a_share_is_mounted_by_itself():
    table = [b"a / ext4 rw 0 0\n", b"b /data/usb\\040disk vfat rw 0 0\n", b"c /database ext4 rw 0 0\n"]
    assert with_mounts_below(["/data"], table) == ["/data", "/data/usb disk"]


def test_a_share_that_is_a_link_is_mounted_at_both_paths_until_the_link_is_turned(tmp_path):
    def mounted():
        mounts = share_mounts([str(real), str(link)], [f"disk {real}/disk ext4".encode()])
        return [tuple(path.removeprefix(f"{tmp_path}/") for path in each[:2]) for each in mounts if not each.writable]

    real, link = tmp_path / "real", tmp_path / "link"
    (real / "disk").mkdir(parents=True)
    link.symlink_to(real)
    plain = [("real", "real"), ("real/disk", "real/disk")]
    assert mounted() == [*plain, ("real", "link"), ("real/disk", "link/disk")]
    link.unlink()
    link.symlink_to(tmp_path)
    assert mounted() == plain


def test_no_share_may_hold_the_workers_folder_its_token_or_a_whole_home(tmp_path, monkeypatch):
    for name in ("a/worker", "b/token", "c/home"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", f"{tmp_path}/c/home")
    private = (f"{tmp_path}/a/worker", [f"{tmp_path}/b/token"])
    check_shares([f"{tmp_path}/c/home", f"{tmp_path}/c/home/data"], *private)
    for name in "abc":
        with pytest.raises(UnusableError, match=f"holds {tmp_path}/{name}/"):
            check_shares([f"{tmp_path}/{name}"], *private)


@pytest.mark.parametrize(("given", "told"), [(None, "unix:path=/run/mine/bus"), ("unix:path=/own", "unix:path=/own")])
def test_podman_is_told_of_a_session_bus_so_that_it_starts_none(tmp_path, monkeypatch, given, told):
    (podman := tmp_path / "podman").write_text('#!/bin/sh\necho "$DBUS_SESSION_BUS_ADDRESS" >&2\nexit 1\n')
    podman.chmod(0o755)
    variables = {"PATH": str(tmp_path), "XDG_RUNTIME_DIR": "/run/mine", "DBUS_SESSION_BUS_ADDRESS": given}
    for name, value in variables.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name, raising=False)
    assert told in detect_engine("auto", str(tmp_path / "worker"), []).failures["podman"]
