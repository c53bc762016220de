"""The one neighbour search by vectors: exact among a few items or on a GPU, and else through faiss's HNSW graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from thawrec.arrays import Array, Arrays, prefixed, under
from thawrec.config import FitOptions
from thawrec.device import has_gpu
from thawrec.jit import kernel
from thawrec.neighbours.codes import cosines, table
from thawrec.neighbours.top import top
from thawrec.parallel import blocks, thread_count
from thawrec.progress import track

EXACT_UP_TO = {"auto": 32_000, "approximate": 0, "exact": np.inf}  # items in one index
FEWEST_FOR_GPU = 8000  # a CPU is done with fewer before PyTorch has started
LINKS, BUILD_WIDTH, SEARCH_WIDTH = 12, 48, 64  # HNSW's M, efConstruction and efSearch


class Index:
    """Some of the rows of `codes`. `arrays` holds their numbers, and for an approximate search the graph."""

    def __init__(self, codes: Array, arrays: Arrays, device: str = "cpu") -> None:
        self.codes, self.arrays, self.device = codes, arrays, device
        self.members, self.approximate = arrays["members"], "graph" in arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.codes, self.arrays, self.device)

    def on(self, device: str) -> "Index":
        return Index(self.codes, self.arrays, device)

    def nearest(self, queries: Array, k: int) -> Array:
        """For each of the coded `queries`, up to `k` members that point its way, in no order and padded with -1."""
        if not (len(queries) and len(self.members)):
            return np.full((len(queries), k), -1, np.int32)
        if len(self.members) >= FEWEST_FOR_GPU and has_gpu(self.device):
            products, places = self._by_gpu(queries, k)
        elif self.approximate:
            products, places = self._by_graph(queries, k)
        else:
            return _nearest(queries, self.codes, self.members, k)
        found = np.where((products > 0) & (places >= 0), self.members[places], np.int32(-1))
        return np.pad(found, ((0, 0), (0, k - found.shape[1])), constant_values=-1)

    @cached_property
    def _graph(self) -> Any:
        saved = self.arrays["graph"]
        with _faiss(threads=1) as faiss:
            return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(saved), saved.size))

    def _by_graph(self, queries: Array, k: int) -> tuple[Array, Array]:
        with _faiss(threads=1) as faiss:  # callers share out the work
            width = faiss.SearchParametersHNSW(efSearch=max(SEARCH_WIDTH, 2 * k // 3))
            return self._graph.search(queries.astype(np.float32), k, params=width)

    @cached_property
    def _on_gpu(self) -> Any:
        import torch

        return torch.as_tensor(self.codes[self.members], device="cuda").half()

    def _by_gpu(self, queries: Array, k: int) -> tuple[Array, Array]:
        members, best = self._on_gpu, []
        for part in blocks(len(queries), max(1, 2**26 // len(members))):
            best.append((members.new_tensor(queries[part]) @ members.T).topk(min(k, len(members)), sorted=False))
        return np.vstack([own.values.cpu() for own in best]), np.vstack([own.indices.cpu() for own in best])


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


@contextmanager
def _faiss(threads: int) -> Iterator[Any]:
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(threads)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(before)


def _graph(codes: Array, members: Array, threads: int | None) -> Array:
    with _faiss(thread_count(threads)) as faiss:
        kind, parts = faiss.ScalarQuantizer.QT_8bit_direct_signed, blocks(len(members), 2**16)
        graph = faiss.IndexHNSWSQ(codes.shape[1], kind, LINKS, faiss.METRIC_INNER_PRODUCT)
        graph.hnsw.efConstruction = BUILD_WIDTH
        for part in track(parts, "Indexing items", len(parts)):
            graph.add(codes[members[part]].astype(np.float32))
        return faiss.serialize_index(graph)


def build_indexes(codes: Array, groups: Array, count: int, options: FitOptions) -> Arrays:
    """An index for each of `count` groups. `groups` has each row's; a negative one, or a zero vector, is in none."""
    groups = np.where(codes.any(axis=1), groups, -1)
    arrays: Arrays = {}
    for group in range(count):
        own = {"members": np.flatnonzero(groups == group).astype(np.int32)}
        if len(own["members"]) > EXACT_UP_TO[options.index]:
            own["graph"] = _graph(codes, own["members"], options.threads)
        arrays |= prefixed(str(group), own)
    return arrays


def open_indexes(codes: Array, arrays: Arrays) -> list[Index]:
    """From what `build_indexes` returned."""
    count = sum(name.endswith(".members") for name in arrays)
    return [Index(codes, under(str(group), arrays)) for group in range(count)]
