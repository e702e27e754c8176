"""MPI jobs on machines of their own, of which only some reach each other."""

import pytest

from tests.support.networks import Networks, needs_namespaces
from tests.support.waiting import wait_until

pytestmark = [needs_namespaces, pytest.mark.slow]

PORTS = "50000-50099"


class Site:
    def __init__(self, networks, grid):
        self.networks, self.grid = networks, grid
        self._token = grid.json("token", "create", "--role", "worker")["token"]

    def worker(self, name, *lans, options=()):
        machine = self.networks.machine(*lans)
        self.grid.start_worker(name, "--join", self._token, *options, prefix=machine.prefix)
        return machine

    def await_workers(self, count):
        wait_until(lambda: sum(each["state"] == "idle" for each in self.grid.json("workers")) == count, timeout=90)

    def submit(self, *names):
        among = " || ".join(f'Name == "{name}"' for name in names)
        script = "echo $IDLEGRID_WORKER $IDLEGRID_HOSTS $IDLEGRID_PORT"
        return self.grid.json("submit", "--mpi", str(len(names)), "--requirements", among, "--shell", script)["id"]

    def hosts(self, application):
        self.grid.cli("wait", application, "--timeout", "90s")
        lines = [line.split() for line in self.grid.cli("logs", application).stdout.splitlines()]
        return set(lines[0][1].split(",")), int(lines[0][2])

    def refusal(self, application):
        def why():
            answer = self.grid.json("why", f"{application}_0")
            return answer["reason"] == "unreachable" and answer["message"]

        return wait_until(why, timeout=90)


@pytest.fixture
def site(make_grid):
    with Networks() as networks:
        yield Site(networks, make_grid(workers=0, listen=networks.outside))


def test_jobs_go_only_where_workers_reach_each_other_both_ways(site):
    networks = site.networks
    lab, office, home = (networks.lan(f"10.{number}.0.0/24") for number in (1, 2, 3))
    networks.nat(home, lab)
    # Both have 192.168.1.2 on a switch of their own, and the same port.
    twins = [networks.lan("192.168.1.0/24", routed=False) for _ in range(2)]
    six, ports = networks.lan("fd00:6::/64", routed=False), ("--mpi-ports", PORTS)
    lab1 = site.worker("lab1", lab, twins[0], options=ports)
    lab2 = site.worker("lab2", lab, twins[0], six, options=ports)
    office1 = site.worker("office1", office, twins[1], six, options=ports)
    home1 = site.worker("home1", home)
    site.await_workers(4)
    assert not any(machine.listening() for machine in (lab1, lab2, office1, home1))

    assert site.hosts(site.submit("lab1", "lab2"))[0] == {lab1.addresses[0], lab2.addresses[0]}
    assert not home1.listening()
    # At office1's private address, lab2 finds lab1.
    assert site.hosts(site.submit("lab2", "office1"))[0] == {lab2.addresses[2], office1.addresses[2]}

    hidden, apart = site.submit("lab1", "home1"), site.submit("lab1", "lab2", "office1")
    assert "lab1 does not reach home1 at port" in site.refusal(hidden)
    assert "nly some pairs reach each other" in site.refusal(apart)
    networks.connect(lab, office)
    assert site.hosts(apart)[0] == {machine.addresses[0] for machine in (lab1, lab2, office1)}
    site.grid.cli("cancel", hidden)
    wait_until(lambda: not any(machine.listening() for machine in (lab1, lab2, office1, home1)), timeout=90)


def test_a_firewall_needs_only_the_range_and_one_that_closes_is_noticed(site):
    lab, fast = site.networks.lan("10.1.0.0/24"), site.networks.lan("10.5.0.0/24", routed=False)
    options = ("--mpi-ports", PORTS, "--mpi-address", "eth1")
    machines = [site.worker(name, lab, fast, options=options) for name in "ab"]
    for machine in machines:
        machine.firewall(but=PORTS)
    site.await_workers(2)
    hosts, port = site.hosts(site.submit("a", "b"))
    assert (hosts, 50000 < port <= 50099) == ({"10.5.0.2", "10.5.0.3"}, True)

    for machine in machines:
        machine.no_firewall()
        machine.firewall()
    shut_out = site.submit("a", "b")
    assert "2 islands" in site.refusal(shut_out)
    for machine in machines:
        machine.no_firewall()
    assert site.hosts(shut_out)[0] == hosts
