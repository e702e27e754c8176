"""Stands in for workers' ports and the networks between them: it answers `Listen` as real workers would."""

import random
from collections import Counter
from dataclasses import dataclass, field
from ipaddress import ip_interface

from idlegrid_model.reach import Listener, Reachability, probe_password
from idlegrid_worker.peers.findings import Findings
from idlegrid_worker.peers.probing import worth_dialling

LOOPBACK = "127.0.0.1/8"


@dataclass(eq=False)
class Station:
    name: str
    addresses: dict
    """Each with the name of the wire that it is on."""

    host: str
    hidden: bool = False
    """It lets nothing in."""

    failure: str = ""
    listener: Listener | None = None
    findings: Findings = field(default_factory=Findings)
    closes_at: float = 0.0
    told: Reachability | None = None


class Switchboard:
    """A worker that has not been plugged in is on the wire `lan` with the others."""

    def __init__(self, seed=0):
        self.stations = {}
        self.cut = set()
        """Pairs of names, of which the first does not reach the second."""

        self.probes = Counter()
        self._random = random.Random(seed)
        self._by_listener = {}
        self._version = 0

    def plug(self, name, wire="lan", *, addresses=None, host=None, **faults):
        """`addresses` maps each, such as 10.0.0.5/24, to its wire."""
        number = len(self.stations) + 1
        addresses = {f"10.0.{number >> 8}.{number & 255}/16": wire} if addresses is None else addresses
        self.stations[name] = Station(name, {**addresses, LOOPBACK: f"within {host or name}"}, host or name, **faults)

    def obey(self, name, order, now):
        """Returns what the worker's `Capacity.reach` then is."""
        station = self._station(name)
        station.closes_at = now + order.seconds
        if station.listener is None and not station.failure:
            self.doubt(name)
        for probe in order.probes:
            if not station.findings.is_fresh(probe.listener, now):
                station.findings.note(probe.listener, self._reached(station, probe), now)
        return self.reach(name, now)

    def doubt(self, name):
        station = self._station(name)
        station.listener = Listener(self._random.randbytes(16), 50000, tuple(station.addresses), station.host)
        station.findings = Findings()
        self._by_listener[station.listener.id] = station

    def reach(self, name, now):
        station = self._station(name)
        if now >= station.closes_at:
            station.listener = station.told = None
            return None
        news = (station.listener, station.failure, now > station.closes_at - 10, station.findings.told(now))
        if station.told is None or station.told != Reachability(station.told.version, *news):
            self._version += 1
            station.told = Reachability(self._version, *news)
        return station.told

    def connects(self, name, other, address):
        source, target = self._station(name), self._station(other)
        wires = [wire for own, wire in target.addresses.items() if own.partition("/")[0] == address]
        is_open = not (target.hidden or (name, other) in self.cut)
        return is_open and any(wire in source.addresses.values() for wire in wires)

    def _station(self, name):
        if name not in self.stations:
            self.plug(name)
        return self.stations[name]

    def _reached(self, station, probe):
        target = self._by_listener[probe.listener]
        self.probes[station.name, target.name] += 1
        if not target.listener or probe_password(target.listener.key, probe.password.label) != probe.password:
            return 0
        dialled = worth_dialling(probe, map(ip_interface, station.addresses))
        return sum(bit for bit, address in dialled.items() if self.connects(station.name, target.name, address))
