"""What a request needs besides, for a job that keeps checkpoints."""

import math

from idlegrid_worker.inputs.fetching import Fetched
from idlegrid_worker.jobs import Job
from idlegrid_worker.runner.messages import Request, Saving
from idlegrid_worker.settings import Settings


def forgo_unusable_image(job: Job, settings: Settings) -> None:
    """Before its checkpoint is fetched. The job's notes say what is lost."""
    if not job.saves_process_image:
        return
    if job.restored and job.restored.platform != _platform(settings):
        job.notes.append("it started over, since its process image was taken on a machine unlike this worker")
        job.restored = None
    if why := _why_immovable(job, settings):
        job.notes.append(f"{why}, so a move would lose its work")
        job.restored = None


def add_saving(request: Request, job: Job, paths: list[str], fetched: Fetched, settings: Settings) -> None:
    """`paths` are those of its checkpoint, with the job's values filled in."""
    saving = job.assignment.template.saving
    if saving is None or (job.saves_process_image and _why_immovable(job, settings)):
        return
    request["saving"] = Saving(
        paths=paths,
        every=saving.every if "interval" in saving.occasions else math.inf,
        exit_code=saving.exit_code if "exit" in saving.occasions else None,
        at_eviction="eviction" in saving.occasions,
        grace=settings.allowance.grace,
        most_bytes=request["limits"]["disk"],
        restored=[file.path for file in job.restored.files] if job.restored and paths else [],
        transcripts=[],
    )
    request["copy_inputs"] |= job.saves_process_image
    if fetched.process_image is not None:
        request["saving"]["image"] = fetched.process_image


def _platform(settings: Settings) -> object:
    return settings.isolation.attributes.get("CheckpointPlatform")


def _why_immovable(job: Job, settings: Settings) -> str | None:
    if _platform(settings) is None:
        return "its worker cannot take process images, for lack of CRIU"
    # What keeps such a job from the machine's abstract sockets keeps it from CRIU's too.
    return "no process image is taken of a job that has the network" if job.assignment.template.network else None
