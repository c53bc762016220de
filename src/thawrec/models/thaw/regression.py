"""One item's edges: ridge regressions on its nearest anchors (EASE made local), and links to further ones.

Anchors are the items that had likes at fit time.
"""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.thaw import loops
from thawrec.models.thaw.loops import EDGE, dot, fixed_point, prefetch, top
from thawrec.models.thaw.neighbours import Sparse

INCOMING, OUTGOING = 1, 2
FROM_OTHER_DOMAINS = 16
LIKED_NEARBY, WEIGHT_SUM, SLOPE = range(3)  # the columns of an item's summary


class Side(NamedTuple):
    """What the kernels compare, for all fitted items or for a block of items. Each field has a row per item."""

    domain: Array
    words: Sparse
    frozen: Array
    text: Array  # the tower's vectors from text alone
    vectors: Array  # the tower's vectors with the items' own part
    together: Sparse  # towards anchors; an anchor is among its own, and other items have none
    items: Array


class Recipe(NamedTuple):
    neighbours: int
    links: int  # per domain
    domains: int
    vocabulary: int
    ridge: float
    word_share: float  # of the text kernel
    text_weight: float  # of the text kernel, beside `together`, in the `both` kernel


@kernel
def _solve(gram: Array, ridge: float, target: Array) -> Array:
    """(gram + ridge I)^-1 target, by conjugate gradients: the ridge makes a few steps enough."""
    size = len(target)
    weights, image = np.zeros(size, np.float32), np.empty(size, np.float32)
    vectors = np.empty((2, size), np.float32)
    residual, direction = vectors[0], vectors[1]
    for a in range(size):
        residual[a] = direction[a] = target[a]
    first = left = dot(vectors, 0, vectors, 0)
    for _ in range(size):
        curvature = np.float32(0)
        for a in range(size):
            image[a] = dot(gram, a, vectors, 1) + np.float32(ridge) * direction[a]
            curvature += image[a] * direction[a]
        if left <= 1e-7 * first or curvature <= 0:  # `together` is cut short, so the matrix can be indefinite
            break
        step = left / curvature
        for a in range(size):
            weights[a] += step * direction[a]
            residual[a] -= step * image[a]
        before, left = left, dot(vectors, 0, vectors, 0)
        for a in range(size):
            direction[a] = residual[a] + left / before * direction[a]
    return weights


@kernel
def _cosines(vectors: Array, chosen: Array) -> Array:
    """Among the `chosen` rows, two by two, so that each number that is loaded serves twice."""
    cosines, last = np.empty((len(chosen), len(chosen)), np.float32), len(chosen) - 1
    for a in range(0, len(chosen), 2):
        for c in range(0, a + 1, 2):
            b, d = min(a + 1, last), min(c + 1, last)
            at_a, at_b, at_c, at_d = chosen[a], chosen[b], chosen[c], chosen[d]
            ac = ad = bc = bd = np.float32(0)
            for column in range(vectors.shape[1]):
                ac += vectors[at_a, column] * vectors[at_c, column]
                ad += vectors[at_a, column] * vectors[at_d, column]
                bc += vectors[at_b, column] * vectors[at_c, column]
                bd += vectors[at_b, column] * vectors[at_d, column]
            cosines[a, c], cosines[a, d], cosines[b, c], cosines[b, d] = ac, ad, bc, bd
            cosines[c, a], cosines[d, a], cosines[c, b], cosines[d, b] = ac, ad, bc, bd
    return cosines


