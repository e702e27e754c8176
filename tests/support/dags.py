"""DAGs in the Sim: their files are given as text, and their jobs are ended by name."""

from types import SimpleNamespace

from msgspec.structs import replace

from idlegrid_condor.dag import read_dag
from idlegrid_coordinator.core.htcondor.shared_tree import SharedTree
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.errands.reading import GridFolder
from idlegrid_model.protocol import Started
from idlegrid_model.states import Reason
from idlegrid_model.transfers import SharedFolder

ROOT = "/home/researcher/study"
JOB = "executable = /bin/true\ntransfer_executable = false\n"


def dag_workflow(sim, dag, files=None):
    """Every `x.sub` that the DAG does not bring along can be `job.sub`."""
    texts = {"flow.dag": dag, "job.sub": f"{JOB}arguments = $(JOB) $(RETRY)\nqueue\n", "script": "#!/bin/sh\n"}
    shared = SharedFolder(root=ROOT, files=[sim.upload(path, text) for path, text in (texts | (files or {})).items()])
    holder = SimpleNamespace(
        folder=SharedTree(shared.files), submission=SimpleNamespace(workflow=SimpleNamespace(folder=shared))
    )
    folder = GridFolder(holder, lambda file: sim.contents[file.sha256])
    return replace(read_dag(folder, "flow.dag").workflow, folder=shared)


class Dag:
    """With `restarts`, the coordinator is restarted after all that is done, and must show the same jobs then."""

    def __init__(self, sim, dag, files=None, restarts=True):
        self.sim, self._restarts, self._started = sim, restarts, {}
        self.id = sim.submit_workflow(dag_workflow(sim, dag, files))
        self.restart()

    @property
    def application(self):
        return self.sim.partition.applications[self.id]

    @property
    def state(self):
        return self.sim.status(self.id).state

    def restart(self):
        if self._restarts:
            before = (self.state, self.sim.jobs(self.id))
            self.sim.restart()
            assert (self.state, self.sim.jobs(self.id)) == before

    def jobs(self):
        """The last of each name."""
        return {job.name: job for job in self.sim.jobs(self.id)}

    def states(self):
        return {name: job.state for name, job in self.jobs().items()}

    def start(self):
        """Starts all that is queued, and returns the names of all that is running."""
        while self.application.counts[Phase.QUEUED]:
            for assignment in self.sim.assign(slots=100):
                self.sim.report(assignment, started=[Started(task.job, task.attempt, 0) for task in assignment.tasks])
                self._started |= {(task.job, task.attempt): (assignment, task) for task in assignment.tasks}
        return list(self._running())

    def end(self, name, status=0, files=None):
        """A status below 0 is a signal."""
        self.start()
        assignment, task = self._started.pop(self._running()[name])
        result = {"exit_code": status}
        if status:
            result["reason"] = Reason.EXIT_CODE
        if status < 0:
            result = {"exit_code": None, "signal": -status, "reason": Reason.SIGNAL}
        outputs = [self.sim.upload(path, text) for path, text in (files or {}).items()]
        result["rewritten"] = [file for file in assignment.inputs if file.path in (files or {})]
        self.sim.end(assignment, "failed" if status else "succeeded", tasks=[task], outputs=outputs, **result)
        self.restart()

    def end_all(self, *names):
        for name in names:
            self.end(name)

    def act(self, action, step=None, overrides=None):
        changed = self.sim.act(action, f"{self.id}:{step}" if step else self.id, overrides)
        self.restart()
        return changed

    def _running(self):
        steps = {attempt: self.application.step_of(attempt[0]) for attempt in self._started}
        return {
            step.job_name(step.position(job)): (job, number)
            for (job, number), step in steps.items()
            if step.is_current(job, number)
        }
