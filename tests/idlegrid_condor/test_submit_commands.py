"""What each command of a submit file becomes."""

import re
from datetime import UTC, datetime

import pytest
from msgspec.structs import asdict

from idlegrid_classad import ClassAd, parse
from idlegrid_condor.language.commands import IGNORED, REFUSED, SUPPORTED, command_of, key_of, why_ignored
from idlegrid_condor.steps.exit_policies import CAREER_ATTRIBUTES
from idlegrid_condor.submit import read_submit
from idlegrid_coordinator.core.htcondor.careers import Career, Hold, Status, career_ad
from idlegrid_model.errors import InvalidError
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.states import Reason
from idlegrid_worker.machine.gpus import Device, gpu_attributes
from tests.support.submit_files import MemoryFolder, read, step_of

MANUAL = """
accounting_group accounting_group_user allowed_execute_duration allowed_job_duration arc_application arc_resources
arc_rte arguments aws_access_key_id_file aws_region aws_secret_access_key_file azure_admin_key azure_image batch_name
batch_queue batch_runtime box_oauth_permissions box_oauth_resource_mine checkpoint_destination checkpoint_exit_code
concurrency_limits concurrency_limits_expr container_image container_is_common container_service_names
container_target_dir coresize cron_day_of_month cron_day_of_week cron_hour cron_minute cron_month cron_prep_time
cron_window cuda_version dagman_log deferral_prep_time deferral_time deferral_window description docker_image
docker_network_type docker_override_entrypoint docker_pull_policy dont_encrypt_input_files dont_encrypt_output_files
ec2_ami_id email_attributes encrypt_execute_directory encrypt_input_files encrypt_output_files environment
erase_output_and_error_on_restart error executable gce_image getenv gpus_maximum_capability gpus_minimum_capability
gpus_minimum_memory gpus_minimum_runtime grid_resource gs_access_key_id_file gs_secret_access_key_file hold
hold_kill_sig http_container_port image_size initialdir input jar_files java_vm_args job_ad_information_attrs
job_lease_duration job_machine_attrs job_machine_attrs_history_length job_max_vacate_time keep_claim_idle kill_sig
kill_sig_timeout leave_in_queue load_profile log log_xml machine_count manifest manifest_dir match_list_length max_idle
max_job_retirement_time max_materialize max_retries max_transfer_input_mb max_transfer_output_mb mount_under_scratch
next_job_start_delay nice_user noop_job noop_job_exit_code noop_job_exit_signal notification notify_user on_exit_hold
on_exit_hold_reason on_exit_hold_subcode on_exit_remove output output_destination output_directory periodic_hold
periodic_hold_reason periodic_hold_subcode periodic_release periodic_remove periodic_vacate preserve_relative_paths
primary_unix_group priority public_input_files rank remote_initialdir remove_kill_sig rendezvousdir request_cpus
request_disk request_gpus request_memory require_gpus requirements retry_request_disk retry_request_memory
retry_request_memory_increase retry_request_memory_max retry_until run_as_owner s3_access_key_id_file
s3_secret_access_key_file scitokens_file shell should_transfer_files skip_filechecks skip_if_dataflow stack_size
starter_debug starter_log stream_error stream_input stream_output submit_event_notes submit_event_notes_attrs
submit_event_user_notes success_exit_code transfer_checkpoint_files transfer_container transfer_error
transfer_executable transfer_input transfer_input_files transfer_output transfer_output_files transfer_output_remaps
transfer_plugins ulog_execute_attrs universe use_oauth_services use_scitokens use_x509userproxy vm_checkpoint vm_disk
vm_macaddr vm_memory vm_networking vm_networking_type vm_no_output_vm vm_type want_graceful_removal want_job_networking
when_to_transfer_output x509userproxy xen_initrd xen_kernel xen_kernel_params xen_root
"""


def names_in(table):
    return [name.replace("*", "x") for names in table.values() for name in names.split()]


def test_every_command_in_the_manual_has_one_fate():
    assert [name for name in MANUAL.split() if not (command_of(name) or why_ignored(name))] == []
    keys = list(map(key_of, [*SUPPORTED, *names_in(IGNORED), *names_in(REFUSED)]))
    assert len(set(keys)) == len(keys)


def test_a_command_without_meaning_gets_one_warning_and_changes_nothing():
    for name in names_in(IGNORED):
        reading = read(f"{name} = 1\nqueue 2\nqueue")
        assert [warning.split(": ")[:2] for warning in reading.warnings] == [["job.sub:2", f"{name} is ignored"]]
        assert reading.workflow.steps == read("queue 3").workflow.steps


