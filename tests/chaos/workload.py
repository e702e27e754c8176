"""The applications of a run, and what their results must be.

Every run of a job has a stamp that no other run has, which it puts in a logbook, its stdout and its output. An output
also repeats the job's inputs. So each one shows which run made it, and which runs of earlier jobs that one saw.
"""

import random
import shlex
from collections import Counter
from dataclasses import dataclass

USERS = ["physics", "biology", "chemistry", "geology"]
STEPS = ["begin", "make", "check", "total"]
REQUESTS = {"begin": {"cpus": 2}, "make": {}, "check": {"memory": 2**28}, "total": {}}
SMALLEST = 4
_LARGEST = 250
_FILLER_LINES = 30_000


@dataclass
class Application:
    """begin, then a sweep `make`, then one `check` for each of its outputs, then `total`."""

    name: str
    user: str
    jobs: int
    secret: bytes
    is_last: bool
    id: str | None = None
    """Set once the grid has acknowledged it."""

    @property
    def width(self):
        return (self.jobs - 2) // 2

    def workflow(self, secret_file, logbook):
        # Most jobs are short and so are batched. Some are caught running, and some have outputs that take a while.
        linger = "case {index} in *17) sleep 2;; 3) sleep 6;; *0) sleep 0.2;; esac"
        filler = f"case {{index}} in *05|5) seq {_FILLER_LINES};; esac"
        gate = f"until [ -e {shlex.quote(str(logbook.gate))} ]; do sleep 0.2; done" if self.is_last else ":"

        note = f'stamp="$IDLEGRID_JOB $IDLEGRID_ATTEMPT $$.$RANDOM"; echo "$stamp" >> {shlex.quote(str(logbook.path))}'

        def step(work, output, **keys):
            shell = f'{note}; echo "$stamp"; ( {work}; echo "$stamp" ) > {output}'
            return {"shell": shell, "outputs": [output], "env": {"LC_ALL": "C"}, **keys}

        steps = {
            "begin": step("cat secret", "begun", inputs=[secret_file]),
            "make": step(f"{linger}; cat begun; {filler}", "{index}.part", needs=["begin"], array=f"1-{self.width}"),
            "check": step("cat {file}", "{stem}.checked", needs=["make"], each_file="*.part"),
            "total": step(f"{gate}; cat *.checked", "total", needs=["check"]),
        }
        return {"name": self.name, "steps": {name: keys | REQUESTS[name] for name, keys in steps.items()}}

    def expected_start(self, path, outputs):
        """What an output must hold before its stamp, given the accepted outputs by their paths."""
        stem, _, kind = path.partition(".")
        if path == "begun":
            return self.secret
        if kind == "part":
            lines = _FILLER_LINES if stem == "5" or stem.endswith("05") else 0
            return outputs["begun"] + "".join(f"{number}\n" for number in range(1, lines + 1)).encode()
        if kind == "checked":
            return outputs[f"{stem}.part"]
        return b"".join(outputs[each] for each in sorted(outputs) if each.endswith(".checked"))

    def expected_paths(self):
        return {"begun", "total"} | {f"{n}.{kind}" for n in range(1, self.width + 1) for kind in ("part", "checked")}


def draw_applications(seed, jobs):
    """With that many jobs in all, or one more if it is odd."""
    chance = random.Random(seed)
    pairs = -(-jobs // 2)
    count = min(max(-(-jobs // _LARGEST), len(USERS)), jobs // SMALLEST)
    return [
        Application(
            name=f"chaos-{number}",
            user=USERS[number % len(USERS)],
            jobs=2 * len(range(number, pairs, count)),
            secret=f"{chance.getrandbits(128):x}\n".encode(),
            is_last=number == count - 1,
        )
        for number in range(count)
    ]


class Logbook:
    """What the jobs themselves say has started, which can be read while the grid is down."""

    def __init__(self, folder):
        self.path = folder / "logbook"
        self.gate = folder / "gate"
        """The very last job waits for this file, so that the work cannot run out before the faults do."""
        self.path.touch()
        self._read, self._stamps, self._jobs, self._started = 0, [], set(), Counter()

    def stamps(self):
        self._catch_up()
        return self._stamps

    def started(self):
        """How many different jobs of each application, by its id."""
        self._catch_up()
        return self._started

    def _catch_up(self):
        """It is looked at many times a second, so only its new lines are read."""
        with self.path.open("rb") as file:
            file.seek(self._read)
            *lines, _ = file.read().split(b"\n")
        for line in lines:
            self._read += len(line) + 1
            self._stamps.append(stamp := line.decode())
            if (job := stamp.partition(" ")[0]) not in self._jobs:
                self._jobs.add(job)
                self._started[job.partition("_")[0]] += 1
