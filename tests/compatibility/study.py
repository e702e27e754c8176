"""What ada and the administrator do on the grid whose data is kept. A release that stores more does more here."""

from pathlib import Path

from tests.compatibility.data_set import ANYWHERE, MADE_IN
from tests.support.waiting import wait_until

GATE = "gate"
GRID_ROUTES = (
    *("/modules", "/hosted", "/hosted/ada%2Fgreet", "/tokens", "/volunteers/links", "/machines?name=desk"),
    *("/machines?name=local-1", "/users", "/groups", "/prices", "/quota", "/retention"),
    *("/signing/authorities", "/usage?by=user,group&user=ada"),
)

_PATIENCE = 300
_NO_MORE = f'{ANYWHERE} && Name != "desk"'

_FILES = {
    "words.txt": "one\ntwo\nthree\n",
    "tool/bin/hello": "#!/bin/sh\necho hello from a module\n",
    "mounted/data.txt": "read where it lies\n",
    "policy.yaml": "base: dedicated\npromotion: yes\nmemory: 1G\n",
    "greet.yaml": "parameters: {who: {default: world}}\nsteps: {main: {shell: 'echo hello {who}'}}\n",
    "workflow.yaml": """\
name: everything
steps:
  split:
    shell: split -l 1 words.txt part; echo '{"parts":3}' > result.json
    inputs: [words.txt]
    outputs: ["part*"]
  count: {needs: [split], each_file: "part*", shell: "wc -c < {file} > {stem}.n", outputs: ["{stem}.n"]}
  double: {each_job: count, shell: "cat {stem}.n {stem}.n > {stem}.twice", outputs: ["{stem}.twice"]}
  never: {needs: [split], when: split.parts > 5, run: ["false"]}
  refine: {shell: "echo '{\\"n\\":'{iteration}'}' > result.json", until: n >= 2}
  inner:
    workflow: {steps: {first: {run: [echo, first]}, second: {needs: [first], run: [echo, second]}}}
""",
    "step.sh": '#!/bin/sh\necho "$1" > "$1.txt"\n',
    "step.sub": f"executable = step.sh\narguments = $(word)\nlog = steps.log\nrequirements = {ANYWHERE}\nqueue\n",
    "late.sub": f"executable = step.sh\narguments = late\ntransfer_input_files = early.txt\n"
    f"requirements = {_NO_MORE}\nqueue\n",
    "ended.dag": 'JOB A step.sub\nVARS A word="a"\nJOB B step.sub\nVARS B word="b"\nPARENT A CHILD B\n',
    "unfinished.dag": 'JOB early step.sub\nVARS early word="early"\nJOB late late.sub\nPARENT early CHILD late\n',
    "held.sub": f"executable = step.sh\narguments = held\nrequirements = {ANYWHERE}\n"
    "on_exit_hold = NumJobStarts < 2\nperiodic_remove = NumJobStarts > 9\nqueue\n",
}
_PIPELINE = {
    "steps": {
        "first": {"array": "1-2", "shell": "echo {index} > {index}.txt", "outputs": "{index}.txt"},
        "second": {"each_job": "first", "shell": "cat {index}.txt", "requirements": _NO_MORE},
    }
}
_RESUMING = """
    if [ -f state ]; then echo "resumed with $(cat state)"; else echo saved > state; exit 85; fi
    [ "$IDLEGRID_WORKER" != desk ] || sleep 600
"""


def write(folder):
    for name, text in _FILES.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def set_up(grid):
    """Returns ada's token. Nothing expires, and nothing is old enough to delete, for a hundred years."""
    admin = grid.admin
    token = admin.add_user("ada").token
    admin.add_user("grace", expires="36500d")
    grid.revoke_token(grid.create_token("user", user="grace").id)
    grid.create_token("worker", group="library")
    admin.create_volunteer_link()
    admin.set_user("ada", weight=2, max_running=50, groups=["staff"], max_stored="1G", max_reserved=None)
    admin.set_default_quota(max_queued=1000)
    admin.set_prices(cpu=0.5, memory=0.01, gpu=2)
    admin.set_group("library", administrators=["grace"], preferred=["staff"], prices="cpu=1", time_zone="UTC")
    admin.set_retention("36500d")
    grid.flocks.allow("grace", users=["alan"], max_running=3)
    return token


