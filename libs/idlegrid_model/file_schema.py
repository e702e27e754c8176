"""A JSON Schema of workflow files as people type them, for editors. The REST body is another form: see `spec`.

An editor's parser makes numbers and booleans of scalars that the client keeps as text, so text here may be any of them.
"""

from typing import Any, get_args

import msgspec

from idlegrid_model.blueprints import BLANK_KEYS
from idlegrid_model.gangs import Ending
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.nodes import Node, Script
from idlegrid_model.parameters import ParameterType
from idlegrid_model.spec import DEFAULT_MAX_ITERATIONS, REFRESH, Step

Schema = dict[str, Any]

_SCALAR = ["string", "number", "boolean", "null"]
_TEXT: Schema = {"type": _SCALAR}
_TEXTS: Schema = {"type": [*_SCALAR, "array"], "items": _TEXT}
_PAIRS: Schema = {"type": ["object", "array", "string", "null"], "additionalProperties": _TEXT, "items": _TEXT}
_SWITCH: Schema = {
    "type": ["boolean", "string", "null"],
    "pattern": r"^\s*([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|TRUE|FALSE|YES|NO)\s*$",
}
_CACHE: Schema = _SWITCH | {"pattern": _SWITCH["pattern"] + f"|^{REFRESH}$"}
_SIZE: Schema = {"type": ["string", "null"], "pattern": r"^\s*[0-9.]+\s*[BbKkMmGgTt]", "examples": ["512M", "2GB"]}
_RESERVATION: Schema = {"type": ["integer", "string", "null"], "minimum": 1, "pattern": r"^\s*[1-9][0-9]*\s*$"}
_DURATION: Schema = {
    "type": ["string", "null"],
    "pattern": r"^\s*[0-9.]+\s*[SsMmHhDd]",
    "examples": ["90s", "10m", "2h"],
}


def workflow_schema() -> Schema:
    """The JSON Schema of workflow files, with which an editor completes and checks their keys."""
    workflow = _object(_workflow_keys()) | {"required": ["steps"]}
    schema = {
        # Editors know this draft best.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "idlegrid workflow",
        **workflow,
        "definitions": {"step": _step(), "parameter": _parameter()},
    }
    # A copy that shares nothing, with plain texts for enums.
    return msgspec.json.decode(msgspec.json.encode(schema), type=Schema)


