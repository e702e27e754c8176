"""A sandboxed runner's start. bubblewrap has shown it the whole machine, so that its Python can load from anywhere,
and has built the jobs' view on top of its scratch folder."""

import contextlib
import os
import resource
import sys

from idlegrid_worker.runner.host import Host
from idlegrid_worker.runner.main import serve
from idlegrid_worker.runner.sandbox import GATE, HOME, NOBODY, TERMINALS, USER, filters, kernel
from idlegrid_worker.runner.sandbox.room import Room

assert sys.platform == "linux"


def main(scratch: str, worker_folder: str) -> None:
    host = Host()
    try:
        move_in(scratch)
        _confine()
        room = Room(scratch, worker_folder, kernel.Capabilities())
    except OSError as error:
        sys.exit(f"the sandbox cannot be set up: {error}")
    serve(room, host.new_tree)


def move_in(view: str) -> None:
    kernel.change_root(view)
    # A module's path could now be one that a job writes to.
    sys.meta_path.clear()
    kernel.mount("devpts", TERMINALS, "newinstance,ptmxmode=0666,max=256", with_devices=True)
    _describe_machine(*((os.getuid(), os.getgid()) if os.getuid() else (NOBODY, NOBODY)))
    os.chmod(GATE, 0)
    kernel.make_read_only("/")


def _describe_machine(user: int, group: int) -> None:
    """The machine's own files would name its people. One that has been put in the view stays."""
    files = {
        "passwd": f"{USER}:x:{user}:{group}::{HOME}:/bin/sh\nroot:x:0:0::/:/bin/sh\n",
        "group": f"{USER}:x:{group}:\nroot:x:0:\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        "hosts": f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost\n",
    }
    for name, text in files.items():
        if not os.path.exists(path := f"/etc/{name}"):
            with open(path, "x") as file:
                file.write(text)
            os.chmod(path, 0o644)


def _confine() -> None:
    if os.getuid() == 0:
        _give_up_root()
    _write("/proc/sys/user/max_user_namespaces", "0")
    kernel.empty_bounds()
    kernel.set_option(kernel.DUMPABLE, 0)
    _forgo_core_dumps()
    filters.keep_from_abstract_sockets()
    filters.filter_calls()


def _forgo_core_dumps() -> None:
    """Only at a limit of 1 is a dump not piped to the machine's crash reporter, which would show it to the owner."""
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (1, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def _give_up_root() -> None:
    """Even with no capability, root could read its own files under /usr, and would have no limit on processes."""
    _enter_user_namespace()
    kernel.call("unshare", kernel.NEW_MOUNTS)
    become_nobody()


def become_nobody() -> None:
    """With the capabilities that it has."""
    kernel.set_option(kernel.KEEP_CAPABILITIES, 1)
    os.setgroups([])
    os.setresgid(NOBODY, NOBODY, NOBODY)
    os.setresuid(NOBODY, NOBODY, NOBODY)
    kernel.Capabilities()


def _enter_user_namespace() -> None:
    """One in which every user is as outside. Only a process that stays outside may say so."""
    (reader, writer), runner = os.pipe(), os.getpid()
    if (helper := os.fork()) == 0:
        try:
            os.close(writer)
            if os.read(reader, 1):
                for name in ("uid_map", "gid_map"):
                    with open(f"/proc/self/{name}") as own:
                        ranges = [f"{first} {first} {count}\n" for first, _, count in map(str.split, own)]
                    _write(f"/proc/{runner}/{name}", "".join(ranges))
        finally:
            os._exit(0)
    kernel.call("unshare", kernel.NEW_USERS)
    os.write(writer, b"go")
    os.waitpid(helper, 0)
    os.close(reader)
    os.close(writer)


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
