"""Platform names, such as `linux-x86_64`: a system and a processor."""

import platform

from idlegrid_model.errors import InvalidError

SYSTEMS = ("linux", "windows", "macos", "freebsd")
PROCESSORS = ("x86_64", "aarch64", "x86", "armv7l", "ppc64le", "riscv64", "s390x")

WASM = "wasm32-wasi"
"""Of a module's build that runs on any worker, and of a volunteer's browser."""

_WASM_NAMES = (WASM, "wasm32-wasip1", "wasm32-unknown-wasi", "wasm32", "wasm", "wasi")
_ALIASES = {
    "darwin": "macos",
    "osx": "macos",
    "win": "windows",
    "amd64": "x86_64",
    "x64": "x86_64",
    "64": "x86_64",
    "arm64": "aarch64",
    "i386": "x86",
    "i686": "x86",
}


def this_platform() -> str:
    return "-".join(_ALIASES.get(part.lower(), part.lower()) for part in (platform.system(), platform.machine()))


def parse_build_platform(text: str) -> str:
    """A machine's platform, or WASM."""
    if text.strip().lower() in _WASM_NAMES:
        return WASM
    if "wasm" in text.lower() or "wasi" in text.lower():
        raise InvalidError(f"{text!r} is not a platform; WebAssembly's is {WASM}, which is WASI preview 1")
    return parse_platform(text)


def parse_platform(text: str) -> str:
    """The platform's one spelling, from any of the usual ones."""
    system, _, processor = (_ALIASES.get(part, part) for part in text.strip().lower().partition("-"))
    if system not in SYSTEMS or processor not in PROCESSORS:
        raise InvalidError(
            f"{text!r} is not a platform: join one of {', '.join(SYSTEMS)} and one of {', '.join(PROCESSORS)}"
            " with a dash, as in linux-x86_64"
        )
    return f"{system}-{processor}"
