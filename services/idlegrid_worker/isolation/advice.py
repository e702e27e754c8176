"""What to do about a Linux machine on which the sandbox does not start."""

import os
from pathlib import Path

_SETTINGS = (
    (
        "user/max_user_namespaces",
        "0",
        "User namespaces are off. As root, set the sysctl user.max_user_namespaces=10000",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "User namespaces are for root only. As root, set the sysctl kernel.unprivileged_userns_clone=1",
    ),
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces. As root, install the bubblewrap package and give it the profile in"
        " docs/sandbox.md, or set the sysctl kernel.apparmor_restrict_unprivileged_userns=0",
    ),
)
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv", "run/systemd/container", "run/secrets/kubernetes.io")
_IN_CONTAINER = (
    "This is a container, which must allow namespaces inside it. Run the worker there as an ordinary user, and start"
    " the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
    " --security-opt systempaths=unconfined"
)
_OTHERWISE = (
    "It needs user namespaces, and a bubblewrap that is not setuid; docs/sandbox.md lists what can be in the way"
)


def advice(root: Path = Path("/")) -> str:
    for name, value, remedy in _SETTINGS:
        setting = root / "proc/sys" / name
        if os.access(setting, os.R_OK) and setting.read_text().strip() == value:
            return remedy
    return _IN_CONTAINER if any(os.path.exists(root / mark) for mark in _CONTAINER_MARKS) else _OTHERWISE
