"""Random DAGs, against a plain model of DAGMan, and under whatever a user may do to them."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.support.dags import JOB, Dag
from tests.support.sim import Sim

SKIP, UNLESS, ABORT = 2, 3, 4


@dataclass
class Node:
    name: str
    parents: list[str]
    pre: bool
    post: bool
    retries: int
    is_final: bool
    noop: bool = False
    inner: list["Node"] = field(default_factory=list)


def random_nodes(rng, depth=0):
    nodes = []
    for number in range(rng.randint(1, 4 - depth)):
        is_final = number > 1 and rng.random() < 0.4
        parents = [] if is_final else [each.name for each in nodes if rng.random() < 0.4]
        retries = 0 if is_final else rng.choice((0, 0, 1, 2))
        nodes.append(node := Node(f"n{number}", parents, rng.random() < 0.3, rng.random() < 0.3, retries, is_final))
        if is_final:
            break
        node.noop = rng.random() < 0.1
        if depth < 2 and not node.noop and rng.random() < 0.25:
            node.inner = random_nodes(rng, depth + 1)
    return nodes


def write(nodes, path, files, sub, extra=""):
    lines = ["MAXJOBS all 2"]
    for node in nodes:
        name = node.name
        if node.inner:
            write(node.inner, f"{name}-{path}", files, sub, extra)
            lines.append(f"SUBDAG EXTERNAL {name} {name}-{path}")
        else:
            lines.append(f"{'FINAL' if node.is_final else 'JOB'} {name} {sub}" + " NOOP" * node.noop)
        lines += [f"SCRIPT PRE {name} script", f"PRE_SKIP {name} {SKIP}"] * node.pre
        lines += [f"SCRIPT POST {name} script"] * node.post
        lines += [f"PARENT {parent} CHILD {name}" for parent in node.parents]
        if not node.is_final:
            lines += [f"RETRY {name} {node.retries} UNLESS-EXIT {UNLESS}", f"CATEGORY {name} all", extra.format(name)]
    files[path] = "\n".join(lines)
    return files


class Statuses:
    """Each run of each job has its own, whatever the order."""

    def __init__(self, seed):
        self.seed, self.runs = seed, Counter()

    def __call__(self, name):
        self.runs[name] += 1
        return random.Random(f"{self.seed} {name} {self.runs[name]}").choice((0, 0, 0, 0, 1, 1, SKIP, UNLESS, -9))


class Model:
    def __init__(self, seed):
        self.run, self.rescues = Statuses(seed), {}

    def dag(self, nodes, prefix=""):
        done = self.rescues.pop(prefix, set())
        for node in nodes:
            if node.name not in done and done.issuperset(node.parents) and self.node(node, prefix + node.name):
                done.add(node.name)
        final = nodes[-1].name if nodes[-1].is_final else None
        has_succeeded = final in done if final else len(done) == len(nodes)
        if not has_succeeded or not prefix:
            self.rescues[prefix] = done - {final}
        return has_succeeded

    def node(self, node, name):
        for _ in range(node.retries + 1):
            if (status := self.one_try(node, name)) in (0, UNLESS):
                break
        return status == 0

    def one_try(self, node, name):
        if node.pre and (status := self.run(f"{name}.pre")):
            return 0 if status == SKIP else status
        status = 0 if node.noop else 1 - self.dag(node.inner, f"{name}.") if node.inner else self.run(name)
        return self.run(f"{name}.post") if node.post else status


def run_to_the_end(dag, rng, status_of):
    while running := dag.start():
        dag.end(name := rng.choice(running), status_of(name))
        assert all(len(step.node.dag.out) <= 2 for step in dag.application.ordered if step.node)


def seeds(quick):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, 8 * quick))]


@pytest.mark.parametrize("seed", seeds(20))
def test_the_same_jobs_run_as_under_dagman_and_its_rescue_dags(seed):
    rng = random.Random(seed)
    nodes, model, statuses = random_nodes(rng), Model(seed), Statuses(seed)
    files = write(nodes, "flow.dag", {}, "job.sub")
    dag = Dag(Sim(), files["flow.dag"], files, restarts=seed % 2 == 0)
    for _ in range(3):
        run_to_the_end(dag, rng, statuses)
        assert dag.state == ("succeeded" if model.dag(nodes) else "failed")
        assert statuses.runs == model.run.runs
        assert statuses.runs == {job.name: len(job.attempts) for job in dag.sim.jobs(dag.id) if job.attempts}
        if dag.state == "succeeded":
            break
        dag.act("retry")


@pytest.mark.parametrize("seed", seeds(15))
def test_whatever_was_done_to_a_dag_retries_bring_it_to_a_good_end(seed):
    rng, sim = random.Random(seed), Sim()
    two = {"two.sub": f"{JOB}queue 2\n"}
    files = write(random_nodes(rng), "flow.dag", two, "two.sub", f"ABORT-DAG-ON {{}} {ABORT} RETURN {seed % 2}")
    dag = Dag(sim, files["flow.dag"], files, restarts=seed % 3 == 0)
    for _ in range(30):
        if rng.random() < 0.6 and (running := dag.start()):
            dag.end(rng.choice(running), rng.choice((0, 0, 0, 1, ABORT)))
        else:
            target = rng.choice([None, None, *dag.jobs(), *dag.application.steps])
            dag.act(rng.choice(("hold", "release", "release", "cancel", "retry", "retry")), target)
    for _ in range(3):
        dag.act("release")
        dag.act("retry")
        run_to_the_end(dag, rng, lambda name: 0)
    assert dag.state == "succeeded"
    assert all(step.is_settled for step in dag.application.top.steps.values())
