"""The geometry of the graph and of the timeline, on seeded random input."""

import itertools
import random
from datetime import UTC, datetime

import pytest

pytestmark = pytest.mark.slow

LAY_OUT = """async ([steps, room]) => {
  const { stepTree } = await import("./pages/applications/step_tree.js");
  const { BOX, drawingOf, layOut } = await import("./pages/applications/graph_layout.js");
  const drawing = drawingOf(stepTree(steps).get("").children);
  if (!drawing) return null;
  const { places, ...layout } = await layOut(drawing, room);
  const drawn = drawing.boxes.flatMap((box) => box.members ?? box).map((step) => step.name);
  return { ...layout, places: [...places], drawn, box: BOX };
}"""

LANES = """async (attempts) => {
  const { rowsOf } = await import("./pages/applications/lanes.js");
  return rowsOf(attempts, 2e6);
}"""


@pytest.fixture
def page(grid, new_tab):
    return new_tab(grid, signed_in=False).open()


def step(name, needs):
    return {"name": name, "needs": needs, "counts": {"waiting": 1}, "verdict": None}


def random_steps(rng, count):
    names = ["constructor", "__proto__", *(f"s{n}" for n in range(count))]
    return [step(name, rng.sample(names[:at], min(at, rng.randrange(4)))) for at, name in enumerate(names)]


def test_a_step_is_drawn_once_within_the_frame_and_clear_of_the_others(page):
    for seed in range(30):
        rng = random.Random(seed)
        steps = random_steps(rng, rng.choice([0, 5, 20, 50, 300]))
        layout = page.evaluate(LAY_OUT, [steps, rng.choice([350, 1100])])
        if layout is None and len(steps) > 60:
            continue
        assert sorted(layout["drawn"]) == sorted(each["name"] for each in steps), seed
        width, height = layout["box"]["width"], layout["box"]["height"]
        for (_, one), (_, other) in itertools.combinations(layout["places"], 2):
            assert abs(one["x"] - other["x"]) >= width or abs(one["y"] - other["y"]) >= height, seed
        for arrow in layout["arrows"]:
            numbers = [float(each) for each in arrow["path"][1:].replace("C", ",").replace(" ", ",").split(",")]
            assert all(0 < x < layout["width"] for x in numbers[::2]), seed
            assert all(0 < y < layout["height"] for y in numbers[1::2]), seed


def test_a_chain_of_thousands_is_not_laid_out(page):
    steps = [step(f"s{n}", [f"s{n - 1}"] if n else []) for n in range(5000)]
    assert page.evaluate(LAY_OUT, [steps, 1100]) is None


def test_a_worker_has_as_many_lanes_as_it_had_attempts_at_once(page):
    rng = random.Random(1)

    def attempt(job):
        start = rng.randrange(1000)
        started, ended = (datetime.fromtimestamp(at, UTC).isoformat() for at in (start, start + rng.randrange(1, 60)))
        end = {"ended": None, "outcome": None} if job % 50 == 0 else {"ended": ended, "outcome": "succeeded"}
        return {"job": f"1_{job}", "worker": rng.choice(["pc10", "pc9", "__proto__"]), "started": started, **end}

    rows = page.evaluate(LANES, [attempt(job) for job in range(400)])
    assert [row["worker"] for row in rows] == ["__proto__", "pc9", "pc10"]
    assert sum(len(row["bars"]) for row in rows) == 400
    for row in rows:
        at_once = [
            [each["lane"] for each in row["bars"] if each["from"] <= bar["from"] < each["to"]] for bar in row["bars"]
        ]
        assert all(len(lanes) == len(set(lanes)) for lanes in at_once)
        assert row["lanes"] == max(map(len, at_once))
