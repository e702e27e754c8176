"""What the machine is, under HTCondor's attribute names and in its units."""

import os
import re
import time
from collections.abc import Collection, Sequence

from idlegrid_model.limits import MIB
from idlegrid_model.protocol import Attributes
from idlegrid_worker import system
from idlegrid_worker.machine.gpus import Device, gpu_attributes
from idlegrid_worker.system.facts import FEATURES
from idlegrid_worker.wasm import wasmtime_folder

_X86_64_LEVELS = (
    {"lm", "sse2"},
    {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"},
    {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
)

_TRIALS = 20
_MODULUS = 2**521 - 1
_MIPS_AT_ONE_TRIAL_A_SECOND = 17


def detected_attributes(cpus: int, memory: int, devices: Sequence[Device]) -> Attributes:
    """The arguments are what the worker offers."""
    return {
        "DetectedCpus": os.cpu_count() or 1,
        "DetectedMemory": system.total_memory() // MIB,
        "TotalCpus": cpus,
        "TotalMemory": -(-memory // MIB),
        "TotalGpus": len(devices),
        "HasFileTransfer": True,
        "HasWasm": wasmtime_folder() is not None,
        "Mips": _mips(),
        **release_attributes(*system.release()),
        **processor_attributes(system.processor_flags()),
        **gpu_attributes(devices),
    }


def processor_attributes(flags: Collection[str]) -> Attributes:
    attributes: Attributes = {f"has_{feature}": feature in flags for feature in FEATURES}
    for level, needed in enumerate(_X86_64_LEVELS, 1):
        if not needed.issubset(flags):
            break
        attributes["Microarch"] = f"x86_64-v{level}"
    return attributes


def release_attributes(name: str, version: str, long_name: str) -> Attributes:
    names: Attributes = {"OpSysName": name, "OpSysShortName": name, "OpSysLongName": long_name, "OpSysAndVer": name}
    if match := re.match(r"(\d+)(?:\.(\d+))?", version):
        major, minor = int(match[1]), int(match[2] or 0)
        names |= {"OpSysMajorVer": major, "OpSysVer": 100 * major + minor, "OpSysAndVer": f"{name}{major}"}
    return names


def _mips() -> int:
    """By the best of many trials, each so short that some run undisturbed even on a busy machine."""
    mips = _MIPS_AT_ONE_TRIAL_A_SECOND / min(_trial() for _ in range(_TRIALS))
    return int(float(f"{mips:.2g}"))


def _trial() -> float:
    # Arithmetic in C, so that the figure says little about the version of Python.
    started = time.perf_counter()
    pow(3, _MODULUS - 2, _MODULUS)
    return time.perf_counter() - started
