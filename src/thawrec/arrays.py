"""Arrays that grow without copying what the fit produced."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]


def grown(array: Array, length: int, fill: float = 0) -> Array:
    """`array` with room for at least `length` rows. It grows by half, so appending costs a constant per row."""
    if length <= len(array):
        return array
    larger = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger


def offsets(lengths: Array) -> Array:
    """Where each of consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spans(starts: Array, lengths: Array) -> Array:
    """The positions in each run, end to end."""
    ends = np.cumsum(lengths, dtype=np.int64)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(lengths.sum())


def unit(vectors: Array) -> Array:
    """Rows scaled to length 1; zero rows stay zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Undoes `prefixed`."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


class Rows:
    """One vector per item: the fit's matrix, never written to, and a tail for items added or changed since.

    `slots[item]` is the item's row in the two, taken end to end.
    """

    def __init__(self, base: Array, added: Mapping[str, Array] | None = None) -> None:
        self.base = base
        self.tail = added["tail"] if added else np.empty((0, *base.shape[1:]), base.dtype)
        self.slots = added["slots"] if added else np.arange(len(base), dtype=np.int32)
        self._count, self._used = len(self.slots), len(self.tail)

    def __len__(self) -> int:
        return self._count

    @property
    def slots_used(self) -> int:
        return len(self.base) + self._used

    def __getitem__(self, items: Array) -> Array:
        slots = self.slots[items]
        late = slots >= len(self.base)
        if not late.any():
            return self.base[slots]
        found = np.empty((*slots.shape, *self.base.shape[1:]), self.base.dtype)
        found[~late], found[late] = self.base[slots[~late]], self.tail[slots[late] - len(self.base)]
        return found

    def put(self, items: Array, values: Array) -> None:
        """Set the vectors of `items`, which are known or come next in number."""
        count, used = max(self._count, int(items.max(initial=-1)) + 1), self._used + len(items)
        self.tail, self.slots = grown(self.tail, used), grown(self.slots, count)
        self.tail[self._used : used] = values
        self.slots[items] = np.arange(self._used, used) + len(self.base)
        self._count, self._used = count, used

    def products(self, vectors: Array) -> Array:
        """The dot product of each of `vectors` with every item's vector."""
        products = vectors @ self.base.T
        if not self._used:
            return products
        return np.concatenate([products, vectors @ self.tail[: self._used].T], axis=-1)[..., self.slots[: len(self)]]

    def added(self) -> Arrays:
        live = self.slots[: len(self)].copy()
        late = np.flatnonzero(live >= len(self.base))
        tail = self.tail[live[late] - len(self.base)]
        live[late] = np.arange(len(late)) + len(self.base)
        return {"tail": tail, "slots": live}


class Runs:
    """A list of records per item, all in one pool. A list that outgrows its room moves to the end of the pool."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        """`arrays` holds `pool` and `offsets`, as `packed` returns them."""
        self.pool, edges = arrays["pool"], arrays["offsets"]
        self.bounds = np.stack([edges[:-1], edges[1:]], axis=1)
        self._limits = edges[1:].copy()
        self._count, self._used = len(self.bounds), len(self.pool)

    @classmethod
    def empty(cls, like: Array, count: int = 0) -> "Runs":
        return cls({"pool": like[:0].copy(), "offsets": np.zeros(count + 1, np.int64)})

    def __len__(self) -> int:
        return self._count

    def resize(self, count: int) -> None:
        self.bounds, self._limits = grown(self.bounds, count), grown(self._limits, count)
        self._count = max(self._count, count)

    def take(self, items: Array) -> tuple[Array, Array]:
        """The records of `items`, end to end, and how many each has."""
        starts, stops = self.bounds[items].T
        return self.pool[spans(starts, stops - starts)], stops - starts

    def clear(self, items: Array) -> None:
        self.bounds[items, 1] = self.bounds[items, 0]

    def append(self, owners: Array, records: Array) -> None:
        """Add each record to the list of its owner."""
        order = np.argsort(owners, kind="stable")
        items, extra = np.unique(owners, return_counts=True)
        self.resize(int(items.max(initial=-1)) + 1)
        self._make_room(items, extra)
        self.pool[spans(self.bounds[items, 1], extra)] = records[order]
        self.bounds[items, 1] += extra

    def _make_room(self, items: Array, extra: Array) -> None:
        full = self.bounds[items, 1] + extra > self._limits[items]
        items = items[full]
        records, lengths = self.take(items)
        places = self._used + offsets(2 * lengths + extra[full])
        self._used = int(places[-1])
        self.pool = grown(self.pool, self._used)
        self.pool[spans(places[:-1], lengths)] = records
        self.bounds[items] = np.stack([places[:-1], places[:-1] + lengths], axis=1)
        self._limits[items] = places[1:]

    def packed(self) -> Arrays:
        records, lengths = self.take(np.arange(len(self)))
        return {"pool": records, "offsets": offsets(lengths)}
