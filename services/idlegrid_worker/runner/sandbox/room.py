"""All that a sandboxed job can write to, in mount and IPC namespaces that are thrown away once a job has used them."""

import contextlib
import os
import resource
import stat
import sys
from collections.abc import Iterator, Mapping

from idlegrid_worker.removal import remove
from idlegrid_worker.runner.files.scratch import Scratch, placing, try_link
from idlegrid_worker.runner.messages import Cached, Request
from idlegrid_worker.runner.sandbox import FUSE, HOME, JOB, QUEUES, SHARED_MEMORY, TEMPORARY, WORKER_FOLDER, kernel

assert sys.platform == "linux"

_ON_DISK = {"job": JOB, "tmp": TEMPORARY, "home": HOME}
_WRITABLE = (*_ON_DISK.values(), SHARED_MEMORY, QUEUES)
_IPC_TABLES = ("shm", "sem", "msg")
_LONGEST_ROW = 1024

# Before this, the limit counted all of the user's processes on the machine.
_COUNTS_PROCESSES_BY_NAMESPACE = (5, 14)


class Room(Scratch):
    fuse_device = FUSE

    def __init__(
        self, root: str, worker_folder: str, capabilities: kernel.Capabilities, *, counts_processes: bool = True
    ) -> None:
        """The kernel can count a job's processes only in a user namespace of its own."""
        self._worker_folder = worker_folder
        super().__init__(self.reach(root))
        self.folder, self.temporary = JOB, TEMPORARY
        self._capabilities = capabilities
        self._hall = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._needs_limit = counts_processes
        self._module: tuple[str, int] | None = None
        self._ipc_tables: list[int] = []
        self._as_built: list[object] | None = None

    def reach(self, path: str) -> str:
        return WORKER_FOLDER + path.removeprefix(self._worker_folder)

    def as_job(self) -> contextlib.AbstractContextManager[None]:
        return self._capabilities

    def enter(self, request: Request) -> None:
        if self._needs_limit:
            self._limit_processes(request["limits"]["processes"])
        module = (root, os.stat(self.reach(root)).st_ctime_ns) if (root := request.get("module")) else None
        # Its folder may have been removed from outside, which must not be blamed on the job.
        if self._as_built is None or module != self._module or not os.stat(JOB).st_nlink:
            self._leave()
            self._build(root)
            self._module, self._as_built = module, self._state()

    def link_out(self, path: str, destination: str) -> bool:
        """A link cannot cross from one mount to another, so it is made from where the file really is."""
        return _is_alone() and try_link(f"{self.root}{path}", destination)

    def written_folders(self) -> list[str]:
        return [f"{self.root}/{name}" for name in _ON_DISK]

    def enters_user_namespace(self) -> bool:
        return False

    def measured_from_here(self) -> contextlib.AbstractContextManager[None]:
        """What is mounted in /job is not seen where that folder really is."""
        return contextlib.nullcontext()

    def shared_memory(self) -> int:
        files = os.statvfs(SHARED_MEMORY)
        with open("/proc/sysvipc/shm", "rb") as table:
            segments = sum(int(size) for row in list(table)[1:] for size in row.split()[-2:])
        return (files.f_blocks - files.f_bfree) * files.f_frsize + segments

    def has_ipc_objects(self) -> bool:
        rows = (os.pread(table, _LONGEST_ROW, 0).count(b"\n") for table in self._ipc_tables)
        return any(count > 1 for count in rows) or bool(os.listdir(QUEUES))

    def clear(self) -> None:
        try:
            if not self.is_untouched():
                self._leave()
        finally:
            self._forget()

    def remove(self) -> None:
        self._leave()
        super().remove()

    def _looks_untouched(self) -> bool:
        try:
            return self._as_built is not None and self._state() == self._as_built
        except OSError:
            return False

    def _state(self) -> list[object]:
        state: list[object] = [os.pread(table, _LONGEST_ROW, 0) for table in self._ipc_tables]
        for place in _WRITABLE:
            status = os.stat(place)
            state += status.st_ctime_ns, status.st_mode, self._listings.of(place, status)
        return state

    def _limit_processes(self, limit: int) -> None:
        """With room for the runner, and for the one too many by which the job is found out."""
        self._needs_limit = not limit
        release = tuple(int(part) for part in os.uname().release.replace("-", ".").split(".")[:2] if part.isdigit())
        if limit and release >= _COUNTS_PROCESSES_BY_NAMESPACE:
            # The machine's own limit may be lower.
            with contextlib.suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NPROC, (limit + 2, limit + 2))

    def _build(self, module: str | None) -> None:
        kernel.call("unshare", kernel.NEW_MOUNTS | kernel.NEW_IPC)
        if module is not None:
            self._show(module)
        for name, place in _ON_DISK.items():
            os.mkdir(folder := f"{self.root}/{name}", 0o700)
            with _keeping_contents(place):
                kernel.bind(folder, place)
        with _keeping_contents(SHARED_MEMORY):
            kernel.mount("tmpfs", SHARED_MEMORY, "nr_inodes=64k")
        kernel.mount("mqueue", QUEUES)
        self._ipc_tables = [os.open(f"/proc/sysvipc/{name}", os.O_RDONLY) for name in _IPC_TABLES]
        os.chdir(JOB)

    def _show(self, module: str) -> None:
        """At the path that it has outside, which may be written into its files."""
        above = module
        while not os.path.isdir(above):
            above = os.path.dirname(above)
        with _keeping_contents(above):
            kernel.mount("tmpfs", above, "mode=755")
        os.makedirs(module)
        kernel.bind(self.reach(module), module)
        kernel.make_read_only(module)
        kernel.make_read_only(above)

    def _share(self, files: Mapping[str, Cached]) -> set[str]:
        """Through an overlay, so that a job that changes one gets its own copy. With no overlays, none is shared."""
        lower, work, shared = f"{self.root}/inputs", f"{self.root}/work", set()
        for path, cached in files.items():
            with placing(path):
                os.makedirs(os.path.dirname(f"{lower}/{path}"), exist_ok=True)
            if not os.path.lexists(path) and try_link(self.reach(cached[0]), f"{lower}/{path}"):
                shared.add(path)
        os.mkdir(work)
        self._as_built = None
        try:
            # Unless it is volatile, its end waits until all of the disk has been synced.
            kernel.mount(
                "overlay", JOB, f"lowerdir={lower},upperdir={self.root}{JOB},workdir={work},userxattr,volatile"
            )
        except OSError:
            return set()
        os.chdir(JOB)
        return shared

    def _leave(self) -> None:
        self._as_built = None
        if not _is_alone():
            raise OSError("a process of the last job could not be ended")
        while self._ipc_tables:
            os.close(self._ipc_tables.pop())
        kernel.call("setns", self._hall, kernel.NEW_MOUNTS)
        for name in os.listdir(self.root):
            remove(f"{self.root}/{name}")


def _is_alone() -> bool:
    """Only then can no link be put in the place of a folder that the runner is working in."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return True
    return False


@contextlib.contextmanager
def _keeping_contents(place: str) -> Iterator[None]:
    """For a mount that would hide something, such as a share under /tmp. It stays as read-only as it was."""
    with contextlib.ExitStack() as stack:
        links, held = {}, {}
        for path in (f"{place}/{name}" for name in os.listdir(place)):
            if os.path.islink(path):
                links[path] = os.readlink(path)
            else:
                held[path] = os.open(path, os.O_PATH)
                stack.callback(os.close, held[path])
        yield
        for path, target in links.items():
            os.symlink(target, path)
        for path, descriptor in held.items():
            (os.mkdir if stat.S_ISDIR(os.fstat(descriptor).st_mode) else os.mknod)(path)
            kernel.bind(f"/proc/self/fd/{descriptor}", path)
