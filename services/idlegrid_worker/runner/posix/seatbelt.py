"""The command that runs a program in macOS's sandbox. Paths go in as parameters, never into the profile's text."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from idlegrid_worker.portable import is_within

PROGRAM = "/usr/bin/sandbox-exec"
VARIABLE = "IDLEGRID_SEATBELT"
"""In a runner's environment, if its jobs are sandboxed: a `Seatbelt`, as JSON."""

_SOFTWARE = (
    *("/bin", "/sbin", "/usr", "/opt", "/private/etc", "/private/var/select", "/private/var/db/timezone"),
    *("/Applications", "/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/System/Library", "/System/Volumes/Preboot/Cryptexes"),
)

# system.sb is Apple's own list of what any process needs. Of two rules that match, the later holds.
_BASE = """(version 1)
(deny default)
(import "system.sb")
(allow process-fork process-exec sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-read* file-write-data (subpath "/dev/fd") (literal "/dev/null"))"""

_NETWORK = """(system-network)
(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.trustd"))"""

_READ = "allow file-read* file-map-executable"


class Seatbelt(NamedTuple):
    shares: Sequence[str]
    hidden: Sequence[str]
    """Even if they lie in a share."""

    def shows(self, path: str) -> bool:
        places = (os.path.abspath(path), os.path.realpath(path))
        return all(is_within(each, (*_SOFTWARE, *self.shares)) and not is_within(each, self.hidden) for each in places)

    def command(self, own_folder: str, *software: str | None, network: bool) -> list[str]:
        """To go before the program and its arguments."""
        rules = [
            *((_READ, path) for path in (*_SOFTWARE, *self.shares)),
            *(("deny file-read* file-write*", path) for path in self.hidden),
            # A program must be able to follow the way to its own folder.
            *(("allow file-read-metadata", path) for path in self.hidden),
            *((_READ, path) for path in software if path),
            (f"{_READ} file-write* network-bind network-outbound", own_folder),
        ]
        lines = [f'({rule} (subpath (param "PATH{at}")))' for at, (rule, _) in enumerate(rules)]
        parameters = [word for at, (_, path) in enumerate(rules) for word in ("-D", f"PATH{at}={path}")]
        return [PROGRAM, *parameters, "-p", "\n".join([_BASE, *lines, *[_NETWORK] * network]), "--"]
