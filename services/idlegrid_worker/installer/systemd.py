"""Linux: a system unit under an account of its own, or else a unit of the user's."""

import re
from collections.abc import Sequence

from idlegrid_worker.installer.installed import NAME
from idlegrid_worker.installer.layout import STOP_SECONDS, Layout, Target
from idlegrid_worker.installer.steps import Remove, Run, Step, Write

ACCOUNT = NAME

_UNIT_NAME = f"{NAME}.service"
_PLAIN_WORD = re.compile(r"[\w@+=:,./-]+", re.ASCII)
_NO_LINGERING = "the worker will run only while you are logged in, until root runs `loginctl enable-linger` for you"

_UNIT = """\
# Written by `idlegrid worker install`, which will write it again. Make your changes with `systemctl edit`.

[Unit]
Description=idlegrid worker, which lends this machine to a grid
After=network.target

[Service]
ExecStart={command}
{account}Restart=on-failure
RestartSec=30
# The worker asks its jobs to end, and uploads their checkpoints.
KillMode=mixed
TimeoutStopSec={stop_seconds}
# Weights count only among siblings, so the unit sits beside the desktop's own slice.
Slice={slice}
CPUWeight=10
IOWeight=10
# A job that runs out of memory must not stop the worker.
OOMPolicy=continue
Delegate=yes
# PrivateTmp, ProtectProc, RestrictNamespaces and their like would break the sandbox or the idle probes.

[Install]
WantedBy={wanted_by}
"""

_AUTOSTART = """\
[Desktop Entry]
Type=Application
Name=idlegrid worker
Comment=Tells the idlegrid worker when this desktop is in use, so that its jobs give way
Exec={command}
NoDisplay=true
"""


def default_folder(target: Target) -> str:
    data = target.variables.get("XDG_DATA_HOME") or f"{target.home}/.local/share"
    return f"{'/var/lib' if target.machine_wide else data}/{NAME}"


def install(layout: Layout) -> list[Step]:
    target = layout.target
    autostart = _AUTOSTART.format(command=" ".join(map(_desktop_word, layout.reporter(target.python))))
    return [
        # It fails where systemd does not run, before anything has been changed.
        Run(_systemctl(target, "show", "--property=Version")),
        layout.beginning(),
        *_new_account(layout),
        *layout.folders(),
        *layout.files(),
        _hand_over(layout),
        Write(_unit_file(target), _unit(layout)),
        Write(_autostart_file(target), autostart),
        Run(_systemctl(target, "daemon-reload")),
        Run(_systemctl(target, "enable", _UNIT_NAME)),
        Run(_systemctl(target, "restart", _UNIT_NAME)),
    ]


def uninstall(layout: Layout) -> list[Step]:
    target = layout.target
    has_account = target.machine_wide and ACCOUNT in target.user_ids
    return [
        Run(_systemctl(target, "disable", "--now", _UNIT_NAME), may_fail=True, warning="it may not have been stopped"),
        layout.await_stop(),
        Remove(_unit_file(target)),
        Remove(_autostart_file(target)),
        Run(_systemctl(target, "daemon-reload"), may_fail=True),
        *([Run(["userdel", ACCOUNT])] if has_account else []),
        *layout.removals(),
    ]


def where_is_the_log(layout: Layout) -> str:
    return f"`journalctl {'' if layout.target.machine_wide else '--user '}-u {NAME}`"


def _new_account(layout: Layout) -> list[Step]:
    if not layout.target.machine_wide or ACCOUNT in layout.target.user_ids:
        return []
    home = ("--home-dir", layout.folder, "--no-create-home")
    return [Run(["useradd", "--system", "--user-group", *home, "--shell", "/usr/sbin/nologin", ACCOUNT])]


def _hand_over(layout: Layout) -> Step:
    if layout.target.machine_wide:
        return Run(layout.change_owner(f"{ACCOUNT}:"))
    return Run(["loginctl", "enable-linger", str(layout.target.user_id)], may_fail=True, warning=_NO_LINGERING)


def _unit(layout: Layout) -> str:
    wide = layout.target.machine_wide
    return _UNIT.format(
        command=_unit_command(layout.command()),
        account=f"User={ACCOUNT}\n" if wide else "",
        stop_seconds=STOP_SECONDS,
        slice="-.slice" if wide else "background.slice",
        wanted_by="multi-user.target" if wide else "default.target",
    )


def _unit_command(command: Sequence[str]) -> str:
    """systemd looks for variables in the arguments, but not in the program's path."""
    return " ".join(map(_unit_word, [command[0], *(argument.replace("$", "$$") for argument in command[1:])]))


def _unit_word(text: str) -> str:
    if _PLAIN_WORD.fullmatch(text):
        return text
    escaped = re.sub(r"[\x00-\x1f\x7f]", lambda found: f"\\x{ord(found[0]):02x}", re.sub(r'["\\]', r"\\\g<0>", text))
    return f'"{escaped.replace("%", "%%")}"'


def _desktop_word(text: str) -> str:
    """It is escaped twice: as an argument, and as a value."""
    if _PLAIN_WORD.fullmatch(text):
        return text
    quoted = '"' + re.sub(r'["`$\\]', r"\\\g<0>", text) + '"'
    return quoted.replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n").replace("\r", "\\r")


def _systemctl(target: Target, *words: str) -> list[str]:
    return ["systemctl", *([] if target.machine_wide else ["--user"]), *words]


def _unit_file(target: Target) -> str:
    return f"{'/etc/systemd/system' if target.machine_wide else f'{_own_settings(target)}/systemd/user'}/{_UNIT_NAME}"


def _autostart_file(target: Target) -> str:
    return f"{'/etc/xdg' if target.machine_wide else _own_settings(target)}/autostart/{NAME}.desktop"


def _own_settings(target: Target) -> str:
    return target.settings.rpartition("/")[0]