@kernel
def _text_gram(anchors: Side, chosen: Array, word_share: float, word_rows: Array) -> Array:
    """The text kernel among `chosen`. `word_rows` is scratch space: zeros, one per word."""
    size, words = len(chosen), anchors.words
    distinct = 0
    for anchor in chosen:
        for entry in range(words.starts[anchor], words.starts[anchor + 1]):
            if word_rows[words.columns[entry]] == 0:
                distinct += 1
                word_rows[words.columns[entry]] = distinct
    by_word, gram = np.zeros((distinct + 1, size), np.float32), _cosines(anchors.text, chosen)
    for a, anchor in enumerate(chosen):
        for entry in range(words.starts[anchor], words.starts[anchor + 1]):
            by_word[word_rows[words.columns[entry]], a] = words.values[entry]
    for a, anchor in enumerate(chosen):
        for b in range(size):
            gram[a, b] *= np.float32(1 - word_share) * gram[a, b] * gram[a, b]
        for entry in range(words.starts[anchor], words.starts[anchor + 1]):
            row, weight = word_rows[words.columns[entry]], np.float32(word_share) * words.values[entry]
            for b in range(size):
                gram[a, b] += weight * by_word[row, b]
    for anchor in chosen:
        for entry in range(words.starts[anchor], words.starts[anchor + 1]):
            word_rows[words.columns[entry]] = 0
    return gram


@kernel
def _add_together(gram: Array, text_weight: float, together: Sparse, chosen: Array, places: Array) -> None:
    """Turn the text kernel among `chosen` into the `both` kernel. `places` is scratch space: zeros, one per item."""
    size, (starts, columns, values) = len(chosen), together
    found = np.zeros((size, size + 1), np.float32)  # column 0 takes the anchors that were not chosen
    for a, anchor in enumerate(chosen):
        places[anchor] = a + 1
    for a, anchor in enumerate(chosen):
        start, stop = np.uint64(starts[anchor]), np.uint64(starts[anchor + 1])
        ahead = np.uint64(starts[chosen[min(a + 1, size - 1)]]) - start
        for entry in range(start, stop):
            prefetch(columns, entry + ahead)
            prefetch(values, entry + ahead)
            found[a, np.uint32(places[np.uint32(columns[entry])])] = values[entry]
    for a, anchor in enumerate(chosen):
        places[anchor] = 0
        for b in range(size):
            gram[a, b] = np.float32(text_weight) * gram[a, b] + max(found[a, b + 1], found[b, a + 1])


@kernel
def _gather_pool(block: Side, row: int, found: Array, places: Array) -> tuple[Array, Array]:
    """The distinct other anchors that the searches found or that go together with the item, and how much they do."""
    first, last = block.together.starts[row], block.together.starts[row + 1]
    pool, together = np.empty(last - first + len(found), np.int32), np.zeros(last - first + len(found), np.float32)
    size = 0
    for entry in range(len(pool)):
        paired = entry < last - first
        anchor = block.together.columns[first + entry] if paired else found[entry - last + first]
        if anchor >= 0 and anchor != block.items[row] and places[anchor] == 0:
            pool[size], places[anchor] = anchor, 1
            together[size] = block.together.values[first + entry] if paired else 0
            size += 1
    for anchor in pool[:size]:
        places[anchor] = 0
    return pool[:size], together[:size]


@kernel
def _word_cosines(block: Sparse, row: int, anchors: Sparse, pool: Array, weights: Array) -> Array:
    cosines = np.zeros(len(pool), np.float32)
    for entry in range(block.starts[row], block.starts[row + 1]):
        weights[block.columns[entry]] = block.values[entry]
    for place, anchor in enumerate(pool):
        for entry in range(anchors.starts[anchor], anchors.starts[anchor + 1]):
            cosines[place] += anchors.values[entry] * weights[anchors.columns[entry]]
    for entry in range(block.starts[row], block.starts[row + 1]):
        weights[block.columns[entry]] = 0
    return cosines


@kernel
def _mark_links(link: Array, domains: Array, own_domain: int, recipe: Recipe, directions: Array) -> None:
    among = np.empty(len(link), np.float32)
    for domain in range(-1, recipe.domains):  # -1 stands for all the other domains
        for place in range(len(link)):
            inside = domains[place] != own_domain if domain < 0 else domains[place] == domain
            among[place] = link[place] if inside else 0
        for place in top(among, FROM_OTHER_DOMAINS if domain < 0 else recipe.links, 0.0):
            directions[place] |= INCOMING if domain < 0 else OUTGOING


