"""What `thawrec check` says about tables once they are read."""

from itertools import combinations

import numpy as np
import polars as pl

from thawrec.data.dataset import index
from thawrec.data.names import TITLES, key, samples
from thawrec.data.tables import TEXT, Dropped, Tables
from thawrec.text.words import split_words

_FEWEST_WORDS = 4  # in a title that may differ from another by one word


def survey(tables: Tables) -> dict[str, list[str]]:
    """Lines of findings, by heading."""
    dataset = index(tables)
    events, items = dataset.events, dataset.items
    listed = items.join(
        tables.items.select("domain", "item", listed=True), ["domain", "item"], "left", maintain_order="left"
    )
    unknown = listed["listed"].is_null().to_numpy()
    sizes, gaps, users = [], [], {}
    for number, domain in enumerate(dataset.domains):
        own, log = dataset.item_domain == number, events[dataset.item_domain[events.item] == number]
        users[domain], lengths = np.unique(log.user, return_counts=True)
        sizes.append(f"{domain}: {len(lengths):,} users, {own.sum():,} items, {log.count.sum():,} interactions")
        if len(log):
            busiest = dataset.users[int(users[domain][lengths.argmax()])]
            sizes += [
                f"  {len(log):,} distinct pairs, {(log.weight > 0).sum():,} of them liked; "
                f"density {100 * len(log) / len(lengths) / own.sum():.3g}%",
                f"  items per user: median {np.median(lengths):g}, most {lengths.max():,} ({samples([busiest])}); "
                f"users with only one: {(lengths == 1).sum():,}",
                f"  items without an interaction: {own.sum() - len(np.unique(log.item)):,}",
            ]
        if (bare := own & ~unknown & (items[TEXT] == "").to_numpy()).any():
            gaps.append(f"{domain}: {bare.sum():,} items without text: {_some(items, bare)}")
        if (own & unknown).any():
            gaps.append(
                f"{domain}: {log.count[unknown[log.item]].sum():,} interactions with {(own & unknown).sum():,} "
                f"unknown items, which no item table lists: {_some(items, own & unknown)}"
            )
    if tables.calendar:
        first, last = (np.datetime64(time // 10**9, "s") for time in _span(tables.events["time"]))
        sizes.append(f"from {first} to {last} (UTC)")
    ids = {domain: items["item"].filter(items["domain"] == domain) for domain in dataset.domains}
    shared = [
        f"{one} and {other}: {len(np.intersect1d(users[one], users[other])):,} users and "
        f"{ids[one].is_in(ids[other].implode()).sum():,} item ids in common"
        for one, other in combinations(dataset.domains, 2)
    ]
    kinds = ", ".join(f"{name} ({kind})" for name, kind in tables.options.column_types.items())
    sections = {
        "Files": [*tables.layouts, *([f"item columns: {kinds}"] if kinds else [])],
        "Notes": list(tables.notes),
        "Sizes": sizes,
        "Shared between domains": shared,
        "Items without text, and unknown items": gaps or ["none"],
        "Near-identical titles": _twins(tables.items) or ["none"],
        "Dropped rows": [_dropped(dropped) for dropped in tables.dropped] or ["none"],
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def dropped_rows(tables: Tables) -> pl.DataFrame:
    """Every row that was left out: its source, its number and the reason."""
    schema = {"source": pl.String, "row": pl.Int64, "reason": pl.String}
    frames = [
        pl.DataFrame({"source": dropped.source, "row": dropped.rows, "reason": dropped.reason}, schema)
        for dropped in tables.dropped
    ]
    return pl.concat([pl.DataFrame(schema=schema), *frames])


def _span(times: pl.Series) -> tuple[int, int]:
    values = times.to_numpy()
    return int(values.min()), int(values.max())


def _some(items: pl.DataFrame, mask: np.ndarray) -> str:
    return samples(items["item"].filter(mask).head(6))


def _dropped(dropped: Dropped, most: int = 100) -> str:
    rows = ", ".join(map(str, dropped.rows[:most]))
    more = f" and {len(dropped.rows) - most:,} more (--dropped FILE lists all)" if len(dropped.rows) > most else ""
    return f"{dropped.source}: {dropped.reason}: row{'s' * (len(dropped.rows) > 1)} {rows}{more}"


def _twins(items: pl.DataFrame) -> list[str]:
    """Titles with the same words, whatever their case, punctuation and order, or with one word more or changed."""
    names = [name for name, dtype in items.schema.items() if dtype == pl.String and key(name).endswith(TITLES)]
    items = items.select(
        "domain", "item", title=pl.coalesce(*sorted(names, key=lambda name: key(name) not in TITLES), TEXT)
    )
    words = split_words(items["title"]).to_frame("word").with_row_index("row").explode("word").drop_nulls()
    # A title's signature is the sum of its words' hashes, so that leaving out a word is one subtraction.
    words = words.with_columns(word=pl.col("word").hash() // 2**20).with_columns(whole=pl.sum("word").over("row"))
    shortened = words.filter(pl.len().over("row") >= _FEWEST_WORDS).select("row", sign=pl.col("whole") - pl.col("word"))
    signs = pl.concat([words.select("row", sign="whole"), shortened]).unique()
    groups = signs.filter(pl.len().over("sign") > 1).group_by("sign").agg(pl.col("row").sort())["row"]
    if not len(groups):
        return []
    count = groups.explode().n_unique()
    lines = [f"{count:,} items have a title that differs from another's by at most one word, such as:"]
    for rows in groups.list.head(2).unique().sort().head(5):
        lines.append(
            "  " + " and ".join(f"{domain} {item} {samples([title])}" for domain, item, title in items[rows].rows())
        )
    return lines