def test_a_command_that_is_not_supported_is_refused_by_name_unless_it_is_off():
    for name in names_in(REFUSED):
        with pytest.raises(InvalidError, match=rf"^job\.sub:2: {re.escape(name)}: this is not supported: "):
            read(f"{name} = 1")
        assert read(f"{name} = False") == read("")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {"run": ["./run.sh"], "program": "run.sh", "outputs": None, "policy": None, "array": None}),
        ("executable = bin/fit", {"run": ["./fit"], "program": "bin/fit"}),
        ("executable = /opt/fit\ntransfer_executable = False", {"run": ["/opt/fit"], "program": None}),
        ("executable = python3\ntransfer_executable = false", {"run": ["python3"]}),
        ("transfer_executable = false\ntransfer_input_files = bin/run.sh", {"run": ["./run.sh"], "program": None}),
        ("executable =\nshell = sort a | uniq > b", {"run": ["/bin/sh", "-c", "sort a | uniq > b"], "program": None}),
        (
            "input = /dev/null\nstdout = /dev/null\nerror = e\nlog = /dev/null",
            {"stdin": None, "stdout": None, "log": None},
        ),
        ("output = both\nerror = /home/me/work/both", {"stdout": "both", "stderr": "both"}),
        ('transfer_output_files = ""', {"outputs": []}),
        (r'transfer_output_remaps = "a\=b = c\;d; e=f/g ;"', {"remaps": {"a=b": "c;d", "e": "f/g"}}),
        ("output_directory = out\npreserve_relative_paths = true", {"remaps": {".": "out"}, "keep_paths": True}),
        ("transfer_input_files = a\npublic_input_files = b", {"inputs": ["a", "b"]}),
        (
            "RequestMemory = 1.5 GiB\nrequest_disk = 1500\nrequest_cpus = 2*2",
            {"memory": "1536M", "disk": "1500K", "cpus": 4},
        ),
        (
            "request_memory = 1K\nrequest_disk = 1.23456G\nrequest_gpus = undefined",
            {"memory": "1M", "disk": "1293943K"},
        ),
        ("request_memory = 7\n+RequestMemory = 2 * 1024", {"memory": "2048M", "policy": None, "attr": {}}),
        (r'+Path = "c:\new"' "\nMY.Size = 2+3\n+Gone =", {"attr": {"Path": r'"c:\\new"', "Size": "2 + 3"}}),
        (
            'requirements = (OpSys=="LINUX")\nrank = other.Mips',
            {"requirements": 'OpSys == "LINUX"', "rank": "TARGET.Mips"},
        ),
        ("prio = -5\nmax_materialize = 20", {"priority": -5, "max_running": 20}),
        ("allowed_job_duration = 2*60\nallowed_execute_duration = 600", {"timeout": "120s"}),
        ("want_job_networking = true", {"network": True}),
        (
            "universe = docker\ndocker_image = debian:12\nexecutable = /bin/cat",
            {"image": "debian:12", "run": ["/bin/cat"]},
        ),
        ("container_image = docker://a\nexecutable = /home/me/x", {"image": "docker://a", "program": "/home/me/x"}),
        ("container_image = img/t.sif", {"image": "./t.sif", "inputs": ["img/t.sif"]}),
        ("container_image = img/t.sif\npreserve_relative_paths = true", {"image": "./img/t.sif"}),
        ("container_image = /data/t.sif\ntransfer_container = false", {"image": "/data/t.sif", "inputs": []}),
        ('+SingularityImage = "/cvmfs/t"', {"image": "/cvmfs/t", "attr": {}}),
        (
            "universe = java\nexecutable = M.class\narguments = M 1\n"
            "jar_files = lib/a.jar b.jar\njava_vm_args = -Xmx1g",
            {"run": ["java", "-classpath", "a.jar:b.jar:.", "-Xmx1g", "M", "1"], "inputs": ["lib/a.jar", "b.jar"]},
        ),
        ("max_retries = 3", {"retries": 3, "policy": None}),
        ("success_exit_code = 4\nhold = true", {"retries": 2, "policy": JobPolicy(success_exit_code=4, hold=True)}),
        ("periodic_remove = NumHolds>3", {"policy": JobPolicy(periodic_remove="NumHolds > 3")}),
        ("checkpoint_exit_code = 85\ntransfer_checkpoint_files = auto, s/", {"checkpoint": ["./auto", "s/"]}),
        ("checkpoint_exit_code = 9\ntransfer_output_files = o", {"checkpoint": ["o"], "checkpoint_exit_code": 9}),
        ("when_to_transfer_output = on_exit_or_evict", {"checkpoint": ["."], "checkpoint_exit_code": None}),
    ],
)
def test_commands_become_a_step(text, expected):
    reading = read(text)
    fields = asdict(step := reading.workflow.steps["main"]) | asdict(step.transfer)
    assert ({key: fields[key] for key in expected}, reading.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("universe = mpi", "universe: the mpi universe is not supported; use parallel"),
        ("universe = vanila", "universe: there is no universe 'vanila'"),
        ("universe = docker", "universe: the docker universe needs docker_image"),
        ("universe = java", "universe: the first of a Java job's arguments"),
        ("machine_count = 2", "machine_count: add universe = parallel"),
        ("transfer_input_files = a, osdf:///b", "transfer_input_files: a URL such as osdf:///b is not supported"),
        ('transfer_output_remaps = "a = s3://b/c"', "transfer_output_remaps: a URL such as s3://b/c"),
        ('transfer_output_remaps = "a"', "transfer_output_remaps: 'a' is not NAME = NEW NAME"),
        ("container_image = osdf:///a.sif", "container_image: osdf:///a.sif is not supported"),
        ("transfer_output_files = ../a", "transfer_output_files: '../a' leads out of the job's folder"),
        ("should_transfer_files = maybe", "should_transfer_files: 'maybe' is not YES"),
        ("request_memory = lots", "request_memory: 'lots' is not a number"),
        ("request_cpus = 100000", "request_cpus: it must be from 0 to 4,096"),
        ("retry_request_memory = 2G", "retry_request_memory: it needs request_memory"),
        ("retry_request_memory = 1G\nrequest_memory = 2G", "retry_request_memory: '1G' is not a size that is larger"),
        ("requirements = flor(Memory)", "requirements: there is no function 'flor'"),
        ("+a.b = 1", "+a.b: 'a.b' cannot be an attribute's name"),
    ],
)
def test_a_wrong_command_is_refused_by_name(text, message):
    with pytest.raises(InvalidError, match=f"^job.sub:2: {re.escape(message)}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("argumnets = 1", "argumnets is ignored: it is no command, and no macro in use; did you mean 'arguments'?"),
        (
            "request_memroy = 1G",
            "request_memroy: there is no such resource, so it is ignored; did you mean 'request_memory'",
        ),
        ("request_Licences = 2", "request_Licences: the job needs a worker whose attribute Licences is enough"),
        ("periodic_hold = MemoryUsage > 100", "periodic_hold: only runs that have ended count in MemoryUsage"),
        ("output = o$(Proces).$(proces)", "$(Proces) is not defined"),
        ("warning : mind $(executable)", "mind run.sh"),
        ("universe = local", "universe: local is read as vanilla"),
        ("should_transfer_files = NO", "should_transfer_files: files are always transferred"),
        ("when_to_transfer_output = ON_SUCCESS", "when_to_transfer_output: the outputs that a failed job"),
        ("transfer_executable = no", "transfer_executable: only false keeps"),
        ("gpus_minimum_memory = 8G", "gpus_minimum_memory: it is ignored, since the job has no request_gpus"),
        (
            "transfer_checkpoint_files = a",
            "transfer_checkpoint_files: it is ignored, since there is no checkpoint_exit",
        ),
        ("periodic_hold = ProcId > Limit\n+Limit = 3", "periodic_hold: a job has no procid here"),
        ("requirements = Disk > DiskUsage", "requirements: a job has no diskusage here when it is matched"),
        ("priority = 99999999", "priority: it is kept within 1,000,000 of zero"),
    ],
)
def test_what_is_not_done_as_asked_gets_one_warning(text, warning):
    [given] = read(f"{text}\nqueue 2\nqueue 60").warnings
    assert given.startswith(f"job.sub:2: {warning}")


