"""The one neighbour search by vectors: exact among a few items or on a GPU, and else through an HNSW graph."""

from functools import cached_property
from typing import Any

import numpy as np

from thawrec.arrays import Array, Arrays, prefixed, under
from thawrec.config import FitOptions
from thawrec.device import has_gpu
from thawrec.jit import kernel
from thawrec.neighbours.codes import cosines, table
from thawrec.neighbours.hnsw import Layers, build_layers, walk
from thawrec.neighbours.top import top
from thawrec.parallel import blocks

EXACT_UP_TO = {"auto": 32_000, "approximate": 0, "exact": np.inf}  # items in one index
FEWEST_FOR_GPU = 8000  # a CPU is done with fewer before PyTorch has started
EXACT_BESIDE = 4000  # where another index is approximate, a request shouldn't wait for this one
SEARCH_WIDTH = 64  # HNSW's efSearch
WALK_COST = 32  # exact comparisons that take as long as one more in the width of a walk
SPARE, SAMPLE = 2, 256
_ALL, NO_OWNERS = np.empty(0, bool), np.empty(0, np.int32)


class Index:
    """Some of the rows of `codes`. `arrays` holds their numbers, and for an approximate search the Layers."""

    def __init__(self, codes: Array, arrays: Arrays, device: str = "cpu") -> None:
        self.codes, self.arrays, self.device = codes, arrays, device
        self.members, self.approximate = arrays["members"], "links" in arrays
        self._layers = tuple(arrays[name] for name in Layers._fields if self.approximate)

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.codes, self.arrays, self.device)

    def on(self, device: str) -> "Index":
        return Index(self.codes, self.arrays, device)

    def nearest(self, queries: Array, k: int, owners: Array = NO_OWNERS) -> Array:
        """For each of the coded `queries`, up to `k` members that point its way, in no order and padded with -1.

        `owners` has the row that each query is the vector of. A walk from a member needn't find its way there first.
        """
        if not (len(queries) and len(self.members)):
            return np.full((len(queries), k), -1, np.int32)
        if len(self.members) >= FEWEST_FOR_GPU and has_gpu(self.device):
            return self._by_gpu(queries, k)
        if self.approximate:
            width = max(SEARCH_WIDTH, 2 * k // 3)
            return walk(queries, owners, self.codes, self.members, self._layers, _ALL, width, k)
        return _nearest(queries, self.codes, self.members, k)

    def around(self, query: Array, k: int, allowed: Array, owner: Array = NO_OWNERS) -> Array:
        """For a batch of one: the `k` nearest `allowed` members, among twice as many that are near."""
        for width in (k // 2 + 1, 8 * k) if self.approximate else ():
            if width * WALK_COST < len(self.members):
                found = walk(query, owner, self.codes, self.members, self._layers, allowed, width, SPARE * k)[0]
                if found[k - 1] >= 0:
                    return found
        return _nearest(query, self.codes, self.members[allowed.take(self.members)], SPARE * k)[0]

    @cached_property
    def sample(self) -> Array:
        return self.members[:: len(self.members) // SAMPLE + 1].astype(np.intp)

    @cached_property
    def _on_gpu(self) -> Any:
        import torch

        return torch.as_tensor(self.codes[self.members], device="cuda").half()

    def _by_gpu(self, queries: Array, k: int) -> Array:
        members, best = self._on_gpu, []
        for part in blocks(len(queries), max(1, 2**26 // len(members))):
            best.append((members.new_tensor(queries[part]) @ members.T).topk(min(k, len(members)), sorted=False))
        products, places = np.vstack([own.values.cpu() for own in best]), np.vstack([own.indices.cpu() for own in best])
        found = np.where(products > 0, self.members[places], np.int32(-1))
        return np.pad(found, ((0, 0), (0, k - found.shape[1])), constant_values=-1)


@kernel
def _nearest(queries: Array, codes: Array, members: Array, k: int) -> Array:
    found, everyone = np.full((len(queries), k), -1, np.int32), np.arange(len(queries)).astype(np.int32)
    for first in range(0, len(queries), 16):
        rows = everyone[first : first + 16]
        products = table(queries, rows, codes, members) if len(rows) > 1 else np.empty((1, 0), np.float32)
        for line, row in enumerate(rows):
            own = products[line, : len(members)] if len(rows) > 1 else cosines(queries, row, codes, members)
            for rank, place in enumerate(top(own, k, 0.0)):
                found[row, rank] = members[place]
    return found


def build_indexes(codes: Array, groups: Array, count: int, options: FitOptions, beside: bool = False) -> Arrays:
    """An index for each of `count` groups. `groups` has each row's; a negative one, or a zero vector, is in none.

    `beside` says that requests search these together with an approximate one.
    """
    groups = np.where(codes.any(axis=1), groups, -1)
    arrays: Arrays = {}
    most = EXACT_UP_TO[options.index]
    most = min(most, EXACT_BESIDE) if beside or np.bincount(groups[groups >= 0]).max(initial=0) > most else most
    for group in range(count):
        own = {"members": np.flatnonzero(groups == group).astype(np.int32)}
        if len(own["members"]) > most:
            own |= build_layers(codes, own["members"], options.threads)._asdict()
        arrays |= prefixed(str(group), own)
    return arrays


def open_indexes(codes: Array, arrays: Arrays) -> list[Index]:
    """From what `build_indexes` returned."""
    count = sum(name.endswith(".members") for name in arrays)
    return [Index(codes, under(str(group), arrays)) for group in range(count)]
