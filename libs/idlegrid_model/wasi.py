"""Reads enough of a WebAssembly file to tell whether it is a WASI command. Its code is for the runtime to judge."""

from collections.abc import Iterator

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import GIB

MAGIC = b"\0asm"
INTERFACE = "wasi_snapshot_preview1"
PAGE = 65536
MOST_MEMORY = 4 * GIB

_VERSION = b"\x01\0\0\0"
_COMPONENT = b"\x01\0"
_IMPORTS, _MEMORIES, _EXPORTS = 2, 5, 7
_FUNCTION, _MEMORY = 0, 2
_HAS_MAXIMUM = 1
_LONGEST_NUMBER = 10
_REBUILD = "build it for wasm32-wasi (WASI preview 1)"

_CALLS = """
    args_get args_sizes_get environ_get environ_sizes_get clock_res_get clock_time_get fd_advise fd_allocate fd_close
    fd_datasync fd_fdstat_get fd_fdstat_set_flags fd_fdstat_set_rights fd_filestat_get fd_filestat_set_size
    fd_filestat_set_times fd_pread fd_prestat_get fd_prestat_dir_name fd_pwrite fd_read fd_readdir fd_renumber fd_seek
    fd_sync fd_tell fd_write path_create_directory path_filestat_get path_filestat_set_times path_link path_open
    path_readlink path_remove_directory path_rename path_symlink path_unlink_file poll_oneoff proc_exit proc_raise
    sched_yield random_get sock_accept sock_recv sock_send sock_shutdown
"""


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, count: int) -> memoryview:
        if count > len(self.rest):
            raise InvalidError("it is cut short or damaged; copy or build it again")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self) -> int:
        value = 0
        for place in range(_LONGEST_NUMBER):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                return value
        raise InvalidError("it is damaged; copy or build it again")

    def name(self) -> str:
        return bytes(self.take(self.number())).decode(errors="replace")


def check_command(content: bytes) -> int:
    """Returns the bytes of memory that it starts with. Raises InvalidError, with a sentence about "it"."""
    sections = dict(_sections(content))
    empty = memoryview(b"\0")
    _check_imports(_Reader(sections.get(_IMPORTS, empty)))
    exports = set(_exports(_Reader(sections.get(_EXPORTS, empty))))
    if ("_start", _FUNCTION) not in exports:
        raise InvalidError("it is a library, with no _start; link it as a program, with a main")
    if ("memory", _MEMORY) not in exports:
        raise InvalidError(f"it exports no memory; {_REBUILD}")
    return _first_memory(_Reader(sections.get(_MEMORIES, empty)))


def _sections(content: bytes) -> Iterator[tuple[int, memoryview]]:
    if not content.startswith(MAGIC):
        is_text = content.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"(module", b";;"))
        raise InvalidError(
            "it is WebAssembly's text; assemble it with wat2wasm" if is_text else f"it is not WebAssembly; {_REBUILD}"
        )
    reader = _Reader(memoryview(content)[len(MAGIC) :])
    if (version := bytes(reader.take(len(_VERSION)))) != _VERSION:
        what = "a component, as for WASI preview 2" if version.endswith(_COMPONENT) else "of an unknown version"
        raise InvalidError(f"it is {what}; {_REBUILD}")
    while reader.rest:
        yield reader.take(1)[0], reader.take(reader.number())


def _check_imports(reader: _Reader) -> None:
    calls = _CALLS.split()
    for _ in range(reader.number()):
        module, name, kind = reader.name(), reader.name(), reader.take(1)[0]
        if kind == _MEMORY or name == "thread-spawn":
            raise InvalidError(f"it imports its memory or starts threads; {_REBUILD}, without threads")
        if module != INTERFACE or kind != _FUNCTION or name not in calls:
            raise InvalidError(f"it imports {f'{module}.{name}'[:100]!r}, which WASI does not provide; {_REBUILD}")
        reader.number()


def _exports(reader: _Reader) -> Iterator[tuple[str, int]]:
    for _ in range(reader.number()):
        yield reader.name(), reader.take(1)[0]
        reader.number()


def _first_memory(reader: _Reader) -> int:
    if reader.number() != 1 or reader.number() not in (0, _HAS_MAXIMUM):
        raise InvalidError(f"it must have one memory, of 32 bits and not shared; {_REBUILD}, without threads")
    return reader.number() * PAGE
