"""macOS's probes against stand-ins for its libraries, which are called through ctypes as the real ones would be."""

import ctypes
import importlib.util
import os
import sys
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_long, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace

import psutil
import pytest

# Above 32 bits, where a pointer that was passed as an int would be cut short.
MATCH, KEY, NUMBER = (1 << 40) + 1, (1 << 40) + 2, (1 << 40) + 3
SERVICE = 7


def function(returns, arguments, body):
    """Like one from CDLL, it knows nothing of its own types."""
    callback = CFUNCTYPE(returns, *arguments)(body)
    untyped = type("Function", (ctypes._CFuncPtr,), {"_flags_": ctypes._FUNCFLAG_CDECL, "_restype_": c_int})
    return ctypes.cast(callback, untyped)


@pytest.fixture
def mac(monkeypatch):
    mac = SimpleNamespace(has_service=True, released=[], jobs_ticks=0)

    def number_value(number, kind, value):
        value[0] = 90_500_000_000
        return (number, kind) == (NUMBER, 4)

    def timebase(fraction):
        fraction[0], fraction[1] = 125, 3
        return 0

    def usage(pid, flavour, words):
        words[12] = mac.jobs_ticks if (pid, flavour) == (os.getpid(), 2) else 0
        return 0

    library = SimpleNamespace(
        IOServiceMatching=function(c_void_p, [c_char_p], lambda name: MATCH * (name == b"IOHIDSystem")),
        IOServiceGetMatchingService=function(
            c_uint32, [c_uint32, c_void_p], lambda _, match: SERVICE * (match == MATCH and mac.has_service)
        ),
        IORegistryEntryCreateCFProperty=function(
            c_void_p, [c_uint32, c_void_p], lambda *asked: NUMBER * (asked == (SERVICE, KEY))
        ),
        IOObjectRelease=function(None, [c_uint32], mac.released.append),
        CFStringCreateWithCString=function(
            c_void_p, [c_void_p, c_char_p], lambda _, text: KEY * (text == b"HIDIdleTime")
        ),
        CFNumberGetValue=function(c_bool, [c_void_p, c_long, POINTER(c_int64)], number_value),
        CFRelease=function(None, [c_void_p], mac.released.append),
        mach_timebase_info=function(c_int, [POINTER(c_uint32)], timebase),
        proc_pid_rusage=function(c_int, [c_int, c_int, POINTER(c_uint64)], usage),
    )
    spec = importlib.util.find_spec("idlegrid_worker.owner.senses.macos")
    mac.probes = importlib.util.module_from_spec(spec)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        spec.loader.exec_module(mac.probes)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    return mac


def test_the_idle_time_is_the_kernel_s_and_nothing_is_leaked(mac):
    probe = mac.probes.idle_probes(True, ())["macos"]()
    assert (probe().idle, mac.released) == (90.5, [NUMBER, SERVICE])
    mac.has_service = False
    with pytest.raises(OSError, match="HIDIdleTime"):
        probe()


def test_the_load_leaves_out_jobs_whose_time_is_in_the_processor_s_own_ticks(mac, monkeypatch):
    machine = SimpleNamespace(user=100.0, nice=0.0, system=0.0)
    monkeypatch.setattr(psutil, "cpu_times", lambda: machine)
    monkeypatch.setattr(mac.probes, "LoadMeter", lambda used_since_last: used_since_last)
    owners_seconds = mac.probes.load_probe()
    owners_seconds()
    machine.user, machine.nice, mac.jobs_ticks = 100.5, 2.0, 2 * 24_000_000
    assert owners_seconds() == pytest.approx(0.5)
