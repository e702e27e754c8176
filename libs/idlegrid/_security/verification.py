"""Checks a signed application from its submitter's signature to the bytes of its results. It believes only keys."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from idlegrid._arguments import StrPath
from idlegrid._display.progress import Advance, bytes_bar, in_parallel
from idlegrid._files.fetch import Found, compare
from idlegrid._files.mirrors import Signer as UrlSigner
from idlegrid._files.outputs import final_outputs
from idlegrid._files.transfers import download
from idlegrid._network.connection import Connection, route
from idlegrid._security.encryption import cipher_of
from idlegrid._security.signing import read_file
from idlegrid_model.attestations import Common, result_statement
from idlegrid_model.conformity import SignedStep
from idlegrid_model.errors import ConflictError, GridError, InvalidError, NotFoundError, UnavailableError, naming
from idlegrid_model.files import File
from idlegrid_model.lineage import Expected, trace
from idlegrid_model.signatures import Authorities, Certificate, Document, SignatureError, SignatureOf
from idlegrid_model.states import JobState
from idlegrid_model.views import Attempt, JobStatus
from idlegrid_model.words import count
from idlegrid_security.certificates import Signer, open_signed, read_certificates, signer_of


class Finding(Struct):
    """One thing that does not hold."""

    subject: str
    """The id of a job or of the application, or a fetched file's path."""

    message: str


class Verification(Struct, kw_only=True):
    """What `Application.verify` found. It is true if `ok` is."""

    ok: bool = False
    signer: str | None = None
    authority: str | None = None
    signed: datetime | None = None
    jobs: int = 0
    """Those that have succeeded, each of which was checked."""

    other_jobs: int = 0
    """Those that have not, and so have no result to check."""

    workers: list[str] = []
    files: int = 0
    """The distinct outputs and long streams that were downloaded and hashed."""

    fetched_files: int = 0
    problems: list[Finding] = []

    def __bool__(self) -> bool:
        return self.ok


def verify(
    connection: Connection,
    application: str,
    folder: StrPath | None,
    authority: StrPath | None,
) -> Verification:
    report, trusted = Verification(), None
    if authority is not None:
        data = read_file(authority)
        with naming(f"{authority}: "):
            trusted = read_certificates(data)
    authorities = connection.get("/signing/authorities", Authorities)
    try:
        if (signed := connection.get(route("applications", application, "signature"), SignatureOf).signed) is None:
            raise SignatureError("it is not signed; submit with --sign")
        document, signer = open_signed(signed, trusted or read_certificates(authorities.users.encode()))
        if document.owner != (owner := connection.application(application).owner):
            raise SignatureError(f"it is {owner}'s, but {document.owner} signed it")
    except InvalidError as error:
        report.problems.append(Finding(application, str(error)))
        return report
    report.signer, report.signed = document.owner, document.time
    report.authority = signer.certificate.issuer.rfc4514_string()
    machines = read_certificates(authorities.machines.encode())

    @cache
    def machine(id: str) -> Signer:
        try:
            certificate = connection.get(route("signing", "machines", id or "-"), Certificate)
        except NotFoundError:
            raise SignatureError("its result is signed by a machine that never enrolled") from None
        return signer_of(certificate.pem, machines, document.time)

    jobs = [job for page in connection.job_pages(application) for job in page]
    results = [(job, result) for job in jobs if (result := _result_of(job))]
    report.jobs = sum(job.state is JobState.SUCCEEDED for job in jobs)
    report.other_jobs, report.workers = len(jobs) - report.jobs, sorted({result.worker for _, result in results})
    if unfinished := sum(not job.state.ended for job in jobs):
        report.problems.append(Finding(application, f"{count(unfinished, 'job')} of it may yet run; wait for its end"))
    elif not report.jobs:
        report.problems.append(Finding(application, "no job of it has succeeded"))
    report.problems += check_chain(int(application), document, sha256(signed.document).hexdigest(), jobs, machine)
    report.files, damaged = _check_bytes(connection, application, results)
    report.problems += damaged
    cipher = cipher_of(connection, int(application)) if document.workflow.key_id else None
    attested = {file for _, result in results for file in result.outputs}
    for file in dict.fromkeys(final_outputs(connection, application, connection.steps(application), None)):
        place = Path(folder or ".", file.path)
        found = compare(file, place, cipher) if file in attested else Found.ANOTHER_FILE
        report.fetched_files += found is not Found.NOTHING
        if found is Found.ANOTHER_FILE:
            report.problems.append(Finding(str(place), "it is not the file that the job made"))
        elif found is Found.NOTHING and folder is not None:
            report.problems.append(Finding(str(place), "it is not there; fetch it"))
    report.ok = not report.problems
    return report


