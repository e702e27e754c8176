"""A whole real grid for tests, driven through the real `idlegrid` command."""

import json
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from idlegrid_local.grid import LocalGrid
from idlegrid_local.home import read_access
from idlegrid_local.processes import inheritable_env
from tests.support.servers import stopped_afterwards

IDLEGRID = str(Path(sys.executable).with_name("idlegrid"))

_extra_workers = []


def new_name(stem):
    """For a user or group on the shared grid, where a fixed name may have been used by whichever test ran before."""
    return f"{stem}-{secrets.token_hex(4)}"


class RunningGrid:
    """The grid of one home. `running_grid` brings one up; `.cli("up")` does too."""

    def __init__(self, home, backends=None):
        self.home = home
        self.backends = backends
        self.local = LocalGrid(home)
        self.env = inheritable_env() | {"IDLEGRID_HOME": str(home)}
        self.takes_extra_workers = True
        self._cleanup = ExitStack()

    def __enter__(self):
        self._cleanup.enter_context(stopped_afterwards(self.local.supervision))
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def url(self):
        return read_access(self.home).url

    @property
    def token(self):
        return read_access(self.home).token

    @property
    def worker_url(self):
        return self.local.plan().worker_url()

    @property
    def join_token(self):
        return self.local.plan().settings.secrets.join_token

    def cli(self, *args, cwd=None, check=True, input=None, text=True):
        """Run `idlegrid ARGS`. Its output is text unless `text` is False."""
        __tracebackhide__ = True
        command = [IDLEGRID, *map(str, args)]
        stdin = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
        done = subprocess.run(command, cwd=cwd or self.home, env=self.env, capture_output=True, text=text, **stdin)
        assert not check or done.returncode == 0, f"{command[1:]} exited {done.returncode}:\n{done.stderr}"
        return done

    def json(self, *args, cwd=None, check=True):
        """Run a command with --json, and parse what it prints."""
        __tracebackhide__ = True
        end = args.index("--") if "--" in args else len(args)
        return json.loads(self.cli(*args[:end], "--json", *args[end:], cwd=cwd, check=check).stdout)

    def pid(self, service):
        """The pid of a process by its name, such as "api", "api-2" or "local-2"; None while it does not run."""
        return self.pids().get("local-1" if service == "worker" else service)

    def pids(self):
        return {each.name: each.pid for each in self.local.processes()}

    def metric(self, name, metric):
        """What one process says, summed over the labels."""
        text = urllib3.request("GET", f"{self.url_of(name)}/metrics", timeout=30).data.decode()
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return sum(sample.value for sample in samples if sample.name == metric)

    def url_of(self, name):
        """Where one process, such as "api-2", answers /healthz, /readyz and /metrics."""
        return self.local.plan().url(name)

    def log(self, name):
        """What a process has logged so far. Extra workers go by their names too."""
        return self.local.log(name).read_text(errors="replace")

    def start_worker(self, name, *options, prefix=()):
        """Start an extra worker that nothing restarts. `options` override the defaults; `prefix` wraps the command."""
        assert self.takes_extra_workers, "it would stay in other tests' lists of workers; use module_grid or make_grid"
        command = [
            *(*prefix, IDLEGRID, "worker", "start", "--url", self.worker_url, "--name", name, "--cpus", "1"),
            *("--dir", self.home / "extra-workers" / name, "--policy", "dedicated", "--sandbox", "none", *options),
        ]
        joins_itself = {"--join", "--join-file"} & set(options)
        joining = {"IDLEGRID_JOIN_TOKEN": self.join_token, **self.local.plan().trust_variables()}
        env = self.env | ({} if joins_itself else joining)
        with self.local.log(name).open("ab") as log:
            worker = subprocess.Popen(
                list(map(str, command)), env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._cleanup.callback(_end, worker)
        _extra_workers.append(worker)
        return worker


@contextmanager
def ending_new_workers():
    before = len(_extra_workers)
    yield
    while len(_extra_workers) > before:
        _end(_extra_workers.pop())


@contextmanager
def running_grid(servers, home, scale=None, env=None, **options):
    """`scale` is like {"warehouse": 2}; `env` has variables for the services, like {"IDLEGRID_LOG_LEVEL": "debug"}."""
    with servers.backends() as backends, RunningGrid(home, backends) as grid:
        grid.local.scale(scale or {})
        urls = {name: getattr(backends, name) for name in ("amqp_url", "mongo_url", "management_url")}
        grid.local.up(**urls | options, tuning=env or {})
        yield grid


def _end(process):
    # SIGKILL also ends a worker that a test has stopped, and a worker's jobs end with it.
    process.kill()
    process.wait()
