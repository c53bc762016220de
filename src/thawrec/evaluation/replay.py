"""When a model is brought up to date during a test. A replay does so many times, and other splits once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.tables import Tables
from thawrec.evaluation.requests import Requests
from thawrec.evaluation.splits import Split
from thawrec.jit import kernel

REFRESHES = 200  # other users' events reach the model at least this often, spread evenly over the stream


def rounds(requests: Requests, split: Split, steps: int) -> Iterator[tuple[Tables, Array]]:
    """Pairs of what to add to the model from `split`, and the requests to put to it then. No user is in one twice."""
    if not split.replayed:
        yield split.later, np.arange(len(requests))
        return
    firsts = _round_starts(requests.times, _needs(requests, steps))
    events, items = split.later.events, split.later.items
    event_ends = np.searchsorted(events["time"].to_numpy(), requests.times[firsts])
    item_ends = np.searchsorted(split.arrivals, requests.times[firsts], "right")
    event_start = item_start = 0
    for rows, event_end, item_end in zip(
        np.split(np.arange(len(requests)), firsts[1:]), event_ends.tolist(), item_ends.tolist(), strict=True
    ):
        yield replace(split.later, events=events[event_start:event_end], items=items[item_start:item_end]), rows
        event_start, item_start = event_end, item_end


def within_steps(split: Split, steps: int, seed: int) -> Split:
    """`split`, with as many of its requests as can be answered in `steps` rounds. The model still gets every event."""
    requests = Requests.of(split)
    needs, order = _needs(requests, steps), np.random.default_rng(seed).permutation(len(requests))
    count = len(requests)
    while len(_round_starts(requests.times[order < count], needs[order < count])) > steps:
        count = count * 9 // 10
    if count == len(requests):
        return split
    note = f"A random {count:,} of the {len(requests):,} moments are measured; more `replay_steps` would take more."
    test = split.test.filter(pl.Series(np.repeat(order < count, np.diff(requests.starts))))
    return replace(split, test=test, notes=(*split.notes, note))


def _needs(requests: Requests, steps: int) -> Array:
    """The earliest time at which the model's state will do for each request.

    It must have the user's own events and the items to be found, and not lag far behind everyone else's events.
    """
    split, stream = requests.split, requests.split.later.events["time"].to_numpy()
    refreshes = stream[:: -(-len(stream) // max(1, min(REFRESHES, steps // 2)))]
    refreshed = refreshes[np.searchsorted(refreshes, requests.times, "right") - 1]
    opened = np.maximum.reduceat(split.candidates["opens"].to_numpy()[requests.wanted], requests.starts[:-1])
    needs, (first, end) = np.maximum(refreshed, opened), requests.past.T
    acted = first < end
    needs[acted] = np.maximum(needs[acted], requests.history["time"].to_numpy()[end[acted] - 1] + 1)
    return needs


@kernel
def _round_starts(times: Array, needs: Array) -> Array:
    starts = [0]
    for request in range(len(times)):
        if needs[request] > times[starts[-1]]:
            starts.append(request)
    return np.array(starts)
