"""Edges among the items without likes, so that a history of only new items leads to other new ones."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel, loop
from thawrec.models.thaw.edges import END, PRESENT, TOWER, WORDS, unpacked, write_edge
from thawrec.models.thaw.regression import Recipe, Side, text_kernel
from thawrec.neighbours.codes import cosines
from thawrec.neighbours.sparse import sparse_cosines
from thawrec.neighbours.top import top

PEERS = 32  # the first edges in the overlay of an item without likes: to the most alike of its kind, or idle zeros


@loop
def _place_for(pool: Array, words: Array, first: int, target: int, word_share: float) -> tuple[int, float]:
    """The edge that one to `target` would replace, and how alike the target must be to do so."""
    weakest, least = first, np.inf
    for edge in range(first, first + PEERS):
        if words[edge, END] == target and pool[edge, PRESENT]:
            return -1, 0.0
        text = word_share * unpacked(pool[edge, WORDS]) + (1 - word_share) * unpacked(pool[edge, TOWER])
        if text < least:
            weakest, least = edge, text
    return weakest, least


@kernel
def offer_peers(
    pool: Array, firsts: Array, slopes: Array, side: Side, rows: Array, others: Array, windows: Array,
    both_ways: bool, recipe: Recipe,
) -> None:  # fmt: skip
    """Keep each item's edges to the PEERS most alike, having compared `rows` of `side` with further rows of it.

    Each of `rows` meets its line of `others`, which is padded with -1, and the range that is its line of `windows`.
    `firsts` and `slopes` have an entry for each row of `side`.
    """
    dense, floors = np.zeros(recipe.vocabulary, np.float32), np.zeros(len(firsts), np.float32)
    ends = pool.view(np.int32)
    for line, row in enumerate(rows):
        met, size = np.empty(others.shape[1] + windows[line, 1] - windows[line, 0], np.int32), 0
        for place in range(len(met)):
            met[size] = others[line, place] if place < others.shape[1] else windows[line, 0] + place - others.shape[1]
            size += met[size] >= 0 and met[size] != row
        met = met[:size]
        words, tower = sparse_cosines(side.words, row, side.words, met, dense), cosines(side.text, row, side.text, met)
        text, inward = np.empty(size, np.float32), np.zeros(size, np.float32)
        for place in range(size):
            text[place] = text_kernel(words[place], tower[place], recipe.word_share)
            inward[place] = both_ways and text[place] > floors[met[place]]
        for way, places in enumerate((top(text, 2 * PEERS, 0.0), top(inward, size, 0.0))):
            for place in places:
                source, target = (met[place], row) if way else (row, met[place])
                if text[place] <= floors[source]:
                    continue
                edge, floors[source] = _place_for(pool, ends, firsts[source], side.items[target], recipe.word_share)
                if edge >= 0 and text[place] > floors[source]:
                    # In place of a regression: the weight that the target gives to anchors as alike as this.
                    weight = slopes[target] * text[place]
                    frozen = cosines(side.frozen, row, side.frozen, met[place : place + 1])[0]
                    weights = (weight, np.float32(recipe.text_weight) * weight)
                    alike = (words[place], frozen**3, tower[place] ** 3, np.float32(0))
                    write_edge(pool, edge, side.items[target], (*weights, *alike))
