import math
import os
from pathlib import Path

import click
import pytest

from idlegrid_model.ads import worker_party
from idlegrid_model.limits import GIB
from idlegrid_model.protocol import Capacity
from idlegrid_worker import system
from idlegrid_worker.cli.options import Options
from idlegrid_worker.cli.plan import check
from idlegrid_worker.owner.policy import PRESETS, Cap, load_policy

EVERY_KEY = """\
# Café on the first floor
start_after: 20 minutes
resume_after: 90s
evict_after: never
owner_load: 1.5
on_battery: run
hours: mon-fri 18:00-08:00, sat-sun
time_zone: europe/berlin
cpus: 50%
memory: 4 GB
disk: 10%
processes: 100
network: yes
checkpoint_grace: 1m
probes: [x11, terminals]
displays: ":0, :1"
"""


def plan_for(policy, **options):
    return check(Options(join="secret", url="http://127.0.0.1:1", gpus=0, policy=policy, **options))


@pytest.mark.parametrize(
    "saved",
    [
        EVERY_KEY.encode(),
        EVERY_KEY.replace("\n", "\r\n").encode("utf-8-sig"),
        EVERY_KEY.replace("\n", "\r\n").encode("utf-16"),
        EVERY_KEY.replace(": ", ":\t").encode("cp1252"),
        EVERY_KEY.replace("_after", " After").encode(),
    ],
    ids=["plain", "notepad", "powershell", "tabs", "spaces"],
)
def test_every_key_is_read_however_the_file_was_saved(tmp_path, saved):
    (path := tmp_path / "policy").write_bytes(saved)
    assert load_policy(str(path)) == PRESETS["desktop"]._replace(
        name=str(path),
        start_after=1200,
        resume_after=90,
        evict_after=math.inf,
        owner_load=1.5,
        minds_battery=False,
        hours="mon-fri 18:00-08:00, sat-sun",
        time_zone="Europe/Berlin",
        cpus=Cap(share=0.5),
        memory=Cap(4 * GIB),
        disk=Cap(share=0.1),
        processes=100,
        network=True,
        checkpoint_grace=60,
        probes=("x11", "terminals"),
        displays=(":0", ":1"),
    )


def test_jobs_resume_no_later_than_new_ones_would_start(policy_file):
    assert [load_policy(policy_file(f"start_after: {text}")).resume_after for text in ("1m", "1h")] == [60, 300]


@pytest.mark.parametrize(
    ("lines", "needs"),
    [
        (["cpus: 1"], (True, True, True)),
        (["owner_load: ignore", "on_battery: run"], (True, False, False)),
        (["base: dedicated", "hours: weekends"], (False, False, False)),
        (["base: dedicated", "start_after: 1m"], (True, False, False)),
        (["START = true", "SUSPEND: OnBattery", "CONTINUE = !OnBattery  # on mains"], (False, False, True)),
    ],
)
def test_only_what_a_policy_minds_is_probed(policy_file, lines, needs):
    assert load_policy(policy_file(*lines)).needs == needs


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nothing", "is empty"),
        ("cpus: 1\nstart_afer: 5m", ":2: a policy has no key 'start_afer'; did you mean 'start_after'?"),
        ("SUSPND = true", "did you mean 'SUSPEND'?"),
        ("WANT_SUSPEND = True", ":1: HTCondor's WANT_SUSPEND is not supported; remove it"),
        ("SUSPEND_VANILLA: true", "HTCondor's SUSPEND_VANILLA is not supported"),
        ("KILL = False", "HTCondor's KILL is not supported"),
        ("start_after: 15", ":1: start_after: '15' is not a duration"),
        ("start_after:", ":1: start_after has no value"),
        ("cpus: 1\ncpus: 2", ":2: cpus is given twice"),
        ("cpus: 0", "at least 1"),
        ("cpus: 150%", "at most 100%"),
        ("memory: 4096", "not a size"),
        ("owner_load: 0,5", "is not a load"),
        ("on_battery: no", "not one of suspend, run"),
        ("hours: 9-5", "can be read in two ways"),
        ("time_zone: Berlin", "did you mean 'Europe/Berlin'?"),
        ("probes: x11, logid", "did you mean 'logind'?"),
        ("displays: lab:0", "not a display of this machine"),
        ("caps:\n  cpus: 2", ":1: a policy has no nested keys"),
        ("cpus: 1\nmemory 4G", ":2: "),
        ("cpus: 1\n\0", ":2: this is not text"),
        ("CONTINUE: !OnBattery", "single quotes"),
        ("cpus: 1\nSTART = KeyboardIdle > > 1", ":2: START"),
        ("START = KeybordIdle > 1", ":1: START refers to KeybordIdle, which this worker does not have; did you mean"),
        ('START = "KeyboardIdle > 900"', "leave out the double quotes"),
        ("START = Name == lab7", "put text in double quotes"),
        ('SUSPEND = Owner == "ada"', "only START can choose among jobs"),
        ("START = $(CPUIdle)", "$(CPUIdle) is not defined"),
        ("START = $(START) && true", "contains itself"),
        ("START = true\nstart_after: 1m", ":2: START replaces start_after"),
        ("START = true\nSUSPEND = false\nCONTINUE = true\nowner_load: 1", "use OwnerLoad in them"),
    ],
)
def test_a_mistake_is_named_with_its_place(policy_file, text, words):
    with pytest.raises(click.UsageError) as refusal:
        plan_for(path := policy_file(text))
    assert refusal.value.message.startswith(path) and words in refusal.value.message


def test_a_clause_of_start_is_told_from_the_workers_own_requirements(policy_file):
    path = policy_file('START = KeyboardIdle > 60 && (RequestMemory<=4096) && (Owner == "a" || Owner == "b")')
    ad = plan_for(path, attr={"Requirements": "RequestCpus < 3"}).ad
    party = worker_party(ad, Capacity(version=0, free_cpus=0, free_memory=0))
    assert [each.source for each in party.conditions] == ["Requirements", *["the policy's START"] * 2]


def test_caps_bound_the_options_too_but_a_preset_s_do_not(policy_file, monkeypatch):
    monkeypatch.setattr(system, "usable_cpus", lambda: 8)
    monkeypatch.setattr(system, "total_memory", lambda: 16 * GIB)

    def offer(policy, **options):
        plan = plan_for(policy, **options)
        return plan.ad.cpus, plan.ad.memory / GIB, plan.disk

    large = {"cpus": 64, "memory": 12 * GIB, "disk": 5 * GIB}
    assert [offer("desktop"), offer("dedicated")] == [(8, 8, None), (8, 16, None)]
    assert offer("desktop", **large) == (64, 12, 5 * GIB)
    capped = policy_file("cpus: 40%", "memory: 4G", "disk: 1G")
    assert offer(capped) == offer(capped, **large) == (3, 4, GIB)
    assert offer(capped, cpus=1, memory=GIB, disk=5) == (1, 1, 5)
    assert offer(policy_file("cpus: 100", "memory: 1T"))[:2] == (8, 16)


def test_a_load_in_percent_is_of_the_whole_machine(policy_file, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    assert load_policy(policy_file("owner_load: 25%")).owner_load == 2


def test_the_policies_in_the_manual_are_read(policy_file):
    blocks = (Path(__file__).parents[3] / "docs" / "desktops.md").read_text().split("```")[1::2]
    texts = [block.partition("\n")[2] for block in blocks if block.startswith(("yaml", "ini"))]
    policies = [plan_for(policy_file(text)).policy for text in texts]
    assert any(policy.hours for policy in policies) and any(len(policy.formulas) == 4 for policy in policies)
