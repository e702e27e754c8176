"""No scheduler at all: a posix_spawn loop with two processes in flight."""

import contextlib
import os
import select
import shutil

from tests.benchmarks.common import SLOTS, System, serve


class Floor(System):
    def submit(self, command, count):
        return command, count, SLOTS

    def submit_chain(self, command, length):
        return command, length, 1

    def collect(self, handle):
        command, count, slots = handle
        program, environment = shutil.which(command[0]), {"PATH": os.environ["PATH"]}
        running, outputs = {}, []
        while len(outputs) < count:
            while len(running) < slots and len(outputs) + len(running) < count:
                reader, writer = os.pipe()
                pid = os.posix_spawn(program, command, environment, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)])
                os.close(writer)
                running[reader] = (pid, bytearray())
            for reader in select.select(running, [], [])[0]:
                pid, output = running[reader]
                if data := os.read(reader, 65536):
                    output += data
                    continue
                os.close(reader)
                del running[reader]
                assert os.waitpid(pid, 0)[1] == 0
                outputs.append(bytes(output))
        return outputs


if __name__ == "__main__":
    serve(contextlib.nullcontext(Floor()))
