"""Every command of HTCondor's submit language, and what becomes of it here: it is supported, ignored or refused."""

import re
from functools import lru_cache

SUPPORTED = {
    "allowed_execute_duration": "AllowedExecuteDuration +AllowedExecuteDuration",
    "allowed_job_duration": "AllowedJobDuration +AllowedJobDuration",
    "arguments": "args",
    "batch_name": "JobBatchName +JobBatchName",
    "checkpoint_exit_code": "SuccessCheckpointExitCode +SuccessCheckpointExitCode +CheckpointExitCode",
    "container_image": "ContainerImage",
    "cuda_version": "CUDAVersion",
    "docker_image": "DockerImage",
    "docker_network_type": "DockerNetworkType",
    "docker_override_entrypoint": "",
    "environment": "env",
    "error": "stderr",
    "executable": "cmd",
    "getenv": "get_env",
    "gpus_maximum_capability": "GPUsMaxCapability",
    "gpus_minimum_capability": "GPUsMinCapability",
    "gpus_minimum_memory": "GPUsMinMemory",
    "gpus_minimum_runtime": "GPUsMinRuntime",
    "hold": "",
    "initialdir": "initial_dir iwd job_iwd",
    "input": "stdin",
    "jar_files": "JarFiles",
    "java_vm_args": "java_vm_arguments JavaVMArgs",
    "log": "UserLog",
    "machine_count": "MachineCount node_count NodeCount",
    "max_materialize": "JobMaterializeLimit",
    "max_retries": "JobMaxRetries",
    "on_exit_hold": "OnExitHold +OnExitHold",
    "on_exit_hold_reason": "OnExitHoldReason +OnExitHoldReason",
    "on_exit_hold_subcode": "OnExitHoldSubCode +OnExitHoldSubCode",
    "on_exit_remove": "OnExitRemove +OnExitRemove",
    "output": "stdout",
    "output_directory": "OutputDirectory",
    "periodic_hold": "PeriodicHold +PeriodicHold",
    "periodic_hold_reason": "PeriodicHoldReason +PeriodicHoldReason",
    "periodic_hold_subcode": "PeriodicHoldSubCode +PeriodicHoldSubCode",
    "periodic_release": "PeriodicRelease +PeriodicRelease",
    "periodic_remove": "PeriodicRemove +PeriodicRemove",
    "preserve_relative_paths": "PreserveRelativePaths",
    "priority": "prio JobPrio +JobPrio",
    "rank": "preferences +Rank",
    "request_cpus": "RequestCpus +RequestCpus",
    "request_disk": "RequestDisk +RequestDisk",
    "request_gpus": "RequestGpus +RequestGpus",
    "request_memory": "RequestMemory +RequestMemory",
    "require_gpus": "RequireGPUs +RequireGPUs",
    "requirements": "+Requirements",
    "retry_request_disk": "",
    "retry_request_disk_increase": "",
    "retry_request_disk_max": "",
    "retry_request_memory": "",
    "retry_request_memory_increase": "",
    "retry_request_memory_max": "",
    "retry_until": "",
    "shell": "",
    "should_transfer_files": "ShouldTransferFiles",
    "+singularityimage": "",
    "success_exit_code": "JobSuccessExitCode",
    "transfer_checkpoint_files": "TransferCheckpoint",
    "transfer_container": "TransferContainer",
    "transfer_error": "TransferErr",
    "transfer_executable": "TransferExecutable",
    "transfer_input": "TransferIn",
    "transfer_input_files": "TransferInputFiles",
    "transfer_common_input": "CommonInputFiles",
    "public_input_files": "PublicInputFiles",
    "transfer_output": "TransferOut",
    "transfer_output_files": "TransferOutputFiles +TransferOutput",
    "transfer_output_remaps": "TransferOutputRemaps +TransferOutputRemaps",
    "universe": "JobUniverse",
    "want_job_networking": "WantJobNetworking",
    "when_to_transfer_output": "WhenToTransferOutput",
}
"""Each with its other spellings."""

