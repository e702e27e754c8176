"""Runs a Python rule on a worker, as the `__main__` of an archive of Snakemake's code. It cannot import idlegrid."""

import os
import pickle
import runpy
import sys
from pathlib import Path
from typing import Any


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, id: Any) -> object:
        is_path, encoded = id
        text = os.fsdecode(encoded).replace("/@idlegrid-root@", sys.argv[2]).replace("/@idlegrid-tmp@", sys.argv[3])
        return Path(text) if is_path else text


def _run_script(call: "dict[str, Any]") -> None:
    from snakemake.logging import logger

    sys.path.insert(1, os.path.dirname(call["script"]))
    sys.argv = [call["script"]]
    runpy.run_path(call["script"], {"snakemake": call["snakemake"], "logger": logger}, "__main__")


def _run_function(call: "dict[str, Any]") -> None:
    from snakemake.shell import shell

    shell._process_prefix, shell._process_suffix = call["shell"]
    function, named_in_texts = call["function"]
    function.__globals__.update(named_in_texts)
    function(**call["arguments"])


def _main() -> None:
    with open(sys.argv[1], "rb") as file:
        try:
            call = _Unpickler(file).load()
        except ImportError as error:
            sys.exit(f"{error} on this worker: give the rule an environment with the resource idlegrid_module")
    (_run_script if "script" in call else _run_function)(call)


if __name__ == "__main__":
    _main()
