"""A few users' histories beside their lists, for the report."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from thawrec.data.options import in_domain, listed
from thawrec.data.prose import with_text
from thawrec.data.table import stack
from thawrec.data.tables import TEXT
from thawrec.evaluation.requests import Requests
from thawrec.evaluation.result import Entry, Example
from thawrec.evaluation.runs import EXAMPLE_LENGTH, Run
from thawrec.state.columns import KEY
from thawrec.tabulate import as_title


def choose_examples(requests: Requests, count: int, seed: int) -> list[int]:
    """Requests at random, whatever their results; those with a history come first."""
    order = np.random.default_rng(seed).permutation(len(requests))
    blank = np.diff(requests.past)[order, 0] == 0
    return sorted(order[np.argsort(blank, kind="stable")][:count].tolist())


def examples(requests: Requests, runs: dict[str, Run]) -> list[Example]:
    split = requests.split
    options = split.train.options
    texts: dict[str, Any] = {domain: in_domain(options.text, domain) for domain in split.train.items["domain"].unique()}
    heads = {domain: listed(names)[:1] for domain, names in texts.items()}

    def titled(items: pl.DataFrame) -> list[tuple[str, str, str]]:
        """With the first text column, which is usually the title."""
        found = stack(part.items.join(items, on=KEY, how="semi") for part in (split.train, split.later))
        titles = with_text(found, msgspec.structs.replace(options, text=heads)).select(*KEY, TEXT)
        rows = items.join(titles, on=KEY, how="left", maintain_order="left").select("item", "domain", TEXT)
        return [(item, domain, as_title(text or "")) for item, domain, text in rows.iter_rows()]

    def entries(numbers: list[int], hits: set[int]) -> list[Entry]:
        rows = titled(requests.items.gather(numbers).to_frame().with_columns(domain=pl.lit(split.target)))
        new = (requests.item_users[numbers] == 0).tolist()
        return [Entry(*row, fresh, number in hits) for row, fresh, number in zip(rows, new, numbers, strict=True)]

    found = []
    for request in next(iter(runs.values())).examples:
        first, end = requests.past[request].tolist()
        likes = requests.history[first:end].filter(pl.col("weight") > 0).select("domain", "item").reverse()
        likes = likes.unique(maintain_order=True)
        wanted = requests.held_out(request)[1].tolist()
        lists = {name: entries(run.examples[request].tolist(), set(wanted)) for name, run in runs.items()}
        history = [Entry(*row) for row in titled(likes.head(EXAMPLE_LENGTH))]
        held_out = entries(wanted[:EXAMPLE_LENGTH], set())
        found.append(Example(requests.users[request], len(likes), history, len(wanted), held_out, lists))
    return found
