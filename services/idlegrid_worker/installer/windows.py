"""Windows: a service, and at each logon a reporter, since no service can see the keyboard."""

import ntpath
from subprocess import list2cmdline

from idlegrid_worker.installed import NAME
from idlegrid_worker.installer.layout import STOP_SECONDS, Layout, Target
from idlegrid_worker.installer.steps import Run, Step

ACCOUNT = "NT AUTHORITY\\LocalService"
"""Unlike an account of the service's own, it may ask who is logged on. The service's files go by its own identity."""

_IDENTITY = f"NT SERVICE\\{NAME}"
# By number, since their names depend on the language of Windows.
_SYSTEM, _ADMINISTRATORS, _USERS = "*S-1-5-18", "*S-1-5-32-544", "*S-1-5-32-545"
_AT_LOGON = "HKLM\\SOFTWARE\\Microsoft\\Windows\\CurrentVersion\\Run"
_HOST = "import sys; sys.path.append(sys.argv[1]); from idlegrid_worker.installer.service_host import main; main(*sys.argv[2:])"


def default_folder(target: Target) -> str:
    return f"{target.settings}-data"


def install(layout: Layout) -> list[Step]:
    reporter = layout.reporter(ntpath.join(ntpath.dirname(layout.target.python), "pythonw.exe"))
    # Doing it again would open the folder for a moment, with the token in it.
    is_set_up = layout.earlier is not None and layout.earlier.folder == layout.folder
    return [
        *_service(layout),
        *layout.folders(),
        *_restrict(layout.target.settings, f"{_USERS}:(OI)(CI)RX", f"{_IDENTITY}:(OI)(CI)RX"),
        *([] if is_set_up else _restrict(layout.folder, f"{_USERS}:(X,RA)", f"{_IDENTITY}:(OI)(CI)F")),
        _icacls(layout.owner_folder, "/grant", f"{_USERS}:(RX,W)", f"{_USERS}:(OI)(IO)M"),
        *layout.files(),
        Run(["reg", "add", _AT_LOGON, "/v", NAME, "/d", list2cmdline(reporter), "/f"]),
        Run(["net", "start", NAME], patience=STOP_SECONDS * bool(layout.earlier)),
    ]


def uninstall(layout: Layout, *, purge: bool) -> list[Step]:
    return [
        _stop(),
        Run(["sc", "delete", NAME], may_fail=True, warning="the service may not have been removed"),
        Run(["reg", "delete", _AT_LOGON, "/v", NAME, "/f"], may_fail=True),
        *layout.removals(purge=purge),
    ]


def where_is_the_log(layout: Layout) -> str:
    return layout.log_file


def _service(layout: Layout) -> list[Step]:
    target = layout.target
    # Nothing trims the log's file, and at `info` it would grow with every job.
    worker = layout.command(log_level="warning")
    # A virtual environment's python.exe only starts the real one, and Windows talks to no process but the first.
    host = [target.base_python, "-I", "-S", "-c", _HOST, target.packages, layout.log_file, *worker]
    settings = ["binPath=", list2cmdline(host), "start=", "auto", "obj=", ACCOUNT, "DisplayName=", "idlegrid worker"]
    return [
        *([_stop()] if layout.earlier else []),
        Run(["sc", "create", NAME, *settings], may_fail=True),
        Run(["sc", "config", NAME, *settings]),
        Run(["sc", "description", NAME, "Lends this machine to a grid while nobody is using it."]),
        Run(["sc", "failure", NAME, "reset=", "86400", "actions=", "restart/30000"]),
        Run(["sc", "sidtype", NAME, "unrestricted"]),
        # Jobs would inherit the right to impersonate other accounts.
        Run(["sc", "privs", NAME, "SeChangeNotifyPrivilege"]),
    ]


def _stop() -> Run:
    return Run(["net", "stop", NAME], may_fail=True)


def _restrict(folder: str, *grants: str) -> list[Step]:
    """Any user may have made the folder beforehand, and kept rights to it."""
    full = (f"{account}:(OI)(CI)F" for account in (_SYSTEM, _ADMINISTRATORS))
    return [
        _icacls(folder, "/setowner", _ADMINISTRATORS),
        _icacls(folder, "/reset"),
        _icacls(folder, "/inheritance:r", "/grant:r", *full, *grants),
    ]


def _icacls(path: str, *words: str) -> Run:
    return Run(["icacls", path, *words, "/L", "/Q"])