@kernel
def _take(values: Array, places: Array) -> Array:
    taken = np.empty(len(places), values.dtype)
    for position, place in enumerate(places):
        taken[position] = values[place]
    return taken


@kernel
def connect(
    block: Side, found: Array, anchors: Side, log_likes: Array, recipe: Recipe
) -> tuple[Array, Array, Array, Array]:
    """The edges between each item of `block` and the anchors, given those that the searches `found` near it.

    Returns the edges end to end, their directions, how many each item has, and each item's summary.
    """
    most = found.size + block.together.starts[-1] - block.together.starts[0]
    edges, directions = np.zeros((most, EDGE), np.int16), np.zeros(most, np.uint8)
    counts, summaries = np.zeros(len(found), np.int64), np.zeros((len(found), 3), np.float32)
    places, word_rows = np.zeros(len(log_likes), np.int32), np.zeros(recipe.vocabulary, np.int32)
    word_weights, other_ends, size = np.zeros(recipe.vocabulary, np.float32), edges.view(np.int32), 0
    for row in range(len(found)):
        pool, together = _gather_pool(block, row, found[row], places)
        words = _word_cosines(block.words, row, anchors.words, pool, word_weights)
        values, marks = np.zeros((6, len(pool)), np.float32), np.zeros(len(pool), np.uint8)
        text, both, tower, link, text_weights, both_weights = (
            values[0], values[1], values[2], values[3], values[4], values[5]
        )  # fmt: skip
        for place, anchor in enumerate(pool):
            text[place] = recipe.word_share * words[place]
            text[place] += (1 - recipe.word_share) * dot(block.text, row, anchors.text, anchor) ** 3
            both[place] = recipe.text_weight * text[place] + together[place]
            tower[place] = dot(block.vectors, row, anchors.vectors, anchor) ** 3
            link[place] = 0.5 * tower[place] + 0.25 * text[place] + together[place]
            marks[place] = OUTGOING if together[place] > 0 else 0
        _mark_links(link, _take(anchors.domain, pool), block.domain[row], recipe, marks)

        near = top(text, recipe.neighbours, 0.0)
        gram = _text_gram(anchors, _take(pool, near), recipe.word_share, word_rows)
        explained = spread = 0.0
        for position, weight in enumerate(_solve(gram, recipe.ridge, _take(text, near))):
            place = near[position]
            text_weights[place], marks[place] = weight, marks[place] | INCOMING
            summaries[row, LIKED_NEARBY] += weight * log_likes[pool[place]]
            summaries[row, WEIGHT_SUM] += weight
            explained, spread = explained + weight * text[place], spread + text[place] ** 2
        summaries[row, SLOPE] = (explained + 1e-6) / (spread + 1e-6 * (1 + recipe.ridge))

        if (
            block.together.starts[row + 1] > block.together.starts[row]
        ):  # without likes, the nearest by `both` are the nearest by text
            near = top(both, recipe.neighbours, 0.0)
            gram = _text_gram(anchors, _take(pool, near), recipe.word_share, word_rows)
        _add_together(gram, recipe.text_weight, anchors.together, _take(pool, near), places)
        for position, weight in enumerate(_solve(gram, recipe.ridge, _take(both, near))):
            place = near[position]
            both_weights[place], marks[place] = weight, marks[place] | INCOMING

        for place, anchor in enumerate(pool):
            if marks[place]:
                other_ends[size, 0], directions[size] = anchor, marks[place]
                edges[size, loops.TEXT_WEIGHT] = fixed_point(text_weights[place])
                edges[size, loops.BOTH_WEIGHT] = fixed_point(both_weights[place])
                edges[size, loops.WORDS] = fixed_point(words[place])
                edges[size, loops.FROZEN] = fixed_point(dot(block.frozen, row, anchors.frozen, anchor) ** 3)
                edges[size, loops.TOWER] = fixed_point(tower[place])
                edges[size, loops.TOGETHER] = fixed_point(together[place])
                size += 1
                counts[row] += 1
    return edges[:size].copy(), directions[:size].copy(), counts, summaries
