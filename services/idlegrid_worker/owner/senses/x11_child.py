"""A program that answers each line of its input with an X display's idle time, in milliseconds.

It is a process of its own because Xlib ends the process when its server goes away. Its arguments are the display and
the cookie files to try. If it cannot go on, its last line says why.
"""

import ctypes
import os
import signal
import sys
from ctypes import byref, c_char_p, c_int, c_ulong, c_void_p

assert sys.platform != "win32"

_PATIENCE = 10


class _Info(ctypes.Structure):
    _fields_ = (
        ("window", c_ulong),
        ("state", c_int),
        ("kind", c_int),
        ("til_or_since", c_ulong),
        ("idle", c_ulong),
        ("event_mask", c_ulong),
    )


def _serve(name: str, cookie_files: list[str]) -> str:
    try:
        xlib, saver = ctypes.CDLL("libX11.so.6"), ctypes.CDLL("libXss.so.1")
    except OSError:
        return "cannot be asked without libXss; install libxss1 or libXScrnSaver"
    xlib.XOpenDisplay.restype, xlib.XDefaultRootWindow.restype = c_void_p, c_ulong
    signal.alarm(_PATIENCE)
    for path in cookie_files:
        os.environ["XAUTHORITY"] = path
        if display := c_void_p(xlib.XOpenDisplay(c_char_p(os.fsencode(name)))):
            break
    else:
        return "is not there, or does not admit this account"
    unused, info, root = byref(c_int()), _Info(), c_ulong(xlib.XDefaultRootWindow(display))
    if xlib.XQueryExtension(display, b"XWAYLAND", unused, unused, unused):
        return "belongs to a Wayland session"
    signal.alarm(0)
    while sys.stdin.buffer.readline():
        signal.alarm(_PATIENCE)
        if not saver.XScreenSaverQueryInfo(display, root, byref(info)):
            return "has no MIT-SCREEN-SAVER extension"
        signal.alarm(0)
        os.write(1, b"%d\n" % info.idle)
    return ""


if __name__ == "__main__":
    print(_serve(sys.argv[1], sys.argv[2:]))
