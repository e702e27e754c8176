"""Counts the primes below a limit and finds the widest gap between two, one range at a time."""

import itertools
import json
import math
import sys
from pathlib import Path


def split(limit: str, parts: str) -> None:
    edges = [int(limit) * part // int(parts) for part in range(int(parts) + 1)]
    for part, (start, stop) in enumerate(itertools.pairwise(edges)):
        Path(f"range{part:04d}.txt").write_text(f"{start} {stop}\n")


def primes_in(start: int, stop: int) -> list[int]:
    start = max(start, 2)
    if stop <= start:
        return []
    is_prime = bytearray([1]) * (stop - start)
    for factor in primes_in(2, math.isqrt(stop - 1) + 1):
        first = max(factor * factor, start + -start % factor)
        is_prime[first - start :: factor] = bytes(len(range(first, stop, factor)))
    return list(itertools.compress(range(start, stop), is_prime))


def sieve(source: str, target: str) -> None:
    start, stop = map(int, Path(source).read_text().split())
    primes = primes_in(start, stop)
    widest = max(itertools.pairwise(primes), key=width)
    part = {"stop": stop, "count": len(primes), "first": primes[0], "last": primes[-1], "widest": widest}
    Path(target).write_text(json.dumps(part))


def merge(target: str) -> None:
    parts = [json.loads(path.read_text()) for path in sorted(Path().glob("range*.json"))]
    across_parts = [(left["last"], right["first"]) for left, right in itertools.pairwise(parts)]
    low, high = max([part["widest"] for part in parts] + across_parts, key=width)
    Path(target).write_text(
        f"There are {sum(part['count'] for part in parts):,} primes below {parts[-1]['stop']:,}.\n"
        f"The widest gap between two is {high - low}, from {low:,} to {high:,}.\n"
    )


def width(gap: tuple[int, int]) -> int:
    return gap[1] - gap[0]


if __name__ == "__main__":
    {"split": split, "sieve": sieve, "merge": merge}[sys.argv[1]](*sys.argv[2:])
