"""A program on a pseudo-terminal."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress

from tests.support.waiting import wait_until


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self.written = b""
        self._descriptor = descriptor
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def await_text(self, text):
        wait_until(lambda: text.encode() in self.written, 60, repr(text))

    def finish(self):
        """The exit status, and all that was written."""
        status = self.process.wait(60)
        self._reader.join(60)
        return status, self.written.decode()

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._descriptor, 65536):
                self.written += chunk


@contextmanager
def on_terminal(command, env, rows=24, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, 120, 0, 0))
    env = {name: value for name, value in env.items() if name not in ("NO_COLOR", "COLUMNS", "LINES")}
    env |= {"TERM": "xterm", "LC_ALL": "C.UTF-8"} | variables
    with subprocess.Popen(["setsid", "--ctty", *command], env=env, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        terminal = Terminal(run, ours)
        try:
            yield terminal
        finally:
            run.kill()
            terminal.finish()
            os.close(ours)
