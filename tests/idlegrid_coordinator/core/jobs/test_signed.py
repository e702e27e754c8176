"""Signed workflows through the real partition, the worker's check and the client's, with real keys."""

import random
from datetime import timedelta
from hashlib import sha256

import msgspec
import pytest
from msgspec.structs import replace

from idlegrid._security.verification import check_chain
from idlegrid_model.attestations import Common, result_statement
from idlegrid_model.conformity import SignedStep
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.messages import ModuleExtended
from idlegrid_model.modules import Build, Module
from idlegrid_model.output_places import OutputPlaces
from idlegrid_model.protocol import Origin
from idlegrid_model.requests import Submit
from idlegrid_model.signatures import Document, SignatureError, Signed
from idlegrid_model.spec import Overrides
from idlegrid_model.states import JobState, Outcome
from idlegrid_model.views import Attestation, Result
from idlegrid_security.certificates import read_certificates, signer_of
from idlegrid_security.issuing import Issuer
from idlegrid_security.keys import SigningKey
from idlegrid_security.master_key import MasterKey
from tests.idlegrid_coordinator.core.workflows.test_random_workflows import random_steps
from tests.support.sim import PLATFORM, START, USER, Sim, file, workflow

USERS, MACHINES = (Issuer(MasterKey("the test's master key"), of) for of in ("users", "machines"))
USER_KEY, MACHINE_KEY = SigningKey(b"u" * 32), SigningKey(b"m" * 32)
MACHINE = signer_of(MACHINES.certify_machine("id", "a", MACHINE_KEY.public), None, START)
TOOL = Module("tool", "1", USER.user, START, {PLATFORM: Build(file("tool"))})


def check_assignment(document, path, assignment):
    SignedStep(document, path).check(assignment)


class Signing:
    def __init__(self, issuer=USERS, signer=USER.user, time=START, modules=None, **steps):
        self.sim = Sim(trusted=read_certificates(USERS.certificate.encode()))
        spec, modules = workflow(**steps), modules or {}
        builds = {reference: module.builds for reference, module in modules.items()}
        self.document = Document(format=1, owner=USER.user, time=time, workflow=spec, modules=builds)
        data = msgspec.json.encode(self.document)
        self.digest = sha256(data).hexdigest()
        signed = Signed(data, USER_KEY.sign("workflow", data), issuer.certify_user(signer, USER_KEY.public, time))
        self.app = int(self.sim.send(Submit(USER, "key", "print", spec, modules, signed=signed)).id)

    def succeed(self, assignment):
        """As a worker would, with an output that depends on all that the job was given."""
        check_assignment(self.document, assignment.seal.step, assignment)
        (task,), template = assignment.tasks, assignment.template
        iteration = template.values.get("iteration") if template.repetition else None
        signed, shared = SignedStep(self.document, assignment.seal.step).files, assignment.inputs + assignment.unpack
        common = Common.of(self.digest, signed, self.app, assignment.seal.step, iteration, shared)
        given = common.given(task.job, task.attempt, task.index, task.params, task.inputs)
        rules = template.output_rules(task.index, {"index": str(task.index), **task.params})
        outputs = [file(prefix + glob.replace("*", f"{task.job}"), given) for glob, prefix in rules]
        signature = MACHINE_KEY.sign(
            "result", result_statement(given, Result(outcome=Outcome.SUCCEEDED, outputs=outputs))
        )
        self.sim.end(assignment, outputs=outputs, attestation=Attestation(given, "id", signature))

    def finish(self):
        while self.sim.demand.backlogs:
            self.succeed(self.sim.run())
        return self.sim.jobs(self.app)

    def problems(self, jobs):
        return [each.message for each in check_chain(self.app, self.document, self.digest, jobs, lambda id: MACHINE)]

    def tamper(self, change):
        key = f"submission/{self.app}"
        stored = msgspec.json.decode(self.sim.records[key].body)
        change(stored)
        self.sim.records[key] = replace(self.sim.records[key], body=msgspec.json.encode(stored))
        self.sim.restart()


def with_files(steps, chance):
    for name, step in steps.items():
        step["cache"] = False
        if chance.random() < 0.5:
            step["inputs"] = [file(chance.choice([f"{name}.in", "common.in"]), f"for {name}")]
        if "outputs" in step:
            step["outputs"] = [chance.choice([f"{name}-*", f"{name}-{{index}}-*"])]
        if "each_file" in step:
            step["each_file"] = f"**/{step['each_file']}"
    return steps


