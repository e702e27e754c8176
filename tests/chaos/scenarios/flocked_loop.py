"""A signed, sandboxed, checkpointing sweep inside a loop, over TLS, with two of every service, evicted and flocked.

It has one worker at home and one in another grid. The first job of each iteration waits to be evicted, and only then
writes its checkpoint. The owner of its machine comes back and the other's leaves, so it has to cross over.
"""

import re
import shlex
import time
from collections import Counter
from contextlib import suppress

import psutil
from msgspec.structs import replace

from idlegrid_local.processes import birth_of
from idlegrid_local.services import SERVICES
from idlegrid_worker.owner.panel import Panel
from tests.chaos.scenarios.scenario import Scenario, Seen, unsuccessful
from tests.support.processes import command_of

FLOCK, HOME_WORKER, HOST_WORKER = "away", "desktop", "lender"
ITERATIONS, WIDTH = 2, 2
_OWNER_STAYS = 10

_COUNT = """
stamp="$IDLEGRID_JOB.$IDLEGRID_ATTEMPT"
if [ {index} = 1 ] && [ ! -e state ]; then
    trap 'echo "$stamp" > state; exit 85' TERM
    sleep LINGER & wait $!
    echo "$stamp" > waiting
    sleep 100000 & wait $!
fi
sleep LINGER
[ -e FOLDER ] && sight=exposed || sight=confined
echo "{iteration} {index} $(wc -l < tally) $stamp $(cat state 2> /dev/null || echo fresh) $sight" > {index}.count
"""


class SeenLoop(Seen):
    tally: str
    faults_of_signatures: list
    verified_jobs: int
    urls: list
    replicas: dict
    bridge_ends: list
    """The statuses with which bridges have ended so far, as their gateways have logged."""


class FlockedLoop(Scenario):
    name = "flocked-loop"
    victims = ("bridge", "host")

    def set_stage(self):
        home, strict = self.stage, ("--cpus", WIDTH, "--sandbox", "strict")
        home.add_worker(HOME_WORKER, *strict, "--only-user", self.name)
        host = self.other_stages["host"] = home.add_grid("host")
        host.add_worker(HOST_WORKER, *strict)
        flock = {"url": host.grid.url, "token": host.add_user("faraway").token, "users": [self.name]}
        self._flock_url = home.admin.call("PUT", f"/flocks/{FLOCK}", flock)["url"]
        self._machines = [home.folder / HOME_WORKER, host.folder / HOST_WORKER]
        self._returned_at = {}
        (self.folder / "tally").touch()

    def processes(self, kind):
        if kind == "host":
            return self.other_stages["host"].victims("host")
        gateways = [each for each in self.stage.local.processes() if each.service == "worker-gateway"]
        return [bridge for gateway in gateways for bridge in _bridges_of(gateway)]

    def submit(self, number):
        script = _COUNT.replace("LINGER", str(self.linger)).replace("FOLDER", shlex.quote(str(self.folder)))
        strict = {"requirements": 'Sandbox == "strict"'}
        steps = {
            "count": {"shell": script, "array": f"1-{WIDTH}", "checkpoint": "state", "outputs": "{index}.count"},
            "add": {"shell": "cat *.count >> tally", "needs": "count", "outputs": "tally"},
        }
        loop = {
            "workflow": {"steps": {name: keys | strict for name, keys in steps.items()}},
            "inputs": str(self.folder / "tally"),
            "until": f"iteration == {ITERATIONS}",
        }
        return self.client.submit_workflow({"steps": {"loop": loop}}, name=f"{self.name}-{number}", sign=True)

    def meanwhile(self):
        for machine, other in (self._machines, self._machines[::-1]):
            # A job on a frozen worker keeps waiting, and must not have the owners come and go all the time.
            for stamp in _waiting_on(machine):
                if time.monotonic() > self._returned_at.get(stamp, 0) + _OWNER_STAYS:
                    self._returned_at[stamp] = time.monotonic()
                    Panel(str(machine)).pause()
                    Panel(str(other)).resume()

    def observe(self, application, number):
        fetched = self.folder / application.id
        application.fetch(fetched, overwrite=True)
        verification = application.verify(fetched) if (fetched / "tally").exists() else application.verify()
        return SeenLoop(
            id=application.id,
            jobs=list(self.user.jobs(application)),
            tally="".join(path.read_text() for path in fetched.glob("tally")),
            faults_of_signatures=[f"{each.subject}: {each.message}" for each in verification.problems],
            verified_jobs=verification.jobs if verification.ok else 0,
            urls=[self.client.url, self.stage.grid.worker_url, self._flock_url],
            replicas=Counter(each.service for each in self.stage.local.supervision.plan()),
            bridge_ends=re.findall(r"its bridge ended with status (-?\d+)", self._gateways_logs()),
        )

    def _gateways_logs(self):
        return "".join(map(self.stage.grid.log, self.stage.local.plan().replicas_of("worker-gateway")))

    @staticmethod
    def problems(seen):
        yield from (f"a bridge ended by itself, with status {each}" for each in seen.bridge_ends if int(each) > 0)
        yield from (f"{url} has no TLS" for url in seen.urls if not url.startswith("https://"))
        yield from (f"the grid has no second {name}" for name in SERVICES if seen.replicas[name] < 2)
        yield from (f"verify says {fault}" for fault in seen.faults_of_signatures)
        if failures := list(unsuccessful(seen.jobs)):
            yield from failures
            return
        if not len(seen.jobs) == seen.verified_jobs == ITERATIONS * (WIDTH + 1):
            yield f"it has {len(seen.jobs)} jobs, of which {seen.verified_jobs} are verified"
        elif seen.tally != (expected := "".join(_lines(seen.jobs))):
            yield f"its tally is {seen.tally!r}, and the accepted attempts make {expected!r}"

    @staticmethod
    def exercised(seen):
        accepted = [(job, job.deciding_attempt) for job in seen.jobs if job.accepted]
        moves = [(_saver(job), last) for job, last in accepted if last.resumed_from]
        evictions = [(saver, last) for saver, last in moves if saver.outcome == "evicted"]
        return {
            "jobs that ran in the other grid": sum(last.ran_on == HOST_WORKER for _, last in accepted),
            "jobs evicted at home that went on abroad": _crossings(evictions, HOME_WORKER, FLOCK),
            "jobs evicted abroad that went on at home": _crossings(evictions, FLOCK, HOME_WORKER),
        }


def _lines(jobs):
    """Each job saw the earlier lines and none of the machine's files. The first went on from a checkpoint."""
    counts = [job for job in jobs if job.step.endswith("count")]
    for position, job in enumerate(counts):
        done, at = divmod(position, WIDTH)
        state = "fresh" if at else f"{job.id}.{job.deciding_attempt.resumed_from}"
        yield f"{done + 1} {at + 1} {done * WIDTH} {job.id}.{job.accepted} {state} confined\n"


def _saver(job):
    return next(each for each in job.attempts if each.number == job.deciding_attempt.resumed_from)


def _crossings(moves, origin, destination):
    return sum((saver.worker, last.worker) == (origin, destination) for saver, last in moves)


def _waiting_on(machine):
    with suppress(FileNotFoundError):
        return [path.read_text() for path in machine.glob("slots/*/job/waiting")]
    return []


def _bridges_of(gateway):
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(gateway.pid).children():
            if "idlegrid_worker.bridge" in command_of(child) and (birth := birth_of(child.pid)):
                yield replace(gateway, name="bridge", service="bridge", pid=child.pid, birth=birth)