def test_a_command_after_the_last_queue_gets_a_warning():
    assert read("queue\noutput = o").warnings == [
        "job.sub:3: output comes after the last queue statement, so it is ignored"
    ]


@pytest.mark.parametrize(
    ("text", "name"), [('+JobBatchName = "a b"', "a b"), ("JobBatchName = fit_$(Cluster)", "fit"), ("", "")]
)
def test_the_batch_name_names_the_application(text, name):
    assert read(text).workflow.name == name


@pytest.mark.parametrize(
    ("getenv", "names"),
    [("true", "CUDA_HOME PATH Q"), ("*home, q", "CUDA_HOME Q"), ("!path", "CUDA_HOME Q"), ("0", "")],
)
def test_getenv_brings_variables_but_never_the_grids_own(getenv, names):
    environment = dict.fromkeys(("PATH", "CUDA_HOME", "Q", "IDLEGRID_TOKEN", "IDLEGRID_JOB", "A"), "theirs")
    step = step_of(f"getenv = {getenv}\nenvironment = A=own", environment=environment)
    assert step.env == dict.fromkeys(names.split(), "theirs") | {"A": "own"}


def test_on_windows_a_backslash_divides_a_path():
    folder = MemoryFolder({"job.sub": "executable = bin\\fit.exe\noutput = NUL\nqueue"}, root="/C:/work")
    step = read_submit(folder, "job.sub").workflow.steps["main"]
    assert (step.run, step.transfer.stdout) == (["./fit.exe"], None)


