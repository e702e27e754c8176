"""How HTCondor's submit and DAG files are read, and the same as workflow files. None of this needs a grid."""

import logging
import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from idlegrid._arguments import StrPath
from idlegrid._errors import OVERWRITE_OPTION, FileConflictError
from idlegrid._htcondor.files import DiskFolder, Kind, kind_of_file, open_condor, root_of
from idlegrid._submission.local_files import LocalDisk
from idlegrid_condor.dag import parse_dag
from idlegrid_condor.dags.graph import Dag
from idlegrid_condor.dags.scripts import check_script_folder
from idlegrid_condor.explanations import Explanation
from idlegrid_condor.submit import explain_submit
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.words import listing
from idlegrid_workflows.keys import OPTION_KEYS, read_keys
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.rebasing import offset_between, rebased

log = logging.getLogger("idlegrid")

Macros = Mapping[str, object] | list[str] | None


def explain_condor(file: StrPath, *, set: Macros = None, limit: int | None = None) -> dict[str, Any]:
    """How a submit or DAG file is read, as `idlegrid condor explain --json` prints it.

    `set` gives a submit file's macros, and `limit` the most jobs or nodes to describe.
    """
    parts = explanation_parts(explained(Path(file), set), limit)
    whole = {key: list(part) if isinstance(part, Iterator) else part for key, part in parts.items()}
    return msgspec.json.decode(msgspec.json.encode(whole), type=dict[str, Any])


def convert_condor(file: StrPath, *, set: Macros = None, to: StrPath | None = None, overwrite: bool = False) -> str:
    """The workflow file that does what a submit or DAG file does. With `to` it is written there, and as JSON if that
    is its extension; otherwise it is for the current folder. Raises FileConflictError rather than replace a file.
    """
    target = None if to is None else Path(to)
    text = converted(Path(file), set, target, is_json=target is not None and target.suffix.lower() == ".json")
    if target is not None:
        save(text, target, overwrite=overwrite)
    return text


def explained(path: Path, macros: Macros) -> Explanation | Dag:
    kind, given = kind_of_file(path) or "submit", read_keys({"set": macros}, OPTION_KEYS, Origin()).get("set", {})
    variables = {name: values[-1] for name, values in given.items() if values}
    folder, file = _start(path, variables, kind)
    found = parse_dag(folder, file) if kind == "dag" else explain_submit(folder, file, vars=variables)
    for warning in found.warnings:
        log.warning("%s", warning)
    return found


def _start(path: Path, variables: Mapping[str, str], kind: Kind) -> tuple[DiskFolder, str]:
    """The folder that a submit would start at, and the file from there. If that is plain, nothing is read twice."""
    here = DiskFolder(Path())
    is_plain = path.parent == Path() and os.path.isfile(path) and not (variables and kind == "dag")
    base = here.base if is_plain else open_condor(path, variables, kind).folder.base
    return (here, str(path)) if base == here.base else (DiskFolder(base), path.name)


def explanation_parts(found: Explanation | Dag, limit: int | None = None) -> dict[str, object]:
    """What may be long is an iterator."""
    if isinstance(found, Explanation):
        return {"count": found.count, "warnings": found.warnings, "jobs": islice(found.jobs, limit)}
    details = (
        msgspec.to_builtins(replace(member.node, name=name, text_origin="", parents=[]))
        | {"priority": member.priority, "final": member.is_final}
        for name, member in islice(found.members.items(), limit)
    )
    return {
        "nodes": list(found.members),
        "edges": ((parent, member.name) for member, parents in found.parents() for parent in parents),
        "categories": found.limits,
        "warnings": found.warnings,
        "details": details,
    }


def converted(path: Path, macros: Macros, target: Path | None, *, is_json: bool) -> str:
    from idlegrid._htcondor.converting import as_json, as_yaml, workflow_keys
    from idlegrid._htcondor.shared_folder import open_with_options

    file = open_with_options(path, kind_of_file(path) or "submit", {"set": macros}, Origin())
    home = (Path() if target is None else target.parent).resolve()
    offset, workflow = offset_between(LocalDisk(), home, file.folder.base), file.reading.workflow
    for name, step in workflow.steps.items():
        if step.node is not None:
            with naming(f"a workflow file in {home} could not run the scripts of {name}: "):
                check_script_folder(rebased(step.node, offset), root_of(home))
    if names := file.folder.variables_asked:
        log.warning("the workflow has what your environment holds now for %s", listing(names))
    keys = workflow_keys(workflow, offset)
    return as_json(keys) if is_json else as_yaml(keys)


def save(text: str, target: Path, *, overwrite: bool) -> None:
    try:
        with target.open("wb" if overwrite else "xb") as file:
            file.write(text.encode())
    except FileExistsError:
        raise FileConflictError(f"{target} exists; to replace it, add {OVERWRITE_OPTION}", [str(target)]) from None
    except OSError as error:
        raise InvalidError(f"cannot write {str(target)!r}: {error.strerror}") from None
