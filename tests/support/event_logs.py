"""Event logs as HTCondor's own library reads them, in a child process: it changes its whole process when imported."""

import json
import os
import subprocess
import sys

_READER = """
import json, sys, htcondor2
events = htcondor2.JobEventLog(sys.argv[1]).events(stop_after=0)
print(json.dumps([{**each, "kind": each.type.name, "time": each.timestamp} for each in events], default=str))
"""


def read_events(path):
    """Each one's attributes, with its `kind` and `time`."""
    env = os.environ | {"CONDOR_CONFIG": "ONLY_ENV"}
    done = subprocess.run([sys.executable, "-c", _READER, path], capture_output=True, text=True, env=env, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def kinds_in(path):
    return " ".join(event["kind"] for event in read_events(path))