@pytest.mark.parametrize("seed", range(80))
def test_every_honest_assignment_passes_and_a_change_to_any_output_is_found(seed):
    chance = random.Random(seed)
    signing = Signing(**with_files(random_steps(chance), chance))
    for _ in range(chance.randrange(6)):
        if signing.sim.demand.backlogs:
            signing.succeed(signing.sim.run())
    signing.sim.restart()
    jobs = signing.finish()
    assert signing.problems(jobs) == []
    if made := [job.attempts[-1] for job in jobs if job.attempts and job.attempts[-1].outputs]:
        result = chance.choice(made)
        result.outputs = [file(result.outputs[0].path, "forged")]
        assert "its result is not the one that a signed" in signing.problems(jobs)


SWEEP = {
    "run": ["./count", "{line}"],
    "env": {"MODE": "fast"},
    "each_line": ["x", "y"],
    "module": "tool",
    "inputs": [file("count")],
    "unpack": [file("data.tar")],
    "job_inputs": {"{line}.txt": {"x.txt": [file("x.txt")], "y.txt": [file("y.txt")]}},
    "stdin": "{line}.txt",
    "needs": ["first"],
}


def in_template(**fields):
    return lambda assignment: replace(assignment, template=replace(assignment.template, **fields))


def in_task(**fields):
    return lambda assignment: replace(assignment, tasks=[replace(assignment.tasks[0], **fields)])


@pytest.mark.parametrize(
    ("change", "what"),
    [
        (in_template(run=["./count", "z"]), "its command"),
        (in_template(env={"LD_PRELOAD": "x"}), "its environment"),
        (in_template(values={"line": "z"}), "its values"),
        (in_template(network=True), "its network"),
        (in_template(outputs=["*"]), "its outputs"),
        (in_task(params={"line": "z"}), "its parameters"),
        (in_task(index=2), "its index"),
        (in_task(stdin="count"), "its standard input"),
        (in_task(inputs=[file("x.txt", "other")]), "its input 'x.txt'"),
        (in_task(inputs=[]), "its input 'x.txt'"),
        (in_task(inputs=[file("x.txt"), file("count", "other")]), "its input 'count'"),
        (lambda each: replace(each, inputs=[*each.inputs, file("sitecustomize.py")]), "its input 'sitecustomize.py'"),
        (lambda each: replace(each, inputs=[*each.inputs, file("count", "other")]), "its input 'count'"),
        (lambda each: replace(each, unpack=[file("data.tar", "other")]), "its input 'data.tar'"),
        (lambda each: replace(each, module=Build(file("tool", "other"))), "its module"),
        (lambda each: replace(each, module=None), "its module"),
        (lambda each: replace(each, owner="other"), "its owner"),
        (lambda each: replace(each, origin=Origin("other", each.application, ())), "its owner"),
    ],
)
def test_a_worker_refuses_an_assignment_that_differs(change, what):
    signing = Signing(modules={"tool": TOOL}, first={"outputs": ["c*.csv", "co*"]}, second=SWEEP)
    signing.succeed(signing.sim.run())
    assignment = signing.sim.run()
    check_assignment(signing.document, ["second"], assignment)
    with pytest.raises(SignatureError, match=f"^{what} is not as"):
        check_assignment(signing.document, ["second"], change(assignment))


@pytest.mark.parametrize("path", [[], ["first"], ["third"], ["second", "inner"]])
def test_a_worker_refuses_the_signature_of_another_step(path):
    signing = Signing(second={}, first={"needs": ["second"]})
    with pytest.raises(SignatureError):
        check_assignment(signing.document, path, signing.sim.run())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"issuer": MACHINES}, "no valid authority"),
        ({"signer": "other"}, "the certificate that signed it is for other"),
        ({"time": START - timedelta(days=3)}, "not when it was submitted"),
        ({"main": {"cache": True}}, "has cache"),
    ],
)
def test_a_submit_is_refused(options, words):
    with pytest.raises(InvalidError, match=words):
        Signing(**{"main": {}} | options)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda stored: stored["workflow"]["steps"]["main"].update(run=["evil"]), "not the one that was signed"),
        (lambda stored: stored["workflow"]["steps"]["main"].update(requirements="true"), "not the one that was signed"),
        (lambda stored: stored["modules"]["tool"]["builds"].clear(), "builds that were signed"),
        (lambda stored: stored["signed"].update(signature="AAAA"), "does not match"),
    ],
)
def test_a_change_in_the_database_fails_every_job_that_no_worker_has(change, words):
    signing = Signing(modules={"tool": TOOL}, main={"array": "1-3", "module": "tool"}, last={"always": True})
    sim = signing.sim
    kept, lost = sim.run(), sim.run()
    signing.tamper(change)
    signing.succeed(kept)
    sim.end(lost, "evicted")
    first, *others = sim.jobs(signing.app)
    assert not sim.demand.backlogs and (first.state, sim.status(signing.app).state) == ("succeeded", "failed")
    assert all((job.state, job.reason) == ("failed", "bad-signature") and words in job.message for job in others)
    with pytest.raises(ConflictError, match=words):
        sim.act("retry", signing.app)


