"""A genetic search for a short round trip through some cities. Every random choice is seeded, so all runs agree."""

import json
import math
import random
import sys
from pathlib import Path

SEED = 1
CITIES = 150
SURVIVORS = 10
BROODS = 4
CHILDREN_PER_BROOD = 12
PATIENCE = 3
"""Generations without gain, as in workflow.yaml."""

Tour = list[int]


def distances() -> list[list[int]]:
    chance = random.Random(SEED)
    places = [(chance.randrange(1000), chance.randrange(1000)) for _ in range(CITIES)]
    return [[math.isqrt((x - u) ** 2 + (y - v) ** 2) for u, v in places] for x, y in places]


DISTANCE = distances()


def length(tour: Tour) -> int:
    return sum(DISTANCE[tour[at - 1]][city] for at, city in enumerate(tour))


def founders() -> list[Tour]:
    chance = random.Random(SEED)
    return fittest([chance.sample(range(CITIES), CITIES) for _ in range(SURVIVORS)])


def broods(population: list[Tour], generation: int) -> list[list[Tour]]:
    chance = random.Random(f"{SEED} {generation}")
    return [[child(*chance.sample(population, 2), chance) for _ in range(CHILDREN_PER_BROOD)] for _ in range(BROODS)]


def child(mother: Tour, father: Tour, chance: random.Random) -> Tour:
    """A stretch of one parent's trip, and then the other cities in the other's order. One city then moves."""
    first, last = sorted(chance.sample(range(CITIES), 2))
    kept = set(mother[first:last])
    tour = mother[first:last] + [city for city in father if city not in kept]
    tour.insert(chance.randrange(CITIES), tour.pop(chance.randrange(CITIES)))
    return tour


def untangled(tour: Tour) -> Tour:
    """Reverses stretches of the trip for as long as that shortens it. This is most of the work."""
    tour, is_shorter = list(tour), True
    while is_shorter:
        is_shorter = False
        for first in range(1, CITIES - 1):
            for last in range(first + 1, CITIES):
                a, b, c, d = tour[first - 1], tour[first], tour[last], tour[(last + 1) % CITIES]
                if DISTANCE[a][c] + DISTANCE[b][d] < DISTANCE[a][b] + DISTANCE[c][d]:
                    tour[first : last + 1] = reversed(tour[first : last + 1])
                    is_shorter = True
    return tour


def fittest(tours: list[Tour]) -> list[Tour]:
    """The shortest first, and only one of each length, so that the population stays varied."""
    by_length = {length(tour): tour for tour in sorted(tours)}
    return [by_length[each] for each in sorted(by_length)[:SURVIVORS]]


def description(tour: Tour, generation: int) -> str:
    return f"A round trip of length {length(tour):,}, found in generation {generation}:\n{' '.join(map(str, tour))}\n"


# The steps of the workflow.


def read(path: str | Path):
    return json.loads(Path(path).read_text())


def write(path: str, value: object) -> None:
    Path(path).write_text(json.dumps(value))


def start() -> None:
    write("population.json", {"tours": founders(), "last_gain": 0})


def breed(generation: str) -> None:
    for number, brood in enumerate(broods(read("population.json")["tours"], int(generation))):
        write(f"brood{number}.json", brood)


def improve(source: str, target: str) -> None:
    write(target, [untangled(tour) for tour in read(source)])


def select(generation: str) -> None:
    before = read("population.json")
    tours = fittest(before["tours"] + [tour for path in Path().glob("grown-*.json") for tour in read(path)])
    last_gain = before["last_gain"]
    if length(tours[0]) < length(before["tours"][0]):
        last_gain = int(generation)
        Path("best.txt").write_text(description(tours[0], last_gain))
    write("population.json", {"tours": tours, "last_gain": last_gain})
    write("result.json", {"length": length(tours[0]), "generations_without_gain": int(generation) - last_gain})
    print(f"generation {generation}: {length(tours[0]):,}")


def serial(target: str) -> None:
    """The whole search in one process."""
    tours, generation, last_gain = founders(), 0, 0
    while generation - last_gain < PATIENCE:
        generation += 1
        best = length(tours[0])
        tours = fittest(tours + [untangled(tour) for brood in broods(tours, generation) for tour in brood])
        if length(tours[0]) < best:
            last_gain = generation
            Path(target).write_text(description(tours[0], generation))
        print(f"generation {generation}: {length(tours[0]):,}")


if __name__ == "__main__":
    {each.__name__: each for each in (start, breed, improve, select, serial)}[sys.argv[1]](*sys.argv[2:])
