"""The second half of a request: what the ranker knows about each candidate."""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import loop, prefetch, step
from thawrec.models.thaw.edges import NUMBERS, ONE, TOGETHER
from thawrec.models.thaw.lanes import LANES, halves, load, magnitude, store
from thawrec.models.thaw.regression import IS_ANCHOR, LIKED_NEARBY, WEIGHT_SUM
from thawrec.models.thaw.request import (
    RECENCY,
    History,
    Links,
    Live,
    Net,
    add_likeness,
    fetch,
    fetch_vectors,
    links_of,
    profile_of,
    vectors_of,
)

FEATURES = (
    *NUMBERS,
    *(f"recent_{name}" for name in NUMBERS),
    *("together_root", "together_squared"),  # whether many weak edges or a few strong ones
    *("profile", "recent_profile"),
    *("likes", "trend", "anchor", "liked_nearby", "weight_sum", "age", "history", "history_in_domain"),
)
FEATURE_COUNT = -(-len(FEATURES) // LANES) * LANES  # the last few are zeros
TOGETHER_ROOT, TOGETHER_SQUARED, PROFILE, RECENT_PROFILE = range(LANES, LANES + 4)
LIKES, TREND, ANCHOR, NEARBY, WEIGHTS, AGE, LENGTH, DOMAIN_LENGTH = range(RECENT_PROFILE + 1, len(FEATURES))


class Asked(NamedTuple):
    """The items to describe, with a hash table that is small enough to stay in the fastest cache."""

    items: Array
    table: Array  # by an item's low bits: its row plus one, or 0
    chains: Array  # by row: the next row plus one with those bits, and the item as each kind of links knows it


@step
def empty_table(count: int) -> Array:
    size = 8192
    while size < 4 * count:
        size *= 2
    return np.zeros(size, np.int32)


@step
def ask(net: Net, live: Live, items: Array, table: Array) -> Asked:
    chains, slots = np.empty((len(items), 3), np.int32), net.slots
    for item in items:
        prefetch(live.likes, item)
        prefetch(live.trend, item)
        prefetch(live.domain, item)
        prefetch(live.born, item)
        prefetch(net.summaries, item)
    for row, item in enumerate(items):
        if item >= 0:
            chains[row, 0], table[item & len(table) - 1] = table[item & len(table) - 1], row + 1
            chains[row, 1], chains[row, 2] = item if slots[item] < len(net.vectors) else -1, item
    return Asked(items, table, chains)


@loop
def _find_hits(links: Links, runs: Array, table: Array, hits: Array, stops: Array) -> None:
    """The edges that may lead to an asked item, and where those of each run stop."""
    (numbers, ends), fetched = links, np.uint64(0)
    last, bits, size = np.uint64(ends.shape[1] - 1), np.uint32(len(table) - 1), np.uint64(0)
    for age in range(len(stops)):
        for ahead in range(age + 2 if age else 0, min(age + 3, len(stops))):
            fetch(ends, runs[ahead, 0], runs[ahead, 1])
        for edge in range(runs[age, 0], runs[age, 1]):
            hits[size] = edge
            size += np.uint64(table[np.uint32(ends[edge, last]) & bits] != 0)  # a branch would be mispredicted
        stops[age] = size
        while fetched < size:  # their numbers arrive while the next runs are read
            prefetch(numbers, hits[fetched])
            fetched += np.uint64(1)


@loop
def _add_hits(
    links: Links, kind: int, hits: Array, stops: Array, shares: Array, asked: Asked, apart: int, out: Array
) -> None:
    (numbers, ends), (_, table, chains), hit = links, asked, np.uint64(0)
    last, bits, column = np.uint64(ends.shape[1] - 1), np.uint32(len(table) - 1), np.uint64(1 + kind)
    for age in range(len(stops)):
        weight, both = shares[age, 0], halves(shares[age, 0], shares[age, 1])
        while hit < stops[age]:
            edge, hit = hits[hit], hit + np.uint64(1)
            item, roots = ends[edge, last], load(numbers, edge, 0) * np.float32(1 / ONE)
            values, following = roots * magnitude(roots) * both, np.uint32(table[np.uint32(item) & bits])
            together = np.float32(numbers[edge, TOGETHER]) * np.float32(1 / ONE)
            while following:
                place = np.uint32(following - np.uint32(1))
                following, found = np.uint32(chains[place, 0]), np.float32(chains[place, column] == item)
                row = place + np.uint64(age * apart)
                store(out, row, 0, load(out, row, 0) + values * found)
                out[row, TOGETHER_ROOT] += together * (found * weight)
                out[row, TOGETHER_SQUARED] += (together * together) * (together * together) * (found * weight)


@step
def add_edges(net: Net, history: History, asked: Asked, apart: int, out: Array) -> None:
    """Add the numbers of the edges from the history to the asked items, each event's `apart` rows further down."""
    count, squares = len(history.items), np.float32(1e-12)
    shares, stops, room = np.empty((count, 2), np.float32), np.empty(count, np.uint64), np.zeros(2, np.int64)
    for weight in history.weights:
        squares += weight * weight
    for age, weight in enumerate(history.weights):
        shares[age, 0], shares[age, 1] = weight / np.sqrt(squares), weight * RECENCY[age] * net.ordered
        for kind in range(2):
            room[kind] += np.int64(history.runs[kind, age, 1] - history.runs[kind, age, 0])
    for kind, links in enumerate(links_of(net)):
        if room[kind]:
            hits = np.empty(room[kind] + 1, np.uint64)
            _find_hits(links, history.runs[kind], asked.table, hits, stops)
            _add_hits(links, kind, hits, stops, shares, asked, apart, out)


@loop
def _describe_items(net: Net, live: Live, history: History, items: Array, out: Array) -> None:
    base, tail, slots = net.summaries, net.late_summaries, net.slots
    domain, likes, trend, born, fade, now, half_life = live
    length, counted, in_domain = np.log1p(len(history.items)), -1, 0.0
    for row in range(len(items)):
        item = max(items[row], 0)
        out[row, LIKES] = np.log(np.float32(1) + likes[item])
        out[row, TREND] = np.log(np.float32(1) + trend[item] * np.float32(fade)) if half_life else out[row, LIKES]
        slot = slots[item]
        for feature, column in ((ANCHOR, IS_ANCHOR), (NEARBY, LIKED_NEARBY), (WEIGHTS, WEIGHT_SUM)):
            out[row, feature] = base[slot, column] if slot < len(base) else tail[slot - len(base), column]
        if half_life:
            out[row, AGE] = np.log(np.float32(1 + max(float(now) - float(born[item]), 0.0) / half_life))
        if domain[item] != counted:
            counted, count = domain[item], 0
            for liked in history.items:
                count += domain[liked] == counted
            in_domain = np.log1p(count)
        out[row, LENGTH], out[row, DOMAIN_LENGTH] = length, in_domain


@step
def profiles(net: Net) -> range:
    """The features that are cosines with the history."""
    return range(PROFILE, PROFILE + (net.vectors.shape[1] > 0) * (1 + net.ordered))


@step
def describe(net: Net, live: Live, history: History, asked: Asked, out: Array) -> None:
    """Fill `out`, which is zeros, with the FEATURES of the asked items."""
    vectors = vectors_of(net)
    fetch_vectors(vectors, history.items)
    fetch_vectors(vectors, asked.items)
    add_edges(net, history, asked, 0, out)
    _describe_items(net, live, history, asked.items, out)
    for feature in profiles(net):
        code, scale = profile_of(vectors, history, feature == RECENT_PROFILE)
        add_likeness(vectors, code, scale, asked.items, out, feature)
