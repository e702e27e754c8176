"""logind, GNOME and Wayland compositors, as stand-ins: python-dbusmock on a real bus, and a socket of the test's."""

import contextlib
import math
import os
import socket
import struct
import subprocess
import threading
import time

import pytest

from idlegrid_worker.owner.senses import logind, wayland, wire
from idlegrid_worker.owner.senses.sight import Sight, combined
from tests.idlegrid_worker.owner.stand_ins import need, running
from tests.support.waiting import wait_until

DBUSMOCK = ("/usr/bin/python3", "-m", "dbusmock")
LOGIND, MUTTER = "org.freedesktop.login1", "org.gnome.Mutter.IdleMonitor"


@pytest.fixture(autouse=True)
def _a_bus_of_its_own(monkeypatch):
    need("dbus-daemon", "dbus-send")
    command = ["dbus-daemon", "--session", "--nofork", "--print-address"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as daemon:
        address = daemon.stdout.readline().strip()
        for kind in ("SYSTEM", "SESSION"):
            monkeypatch.setenv(f"DBUS_{kind}_BUS_ADDRESS", address)
        yield


def send(service, path, method, *arguments):
    command = ["dbus-send", "--session", "--print-reply", f"--dest={service}", path, method, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def mock_of(service, *arguments):
    if subprocess.run([DBUSMOCK[0], "-c", "import dbusmock"], capture_output=True).returncode:
        pytest.skip("install python3-dbusmock")
    with running([*DBUSMOCK, *arguments], stdout=subprocess.DEVNULL):
        wait_until(lambda: service in send("org.freedesktop.DBus", "/", "org.freedesktop.DBus.ListNames"))
        yield


def test_a_session_that_no_probe_sees_is_in_use_until_it_tells_logind_otherwise(monkeypatch):
    def session_has(**values):
        for name, value in values.items():
            arguments = (f"string:{LOGIND}.Session", f"string:{name}", f"variant:{value}")
            send(LOGIND, "/org/freedesktop/login1/session/c1", "org.freedesktop.DBus.Properties.Set", *arguments)
        return combined([probe()])

    monkeypatch.setattr(logind, "_LIST_EVERY", 0)
    probe = logind.Logind(os.environ)
    assert probe() is None
    with mock_of(LOGIND, "--template", "logind"):
        session = ("string:c1", "string:seat0", "uint32:1000", "string:owner", "boolean:true")
        send(LOGIND, "/org/freedesktop/login1", "org.freedesktop.DBus.Mock.AddSession", *session)
        assert session_has(Type="string:tty") == (math.inf, None)
        assert session_has(Type="string:x11", Class="string:greeter") == (math.inf, None)
        _, trouble = session_has(Class="string:user", Display="string::0", IdleHint="boolean:false")
        assert "no probe can see into the X11 session" in trouble
        assert combined([probe(), Sight(70, seen=frozenset([":0"]))]) == (70, None)
        since = f"uint64:{int((time.monotonic() - 100) * 1e6)}"
        idle, trouble = session_has(Type="string:wayland", IdleHint="boolean:true", IdleSinceHintMonotonic=since)
        assert 100 <= idle < 160 and trouble is None
        assert session_has(IdleHint="boolean:false", Active="boolean:false") == (math.inf, None)


class Compositor:
    """It speaks as much of Wayland as an idle client needs."""

    def __init__(self, path, *protocols):
        self.globals = ["wl_compositor", "wl_seat", *protocols]
        self.objects = {1: "wl_display"}
        self.answering = True
        self.listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._serve, daemon=True).start()

    def tell(self, event):
        [notification] = [number for number, kind in self.objects.items() if kind == "notification"]
        self._send(notification, ["idled", "resumed"].index(event))

    def _serve(self):
        with self.listener:
            self._client, _ = self.listener.accept()
        with contextlib.suppress(ConnectionError), self._client, self._client.makefile("rb") as requests:
            while header := requests.read(8):
                receiver, request, size = struct.unpack("IHH", header)
                self._answer(self.objects[receiver], request, requests.read(size - 8))

    def _answer(self, kind, request, body):
        match kind, request, struct.unpack(f"{len(body) // 4}I", body):
            case "wl_display", 0, (callback,):
                if self.answering:
                    self._send(callback, 0, bytes(4))
                    self._send(1, 1, struct.pack("I", callback))
            case "wl_display", 1, (registry,):
                self.objects[registry] = "wl_registry"
                for number, name in enumerate(map(str.encode, self.globals)):
                    self._send(registry, 0, struct.pack(f"II{len(name) + 1}sI", number, len(name) + 1, name, 1))
            case "wl_registry", 0, (number, length, *_, 1, new):
                assert body[8 : 8 + length] == f"{self.globals[number]}\0".encode()
                self.objects[new] = self.globals[number]
            case ("ext_idle_notifier_v1", 1, (new, 500, seat)) | ("org_kde_kwin_idle", 0, (new, seat, 500)):
                assert self.objects[seat] == "wl_seat"
                self.objects[new] = "notification"

    def _send(self, sender, event, body=b""):
        self._client.sendall(struct.pack("IHH", sender, event, 8 + len(body)) + body)


@pytest.fixture
def wayland_probe(tmp_path):
    return wayland.Wayland({"XDG_RUNTIME_DIR": str(tmp_path), "WAYLAND_DISPLAY": "w"})


@pytest.mark.parametrize("protocol", ["ext_idle_notifier_v1", "org_kde_kwin_idle"])
def test_a_compositor_tells_of_idleness_and_one_that_hangs_is_not_idle(wayland_probe, tmp_path, protocol, monkeypatch):
    monkeypatch.setattr(wire, "_PATIENCE", 0.5)
    assert wayland_probe() is None
    compositor = Compositor(tmp_path / "w", protocol)
    assert combined([wayland_probe()]) == (0, None)
    compositor.tell("idled")
    assert 0.5 <= wayland_probe().idle < wayland_probe().idle < 60
    compositor.tell("resumed")
    assert wayland_probe().idle == 0
    compositor.tell("idled")
    compositor.answering = False
    assert combined([wayland_probe()])[1] == "no probe can see into the Wayland session: timed out"


def test_a_compositor_that_does_not_tell_leaves_the_session_unseen(wayland_probe, tmp_path):
    Compositor(tmp_path / "w")
    assert "does not tell of idleness" in combined([wayland_probe()])[1]


def test_gnome_is_asked_in_its_own_way(wayland_probe, tmp_path):
    (tmp_path / "w").touch()
    path = "/org/gnome/Mutter/IdleMonitor/Core"
    with mock_of(MUTTER, MUTTER, path, MUTTER):
        method = (f"string:{text}" for text in (MUTTER, "GetIdletime", "", "t", "ret = 90500"))
        send(MUTTER, path, "org.freedesktop.DBus.Mock.AddMethod", *method)
        assert combined([wayland_probe()]) == (90.5, None)
