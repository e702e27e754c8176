"""What the machine is, under HTCondor's attribute names and in its units."""

import contextlib
import ctypes
import os
import platform
import re
import sys
import time
from collections.abc import Collection, Mapping, Sequence

from idlegrid_model.limits import MIB
from idlegrid_model.protocol import Attributes
from idlegrid_worker import system
from idlegrid_worker.gpus import Device, gpu_attributes

_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "sles": "SLES",
}

# By Linux's name for each: its sysctl under hw.optional on macOS, and its number on Windows.
_FEATURES = {
    "ssse3": ("supplementalsse3", 36),
    "sse4_1": ("sse4_1", 37),
    "sse4_2": ("sse4_2", 38),
    "avx": ("avx1_0", 39),
    "avx2": ("avx2_0", 40),
    "avx512f": ("avx512f", 41),
}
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
        "Mips": _mips(),
        **_system_attributes(),
        **processor_attributes(_processor_flags()),
        **gpu_attributes(devices),
    }


def linux_attributes(os_release: Mapping[str, str]) -> Attributes:
    id = os_release.get("ID", "linux")
    name = _DISTRIBUTIONS.get(id, id.capitalize())
    return _named(name, os_release.get("VERSION_ID", ""), os_release.get("PRETTY_NAME", name))


def processor_attributes(flags: Collection[str]) -> Attributes:
    attributes: Attributes = {f"has_{feature}": feature in flags for feature in _FEATURES}
    for level, needed in enumerate(_X86_64_LEVELS, 1):
        if not needed.issubset(flags):
            break
        attributes["Microarch"] = f"x86_64-v{level}"
    return attributes


def _system_attributes() -> Attributes:
    if sys.platform == "darwin":
        version = platform.mac_ver()[0]
        return _named("macOS", version, f"macOS {version}")
    if sys.platform == "win32":
        return _named("Windows", platform.release(), f"Windows {platform.release()}")
    with contextlib.suppress(OSError, ValueError):
        return linux_attributes(platform.freedesktop_os_release())
    return _named(platform.system(), "", platform.system())


def _named(name: str, version: str, long_name: str) -> Attributes:
    names: Attributes = {"OpSysName": name, "OpSysShortName": name, "OpSysLongName": long_name, "OpSysAndVer": name}
    if match := re.match(r"(\d+)(?:\.(\d+))?", version):
        major, minor = int(match[1]), int(match[2] or 0)
        names |= {"OpSysMajorVer": major, "OpSysVer": 100 * major + minor, "OpSysAndVer": f"{name}{major}"}
    return names


def _processor_flags() -> Collection[str]:
    if sys.platform == "darwin":
        return [feature for feature, (name, _) in _FEATURES.items() if _sysctl(f"hw.optional.{name}")]
    if sys.platform == "win32":
        is_present = ctypes.windll.kernel32.IsProcessorFeaturePresent
        return [feature for feature, (_, number) in _FEATURES.items() if is_present(number)]
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        return next((line.partition(":")[2].split() for line in lines if line.startswith("flags")), [])
    return []


def _sysctl(name: str) -> int:
    value = ctypes.c_int()
    size = ctypes.c_size_t(ctypes.sizeof(value))
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value


def _mips() -> int:
    """By the best of many trials, each so short that some run undisturbed even on a busy machine."""
    mips = _MIPS_AT_ONE_TRIAL_A_SECOND / min(_trial() for _ in range(_TRIALS))
    return int(float(f"{mips:.2g}"))


def _trial() -> float:
    # Arithmetic in C, so that the figure says little about the version of Python.
    started = time.perf_counter()
    pow(3, _MODULUS - 2, _MODULUS)
    return time.perf_counter() - started
