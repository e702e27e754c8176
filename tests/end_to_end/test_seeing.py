"""What an operator can see of one job: its events, its lines in every log, and the metrics."""

import json

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support.rest import Rest
from tests.support.waiting import wait_until

SERVICES = ("api", "coordinator", "scheduler", "worker-gateway", "warehouse")


def figures(grid, service):
    page = urllib3.request("GET", f"{grid.url_of(service)}/metrics").data.decode()
    samples = (sample for family in text_string_to_metric_families(page) for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def lines_about(grid, service, job):
    lines = (json.loads(line) for line in grid.log(service).splitlines() if line.startswith("{"))
    return [line["event"] for line in lines if job in line.get("jobs", ())]


def test_one_job_can_be_followed_through_events_logs_and_metrics(grid):
    rest = Rest(grid.url, grid.token)
    failures = ("idlegrid_attempts_total", "failed")
    before = figures(grid, "coordinator")[failures]
    application = rest.submit(shell='[ "$IDLEGRID_ATTEMPT" = 2 ]', retries=1)
    assert rest.wait(application)["state"] == "succeeded"
    job = f"{application}_0"

    events = [(event["event"], event["attempt"]) for event in rest.json("GET", f"/jobs/{job}/events")]
    assert events == [("submitted", None), ("started", 1), ("failed", 1), ("started", 2), ("succeeded", 2)]
    wait_until(lambda: lines_about(grid, "coordinator", job) == ["jobs assigned", "attempts ended"] * 2)
    assert lines_about(grid, "worker-gateway", job)
    assert figures(grid, "coordinator")[failures] > before
    assert figures(grid, "scheduler")["idlegrid_scheduler_active",] == 1
    assert [figures(grid, service)["idlegrid_ready",] for service in SERVICES] == [1] * 5


def test_no_log_has_a_secret_and_no_metric_a_strangers_text(grid):
    rest = Rest(grid.url, grid.token)
    user = rest.as_new("user", "researcher")
    rest.wait(rest.submit(run=["cat", "in"], inputs=[rest.upload("in", b"secrets")], env={"PASSWORD": "hunter2"}))
    assert [user.request("GET", path).status for path in ("/made-up", "/applications/77777")] == [404, 404]

    saved = grid.local.plan().settings.secrets
    secrets = [saved.signing_key, saved.bootstrap_token, saved.join_token, user.headers["Authorization"].split()[1]]
    secrets += ["hunter2", urllib3.util.parse_url(grid.backends.amqp_url).auth.partition(":")[2]]
    logs = "".join(map(grid.log, (*SERVICES, "local-1")))
    assert [secret for secret in secrets if secret in logs] == []
    labels = {label for key in figures(grid, "api") for label in key}
    assert "/api/v1/applications/{id}" in labels
    assert not [label for label in labels if "made-up" in label or "77777" in label]