@pytest.mark.parametrize(
    ("text", "fits"),
    [
        ("gpus_minimum_capability = 8\ngpus_minimum_memory = 16G\ngpus_minimum_runtime = 12040", True),
        ("gpus_minimum_capability = 8.6", False),
        ("gpus_maximum_capability = 7.5", False),
        ("gpus_minimum_memory = 17000", False),
        ("gpus_minimum_runtime = 12.5", False),
        ('require_gpus = regexp("A100", DeviceName) && MaxSupportedVersion == 12040', True),
        ("require_gpus = Capability > 8 || GlobalMemoryMb < 100\nrequirements = true || false", False),
    ],
)
def test_what_is_asked_of_gpus_is_asked_of_what_workers_advertise(text, fits):
    worker = ClassAd(gpu_attributes([Device("GPU-1", "NVIDIA A100", 0, "GPU-1", 16384, 8.0, 12.4)]))
    assert parse(step_of(f"request_gpus = 1\n{text}").requirements).evaluate(ClassAd(), worker) is fits


@pytest.mark.parametrize(
    ("job", "is_done"),
    [
        ({"NumJobCompletions": 1, "ExitCode": 0}, True),
        ({"NumJobCompletions": 2, "ExitCode": 1}, False),
        ({"NumJobCompletions": 1, "ExitSignal": 9}, False),
        ({"NumJobCompletions": 3, "ExitCode": 1}, True),
        ({"NumJobCompletions": 1, "ExitCode": 7}, True),
        ({"NumJobCompletions": 1, "ExitCode": 101}, True),
    ],
)
def test_retries_end_when_any_of_their_conditions_holds(job, is_done):
    step = step_of("max_retries = 2\nretry_until = 7\non_exit_remove = ExitCode > 100")
    assert (step.retries, parse(step.policy.on_exit_remove).evaluate(ClassAd(job))) == (0, is_done)


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("retry_request_memory = 2G, 5G", [2048, 5120]),
        ("retry_request_memory_max = 3G", [3072]),
        ("retry_request_memory_increase = 512", [1536]),
        ("retry_request_memory_increase = RequestMemory * 4\nretry_request_memory_max = 10G", [4096, 10240]),
    ],
)
def test_a_job_that_lacks_memory_runs_again_with_each_larger_size(text, sizes):
    policy, now = step_of(f"request_memory = 1G\n{text}").policy, datetime.now(UTC)

    def ad(**career):
        return career_ad(Career(now, **career), Status.HELD, 1, now, now)

    lack, release = Hold(Reason.OUT_OF_MEMORY, "", 34, 102), parse(policy.periodic_release)
    released = [holds for holds in range(1, 9) if release.holds(ad(holds=holds, hold=lack))]
    assert [parse(policy.request_memory).evaluate(ad(holds=holds, last_hold=lack)) for holds in released] == sizes
    assert not release.holds(ad(holds=1, hold=Hold(Reason.OUT_OF_DISK, "", 34, 104)))


def test_a_growing_request_starts_from_what_is_known_at_submit():
    step = step_of("+Base = 300\nrequest_cpus = 2\nrequest_memory = MemoryUsage ?: (Base * RequestCpus)")
    assert (step.memory, step.policy.request_memory) == ("600M", "MemoryUsage ?: (Base * RequestCpus)")


def test_the_attributes_that_policies_may_read_are_those_that_the_coordinator_gives():
    now, hold = datetime.now(UTC), Hold(Reason.POLICY, "why")
    career = Career(now, now, hold=hold, last_hold=hold, exit_code=1, signal=1, peak_memory=2**30, peak_disk=2**30)
    assert set(career_ad(career, Status.RUNNING, 1, now, now)) == set(CAREER_ATTRIBUTES)
