"""One item's edges: ridge regressions on its nearest anchors (EASE made local), and links to further ones.

Anchors are the items that had likes at fit time.
"""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel, loop, prefetch, step
from thawrec.models.thaw.edges import EDGE, write_edge
from thawrec.neighbours.codes import dot, fetched_cosines, gram
from thawrec.neighbours.sparse import Sparse, sparse_cosines
from thawrec.neighbours.top import taken, top

INCOMING, OUTGOING = 1, 2
FROM_OTHER_DOMAINS = 16
SUMMARY = LIKED_NEARBY, WEIGHT_SUM, SLOPE, IS_ANCHOR = tuple(range(4))  # what is kept about each item


class Side(NamedTuple):
    """What the kernels compare, for all fitted items or for a block of items. Each field has a row per item."""

    domain: Array
    words: Sparse
    frozen: Array  # this and the next two are codes
    text: Array  # the tower's vectors from text alone
    vectors: Array  # the tower's vectors with the items' own part
    together: Sparse  # towards anchors; an anchor is among its own, and other items have none
    items: Array

    def take(self, rows: Array) -> "Side":
        return Side._make(field.take(rows) if isinstance(field, Sparse) else field[rows] for field in self)


class Recipe(NamedTuple):
    neighbours: int
    links: int  # per domain
    domains: int
    vocabulary: int
    ridge: float
    word_share: float  # of the text kernel
    text_weight: float  # of the text kernel, beside `together`, in the `both` kernel
    has_tower: bool


@loop
def text_kernel(words: float, text: float, word_share: float) -> np.float32:
    """From the cosines of two items' words and of their text vectors."""
    return np.float32(word_share) * np.float32(words) + np.float32(1 - word_share) * np.float32(text) ** 3


@step
def _solve(matrix: Array, ridge: float, target: Array) -> Array:
    """(matrix + ridge I)^-1 target, by conjugate gradients: the ridge makes a few steps enough."""
    size = len(target)
    weights, image, residual, direction = np.zeros(size, np.float32), target.copy(), target.copy(), target.copy()
    first = left = dot(residual, residual)
    for _ in range(size):
        for a in range(size):
            total = np.float32(ridge) * direction[a]
            for b in range(size):
                total += matrix[a, b] * direction[b]
            image[a] = total
        curvature = dot(image, direction)
        if left <= 1e-6 * first or curvature <= 0:  # `together` is cut short, so the matrix can be indefinite
            break
        step = left / curvature
        for a in range(size):
            weights[a] += step * direction[a]
            residual[a] -= step * image[a]
        before, left = left, dot(residual, residual)
        for a in range(size):
            direction[a] = residual[a] + left / before * direction[a]
    return weights


@step
def _text_matrix(anchors: Side, chosen: Array, word_share: float, word_rows: Array) -> Array:
    """The text kernel among `chosen`. `word_rows` is scratch space: zeros, one per word."""
    size, (starts, columns, values) = len(chosen), anchors.words
    matrix, shared = gram(anchors.text, chosen), 1
    for anchor in chosen:  # a word gets a row of `by_word` when it is met again; lone ones share row 0, as -1
        for entry in range(np.uint64(starts[anchor]), np.uint64(starts[anchor + 1])):
            word = np.uint32(columns[entry])
            row = word_rows[word]
            word_rows[word] = -1 if row == 0 else shared if row < 0 else row
            shared += row < 0
    by_word = np.zeros((shared, size), np.float32)
    for a, anchor in enumerate(chosen):
        for entry in range(np.uint64(starts[anchor]), np.uint64(starts[anchor + 1])):
            by_word[max(word_rows[np.uint32(columns[entry])], 0), a] = values[entry]
    for a, anchor in enumerate(chosen):
        for b in range(size):
            matrix[a, b] = text_kernel(0.0, matrix[a, b], word_share)
        for entry in range(np.uint64(starts[anchor]), np.uint64(starts[anchor + 1])):
            row, weight = word_rows[np.uint32(columns[entry])], np.float32(word_share) * values[entry]
            if row < 0:
                matrix[a, a] += weight * values[entry]
            else:
                for b in range(size):
                    matrix[a, b] += weight * by_word[row, b]
    for anchor in chosen:
        for entry in range(np.uint64(starts[anchor]), np.uint64(starts[anchor + 1])):
            word_rows[np.uint32(columns[entry])] = 0
    return matrix


@step
def _add_together(matrix: Array, text_weight: float, together: Sparse, chosen: Array, places: Array) -> None:
    """Turn the text kernel among `chosen` into the `both` kernel. `places` is scratch space: zeros, one per item."""
    size, (starts, columns, values) = len(chosen), together
    found = np.zeros((size, size + 1), np.float32)  # column 0 takes the anchors that were not chosen
    for a, anchor in enumerate(chosen):
        places[anchor] = a + 1
    for a, anchor in enumerate(chosen):
        later = chosen[min(a + 2, size - 1)]
        for entry in range(starts[later], starts[later + 1], 16):
            prefetch(columns, entry)
            prefetch(values, entry)
        for at in range(np.uint64(starts[anchor]), np.uint64(starts[anchor + 1])):
            found[a, places[np.uint32(columns[at])]] = values[at]
    for a, anchor in enumerate(chosen):
        places[anchor] = 0
        for b in range(size):
            matrix[a, b] = np.float32(text_weight) * matrix[a, b] + max(found[a, b + 1], found[b, a + 1])


