"""PMI-1, the lines of text by which an MPICH program learns its rank and finds its peers. Nothing here does I/O.

What a rank puts is seen by the others after the next barrier. So only barriers leave this worker.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from idlegrid_model.limits import KIB, MIB
from idlegrid_worker.runner.messages import RankNews

_LONGEST_VALUE = 1024
_LONGEST_MAPPING = 900
_MOST_BYTES_PER_BARRIER = 128 * KIB
_MOST_BYTES = 64 * MIB

_ANSWERS = {
    "init": "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": f"cmd=maxes kvsname_max=256 keylen_max=64 vallen_max={_LONGEST_VALUE} rc=0",
    "get_appnum": "cmd=appnum appnum=0 rc=0",
    "get_my_kvsname": "cmd=my_kvsname kvsname=idlegrid rc=0",
    "publish_name": "cmd=publish_result info=unsupported rc=1 msg=unsupported",
    "unpublish_name": "cmd=unpublish_result info=unsupported rc=1 msg=unsupported",
    "lookup_name": "cmd=lookup_result info=unsupported rc=1 msg=unsupported",
}


class ProtocolError(Exception):
    pass


def parse(line: str) -> dict[str, str]:
    """A value is the last field, and may have spaces."""
    head, found, value = line.partition(" value=")
    fields = {name: text for name, _, text in (word.partition("=") for word in head.split())}
    return fields | {"value": value} if found else fields


def process_mapping(counts: Sequence[int]) -> str:
    """Tells MPICH which ranks share memory. It would go by host names, which workers may have in common."""
    blocks, node = [], 0
    for ranks, run in groupby(counts):
        blocks.append(f"({node},{(nodes := len(list(run)))},{ranks})")
        node += nodes
    mapping = f"(vector,{','.join(blocks)})"
    return mapping if len(mapping) <= _LONGEST_MAPPING else f"(vector,(0,{sum(counts)},1))"


class Pmi:
    def __init__(self, counts: Sequence[int], tell: Callable[[RankNews], None]) -> None:
        """`counts` has each worker's number of ranks."""
        self.within: set[int] = set()
        """The ranks that have begun MPI, and have not finalized it."""

        self.waiting: set[int] = set()
        self._size = sum(counts)
        self._tell = tell
        self._values = {"PMI_process_mapping": process_mapping(counts)}
        self._unshared: dict[int, dict[str, str]] = {}
        self._bytes = 0
        self._spawning: set[int] = set()

    def greet(self, rank: int) -> str:
        self.within.add(rank)
        return f"cmd=initack\ncmd=set size={self._size}\ncmd=set rank={rank}\ncmd=set debug=0"

    def answer(self, rank: int, line: str) -> str | None:
        """None if there is none, or none yet. Raises ProtocolError."""
        if rank in self._spawning or line.startswith("mcmd=spawn"):
            return self._refuse_spawn(rank, line)
        match fields := parse(line):
            case {"cmd": "put", "key": key, "value": value}:
                return self._put(rank, key, value)
            case {"cmd": "get", "key": key}:
                return self._get(key)
            case {"cmd": "barrier_in"} if rank not in self.waiting:
                self.waiting.add(rank)
                self._tell(RankNews(rank=rank, waits_with=self._unshared.pop(rank, {})))
                return None
            case {"cmd": "abort"}:
                self._tell(RankNews(rank=rank, aborted=_code(fields.get("exitcode", ""))))
                return None
            case {"cmd": "finalize"}:
                self.within.discard(rank)
                return "cmd=finalize_ack rc=0"
            case {"cmd": "get_universe_size"}:
                return f"cmd=universe_size size={self._size} rc=0"
            case {"cmd": command} if command in _ANSWERS:
                return _ANSWERS[command]
        raise ProtocolError

    def release(self, values: dict[str, str]) -> dict[int, str]:
        """Every rank of the job has come to the barrier, with these. Returns what to say to those here."""
        self._keep(values.items())
        waiting, self.waiting = self.waiting, set()
        return dict.fromkeys(waiting, "cmd=barrier_out rc=0")

    def _put(self, rank: int, key: str, value: str) -> str:
        unshared = self._unshared.setdefault(rank, {})
        if self._bytes > _MOST_BYTES or sum(map(len, (*unshared, *unshared.values()))) > _MOST_BYTES_PER_BARRIER:
            return "cmd=put_result rc=-1 msg=store_is_full"
        unshared[key] = value
        self._keep([(key, value)])
        return "cmd=put_result rc=0 msg=success"

    def _get(self, key: str) -> str:
        if key in self._values:
            return f"cmd=get_result rc=0 msg=success value={self._values[key]}"
        return "cmd=get_result rc=-1 msg=key_not_found value=unknown"

    def _keep(self, pairs: Iterable[tuple[str, str]]) -> None:
        for key, value in pairs:
            self._bytes += len(value) - len(self._values[key]) if key in self._values else len(key) + len(value)
            self._values[key] = value

    def _refuse_spawn(self, rank: int, line: str) -> str | None:
        """The request takes many lines."""
        if line != "endcmd":
            self._spawning.add(rank)
            return None
        self._spawning.remove(rank)
        return "cmd=spawn_result rc=-1"


def _code(text: str) -> int:
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 12 else 1
