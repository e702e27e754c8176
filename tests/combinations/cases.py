"""A tiny job that copies a file, the features that can be added to it, and how each shows that it took effect.

A feature is a generator. It changes the case, and after the yield, when the application has ended, it checks it.
"""

import json
import secrets

from tests.support.grid import new_name

WAREHOUSES = 3
FEATURES = {}


class ExclusiveError(Exception):
    """The two features are values of one key."""


class Case:
    def __init__(self, folder, names, lab):
        self.folder, self.lab, self.names = folder, lab, names
        self.content = secrets.token_hex(16)
        self.keys, self.options, self.others = {}, {}, {}
        self.conditions = []
        """Commands that must succeed in the job."""
        self.source, self.job_count = "in", 1
        (folder / "data").mkdir(parents=True)
        for name in ("in", "data/in"):
            (folder / name).write_text(self.content)
        self._features = [FEATURES[name](self) for name in names]
        for feature in self._features:
            next(feature)

    def give(self, **keys):
        if keys.keys() & self.keys.keys():
            raise ExclusiveError
        self.keys |= keys

    def has(self, *names):
        return any(name in self.names for name in names)

    def submit(self):
        steps = {**self.others, "it": self._job() | self.keys}
        if self.has("sub-workflow"):
            steps = {"outer": {"workflow": {"steps": steps}}}
        if self.has("loop of steps"):
            steps = {"loop": {"workflow": {"steps": steps}, "until": "iteration == 2"}}
        (file := self.folder / "flow.json").write_text(json.dumps({"steps": steps}))
        if self.has("hosted"):
            self.hosted = getattr(self, "hosted", None) or self.lab.client.add_hosted(new_name("tool"), file)
            if {"sign", "encrypt"} & self.options.keys():
                self.lab.refuse_hosted(self.hosted.reference, self.options)
            return self.lab.client.submit_hosted(self.hosted.reference, **self.options)
        return self.lab.client.submit_workflow(file, **self.options)

    def jobs_of(self, application):
        return [job for job in application.jobs() if "it" in job.step.split(".")]

    def check(self, application):
        self.application, self.jobs = application, self.jobs_of(application)
        assert application.state == "succeeded", [(job.message, job.stderr()) for job in application.jobs()]
        assert len(self.jobs) == self.job_count
        self.attempts = [each for job in self.jobs for each in job.attempts if each.outcome == "succeeded"]
        (self.jobs[-1]).fetch(fetched := self.folder / "fetched")
        assert [path.read_text() for path in fetched.rglob("out")] == [self.content]
        for feature in self._features:
            next(feature, None)

    def _job(self):
        if self.has("DAG node"):
            return {}
        files = {"inputs": ["in"], "outputs": ["out"]}
        files = {"transfer": files} if self.has("transfer") else files
        if self.has("WebAssembly", "volunteers"):
            return {"run": ["probe", "copy", self.source, "out"], **files}
        return {"run": ["sh", "-ec", "\n".join([*self.conditions, f"cat {self.source} > out"])], **files}


def feature(name):
    return lambda function: FEATURES.setdefault(name, function)


@feature("sweep")
def _(case):
    case.give(array="1-2")
    case.job_count *= 2
    yield


@feature("each_job")
def _(case):
    case.give(array=None, each_job="first")
    case.others["first"] = {"run": ["true"], "array": "1-2"}
    case.job_count *= 2
    yield


@feature("loop")
def _(case):
    case.give(until="iteration == 2")
    case.job_count *= 2
    yield


@feature("loop of steps")
def _(case):
    case.job_count *= 2
    yield


@feature("sub-workflow")
def _(case):
    yield
    assert all("outer." in job.step for job in case.jobs)


@feature("hosted")
def _(case):
    yield
    assert case.application.name == case.hosted.reference


@feature("transfer")
def _(case):
    yield
    assert all(each.delivery is not None for each in case.attempts)


@feature("DAG node")
def _(case):
    description = (
        "executable = /bin/cp\ntransfer_executable = false\narguments = in out\ntransfer_input_files = in\nqueue"
    )
    case.give(node={"text": description})
    yield
    assert all(each.delivery is not None for each in case.attempts)


@feature("cache")
def _(case):
    case.give(cache=True)
    yield
    again = case.submit().wait(timeout=120)
    assert all(job.reused_from for job in case.jobs_of(again))


@feature("module")
def _(case):
    case.give(module="tool")
    case.conditions.append("tool")
    yield


@feature("environment")
def _(case):
    case.give(module="packages")
    case.conditions.append('"$CONDA_PREFIX/bin/packaged"')
    yield


@feature("WebAssembly")
def _(case):
    case.give(module="probe")
    yield


@feature("volunteers")
def _(case):
    case.give(module="probe", volunteers=True)
    yield
    assert all(len(job.votes[0].workers) == 2 for job in case.jobs)


@feature("image")
def _(case):
    case.give(image=case.lab.image)
    case.conditions.append('[ "$FROM_IMAGE" = yes ]')
    yield


@feature("checkpoint")
def _(case):
    case.give(checkpoint="state", **{"checkpoint_exit_code": 85} if case.has("transfer") else {})
    if not case.has("mpi"):
        case.conditions.append("[ -e state ] || { echo saved > state; exit 85; }")
    yield


@feature("checkpoint auto")
def _(case):
    case.give(checkpoint="auto", checkpoint_every="1s")
    case.conditions.append("sleep 2")
    yield
    assert not any(each.notes for each in case.attempts), [each.notes for each in case.attempts]


@feature("speculate")
def _(case):
    case.give(speculate=True)
    yield


@feature("quorum")
def _(case):
    case.give(quorum=2)
    yield
    assert all(len(set(job.votes[0].workers)) == 2 for job in case.jobs)


@feature("replicas")
def _(case):
    """Without it there would be two."""
    case.give(replicas=WAREHOUSES)
    yield
    assert {case.lab.copies_of(file.sha256) for job in case.jobs for file in job.attempts[-1].outputs} == {WAREHOUSES}


@feature("sign")
def _(case):
    case.options["sign"] = True
    yield
    verification = case.application.verify()
    assert verification.ok, verification.problems


@feature("encrypt")
def _(case):
    case.options["encrypt"] = True
    yield
    assert all(file.size > len(case.content) for each in case.attempts for file in each.outputs)


@feature("mpi")
def _(case):
    case.give(mpi=2)
    case.conditions.append('[ "$IDLEGRID_SIZE" = 2 ]')
    yield
    assert all(sum(host.count for host in each.hosts) == 2 for each in case.attempts)


@feature("mount")
def _(case):
    case.give(mount="data")
    case.source = "data/in"
    yield


@feature("gpus")
def _(case):
    case.give(gpus=1)
    case.conditions.append('[ -n "$CUDA_VISIBLE_DEVICES" ]')
    yield


@feature("reservation")
def _(case):
    case.options["reservation"] = case.lab.reservation
    yield
    assert any(each.cost == 0 for each in case.attempts), "no attempt was paid for by the reservation"


@feature("deadline")
def _(case):
    case.options["deadline"] = "1h"
    yield
    assert case.application.service_level.deadline_state == "met"


@feature("budget")
def _(case):
    case.options["budget"] = 1000
    yield
    assert case.application.service_level.budget_state == "met"


@feature("after")
def _(case):
    earlier = case.options["after"] = case.lab.client.submit(["sleep", "1"])
    yield
    assert min(each.started for each in case.attempts) >= next(earlier.jobs()).attempts[-1].ended
