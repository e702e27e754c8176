"""Which errors on the event loop end the process."""

import subprocess
import sys

_PROGRAM = """
import asyncio, socket, sys

from idlegrid_worker.lifetime import run_and_exit


class Reader(asyncio.Protocol):
    def __init__(self):
        self.lost = asyncio.Event()

    def data_received(self, data):
        raise RuntimeError("a bug of ours")

    def connection_lost(self, error):
        self.lost.set()


async def work(event):
    loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
    transport, reader = await loop.create_connection(Reader, sock=ours)
    theirs.send(b"x") if event == "data" else transport.abort()
    await reader.lost.wait()
    try:
        transport.write(b"x")
    except RuntimeError as error:
        if event == "our write":
            loop.call_exception_handler({"message": "Exception in callback", "exception": error})
        else:
            # The race cannot be brought about at will. This is how uvloop reports it.
            loop.call_exception_handler({"message": "Fatal error", "exception": error, "transport": transport})
        print("went on")


run_and_exit(work(sys.argv[1]))
"""


def after(event):
    done = subprocess.run([sys.executable, "-c", _PROGRAM, event], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_write_by_tls_to_a_socket_that_has_closed_under_it_is_survived():
    status, said = after("its write")

    assert status == 0 and "went on" in said


def test_such_a_write_of_ours_ends_the_process():
    status, said = after("our write")

    assert status == 1 and "internal error" in said


def test_a_bug_in_reading_from_a_connection_ends_the_process():
    status, said = after("data")

    assert status == 1 and "a bug of ours" in said
