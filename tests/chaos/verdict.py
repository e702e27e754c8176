"""What is wrong after a run. Each function yields one sentence for each thing."""

from idlegrid_model.states import JobState, Outcome


def check_application(application, jobs, outputs, stamps):
    """`outputs` has the fetched files by their paths; `stamps` are those in the logbook."""
    if len({job.id for job in jobs}) != application.jobs or len(jobs) != application.jobs:
        yield f"application {application.id} lists {len(jobs)} jobs, not {application.jobs}"
    unsound = [problem for job in jobs for problem in _check_attempts(job)]
    yield from unsound
    if unsound:
        return
    listed = sorted(file.path for job in jobs for file in job.deciding_attempt.outputs)
    if listed != sorted(application.expected_paths()) or listed != sorted(outputs):
        yield f"application {application.id} lists {len(listed)} outputs and gave {len(outputs)}, not one for each job"
        return
    for job in jobs:
        yield from _check_output(application, job, outputs, stamps)


def _check_attempts(job):
    succeeded = [attempt.number for attempt in job.attempts if attempt.outcome is Outcome.SUCCEEDED]
    numbers = [attempt.number for attempt in job.attempts]
    if job.state is not JobState.SUCCEEDED:
        yield f"job {job.id} is {job.state}: {job.reason}, {job.message}"
    elif job.accepted not in succeeded:
        yield f"job {job.id} accepted attempt {job.accepted}, and those that succeeded are {succeeded}"
    elif len(set(numbers)) != len(numbers):
        yield f"job {job.id} has attempts with one number: {numbers}"
    elif len(job.deciding_attempt.outputs) != 1:
        yield f"job {job.id} has {len(job.deciding_attempt.outputs)} outputs"


def _check_output(application, job, outputs, stamps):
    path, stdout = job.deciding_attempt.outputs[0].path, job.deciding_attempt.stdout.data
    stamp = stdout.decode(errors="replace").removesuffix("\n")
    if stamp not in stamps or not stamp.startswith(f"{job.id} {job.accepted} "):
        yield f"job {job.id} accepted attempt {job.accepted}, but has the stdout {stamp!r}"
    elif outputs[path] != application.expected_start(path, outputs) + stdout:
        yield f"job {job.id}: {path} is not what attempt {job.accepted} makes of the accepted inputs"


def check_listing(user, listed, acknowledged):
    if sorted(listed) != sorted(acknowledged):
        yield f"{user} has the applications {sorted(listed)}, but was told of {sorted(acknowledged)}"


def check_deaths(processes, kills):
    for process in processes:
        if process.restarts != kills[process.name]:
            yield f"{process.name} was killed {kills[process.name]} times, but restarted {process.restarts} times"
