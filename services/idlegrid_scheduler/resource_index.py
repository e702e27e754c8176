"""Which slots have at least, or at most, so much of each resource: a few operations on bitsets, however many slots."""

from idlegrid_model.shapes import Resources

_SIGNIFICANT_BITS = 6
_BUCKETS = 2048


class AmountIndex:
    """Amounts fall into buckets about 3% wide, so an answer may have slots that miss by less than that."""

    def __init__(self) -> None:
        self._tree = [0] * (_BUCKETS + 1)
        """A Fenwick tree of the buckets' bitsets."""

        self._buckets: dict[int, int] = {}
        self._unfiled: dict[int, int | None] = {}
        """Filing waits for a question, since on most grids nobody asks about most resources."""

    def set(self, slot: int, amount: int | None) -> None:
        self._unfiled[slot] = amount

    def at_most(self, amount: int, among: int) -> int:
        return among & self._below(_bucket(amount) + 1)

    def at_least(self, amount: int, among: int) -> int:
        return among ^ (among & self._below(_bucket(amount))) if amount else among

    def _below(self, bucket: int) -> int:
        while self._unfiled:
            self._file(*self._unfiled.popitem())
        slots = 0
        while bucket:
            slots ^= self._tree[bucket]
            bucket &= bucket - 1
        return slots

    def _file(self, slot: int, amount: int | None) -> None:
        # Two climbs, out of the old bucket and into the new, which cancel where they meet. Absent is past the end.
        old, new = self._buckets.get(slot, _BUCKETS) + 1, (_BUCKETS if amount is None else _bucket(amount)) + 1
        self._buckets[slot] = new - 1
        bit = 1 << slot
        tree = self._tree
        while old != new and (node := old if old < new else new) <= _BUCKETS:
            tree[node] ^= bit
            if old < new:
                old += old & -old
            else:
                new += new & -new


class ResourceIndex:
    def __init__(self) -> None:
        self.cpus, self.memory, self.gpus, self.disk = self._all = [AmountIndex() for _ in Resources._fields]

    def set(self, slot: int, resources: Resources) -> None:
        self.cpus.set(slot, resources.cpus)
        self.memory.set(slot, resources.memory)
        self.gpus.set(slot, resources.gpus)
        self.disk.set(slot, resources.disk)

    def at_most(self, resources: Resources, among: int) -> int:
        for levels, amount in zip(self._all, resources, strict=True):
            among = among and levels.at_most(amount, among)
        return among

    def at_least(self, resources: Resources, among: int) -> int:
        for levels, amount in zip(self._all, resources, strict=True):
            if amount and among:
                among = levels.at_least(amount, among)
        return among


def lowest(slots: int) -> int:
    return (slots & -slots).bit_length() - 1


def _bucket(amount: int) -> int:
    shift = amount.bit_length() - _SIGNIFICANT_BITS
    bucket = (shift << (_SIGNIFICANT_BITS - 1)) + (amount >> shift) if shift > 0 else amount
    return bucket if bucket < _BUCKETS else _BUCKETS - 1
