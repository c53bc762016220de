"""A graph of near vectors, in layers. faiss builds it, and it is kept as plain arrays.

The walk is our own: it reads the codes that the model holds anyway, where faiss would need a copy of them, and it
fetches each step's vectors at once, which is several times quicker.
"""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import borrowed, kernel, loop, prefetch
from thawrec.neighbours.codes import fetched_cosines
from thawrec.neighbours.top import place_among, sort_key, top
from thawrec.parallel import blocks, thread_count
from thawrec.progress import track

LINKS, BUILD_WIDTH = 12, 48  # HNSW's M and efConstruction


class Layers(NamedTuple):
    """A node is a place among an index's members."""

    links: Array  # each node's 2 * LINKS in the lowest layer, then LINKS for each higher one; padded with -1
    starts: Array  # of each node's links
    entry: Array  # the node where a walk starts, and its highest layer


def build_layers(codes: Array, members: Array, threads: int | None) -> Layers:
    faiss: Any = import_module("faiss")  # its type stubs lack what this reads
    kind, parts = faiss.ScalarQuantizer.QT_8bit_direct_signed, blocks(len(members), 2**16)
    index = faiss.IndexHNSWSQ(codes.shape[1], kind, LINKS, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, before = BUILD_WIDTH, faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(thread_count(threads))
    try:
        for part in track(parts, "Indexing items", len(parts)):
            index.add(codes[members[part]].astype(np.float32))
    finally:
        faiss.omp_set_num_threads(before)
    graph = index.hnsw
    starts = faiss.vector_to_array(graph.offsets).astype(np.int64)
    return Layers(faiss.vector_to_array(graph.neighbors), starts, np.array([graph.entry_point, graph.max_level]))


@loop
def _insert(beam: Array, size: int, key: int) -> int:
    """Put `key` among the first `size`, which fall, and return its place. The last entry takes what drops out."""
    while size and beam[size - 1] < key:
        beam[size], size = beam[size - 1], size - 1
    beam[size] = key
    return size


@kernel
def walk(
    queries: Array, owners: Array, codes: Array, members: Array, layers: tuple, allowed: Array, width: int, k: int
) -> Array:
    """As `Index.nearest`, keeping to the `allowed` rows unless that is empty.

    A walk ends when it has followed the links of the `width` best nodes that it has met.
    """
    (links, starts, entry), found = borrowed(layers), np.full((len(queries), k), -1, np.int32)
    queries, codes, members, allowed = borrowed((queries, codes, members, allowed))
    nodes, items = np.empty(len(members) + 1, np.int32), np.empty(len(members), np.int32)  # in the order met
    alike, is_met = np.empty(len(members), np.float32), np.zeros(len(members) // 8 + 1, np.uint8)
    beam = np.empty(width + 1, np.int64)  # a key has the cosine, the node, and last a bit for "not yet followed"
    for row in range(len(queries)):
        nodes[0], layer, judged, met, size, turn = entry[0], entry[1], 0, 1, 0, 0
        own = place_among(members, owners[row]) if len(owners) else -1
        if own >= 0 and own != entry[0]:  # the entry stays, as a way on if copies of one vector link only each other
            nodes[1], layer, met = own, 0, 2
        for node in nodes[:met]:
            is_met[node >> 3] |= 1 << (node & 7)
        while True:
            for place in range(judged, met):
                items[place] = members[nodes[place]]
                prefetch(starts, nodes[place])
            for cosine in fetched_cosines(queries, row, codes, items[judged:met]):
                key = np.int64(sort_key(cosine)) << 32 | np.int64(nodes[judged]) << 1 | 1
                if size < width or key > beam[size - 1]:
                    prefetch(links, starts[nodes[judged]])
                    prefetch(links, starts[nodes[judged]] + 2 * LINKS - 1)
                    turn, size = min(turn, _insert(beam, size, key)), min(size + 1, width)
                alike[judged], judged = cosine, judged + 1
            if layer and not beam[0] & 1:  # above the lowest layer, only the best node is followed
                layer -= 1
                for place in range(size):
                    beam[place] |= 1
            while turn < size and not beam[turn] & 1:
                turn += 1
            if turn == size:
                break
            beam[turn] -= 1
            first = starts[(beam[turn] & 0xFFFFFFFF) >> 1] + (LINKS * (layer + 1) if layer else 0)
            for link in range(first, first + (LINKS if layer else 2 * LINKS)):
                node = nodes[met] = links[link]
                if node < 0:
                    break
                met += 1 - (is_met[node >> 3] >> (node & 7) & 1)
                is_met[node >> 3] |= 1 << (node & 7)
        for place in range(met):
            is_met[nodes[place] >> 3] = 0
            alike[place] *= allowed[items[place]] if len(allowed) else 1
        for rank, place in enumerate(top(alike[:met], k, 0.0)):
            found[row, rank] = items[place]
    return found
