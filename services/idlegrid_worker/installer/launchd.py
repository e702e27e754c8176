"""macOS: a daemon under an account of its own, or else an agent of the user's."""

import plistlib

from idlegrid_model.errors import InvalidError
from idlegrid_worker.installer.layout import STOP_SECONDS, Layout, Target
from idlegrid_worker.installer.steps import Remove, Run, Step, Write

ACCOUNT = "_idlegrid"

_LABEL = "idlegrid.worker"
_ROLE_ACCOUNT_IDS = range(450, 500)
_NOBODY_GROUP = "-2"


def default_folder(target: Target) -> str:
    return f"{target.settings}-data"


def install(layout: Layout) -> list[Step]:
    target = layout.target
    # launchd refuses for as long as the old worker is still stopping.
    patience = STOP_SECONDS if layout.is_upgrade else 0
    return [
        layout.beginning(),
        *_new_account(layout),
        *layout.folders(),
        *layout.files(),
        *([Run(layout.change_owner(ACCOUNT))] if target.machine_wide else []),
        Write(_plist_file(target), _plist(layout)),
        _boot_out(target),
        Run(["launchctl", "bootstrap", _domain(target), _plist_file(target)], patience=patience),
    ]


def uninstall(layout: Layout) -> list[Step]:
    target = layout.target
    has_account = target.machine_wide and ACCOUNT in target.user_ids
    return [
        _boot_out(target),
        layout.await_stop(),
        Remove(_plist_file(target)),
        *([Run(["dscl", ".", "-delete", f"/Users/{ACCOUNT}"])] if has_account else []),
        *layout.removals(),
    ]


def where_is_the_log(layout: Layout) -> str:
    return layout.log_file


def _new_account(layout: Layout) -> list[Step]:
    taken = layout.target.user_ids
    if not layout.target.machine_wide or ACCOUNT in taken:
        return []
    if not (free := set(_ROLE_ACCOUNT_IDS).difference(taken.values())):
        raise InvalidError(f"every user id from 450 to 499 is taken; make an account named {ACCOUNT} yourself")
    properties = {
        "UniqueID": str(min(free)),
        "PrimaryGroupID": _NOBODY_GROUP,
        "UserShell": "/usr/bin/false",
        "NFSHomeDirectory": "/var/empty",
        "Password": "*",
        "IsHidden": "1",
    }
    return [Run(["dscl", ".", "-create", f"/Users/{ACCOUNT}", name, value]) for name, value in properties.items()]


def _plist(layout: Layout) -> str:
    job = {
        "Label": _LABEL,
        "ProgramArguments": layout.command(logs_to_file=True),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 30,
        "ExitTimeOut": STOP_SECONDS,
        "StandardErrorPath": layout.log_file,
        **({"UserName": ACCOUNT} if layout.target.machine_wide else {}),
    }
    try:
        return plistlib.dumps(job, sort_keys=False).decode()
    except ValueError:
        raise InvalidError("launchd cannot be given an option that has a control character in it") from None


def _boot_out(target: Target) -> Run:
    return Run(["launchctl", "bootout", f"{_domain(target)}/{_LABEL}"], may_fail=True)


def _domain(target: Target) -> str:
    return "system" if target.machine_wide else f"gui/{target.user_id}"


def _plist_file(target: Target) -> str:
    folder = "/Library/LaunchDaemons" if target.machine_wide else f"{target.home}/Library/LaunchAgents"
    return f"{folder}/{_LABEL}.plist"
