"""Jobs that note each of their starts in a file, and then run until they are told to end."""

import psutil

from tests.support.waiting import wait_until


class Ledger:
    def __init__(self, folder):
        self._starts = folder / "ledger"
        self._gate = folder / "gate"
        self._starts.touch()
        self.script = (
            f'echo "$IDLEGRID_INDEX $IDLEGRID_WORKER $$" >> {self._starts}; echo "on $IDLEGRID_WORKER"; '
            f"until [ -e {self._gate} ]; do sleep 0.1; done"
        )

    def starts(self):
        """Each start's job index and worker."""
        return [(int(index), worker) for index, worker, _ in self._lines()]

    def wait_for_starts(self, count, timeout=30):
        wait_until(lambda: len(self.starts()) >= count, timeout, f"{count} starts")
        return self.starts()

    def is_running(self, start):
        return psutil.pid_exists(int(self._lines()[start][2]))

    def let_end(self):
        self._gate.touch()

    def _lines(self):
        return [line.split() for line in self._starts.read_text().splitlines()]