def _workflow_keys() -> dict[str, tuple[Schema, str]]:
    steps = {
        "type": "object",
        "minProperties": 1,
        "propertyNames": {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
        "additionalProperties": {"$ref": "#/definitions/step"},
    }
    parameters = {"type": ["object", "null"], "additionalProperties": {"$ref": "#/definitions/parameter"}}
    return {
        "steps": (steps, "The steps by name: letters, digits and _, not starting with a digit."),
        "name": (_TEXT, "The application's name; by default, the file's."),
        "description": (_TEXT, "What it does, for those who run it as a hosted application."),
        "parameters": (parameters, "By name, each with its default or its keys. --set gives values to {NAME}."),
        "priority": (_integer("priority"), "For steps that have none. Higher goes first."),
        "after": (_TEXTS, "The ids of applications that must succeed first."),
        "cache": (_CACHE, "For steps that do not say: reuse your earlier results of the same jobs."),
        "reservation": (_RESERVATION, "For steps that name none: the id of a reservation of yours to run in."),
        "deadline": (_TEXT | {"examples": ["2h", "18:30"]}, "When the application should have ended."),
        "budget": ({"type": ["number", "string", "null"], "minimum": 0}, "The most that it may cost."),
        "reserve": (_SWITCH, "Reserve the capacity that the deadline needs."),
        "categories": (_PAIRS, "By category, how many of its nodes may have their jobs out at once."),
        "sign": (_SWITCH, "The submitter signs the workflow, and workers sign its results."),
        "encrypt": (_SWITCH, "The application's files and logs are encrypted, except in a running job's folder."),
    }


def _step() -> Schema:
    commands = [{"required": [key]} for key in ("run", "shell", "workflow", "node")]
    step = _object(_command_keys() | _sweep_keys() | _resource_keys() | _flow_keys() | _folder_keys())
    for form in (step["properties"][key] for key in BLANK_KEYS):
        if "pattern" in form:
            form["pattern"] += r"|\{\w+\}"
    return step | {"anyOf": commands}


def _parameter() -> Schema:
    """Anything but a mapping is its default."""
    bound = {"type": ["number", "string", "null"]}
    keys = {
        "type": ({"enum": [*ParameterType, None]}, "What its values must be; any by default."),
        "default": (_TEXTS, "Without one, the parameter is required."),
        "description": (_TEXT, "What it means, for those who set it."),
        "choices": (_TEXTS, "The only values that it takes."),
        "min": (bound, "The least number that it takes."),
        "max": (bound, "The greatest number that it takes."),
    }
    return _object(keys) | _TEXTS | {"type": ["object", *_TEXTS["type"]]}


def _command_keys() -> dict[str, tuple[Schema, str]]:
    workflow = {"anyOf": [_TEXT, {"$ref": "#"}]}
    return {
        "run": (_TEXTS, "The program and its arguments, untouched. A local ./program is uploaded."),
        "shell": (_TEXT, "A script for bash -e -o pipefail. Placeholders' values arrive literally."),
        "workflow": (
            workflow,
            "The step is a whole workflow: a file, or its keys. With until, a loop of several steps.",
        ),
        "set": (_PAIRS | {"additionalProperties": _TEXTS}, "Values for the parameters of the step's workflow."),
        "module": (_TEXT, "[OWNER/]NAME[@VERSION]: a module to put on PATH."),
        "image": (_TEXT, "A container image to run in: a name, or a .sif file."),
        "inputs": (_TEXTS, "Local files, folders or globs, relative to this file. Needed steps' outputs come anyway."),
        "unpack": (_TEXTS, "ZIP or tar archives to unpack into the job's folder."),
        "mount": (_TEXTS, "Local folders that jobs read where they are. DIR:rw lets them write there too."),
        "stdin": (_TEXT, "Standard input: a local file, or an output of a needed step."),
        "env": (_PAIRS, "Environment variables, by name."),
        "values": (_PAIRS, "Placeholders that are the same in all of its jobs: {NAME}. Braces in a value stay."),
        "outputs": (_TEXTS, "Paths or globs to keep. One that matches nothing fails the job."),
    }


def _sweep_keys() -> dict[str, tuple[Schema, str]]:
    rows = {"type": [*_SCALAR, "array"], "items": {"type": "object", "additionalProperties": _TEXT}}
    failures = _integer("max_failures") | {"pattern": r"^\s*\+?[0-9][0-9. ]*%?\s*$", "examples": [3, "5%"]}
    return {
        "array": (_TEXT | {"examples": ["1-100", "0-90:10"]}, "One job for each number: {index}."),
        "each_file": (_TEXTS, "One job for each match, among needed steps' outputs or here: {file}, {dir}, {stem}."),
        "each_line": (_TEXTS, "One job for each line of a file, or item of a list: {line}."),
        "each_row": (rows, "One job for each row of a CSV file, or mapping of a list: {COLUMN}."),
        "param": (_PAIRS | {"additionalProperties": _TEXTS}, "One job for each combination of these lists: {NAME}."),
        "each_job": (_TEXT, "A sweep to follow item by item: each job starts once its own has succeeded."),
        "max_running": (_integer("max_running"), "The most of its jobs that are on workers at once."),
        "max_failures": (failures, "Failed jobs that the sweep tolerates: a number, or a share."),
    }


def _resource_keys() -> dict[str, tuple[Schema, str]]:
    return {
        "cpus": (_integer("cpus"), "CPUs for each job; 1 by default."),
        "memory": (_SIZE, "Memory for each job."),
        "disk": (_SIZE, "Disk for each job, beyond what its inputs take."),
        "gpus": (_integer("gpus"), "GPUs for each job."),
        "mpi": (_integer("mpi"), "Each job is this many ranks, started together. Its resources are for each rank."),
        "mpi_ends": (
            {"enum": [*get_args(Ending), None]},
            "What ends an MPI job: any rank's failure, rank 0's exit, or only the exit of all.",
        ),
        "reservation": (_RESERVATION, "The id of a reservation of yours to run in."),
        "network": (_SWITCH, "The jobs need the network, so run only on workers that allow it."),
        "timeout": (_DURATION, "How long each job may run."),
        "estimate": (_DURATION, "How long each job is expected to take, until such jobs have been timed."),
        "requirements": (_TEXT, "A ClassAd expression that a worker must satisfy."),
        "rank": (_TEXT, "A ClassAd expression; workers that score higher are preferred."),
        "attr": (_PAIRS, "Attributes of the jobs' ClassAd, as expressions. Text needs quotes of its own."),
        "priority": (_integer("priority"), "Higher goes first, among your own jobs."),
        "retries": (_integer("retries"), "How often a failed job is run again; 0 by default."),
        "replicas": (_integer("replicas"), "How many warehouses keep each output."),
        "quorum": (_integer("quorum"), "A result counts only once so many different machines have given it."),
        "volunteers": (_SWITCH, "Strangers' browsers may run its module's wasm32-wasi build. The quorum is then 2."),
        "flock": (_SWITCH, "False keeps its jobs out of other grids."),
        "speculate": (_SWITCH, "A straggler may get a second attempt elsewhere. The first to finish wins."),
        "checkpoint": (_TEXTS, "Paths in the job's folder that follow it to its next attempt, or auto."),
        "checkpoint_every": (_DURATION, "How often the checkpoint is saved."),
        "checkpoint_exit_code": (_integer("checkpoint_exit_code"), "With this status it is saved and started again."),
    }


def _flow_keys() -> dict[str, tuple[Schema, str]]:
    limit = f"The loop fails after this many iterations; {DEFAULT_MAX_ITERATIONS} by default."
    return {
        "needs": (_TEXTS, "Steps to wait for. Their outputs are in each job's folder."),
        "after": (_TEXTS, "The ids of applications that must succeed first."),
        "when": (_TEXT, "A ClassAd expression over the needed steps' results. If it is false, the step is skipped."),
        "until": (_TEXT, "The step is repeated until its own result satisfies this ClassAd expression: {iteration}."),
        "max_iterations": (_integer("max_iterations"), limit),
        "always": (_SWITCH, "It runs once all other steps have ended, however: {outcome}."),
        "cache": (_CACHE, "Reuse your earlier results of the same jobs, by content."),
    }


def _folder_keys() -> dict[str, tuple[Schema, str]]:
    return {
        "transfer": (_section(_transfer_keys()), "Its files pass through the shared folder: a copy of this file's."),
        "policy": (_section(_policy_keys()), "When a job is held, released, run again or removed."),
        "node": (_section(_node_keys()), "The step is a node of an HTCondor DAG, read only when it is ready."),
    }


def _transfer_keys() -> dict[str, tuple[Schema, str]]:
    return {
        "initialdir": (_TEXT, "What the other paths here are relative to, except for program."),
        "program": (_TEXT, "A file that arrives by its base name, with its run bit."),
        "inputs": (_TEXTS, "Files and folders, which arrive by their base names. FOLDER/ is what is in it."),
        "stdin": (_TEXT, "A file for standard input."),
        "outputs": (_TEXTS, "What comes back; by default, every new or changed file at the top of the job's folder."),
        "remaps": (_PAIRS, "By output, where it goes instead."),
        "keep_paths": (_SWITCH, "Relative inputs and outputs keep their folders."),
        "stdout": (_TEXT, "Where standard output goes."),
        "stderr": (_TEXT, "Where standard error goes."),
        "log": (_TEXT, "Where to write an HTCondor event log."),
        "whole": (_SWITCH, "The job gets the whole shared folder, and all that it changes comes back."),
    }


def _policy_keys() -> dict[str, tuple[Schema, str]]:
    formulas = {
        "on_exit_remove": "if it is false when a job exits, the job runs again",
        "on_exit_hold": "if it is true when a job exits, the job is held",
        "on_exit_hold_reason": "the message of that hold",
        "on_exit_hold_subcode": "the HoldReasonSubCode of that hold",
        "periodic_hold": "once it is true, the job is held",
        "periodic_hold_reason": "the message of that hold",
        "periodic_hold_subcode": "the HoldReasonSubCode of that hold",
        "periodic_release": "once it is true, a job that the policy holds is released",
        "periodic_remove": "once it is true, the job is cancelled",
        "request_memory": "the memory in MB with which a job runs again",
        "request_disk": "the disk in kB with which a job runs again",
    }
    return {
        "success_exit_code": (_integer("success_exit_code", JobPolicy), "The one status with which a job succeeds."),
        "hold": (_SWITCH, "Its jobs begin held."),
        **{key: (_TEXT, f"A ClassAd expression over the job: {meaning}.") for key, meaning in formulas.items()},
    }


def _node_keys() -> dict[str, tuple[Schema, str]]:
    script = _section(_script_keys()) | {"required": ["run"]}
    return {
        "submit": (_TEXT, "Its submit file."),
        "text": (_TEXT, "Its submit description, in place of a file."),
        "text_origin": (_TEXT, "FILE:LINE of that text's first line, for errors."),
        "dag": (_TEXT, "A DAG file, in place of a submit file."),
        "name": (_TEXT, "What $(JOB) and $JOB stand for; by default, the step's name."),
        "dir": (_TEXT, "What its paths are relative to."),
        "vars": (_PAIRS, "Macros that are set before the description is read."),
        "appended_vars": (_PAIRS, "Macros that replace the description's own."),
        "env": (_PAIRS, "Environment variables for its scripts, and for getenv and $ENV()."),
        "parents": (_TEXTS, "What $(DAG_PARENT_NAMES) lists; by default, its needs."),
        "pre": (script, "A script that runs first. If it fails, so does the node."),
        "post": (script, "A script that runs last, and decides whether the node has succeeded."),
        "pre_skip": (_integer("pre_skip", Node), "If pre exits with this, the node has succeeded."),
        "retries": (_integer("retries", Node), "How often the whole node is run again, with its scripts."),
        "unless_exit": (_integer("unless_exit", Node), "With this status it is not run again."),
        "abort_on": (_integer("abort_on", Node), "With this status the node stops its whole workflow."),
        "abort_return": (_integer("abort_return", Node), "If 0, the workflow has then succeeded."),
        "noop": (_SWITCH, "Only its scripts run."),
        "done": (_SWITCH, "It has succeeded already."),
        "category": (_TEXT, "One of the workflow's categories."),
    }


def _script_keys() -> dict[str, tuple[Schema, str]]:
    return {
        "run": (_TEXTS, "The program and its arguments, which may be macros such as $JOB and $RETURN."),
        "defer_status": (_integer("defer_status", Script), "With this status it runs again, after defer_seconds."),
        "defer_seconds": (_integer("defer_seconds", Script), "How long it then waits."),
        "log": (_TEXT, "A file for what it prints."),
        "log_streams": ({"enum": ["all", "stdout", "stderr", None]}, "What goes into that file; all by default."),
    }


def _section(keys: dict[str, tuple[Schema, str]]) -> Schema:
    return _object(keys) | {"type": ["object", "null"]}


def _object(keys: dict[str, tuple[Schema, str]]) -> Schema:
    properties = {key: {"description": meaning, **form} for key, (form, meaning) in keys.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _integer(key: str, owner: type = Step) -> Schema:
    """Within the bounds that the grid sets."""
    declared = msgspec.json.schema(owner.__annotations__[key])
    number = next(form for form in declared.get("anyOf", [declared]) if form["type"] == "integer")
    bounds = {bound: number[bound] for bound in ("minimum", "maximum") if bound in number}
    return {"type": ["integer", "string", "null"], "pattern": r"^\s*[+-]?[0-9]+\s*$", **bounds}