def check_chain(
    application: int, document: Document, digest: str, jobs: list[JobStatus], machine: Callable[[str], Signer]
) -> Iterator[Finding]:
    """`digest` is the document's, and `machine` finds a worker's certificate by its id."""
    by_step: defaultdict[str, list[JobStatus]] = defaultdict(list)
    for job in jobs:
        by_step[job.step].append(job)
    outputs = {
        name: {job.index: result.outputs for job in own if (result := _result_of(job))} for name, own in by_step.items()
    }
    try:
        expected = trace(document.workflow, outputs)
    except (ConflictError, InvalidError) as error:
        yield Finding(str(application), f"its outputs do not fit together: {error}")
        return
    for key in sorted(document.workflow.steps.keys() - {name.partition(".")[0] for name in by_step}):
        yield Finding(str(application), f"the step {key!r} was signed, but is not there")
    for name, own in by_step.items():
        succeeded, step = [job for job in own if job.state is JobState.SUCCEEDED], expected.get(name)
        if not succeeded and not (step and step.is_fixed):
            continue
        if step is None or sorted(job.index for job in own) != list(step.sweep.indexes):
            yield Finding(f"{application}:{name}", "its jobs are not those that were signed")
            continue
        common = Common.of(
            digest, SignedStep(document, step.path).files, application, step.path, step.iteration, step.inherited
        )
        for job in succeeded:
            try:
                _check_job(job, step, common, machine)
            except SignatureError as error:
                yield Finding(job.id, str(error))


def _check_job(job: JobStatus, step: Expected, common: Common, machine: Callable[[str], Signer]) -> None:
    if (result := _result_of(job)) is None:
        raise SignatureError("its result has been deleted" if job.deleted else "it has no result")
    if (attestation := result.attestation) is None:
        raise SignatureError("its result is not signed")
    signer = machine(attestation.machine)
    if not signer.has_signed("result", result_statement(attestation.given, result), attestation.signature):
        raise SignatureError(f"its result is not the one that {result.worker} signed")
    if signer.machine_name != result.worker:
        raise SignatureError(f"its result is said to be from {result.worker}, but {signer.machine_name} signed it")
    position = step.sweep.indexes.index(job.index)
    number, params = int(job.id.partition("_")[2]), step.sweep.params(position)
    given = common.given(number, result.number, job.index, params, step.own_files(position))
    if given != attestation.given or not params.items() <= job.params.items() or job.result != result.result:
        raise SignatureError(f"{result.worker} ran another job, or had other files than earlier jobs made")


def _result_of(job: JobStatus) -> Attempt | None:
    accepted = (attempt for attempt in job.attempts if attempt.number == job.accepted)
    return next(accepted, None) if job.state is JobState.SUCCEEDED else None


def _check_bytes(
    connection: Connection, application: str, results: list[tuple[JobStatus, Attempt]]
) -> tuple[int, list[Finding]]:
    files: dict[str, tuple[str, File]] = {}
    for job, result in results:
        streams = (("stdout", result.stdout), ("stderr", result.stderr))
        stored = [File(name, stream.sha256, stream.size) for name, stream in streams if stream and stream.sha256]
        files |= {file.sha256: (job.id, file) for file in (*stored, *result.outputs) if file.size}
    urls, problems = UrlSigner(connection, "downloads", files, application), list[Finding]()

    def check(hash: str, advance: Advance) -> None:
        job, file = files[hash]
        try:
            for chunk in download(connection, urls, hash, repr(file.path)):
                advance(len(chunk or b""))
        except UnavailableError:
            raise
        except GridError as error:
            problems.append(Finding(job, str(error)))

    with bytes_bar(connection.progress, "verifying", sum(file.size for _, file in files.values())) as bar:
        in_parallel(check, list(files), bar)
    return len(files), sorted(problems, key=lambda finding: finding.subject)
