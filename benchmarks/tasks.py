"""A benchmark task's files, and how lists are scored on it. docs/benchmarks.md describes the folder.

The peers' environment imports this too, and has no thawrec.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

if TYPE_CHECKING:
    import thawrec

PAIR = ["user", "item"]


class Task:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        spec = json.loads((self.folder / "task.json").read_text())
        self.target, self.text, self.new_only = spec["target"], spec["text"], spec["candidates"] == "new"
        self.options = spec.get("options", {})
        self.interactions = {domain: self.folder / f"{domain}.interactions.parquet" for domain in self.text}
        self.items = {domain: self.folder / f"{domain}.items.parquet" for domain in self.text}
        self.new_items = list(self.folder.glob("new_items.parquet"))
        self.excluded = list(self.folder.glob("exclude.parquet"))
        self.test = self.folder / "test.parquet"
        self.depth = 200 if self.excluded else 20  # of a list, so that 20 rows are left of it

    @property
    def all_items(self) -> dict[str, list[Path]]:
        """With the new ones, as `thawrec.evaluate` takes them."""
        return {domain: [path, *self.new_items * (domain == self.target)] for domain, path in self.items.items()}

    @property
    def test_users(self) -> pl.Series:
        return pl.read_parquet(self.test)["user"].unique().sort()

    def fit(self, **options: Any) -> "thawrec.Recommender":
        import thawrec

        return thawrec.fit(self.interactions, self.items, text=self.text, **self.options | options)

    def fit_and_add(self, **options: Any) -> "thawrec.Recommender":
        rec = self.fit(**options)
        for path in self.new_items:
            rec.add_items(path, self.target)
        return rec

    def lists(self, rec: "thawrec.Recommender") -> pl.DataFrame:
        return rec.recommend_many(self.test_users, domain=self.target, new_only=self.new_only, k=self.depth).to_polars()

    def score(self, lists: pl.DataFrame) -> dict[str, float]:
        """Means over the test's users, from rows of user, item and rank. A user without a list scores 0."""
        if lists.select(PAIR).is_duplicated().any():
            raise ValueError("A list holds an item twice.")
        for path in self.excluded:
            lists = lists.join(pl.read_parquet(path), on=PAIR, how="anti")
        rank, place = pl.col("rank"), pl.int_range(1, pl.len() + 1)
        gain, ideal = ((1 / (ranks + 1).log(2)).filter(ranks <= 10).sum() for ranks in (rank, place))
        users = (
            pl.read_parquet(self.test, columns=PAIR)
            .join(lists.select(*PAIR, rank.rank("ordinal").over("user")), on=PAIR, how="left")
            .group_by("user")
            .agg(ndcg=gain / ideal, recall=(rank <= 20).sum() / pl.len())
        )
        return {"ndcg@10": users["ndcg"].mean(), "recall@20": users["recall"].mean()}