def run_to_the_end(ada, admin):
    wait_until(lambda: admin.workers(name="desk"), _PATIENCE)
    ada.add_module("hello@1", "tool")
    ada.add_hosted("greet@1", "greet.yaml")
    ada.share(module="hello", users=["grace"])
    ada.share(hosted="greet", everyone=True)
    _reserve(ada)
    secret = {"shell": "tr a-z A-Z < words.txt | tee loud.txt", "inputs": "words.txt", "outputs": "loud.txt"}
    ended = {
        "sweep": ada.submit(shell="seq {index}000; echo {index} > {index}.txt", array="1-3", outputs="{index}.txt"),
        "workflow": ada.submit_workflow("workflow.yaml"),
        "failed": ada.submit(shell="echo no >&2; exit 3", retries=1),
        "module": ada.submit(["hello"], module="hello"),
        "hosted": ada.submit_hosted("greet", set={"who": "ada"}),
        "encrypted": ada.submit(**secret, encrypt=True),
        "signed": ada.submit(**secret, sign=True),
        "cached": ada.submit(["echo", "once"], cache=True, requirements=ANYWHERE).wait(_PATIENCE),
        "reused": ada.submit(["echo", "once"], cache=True, requirements=ANYWHERE),
        "budget": ada.submit(["true"], budget=10, deadline="1h"),
        "mpi": ada.submit(shell="echo rank", mpi=2),
        "dag": ada.submit_workflow("ended.dag"),
        "cancelled": ada.submit(["sleep", "600"]),
    }
    ended["after"] = ada.submit(["true"], after=ended["failed"])
    _await(ended["cancelled"], "running").cancel()
    for application in ended.values():
        application.wait(_PATIENCE)
    ended["failed"].retry()
    ended["failed"].wait(_PATIENCE)
    ada.job(f"{ended['sweep'].id}_2").delete()
    ada.submit(["true"]).wait(_PATIENCE).delete()
    ada.share(ended["sweep"].id, users=["grace"], groups=["staff"])
    return ended


def leave_unfinished(ada, desk, switch_desk):
    """Each waits for a spare worker other than desk, which is killed; `held` waits to be released too."""
    unfinished = {
        "checkpoint": ada.submit(shell=_RESUMING, checkpoint="state", requirements=ANYWHERE),
        "pipeline": ada.submit_workflow(_PIPELINE),
        "quorum": ada.submit(["echo", "agreed"], quorum=2, requirements=ANYWHERE),
        "uncached": ada.submit(["echo", "later"], cache=True, requirements=_NO_MORE),
        "unfinished dag": ada.submit_workflow("unfinished.dag"),
        "held": ada.submit_workflow("held.sub"),
        "queued": ada.submit(["echo", "{index}"], array="1-3", requirements=_NO_MORE, budget=10, sign=True),
        "mount": ada.submit(["cat", "mounted/data.txt"], mount="mounted", requirements="false"),
    }
    resuming = ada.job(f"{unfinished['checkpoint'].id}_0")
    wait_until(lambda: resuming.refresh().checkpoint and b"resumed" in resuming.stdout(), _PATIENCE)
    wait_until(lambda: unfinished["pipeline"].counts == {"succeeded": 2, "queued": 2}, _PATIENCE)
    wait_until(lambda: unfinished["unfinished dag"].counts == {"succeeded": 1, "queued": 1}, _PATIENCE)
    wait_until(lambda: next(unfinished["quorum"].jobs()).votes, _PATIENCE)
    _await(unfinished["held"], "held")
    for verb, state in (("pause", "queued"), ("resume", "running")):
        switch_desk(verb)
        _await(unfinished["checkpoint"], state)
    desk.kill()
    _await(unfinished["checkpoint"], "queued")
    return unfinished


def start_one_more(admin):
    """It saves a checkpoint, and its first attempt then waits at the gate."""
    script = f"""
        [ -f state ] || {{ echo saved > state; exit 85; }}
        until [ "$IDLEGRID_ATTEMPT" -gt 1 ] || [ -e {Path(MADE_IN, GATE)} ]; do sleep 0.1; done
        echo "attempt $IDLEGRID_ATTEMPT"
    """
    application = admin.submit(shell=script, checkpoint="state", requirements='OpSys != "" && Arch != ""')
    wait_until(lambda: next(application.jobs()).checkpoint, _PATIENCE)
    return application


def _reserve(ada):
    """Those that are over leave the list in time, so it is the charge for the second that must last."""
    reservations = ada.reservations
    reservations.cancel(reservations.request(cpus=1, start="+1d", duration="1h", groups="library", confirm=True).id)
    used = reservations.request(cpus=1, start="now", duration="10m", groups="library", confirm=True)
    ada.submit(["true"], reservation=used).wait(_PATIENCE)
    reservations.cancel(used.id)


def _await(application, state):
    wait_until(lambda: state in application.counts, _PATIENCE, f"{application.name} to be {state}")
    return application
