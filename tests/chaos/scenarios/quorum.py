"""A quorum with replicas. In the first few applications, one machine gives a wrong answer."""

import hashlib

from tests.chaos.scenarios.scenario import Scenario, Seen, unsuccessful

QUORUM, REPLICAS, WIDTH = 2, 2, 2
_LIES = 5
"""More might have a worker quarantined."""


class SeenQuorum(Seen):
    answers: dict
    """What each output should hold, by its path."""

    fetched: dict
    copies: dict
    """How many warehouses had each on their disks as soon as the application had ended."""


class QuorumWithReplicas(Scenario):
    name = "quorum-replicas"

    def set_stage(self):
        """The plain jobs' workers and warehouses will do."""

    def submit(self, number):
        lie = '[ "{index}.$IDLEGRID_ATTEMPT" != 1.1 ] || echo wrong >> {index}.txt' if number < _LIES else ""
        return self.client.submit(
            shell=f"sleep {self.linger}; echo {number} {{index}} > {{index}}.txt; {lie}",
            array=f"1-{WIDTH}",
            outputs="{index}.txt",
            quorum=QUORUM,
            replicas=REPLICAS,
            max_running=QUORUM,
        )

    def observe(self, application, number):
        answers = {f"{index}.txt": f"{number} {index}\n".encode() for index in range(1, WIDTH + 1)}
        copies = {path: self._copies_of(content) for path, content in answers.items()}
        application.fetch(folder := self.folder / application.id, overwrite=True)
        fetched = {path.name: path.read_bytes() for path in folder.glob("*")}
        jobs = list(self.user.jobs(application))
        return SeenQuorum(id=application.id, jobs=jobs, answers=answers, fetched=fetched, copies=copies)

    @staticmethod
    def problems(seen):
        yield from unsuccessful(seen.jobs)
        if seen.fetched != seen.answers or len(seen.jobs) != len(seen.answers):
            yield f"its {len(seen.jobs)} jobs gave {seen.fetched}, not {seen.answers}"
        yield from (f"{path} had {count} copies" for path, count in seen.copies.items() if count < REPLICAS)
        for job in seen.jobs:
            if len(machines := {each.worker for each in _agreeing(job)}) < QUORUM:
                yield f"job {job.id} has its result from {sorted(machines)} alone"

    @staticmethod
    def exercised(seen):
        votes = [each for job in seen.jobs for each in job.votes]
        return {
            "results that machines agreed on": sum(each.agreed for each in votes),
            "answers that were outvoted": sum(not each.agreed for each in votes),
        }

    def _copies_of(self, content):
        sha256 = hashlib.sha256(content).hexdigest()
        stored = self.stage.local.folder.glob(f"warehouse*/files/{sha256[:2]}/*{sha256[2:]}")
        return sum(path.read_bytes() == content for path in stored)


def _agreeing(job):
    last = job.deciding_attempt
    return [each for each in job.attempts if last and each.outcome == "succeeded" and each.vote == last.vote]