def test_a_retry_may_raise_limits_but_not_replace_inputs_and_no_build_is_added():
    signing = Signing(modules={"tool": TOOL}, main={"inputs": [file("a")], "module": "tool"})
    signing.sim.finish("failed")
    with pytest.raises(ConflictError, match="covers its inputs"):
        signing.sim.act("retry", signing.app, Overrides(inputs=[file("a", "new")]))
    signing.sim.act("retry", signing.app, Overrides(memory="1G", timeout="1h"))
    signing.sim.send(ModuleExtended(replace(TOOL, builds=TOOL.builds | {"windows-x86_64": Build(file("tool.exe"))})))
    signing.sim.restart()
    assert signing.problems(signing.finish()) == [] and signing.sim.states(signing.app) == ["succeeded"]


def test_verify_finds_results_that_are_swapped_left_out_unsigned_or_made_from_other_files():
    def jobs_of():
        signing = Signing(make={"array": "1-2", "outputs": ["{index}"]}, use={"needs": ["make"]})
        return signing, signing.finish()

    signing, (one, two, last) = jobs_of()
    assert "its jobs are not those that were signed" in signing.problems([one, last])
    assert signing.problems([one, two]) == ["the step 'use' was signed, but is not there"]
    one.attempts, two.attempts = two.attempts, one.attempts
    assert [message[:18] for message in signing.problems([one, two, last])] == ["a ran another job,"] * 2

    signing, (one, two, last) = jobs_of()
    two.attempts[0].worker, last.attempts[0].attestation = "b", None
    assert signing.problems([one, two, last]) == [
        "its result is said to be from b, but a signed it",
        "its result is not signed",
    ]

    signing = Signing(make={"outputs": ["x"]}, use={"needs": ["make"]})
    signing.succeed(signing.sim.run())
    signing.succeed(replace(signing.sim.run(), inputs=[file("x", "slipped in")]))
    assert "had other files" in signing.problems(signing.sim.jobs(signing.app))[0]


def test_a_follower_takes_the_file_that_its_leader_has_rewritten():
    signing = Signing(
        edit={"each_file": [file("f.txt")], "outputs": ["{file}"]}, use={"needs": ["edit"], "each_job": "edit"}
    )
    assert signing.problems(signing.finish()) == [] and signing.sim.states(signing.app) == ["succeeded"] * 2


@pytest.mark.parametrize(
    ("step", "fits", "does_not"),
    [
        ({"outputs": ["{iteration}"]}, "12", "go.sh"),
        ({"outputs": ["{index}/"], "array": "1-9"}, "3/deep/file", "lib/go.sh"),
        ({"outputs": ["{n}"], "param": {"n": ["a", "b[1]"]}}, "b[1]", "json.py"),
        ({"outputs": ["{n}.txt"], "values": {"n": "a"}}, "a.txt", "b.txt"),
        ({"outputs": ["*.csv"], "array": "1-2"}, "make/2/a.csv", "a.csv"),
        ({"outputs": ["*.csv"]}, "a.csv", "config/a.csv"),
        ({"outputs": ["{dir}/{stem}.png"], "each_file": [file("a.tif"), file("x/b.tif")]}, "a.png", "b.png"),
        ({"outputs": ["{dir}/{stem}.png"], "each_file": "**/*.tif"}, "a.png", "a.py"),
        ({"outputs": ["{line}-*"], "each_line": list(map(str, range(300)))}, "299-x", "json.py"),
    ],
)
def test_an_output_pattern_lets_in_only_what_it_could_make(step, fits, does_not):
    places = OutputPlaces(workflow(make=step).steps, ["make"])
    assert (fits in places, does_not in places) == (True, False)


def test_verify_finds_another_steps_signed_file_and_a_sweep_that_is_shown_as_one_failure():
    steps = {"make": {"outputs": ["*"], "inputs": [file("other.sh")]}, "use": {"needs": ["make"], "array": "1-3"}}
    signing = Signing(**steps)
    signing.succeed(signing.sim.run())
    assignment = signing.sim.run()
    signing.succeed(replace(assignment, inputs=[*assignment.inputs, file("other.sh")]))
    made, first, *_ = jobs = signing.finish()
    assert ["had other files" in each for each in signing.problems(jobs)] == [True]
    first.state = JobState.FAILED
    assert signing.problems([made, first]) == ["its jobs are not those that were signed"]
