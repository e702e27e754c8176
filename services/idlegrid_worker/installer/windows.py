"""Windows: a service, and at each logon a reporter, since no service can see the keyboard."""

import json
import ntpath
from subprocess import list2cmdline

from idlegrid_worker.installer.installed import NAME
from idlegrid_worker.installer.layout import STOP_SECONDS, Layout, Target
from idlegrid_worker.installer.steps import Run, Step, Write

ACCOUNT = "NT AUTHORITY\\LocalService"
"""Unlike an account of the service's own, it may ask who is logged on. The service's files go by its own identity."""

_IDENTITY = f"NT SERVICE\\{NAME}"
# By number, since their names depend on the language of Windows.
_SYSTEM, _ADMINISTRATORS, _USERS = "*S-1-5-18", "*S-1-5-32-544", "*S-1-5-32-545"
_AT_LOGON = "HKLM\\SOFTWARE\\Microsoft\\Windows\\CurrentVersion\\Run"
_HOST = (
    "import sys; sys.path.append(sys.argv[1]);"
    " from idlegrid_worker.installer.service_host import main; main(sys.argv[2])"
)


def default_folder(target: Target) -> str:
    return ntpath.join(target.variables.get("PROGRAMDATA", "C:\\ProgramData"), NAME)


def install(layout: Layout) -> list[Step]:
    target = layout.target
    reporter = layout.reporter(ntpath.join(ntpath.dirname(target.python), "pythonw.exe"))
    return [
        layout.beginning(),
        *_remove_service(target),
        *_new_service(layout),
        *layout.folders(),
        # Doing it again would open the folder for a moment, with the token in it.
        *([] if layout.is_upgrade and layout.has_token else _restrict(layout)),
        *layout.files(),
        Run(_tool(target, "reg", "add", _AT_LOGON, "/v", NAME, "/d", list2cmdline(reporter), "/f")),
        Run(_tool(target, "net", "start", NAME)),
    ]


def uninstall(layout: Layout) -> list[Step]:
    return [
        *_remove_service(layout.target, warning="the service may not have been removed"),
        layout.await_stop(),
        Run(_tool(layout.target, "reg", "delete", _AT_LOGON, "/v", NAME, "/f"), may_fail=True),
        *layout.removals(),
    ]


def where_is_the_log(layout: Layout) -> str:
    return layout.log_file


def _new_service(layout: Layout) -> list[Step]:
    target = layout.target
    # In the service's own command line, Windows would replace each %NAME% among the options.
    file = target.join(target.settings, "service.json")
    worker = json.dumps({"log": layout.log_file, "command": layout.command(logs_to_file=True)}, indent=2)
    # A virtual environment's python.exe only starts the real one, and Windows talks to no process but the first.
    line = list2cmdline([target.base_python, "-I", "-S", "-c", _HOST, target.packages, file])
    settings = ["binPath=", line, "start=", "auto", "obj=", ACCOUNT, "DisplayName=", "idlegrid worker"]
    optional = {
        ("description", "Lends this machine to a grid while nobody is using it."): None,
        ("failure", "reset=", "86400", "actions=", "restart/30000"): "the service will not be restarted if it fails",
        ("sidtype", "unrestricted"): "the service has no identity of its own, and so may be kept from its folder",
        ("privs", "SeChangeNotifyPrivilege"): "jobs may keep LocalService's right to impersonate other accounts",
    }
    return [
        Write(file, worker),
        # The name is taken until the old service has stopped.
        Run(_tool(target, "sc", "create", NAME, *settings), patience=STOP_SECONDS if layout.is_upgrade else 0),
        *(
            Run(_tool(target, "sc", verb, NAME, *words), may_fail=True, warning=warning)
            for (verb, *words), warning in optional.items()
        ),
    ]


def _remove_service(target: Target, warning: str | None = None) -> list[Step]:
    return [
        Run(_tool(target, "net", "stop", NAME), may_fail=True),
        Run(_tool(target, "sc", "delete", NAME), may_fail=True, warning=warning),
    ]


def _restrict(layout: Layout) -> list[Step]:
    """Any user may have made the folder beforehand, and kept rights to it."""
    full = (f"{account}:(OI)(CI)F" for account in (_SYSTEM, _ADMINISTRATORS, _IDENTITY))
    changes = [
        (layout.folder, "/setowner", _ADMINISTRATORS, "/T"),
        (layout.folder, "/reset", "/T"),
        (layout.folder, "/inheritance:r", "/grant:r", *full, f"{_USERS}:(X,RA)"),
        (layout.owner_folder, "/grant", f"{_USERS}:(RX,W)", f"{_USERS}:(OI)(IO)M"),
    ]
    return [Run(_tool(layout.target, "icacls", *words, "/L", "/Q")) for words in changes]


def _tool(target: Target, name: str, *arguments: str) -> list[str]:
    """By its whole path, since Windows would look in the current folder first."""
    return [ntpath.join(target.variables.get("SYSTEMROOT", "C:\\Windows"), "System32", f"{name}.exe"), *arguments]