@step
def _gather_pool(block: Side, row: int, found: Array, log_likes: Array, places: Array) -> tuple[Array, Array]:
    """The distinct other anchors that the searches found or that go together with the item, and how much they do."""
    first, last = block.together.starts[row], block.together.starts[row + 1]
    pool, together = np.empty(last - first + len(found), np.int32), np.zeros(last - first + len(found), np.float32)
    size = 0
    for entry in range(len(pool)):
        paired = entry < last - first
        anchor = block.together.columns[first + entry] if paired else found[entry - last + first]
        if anchor >= 0 and anchor != block.items[row] and (paired or log_likes[anchor] > 0):
            pool[size], together[size] = anchor, block.together.values[first + entry] if paired else 0
            size, places[anchor] = size + (places[anchor] == 0), 1
    for anchor in pool[:size]:
        places[anchor] = 0
    return pool[:size], together[:size]


@step
def _mark_links(link: Array, domains: Array, own_domain: int, recipe: Recipe, directions: Array) -> None:
    among = np.empty(len(link), np.float32)
    for domain in range(-1, recipe.domains):  # -1 stands for all the other domains
        for place in range(len(link)):
            inside = domains[place] != own_domain if domain < 0 else domains[place] == domain
            among[place] = link[place] if inside else 0
        for place in top(among, FROM_OTHER_DOMAINS if domain < 0 else recipe.links, 0.0):
            directions[place] |= INCOMING if domain < 0 else OUTGOING


@kernel
def connect(
    block: Side, found: Array, anchors: Side, log_likes: Array, recipe: Recipe
) -> tuple[Array, Array, Array, Array]:
    """The edges between each item of `block` and the anchors, given the items that the searches `found` near it.

    Returns the edges end to end, their directions, how many each item has, and each item's summary.
    """
    most = found.size + block.together.starts[-1] - block.together.starts[0]
    edges, directions, size = np.empty((most, EDGE), np.int8), np.empty(most, np.uint8), 0
    counts, summaries = np.zeros(len(found), np.int64), np.zeros((len(found), len(SUMMARY)), np.float32)
    places, word_rows = np.zeros(len(log_likes), np.uint16), np.zeros(recipe.vocabulary, np.int32)
    word_weights = np.zeros(recipe.vocabulary, np.float32)
    for row in range(len(found)):
        pool, together = _gather_pool(block, row, found[row], log_likes, places)
        words = sparse_cosines(block.words, row, anchors.words, pool, word_weights)
        frozen = by_text = tower = fetched_cosines(block.frozen, row, anchors.frozen, pool)
        if recipe.has_tower:
            by_text = fetched_cosines(block.text, row, anchors.text, pool)
            tower = fetched_cosines(block.vectors, row, anchors.vectors, pool)
        values, marks = np.zeros((5, len(pool)), np.float32), np.zeros(len(pool), np.uint8)
        text, both, link, text_weights, both_weights = values[0], values[1], values[2], values[3], values[4]
        for place in range(len(pool)):
            text[place] = text_kernel(words[place], by_text[place], recipe.word_share)
            both[place] = recipe.text_weight * text[place] + together[place]
            link[place] = 0.5 * tower[place] ** 3 + 0.25 * text[place] + together[place]
            marks[place] = OUTGOING if together[place] > 0 else 0
        _mark_links(link, taken(anchors.domain, pool), block.domain[row], recipe, marks)

        near = top(text, recipe.neighbours, 0.0)
        matrix = _text_matrix(anchors, taken(pool, near), recipe.word_share, word_rows)
        explained = spread = 0.0
        for position, weight in enumerate(_solve(matrix, recipe.ridge, taken(text, near))):
            place = near[position]
            text_weights[place], marks[place] = weight, marks[place] | INCOMING
            summaries[row, LIKED_NEARBY] += weight * log_likes[pool[place]]
            summaries[row, WEIGHT_SUM] += weight
            explained, spread = explained + weight * text[place], spread + text[place] ** 2
        summaries[row, SLOPE] = (explained + 1e-6) / (spread + 1e-6 * (1 + recipe.ridge))

        # Without likes, the nearest by `both` are the nearest by text.
        if block.together.starts[row + 1] > block.together.starts[row]:
            near, summaries[row, IS_ANCHOR] = top(both, recipe.neighbours, 0.0), 1
            matrix = _text_matrix(anchors, taken(pool, near), recipe.word_share, word_rows)
        _add_together(matrix, recipe.text_weight, anchors.together, taken(pool, near), places)
        for position, weight in enumerate(_solve(matrix, recipe.ridge, taken(both, near))):
            place = near[position]
            both_weights[place], marks[place] = weight, marks[place] | INCOMING

        for place, anchor in enumerate(pool):
            if marks[place]:
                alike = (words[place], frozen[place] ** 3, tower[place] ** 3, together[place])
                write_edge(edges, size, anchor, (text_weights[place], both_weights[place], *alike))
                directions[size], size = marks[place], size + 1
                counts[row] += 1
    return edges[:size].copy(), directions[:size].copy(), counts, summaries
