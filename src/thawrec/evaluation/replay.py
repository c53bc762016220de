"""When a model is brought up to date during a test. A replay does so at each moment, and other splits once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.tables import Tables
from thawrec.evaluation.requests import Requests
from thawrec.evaluation.splits import Split


def rounds(requests: Requests, split: Split) -> Iterator[tuple[Tables, Array]]:
    """Pairs of what to add to the model from `split`, and the requests to put to it then, which share a time.

    What the model has depends on that time alone. Any rule for skipping updates would let the answers show through.
    """
    if not split.replayed:
        yield split.later, np.arange(len(requests))
        return
    moments, firsts = np.unique(requests.times, return_index=True)
    events, items = split.later.events, split.later.items
    event_ends = np.searchsorted(events["time"].to_numpy(), moments)
    item_ends = np.searchsorted(split.arrivals, moments, "right")
    event_start = item_start = 0
    for rows, event_end, item_end in zip(
        np.split(np.arange(len(requests)), firsts[1:]), event_ends.tolist(), item_ends.tolist(), strict=True
    ):
        yield replace(split.later, events=events[event_start:event_end], items=items[item_start:item_end]), rows
        event_start, item_start = event_end, item_end


def within_steps(split: Split, steps: int, seed: int) -> Split:
    """`split`, with the requests of at most `steps` moments. The model still gets every event."""
    moments = split.test["time"].unique().sort()
    if len(moments) <= steps:
        return split
    chosen = moments[np.random.default_rng(seed).choice(len(moments), steps, replace=False)]
    note = f"A random {steps:,} of the {len(moments):,} moments are measured; more `replay_steps` would take more."
    return replace(split, test=split.test.filter(pl.col("time").is_in(chosen.implode())), notes=(*split.notes, note))
