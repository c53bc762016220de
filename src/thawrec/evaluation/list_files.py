"""Lists that another system made, judged like a model's."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import offsets
from thawrec.data.ids import as_ids
from thawrec.data.names import candidates, find, listing, missing, samples, spelled
from thawrec.data.numbers import as_numbers
from thawrec.data.options import DataOptions, in_domain
from thawrec.data.sources import read_source
from thawrec.data.table import Table
from thawrec.errors import InputError
from thawrec.evaluation.metrics import MISSED
from thawrec.evaluation.placing import Lists, group_rows, keep_eligible
from thawrec.evaluation.requests import Requests, numbers
from thawrec.evaluation.runs import Run


def read_lists(name: str, source: Any, options: DataOptions, domain: str) -> pl.DataFrame:
    """The user, item and score of each row that is for `domain`. A rank comes as a negative score."""

    def likeness(names: Sequence[str]) -> int:
        return sum(bool(candidates(role, names)) for role in ("user", "item")) + bool(_order_column(names))

    def read(table: Table) -> pl.DataFrame:
        frame, columns = table.frame, {}
        for role in ("user", "item"):
            found = find(role, frame.columns, table.name, in_domain(getattr(options, f"{role}_column"), domain))
            if found is None:
                raise missing(role, frame.columns, table.name)
            columns[role] = as_ids(frame[found], table)
        order = _order_column(frame.columns)
        if order is None:
            raise InputError(f"{table.name} needs a column named rank or score. {listing(frame.columns)}")
        scores = as_numbers(frame[order], table, None).fill_nan(None)
        table.refuse(scores.is_null(), frame[order], "is not a number.")
        rows = pl.DataFrame(columns | {"score": -scores.cast(pl.Float32) if spelled("rank", [order]) else scores})
        labelled = "domain" in frame.columns and (frame["domain"].cast(pl.String) == domain).any()
        return rows.filter(frame["domain"].cast(pl.String) == domain) if labelled else rows

    tables = read_source(source, f"the lists {name}", options, likeness)
    if not any(len(table.frame) for table in tables):
        raise InputError(f"The lists {name!r} have no rows.")
    return pl.concat(map(read, tables), how="vertical_relaxed")


def _order_column(names: Iterable[str]) -> str | None:
    return spelled("rank", list(names)) or spelled("score", list(names))


def take_lists(name: str, table: pl.DataFrame, run: Run) -> list[str]:
    """Record `table`, as `read_lists` returns it, in `run`. Returns notes on what was missing or skipped."""
    requests = run.requests
    if requests.split.replayed:
        raise InputError("A replay needs models that take in events as they come, so it can't judge a file of lists.")
    given = _grouped(name, table, requests)
    lists = keep_eligible(given, requests.live(requests.times[0]), *requests.seen)
    run.take(np.arange(len(requests)), lists)
    if run.options.sampled:
        _place_among_samples(lists, run)
    lengths, k = np.diff(lists.starts), run.options.cutoffs[0]
    faults = {
        "rows were skipped as seen, repeated or not a candidate": len(given.items) - len(lists.items),
        "test users have no list and score zero": np.count_nonzero(lengths == 0),
        f"lists are shorter than {k}": np.count_nonzero((lengths > 0) & (lengths < k)),
    }
    return [f"{name}: {count:,} {fault}." for fault, count in faults.items() if count]


def _grouped(name: str, table: pl.DataFrame, requests: Requests) -> Lists:
    runs = table["user"].rle().struct.unnest()  # a user's rows usually come together, which saves look-ups
    owners, items = numbers(runs["value"], requests.users), numbers(table["item"], requests.items)
    for kind, found, ours in (("user", owners, requests.users), ("item", items, requests.items)):
        if found.max(initial=-1) < 0:
            examples = f"they have {samples(table[kind].unique(maintain_order=True))}, and it has {samples(ours)}"
            raise InputError(f"No {kind} in the lists {name!r} is in the test: {examples}.")
    lengths = runs["len"].to_numpy().astype(np.int64)
    starts = offsets(np.bincount(owners + 1, lengths, len(requests) + 1)[1:])
    lists, in_order = group_rows(owners, lengths, items, table["score"].to_numpy(), starts)
    return lists if in_order else _grouped(name, table.sort("user", "score", descending=True), requests)


def _place_among_samples(lists: Lists, run: Run) -> None:
    """An item that is not listed ranks below those that are; a held-out one is then missed."""
    scores = np.full(len(run.requests.items), -np.inf)
    for request in range(len(run.requests)):
        entries, (held, wanted) = slice(*lists.starts[request : request + 2]), run.requests.held_out(request)
        scores[lists.items[entries]] = lists.scores[entries]
        run.take_sample(request, scores[wanted], scores[run.requests.negatives[request]])
        run.sampled.above[held][scores[wanted] == -np.inf] = MISSED
        scores[lists.items[entries]] = -np.inf