IGNORED = {
    "the grid sends no mail": "notification notify_user email_attributes",
    "the grid shares its workers out by user": "accounting_group accounting_group_user nice_user project_name",
    "the file is written when the job ends, and `idlegrid logs -f` follows it meanwhile": "stream_output stream_error",
    "the file is sent before the job starts": "stream_input",
    "queued jobs cost the grid next to nothing": "max_idle materialize_max_idle next_job_start_delay",
    "a job stays until its application is deleted": "leave_in_queue",
    "the grid has no such limits; max_materialize bounds how many jobs run at once": (
        "concurrency_limits concurrency_limits_expr"
    ),
    "a job is ended with SIGTERM, and has the time that its worker allows": (
        "kill_sig remove_kill_sig hold_kill_sig kill_sig_timeout job_max_vacate_time max_job_retirement_time"
        " want_graceful_removal"
    ),
    "a running job is moved only when its worker wants that": "periodic_vacate",
    "the grid decides how files travel and where checkpoints are kept": (
        "encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files"
        " max_transfer_input_mb max_transfer_output_mb checkpoint_destination skip_filechecks container_is_common"
        " erase_output_and_error_on_restart +WantFTOnCheckpoint"
    ),
    "the job runs even if its outputs are newer than its inputs": "skip_if_dataflow",
    "the worker decides a job's account and its limits": (
        "run_as_owner load_profile primary_unix_group coresize core_size stack_size"
    ),
    "use request_memory and request_disk": "image_size disk_usage",
    "the event log has the usual events, as text": (
        "log_xml dagman_log submit_event_notes submit_event_user_notes submit_event_notes_attrs ulog_execute_attrs"
        " job_ad_information_attrs"
    ),
    "`idlegrid jobs` shows a job's attempts and their workers": (
        "job_machine_attrs job_machine_attrs_history_length match_list_length manifest manifest_dir starter_debug"
        " starter_log"
    ),
    "batch_name names an application": "description batch_id jobset",
    "a worker fetches an image once": "docker_pull_policy",
    "it is for HTCondor's own daemons": (
        "copy_to_spool keep_claim_idle job_lease_duration rendezvousdir allow_arguments_v1 allow_environment_v1"
        " dag_node_name dagman_job_id parallel_script_shadow parallel_script_starter"
    ),
    "it was for the standard universe": (
        "allow_startup_script append_files buffer_block_size buffer_files buffer_size compress_files fetch_files"
        " local_files want_remote_io"
    ),
    "it matters only with a command that is refused": (
        "noop_job_exit_code noop_job_exit_signal deferral_prep_time deferral_window cron_prep_time cron_window"
        " aws_access_key_id_file aws_secret_access_key_file aws_region s3_access_key_id_file s3_secret_access_key_file"
        " gs_access_key_id_file gs_secret_access_key_file transfer_plugins *_oauth_permissions* *_oauth_resource*"
        " *_oauth_options* *_container_port *_hostport delegate_job_gsi_credentials_lifetime myproxy*"
    ),
    "it is for the grid or vm universe": (
        "grid_resource arc_application arc_data_staging arc_resources arc_rte azure_admin_key azure_admin_username"
        " azure_auth_file azure_image azure_location azure_size batch_extra_submit_args batch_project batch_queue"
        " batch_runtime boinc_authenticator_file cloud_label_* cream_attributes ec2_* gce_* globus_* nordugrid_rsl"
        " vm_checkpoint vm_disk vm_macaddr vm_memory vm_networking"
        " vm_networking_type vm_no_output_vm vm_type vm_vcpus vm_vnc vmware_* xen_*"
    ),
    "the grid sets that attribute itself": "+Owner +UserGroups +InputSize +Timeout",
}
"""Why each has no meaning here. It gets one warning."""

REFUSED = {
    "the grid holds no credentials for jobs; send a token as an input": (
        "use_oauth_services UseOAuthServices use_scitokens use_scitoken scitokens_file x509userproxy use_x509userproxy"
        " docker_send_credentials"
    ),
    "outputs come back to the submit folder; use output_directory": "output_destination",
    "jobs start as soon as they can; submit it when it is due": (
        "deferral_time cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week"
    ),
    "every job is run; in a DAG, mark the node NOOP": "noop_job",
    "a job runs in a folder of its own, which is /job in a container": (
        "remote_initialdir container_target_dir mount_under_scratch"
    ),
    "no ports are forwarded to a container": "container_service_names",
    "a job's folder is not encrypted": "encrypt_execute_directory",
    "a job has no way to reach the submit folder while it runs": "want_io_proxy +WantIOProxy file_remaps",
    "a job is one program; run the others from a script": "+PreCmd +PostCmd tool_daemon_* suspend_job_at_exec",
    "use universe = parallel": "+WantParallelScheduling",
    "use arguments, environment or java_vm_args": "arguments2 environment2 java_vm_arguments2",
    "use the submit command that sets that attribute": (
        "+Cmd +Args +Arguments +Env +Environment +Iwd +In +Out +Err +UserLog +TransferInput"
    ),
    "use retry_request_memory or retry_request_disk": "on_evict_checks",
}
"""Why each is not supported. Unless it is empty or false, the file is refused."""


def key_of(name: str) -> str:
    """Names ignore case, and `+Name` is `MY.Name`."""
    return f"my.{name[1:].lower()}" if name.startswith("+") else name.lower()


def _by_key(table: dict[str, str]) -> dict[str, str]:
    return {key_of(name): label for label, names in table.items() for name in names.split()}


_COMMANDS = _by_key({command: f"{command} {others}" for command, others in SUPPORTED.items()})
_IGNORED, _REFUSED = _by_key(IGNORED), _by_key(REFUSED)
_RESOURCE = re.compile(r"request_[a-z]\w+", re.ASCII)
_LONGEST_NAME = 200


def _families(reasons: dict[str, str]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(name.replace("*", ".*")), reason) for name, reason in reasons.items() if "*" in name]


_IGNORED_FAMILIES, _REFUSED_FAMILIES = _families(_IGNORED), _families(_REFUSED)


def _reason(key: str, reasons: dict[str, str], families: list[tuple[re.Pattern[str], str]]) -> str | None:
    if key in reasons or key.startswith("my.") or len(key) > _LONGEST_NAME:
        return reasons.get(key)
    return next((reason for pattern, reason in families if pattern.fullmatch(key)), None)


@lru_cache(maxsize=1024)
def why_ignored(key: str) -> str | None:
    return _reason(key, _IGNORED, _IGNORED_FAMILIES)


@lru_cache(maxsize=1024)
def why_refused(key: str) -> str | None:
    return _reason(key, _REFUSED, _REFUSED_FAMILIES)


def command_of(key: str) -> str | None:
    """The usual name of a command that bears on the job. An attribute, a resource or a refused one keeps its key."""
    if key in _COMMANDS:
        return _COMMANDS[key]
    if why_ignored(key):
        return None
    return key if key.startswith("my.") or is_resource(key) or why_refused(key) else None


def is_resource(key: str) -> bool:
    """Whether it asks for something that only some sites' machines have."""
    return key not in _COMMANDS and _RESOURCE.fullmatch(key) is not None


def command_names() -> list[str]:
    return [name for name in (*SUPPORTED, *_IGNORED, *_REFUSED, "queue") if name.isidentifier()]
