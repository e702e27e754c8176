"""Placing a pin's copies, against warehouses that are only sets of hashes."""

from collections import Counter
from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.errors import UnavailableError
from idlegrid_model.storage import Holdings, Peer, Pin
from idlegrid_runtime.placement import Placement, ranked

HASHES = ["x", "y", "z"]


@dataclass
class Warehouse:
    files: set = field(default_factory=set)
    answers: bool = True
    sound: bool = True
    full: bool = False
    slow: int = 0
    """For how many requests a copy is under way."""

    peers: list = field(default_factory=list)
    asked: int = 0
    pinned: set = field(default_factory=set)

    def answer(self, pin, grid):
        self.asked += 1
        if not self.answers:
            return None
        assert all(sha256 in grid[source].files for sha256, source in pin.sources.items())
        if pin.sources and self.slow:
            self.slow -= 1
            return Holdings(pending=pin.hashes)
        self.files |= set() if self.full else set(pin.sources)
        self.pinned |= {(sha256, job) for sha256, job in zip(pin.hashes, pin.jobs, strict=True) if sha256 in self.files}
        missing = [sha256 for sha256 in pin.hashes if sha256 not in self.files]
        return Holdings(missing, refusal="storage full" if self.full and pin.sources else "", peers=self.peers)


def place(grid, hashes=("x",), replicas=None, known=None, rounds=30):
    pin = Pin("ada", "holder", list(hashes), list(range(len(hashes))), replicas)
    known = known or list(grid)
    placement = Placement(pin, [name for name in known if grid[name].sound], known)
    for _ in range(rounds):
        for name, request in placement.next_requests().items():
            placement.hear(name, request, grid[name].answer(request, grid))
    return placement


def test_one_warehouse_is_asked_once():
    grid = {"a": Warehouse({"x"})}
    placement = place(grid, ["x", "y"])
    assert (placement.missing(), placement.short(), grid["a"].asked) == (["y"], {}, 1)


def test_one_that_has_just_failed_is_not_waited_for_unless_it_is_needed():
    grid = {"a": Warehouse({"x"}), "b": Warehouse({"y"}, sound=False)}
    assert (place(grid).short(), grid["b"].asked) == ({"a": ["x"]}, 0)
    assert place(grid, ["y"]).missing() == []
    assert (place(grid, replicas=2).missing(), grid["b"].files) == ([], {"x", "y"})


def test_a_warehouse_that_only_its_peer_remembers_keeps_a_file_from_being_missing_until_it_is_gone():
    grid = {"a": Warehouse(peers=[Peer("b")]), "b": Warehouse({"x"}, answers=False, sound=False)}
    with pytest.raises(UnavailableError, match=r"not answering \(b\)"):
        place(grid, known=["a"]).missing()
    grid["a"].peers = [Peer("b", gone=True)]
    assert place(grid).missing() == ["x"]


def test_a_copy_that_is_still_under_way_is_not_given_up_for_another():
    grid = {"a": Warehouse({"x"}), "b": Warehouse(slow=99), "c": Warehouse(slow=99)}
    with pytest.raises(UnavailableError, match="still copying"):
        place(grid).missing()
    assert sorted(grid[name].asked for name in "bc") == [1, 30]


def test_files_spread_evenly_and_a_new_warehouse_takes_only_its_share():
    before, after = ([ranked(str(number), names)[0] for number in range(3000)] for names in ("abc", "abcd"))
    assert min(Counter(before).values()) > 900
    assert {new for old, new in zip(before, after, strict=True) if old != new} == {"d"}


warehouses = st.builds(
    Warehouse, st.sets(st.sampled_from(HASHES)), st.booleans(), st.booleans(), st.booleans(), st.integers(0, 2)
)


@given(
    st.dictionaries(st.sampled_from("abcd"), warehouses, min_size=1),
    st.lists(st.sampled_from(HASHES), min_size=1, max_size=4),
    st.none() | st.integers(1, 3),
)
def test_a_pin_has_its_copies_or_fails_for_a_reason(grid, hashes, replicas):
    placement = place(grid, hashes, replicas)
    assert not placement.next_requests()

    def possible(sha256, among):
        answering = [each for each in among if each.answers]
        found = any(sha256 in each.files for each in answering)
        return sum(sha256 in each.files or not each.full for each in answering) if found else 0

    try:
        missing = placement.missing()
    except UnavailableError:
        assert any(possible(sha256, grid.values()) < (replicas or 1) for sha256 in hashes)
        assert replicas or not all(each.answers for each in grid.values())
        return
    for job, sha256 in enumerate(hashes):
        copies = sum((sha256, job) in each.pinned for each in grid.values())
        if sha256 in missing:
            assert all(each.answers and sha256 not in each.files for each in grid.values())
        else:
            assert copies >= (replicas or max(1, min(2, possible(sha256, [w for w in grid.values() if w.sound]))))
            assert copies >= min(replicas or 2, len(grid)) or any(
                sha256 in short for short in placement.short().values()
            )
