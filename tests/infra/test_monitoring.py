"""infra/monitoring, against Prometheus's own tool and against what a real grid serves."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from idlegrid_local import conda
from idlegrid_local.services import SERVICES
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "infra" / "monitoring"
RULES = YAML(typ="safe").load(MONITORING / "alerts.yml")["groups"][0]["rules"]
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"].replace("$__rate_interval", "1m") for panel in PANELS for target in panel["targets"]]
METRIC = r"idlegrid_\w+"


@pytest.fixture(scope="module")
def promtool(tmp_path_factory):
    program = shutil.which("promtool") or unpack_promtool(tmp_path_factory.mktemp("promtool"))

    def run(*arguments):
        done = subprocess.run([program, *arguments], cwd=MONITORING, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def unpack_promtool(folder):
    """conda-forge's Prometheus lacks it. Debian's is only unpacked, because installing it would start a server."""
    program = conda.cache_folder() / "promtool"
    for package in ("prometheus", "promtool"):
        if not program.exists() and shutil.which("apt-get"):
            subprocess.run(["apt-get", "download", package], cwd=folder, capture_output=True)
            for archive in folder.glob(f"{package}_*.deb"):
                subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
            if (unpacked := folder / "usr/bin/promtool").exists():
                program.parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.move(unpacked, program.with_suffix(".new"))).replace(program)
    if not program.exists():
        pytest.skip("needs promtool on PATH, or apt's package lists")
    return program


@pytest.fixture(scope="module")
def served(grid):
    """The samples that the five services serve, by name. A counter that has counted nothing has only its name."""

    def scrape():
        found = {}
        for service in SERVICES:
            page = urllib3.request("GET", f"{grid.url_of(service)}/metrics").data.decode()
            for family in text_string_to_metric_families(page):
                found.setdefault(family.name + "_total" * (family.type == "counter"), [])
                for sample in family.samples:
                    found.setdefault(sample.name, []).append(sample.labels | {"service": service})
        return found

    grid.cli("run", "--", "true")
    wait_until(lambda: scrape().get("idlegrid_queue_messages"), what="the api to read the queues")
    return scrape()


def test_prometheus_accepts_the_configurations_and_the_rules(promtool):
    promtool("check", "config", "prometheus.yml", "prometheus-kubernetes.yml")


def test_every_alert_fires_when_it_should_and_none_on_a_healthy_grid(promtool):
    promtool("test", "rules", "alerts.test.yml")
    tested = set(re.findall(r'alertname="(\w+)"', (MONITORING / "alerts.test.yml").read_text()))
    assert tested == {rule["alert"] for rule in RULES if rule["annotations"]["action"]}
    assert len(tested) == len(RULES)


def test_prometheus_accepts_the_dashboards_queries(promtool, tmp_path):
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


@pytest.mark.parametrize("query", [*(rule["expr"] for rule in RULES), *QUERIES], ids=lambda query: query[:60])
def test_a_real_grid_serves_the_metrics_and_labels_that_a_query_names(served, query):
    names = re.findall(METRIC, query)
    assert set(names) <= served.keys()
    if samples := [labels for name in names for labels in served[name]]:
        named = re.findall(r"(\w+)[=!]~?\"", query) + ", ".join(re.findall(r"by \((.*?)\)", query)).split(", ")
        assert set(named) - {""} <= set().union(*samples)


def test_the_manual_lists_exactly_the_metrics_and_alerts_that_there_are(served):
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    families = {re.sub(r"_(bucket|count|sum)$", "", name) for name in served if name.startswith("idlegrid_")}
    assert set(re.findall(f"`({METRIC})", manual)) == families
    assert set(re.findall(r"`(Idlegrid\w+)`", manual)) == {rule["alert"] for rule in RULES}
