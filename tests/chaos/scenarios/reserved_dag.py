"""A DAG file under a reservation, on workers that the plain jobs keep busy."""

from datetime import datetime

from tests.chaos import accounts
from tests.chaos.scenarios.scenario import Scenario, Seen, unsuccessful

PARENTS = {"top": [], "left": ["top"], "right": ["top"], "bottom": ["left", "right"]}
RESERVED_CPUS = 2

_FILES = {
    "node.sh": '#!/bin/sh\nname=$1; sleep "$2"; shift 2\n'
    '(cat "$@"; echo "$name $IDLEGRID_JOB.$IDLEGRID_ATTEMPT") > $name.out\n',
    "post.sh": "#!/bin/sh\n(cat bottom.out; echo post $1) > checked\n",
    "node.sub": "executable = node.sh\narguments = $(JOB) $(linger) $(given)\ntransfer_input_files = $(sent)\nqueue\n",
}


class SeenDag(Seen):
    checked: str
    reserved_from: datetime


class ReservedDag(Scenario):
    name = "reserved-dag"

    def set_stage(self):
        """It begins a little later, so that the first jobs have to wait for it."""
        self._reservation = self.client.reservations.request(
            cpus=RESERVED_CPUS, start="+5s", duration="1d", confirm=True
        )

    def submit(self, number):
        (folder := self.folder / str(number)).mkdir(exist_ok=True)
        for name, text in {**_FILES, "seed": f"{self.name}-{number}\n", "flow.dag": self._dag()}.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        return self.client.submit_workflow(folder / "flow.dag", reservation=self._reservation)

    def observe(self, application, number):
        application.fetch(folder := self.folder / str(number), overwrite=True)
        checked = "".join(path.read_text() for path in folder.glob("checked"))
        jobs = list(self.user.jobs(application))
        checked = checked.replace(f"{self.name}-{number}\n", "seed\n")
        return SeenDag(id=application.id, jobs=jobs, checked=checked, reserved_from=self._reservation.start)

    @staticmethod
    def problems(seen):
        if failures := list(unsuccessful(seen.jobs)):
            yield from failures
            return
        nodes = {job.step: job for job in seen.jobs if job.step in PARENTS}
        if nodes.keys() != PARENTS.keys() or len(seen.jobs) != len(PARENTS) + 1:
            yield f"its jobs are {[job.name for job in seen.jobs]}"
        elif seen.checked != (expected := f"{_output('bottom', nodes)}post 0\n"):
            yield f"it brought back {seen.checked!r}, and the accepted attempts make {expected!r}"
        for job in seen.jobs:
            if any(each.started and each.started < seen.reserved_from for each in job.attempts):
                yield f"job {job.id} started before its reservation"

    @staticmethod
    def exercised(seen):
        nodes = [job.deciding_attempt for job in seen.jobs if job.step in PARENTS and job.accepted]
        return {"nodes that ran in the reservation's room": sum(map(_was_prepaid, nodes))}

    def _dag(self):
        lines = [f"JOB {name} node.sub" for name in PARENTS]
        for name, parents in PARENTS.items():
            given = [f"{parent}.out" for parent in parents] or ["seed"]
            lines += [f'VARS {name} linger="{self.linger}" given="{" ".join(given)}" sent="{",".join(given)}"']
            lines += [f"PARENT {' '.join(parents)} CHILD {name}"] * bool(parents)
        return "\n".join([*lines, "SCRIPT POST bottom post.sh $RETURN", ""])


def _output(name, nodes):
    given = "".join(_output(parent, nodes) for parent in PARENTS[name]) or "seed\n"
    return f"{given}{name} {nodes[name].id}.{nodes[name].accepted}\n"


def _was_prepaid(attempt):
    """In a reservation's room only memory is charged, which is far less than the CPU would be."""
    prices = accounts.GROUP_PRICES.get(attempt.group, accounts.DEFAULT_PRICES)
    return attempt.cost < prices["cpu"] * attempt.seconds / 3600 / 2
